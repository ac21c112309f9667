"""A layout's names mean the same floats in kernels and outside them."""

import numpy as np
import pytest

from streamer import Model, load
from streamer.config.models import Definition
from streamer.errors import StreamerError
from streamer.families.normal import exact
from streamer.jit import kernel
from streamer.state.layout import Array, Byte, Float, Layout, Part, fingerprint, length_of
from streamer.state.rows import Header, Rows
from streamer.store.encoding import DamagedRowError, decode_rows, encode_rows
from tests.seeds import numpy_rng


class Pair(Layout):
    count = Float()
    exposure = Float()


class Head(Layout):
    n = Float()
    run = Byte()
    flag = Byte()


class Row(Head):
    recent = Part(Pair)
    grid = Array(2, 3)


def fill(floats):
    row = Row(floats[1:])
    row.n += 1
    row.flag = 2
    row.recent.exposure = 5.0
    row.grid[1, 0] = 7.0
    return length_of(Row) + row.flag


@pytest.mark.parametrize("compiled", [False, True])
def test_fields_are_where_their_layout_says(compiled):
    floats = np.zeros(12)
    assert (kernel(fill) if compiled else fill)(floats) == 12
    assert floats[2:3].view(np.uint8).tolist() == [0, 2, *[0] * 6]
    assert np.delete(floats, 2).tolist() == [0, 1, 0, 5, 0, 0, 0, 7, 0, 0, 0]
    assert (Row.n, Row.recent + Pair.exposure, Row.grid) == (0, 3, 4)


def test_a_fingerprint_tells_apart_layouts_of_one_length():
    class Swapped(Layout):
        exposure = Float()
        count = Float()

    assert fingerprint([Pair]) != fingerprint([Swapped])


def test_stored_rows_leave_out_zeros_and_come_back_bit_for_bit():
    family, random = Model("normal")._model.family, numpy_rng()
    lengths = np.arange(5, 200)
    floats = random.choice([0.0, 0.0, 0.0, 0.0, -0.0, np.nan, 1.5], lengths.sum())
    rows = Rows.from_lengths(floats, lengths)
    stored = encode_rows(family, rows)
    assert stored.lengths.sum() < 0.6 * floats.nbytes
    for ours, theirs in zip(decode_rows(family, stored), rows, strict=True):
        assert ours.tobytes() == theirs.tobytes()


def test_state_is_never_read_by_another_layout(monkeypatch):
    model = Model("normal", name="m")
    model.update(["a"], [21.06])
    model.save("state.db")
    family = model._model.family
    row = encode_rows(family, Rows.of(np.ones(length_of(exact.Row))))

    class Moved(Header):
        pool_entry = Float()
        moments = Part(Pair)

    monkeypatch.setattr(exact, "Row", Moved)
    Definition.from_json.cache_clear()
    with pytest.raises(StreamerError, match="has a layout that this streamer does not know"):
        load("state.db")
    with pytest.raises(DamagedRowError):
        decode_rows(Model("normal")._model.family, row)
    Definition.from_json.cache_clear()
