"""Reading a record by the shape of an earlier one.

Most of a stream's records differ only in their scalar values. One that has the same text between
those as a record that was checked in full is valid too, and has its fields in the same places. This
is speculative parsing, as in Mison (Li and others, 2017).
"""

from typing import TypeAlias

import numpy as np

from streamer.codecs.cells import ABSENT, NAN, TEXT, Grid
from streamer.codecs.json.paths import UNWANTED
from streamer.codecs.json.scalars import bare_end, string_end
from streamer.codecs.text import equal
from streamer.columns import Bytes, Ints
from streamer.jit import inline_kernel

# A row for each value: the span of the text before it, its field, and whether it is quoted.
Shape: TypeAlias = Ints

MOST_VALUES = 256
SHAPELESS = MOST_VALUES  # in place of a count of values


def new_shape() -> Shape:
    return np.empty((MOST_VALUES + 2, 4), np.int64)


@inline_kernel
def note_value(shape: Shape, count: int, start: int, end: int, field: int, quoted: bool) -> int:
    """Add a value, without its quotes, and return the new count."""
    row = np.uint64(count)
    shape[row, 1], shape[row, 2], shape[row, 3] = start, field, quoted
    shape[np.uint64(count + 1), 0] = end
    return min(count + 1, SHAPELESS)


@inline_kernel
def read_alike(
    data: Bytes, stops: Bytes, at: int, end: int, shape: Shape, count: int, grid: Grid, record: int
) -> bool:
    """Return whether the record has this shape. If not, some of its cells may have been filled."""
    row = np.uint64(0)
    while True:
        length = shape[row, 1] - shape[row, 0]
        if at + length > end or not equal(data, at, data, shape[row, 0], length):
            return False
        start, field = at + length, shape[row, 2]
        if row == np.uint64(count):
            return bool(start == end)
        if shape[row, 3]:
            (at, escaped), kind = string_end(data, stops, start, end), TEXT
            if escaped and field != UNWANTED:
                return False
        else:
            at, kind = bare_end(data, start, end)
        if at < 0 or kind == NAN:
            return False
        if field != UNWANTED:
            cell = np.uint64(field), record
            grid.starts[cell], grid.kinds[cell] = start, kind
            grid.ends[cell] = start if kind == ABSENT else at
        row += np.uint64(1)
