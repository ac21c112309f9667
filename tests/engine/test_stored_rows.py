"""What SQLite cuts from a blob is what was put into it."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from streamer.columns import Texts
from streamer.engine.keys import sort_roughly
from streamer.store.cutting import as_sortable, cuts, from_sortable
from tests.seeds import numpy_rng


@pytest.mark.parametrize("longest", [(0, 0), (3, 0, 40), (5000,) * 5])  # the last needs many cuts
@pytest.mark.parametrize("count", [1, 50])
def test_sqlite_cuts_out_each_value(longest, count):
    random = numpy_rng()
    columns = [[random.bytes(random.integers(most + 1)) for _ in range(count)] for most in longest]
    columns.append([random.bytes(8) for _ in range(count)])
    found = []
    with closing(sqlite3.connect(":memory:")) as connection:
        for values, source, bound in cuts({f"c{i}": Texts.of(it) for i, it in enumerate(columns)}):
            found += connection.execute(f"SELECT {','.join(values.values())} FROM {source}", bound)
    assert found == list(zip(*columns, strict=True))


def test_sortable_bytes_keep_the_order_and_every_bit():
    numbers = sorted([-np.inf, 0.0, np.inf, *numpy_rng().standard_cauchy(100).tolist()])
    assert list(map(from_sortable, sorted(map(as_sortable, numbers)))) == numbers
    assert as_sortable(-0.0) == as_sortable(0.0)


def test_numbered_keys_are_sorted_in_full():
    names = [f"host-{number}" for number in numpy_rng().integers(10**9, size=50_000)]
    sort_roughly(Texts.of(names), order := np.arange(len(names)))
    assert [names[i] for i in order] == sorted(names)
