"""A layout's names mean the same floats in kernels and outside them."""

import numpy as np
import pytest

from streamer.jit import kernel
from streamer.state.layout import Array, Float, Layout, Part, Short, fingerprint, length_of


class Pair(Layout):
    count = Float()
    exposure = Float()


class Head(Layout):
    n = Float()
    run = Short()
    flag = Short()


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
    assert floats[2:3].view(np.int16).tolist() == [0, 2, 0, 0]
    assert np.delete(floats, 2).tolist() == [0, 1, 0, 5, 0, 0, 0, 7, 0, 0, 0]
    assert (Row.n, Row.recent + Pair.exposure, Row.grid) == (0, 3, 4)


def test_a_fingerprint_tells_apart_layouts_of_one_length():
    class Swapped(Layout):
        exposure = Float()
        count = Float()

    assert fingerprint([Pair]) != fingerprint([Swapped])
