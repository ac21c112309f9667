"""Every key of a model, as a table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamer.columns import Floats, Ints, Texts
from streamer.forecast.family import Family
from streamer.query.parallel import map_chunks
from streamer.query.posterior import check_probability
from streamer.query.state import Chunk, State
from streamer.state.nested import Nested
from streamer.state.rows import Header, Rows

Columns = dict[str, Texts | Ints | Floats | Nested]


def table(state: State, model: str, level: float = 0.95) -> Iterator[Columns]:
    """Yield the columns for some keys at a time, beginning with `no_keys`."""
    check_probability("level", level)
    family = state.family(model)
    yield no_keys(family)
    yield from map_chunks(state, model, partial(columns_of, family, level=level))


def columns_of(family: Family[Any], chunk: Chunk, level: float) -> Columns:
    """Return key, n, mean, lower, upper and the parameters."""
    keys, rows, shared = chunk
    columns: Columns = {"key": keys, "n": rows.field(Header.n).astype(np.int64)}
    columns |= family.estimates(rows, shared, level)._asdict()
    return columns | {k: v for k, v in family.parameters(rows, shared).items() if k not in columns}


def no_keys(family: Family[Any]) -> Columns:
    """Return empty columns, so that a model with no keys still names them."""
    return columns_of(family, Chunk(Texts.of([]), Rows.empty(), family.new_shared()), 0.5)
