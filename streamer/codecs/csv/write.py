"""Text as the cells of a CSV file."""

import numpy as np

from streamer.codecs.cells import compact, with_room
from streamer.codecs.machine import byte_at, put_byte, word_at
from streamer.codecs.text import COMMA, NEWLINE, QUOTE, RETURN, SPACE, word
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import inline_kernel, kernel

# A spreadsheet would run a cell that starts with one of these; an apostrophe marks it as text.
_FORMULA_STARTS = np.array([word(start) for start in "=+-@\t\r\n＝＋－＠"])  # noqa: RUF001
_APOSTROPHE = ord("'")


def csv_cells(texts: Texts) -> Texts:
    data, starts, ends = compact(texts)
    out = np.empty(2 * (ends - starts).sum() + len('"\'"') * texts.size + 1, np.uint8)
    cell_starts, cell_ends = np.empty((2, texts.size), np.int64)
    used = _write_cells(with_room(data), starts, ends, out, cell_starts, cell_ends)
    return Texts(out[:used], cell_starts, cell_ends)


@inline_kernel
def _is_formula(data: Bytes, at: int, end: int) -> bool:
    while at < end and byte_at(data, at) == SPACE:
        at += 1
    first = byte_at(data, at) if byte_at(data, at) < 0x80 else word_at(data, at) & 0xFFFFFF
    found = False
    for start in _FORMULA_STARTS:
        found |= first == start
    return found and at < end


@kernel
def _write_cells(
    data: Bytes, starts: Ints, ends: Ints, out: Bytes, cell_starts: Ints, cell_ends: Ints
) -> int:
    """Write each in quotes, and leave them out of its span unless they are needed."""
    at = 0
    for i in range(len(starts)):
        opening, quoted = at, False
        put_byte(out, at, QUOTE)
        put_byte(out, at + 1, _APOSTROPHE)
        at += 1 + _is_formula(data, starts[i], ends[i])
        for place in range(starts[i], ends[i]):
            byte = byte_at(data, place)
            put_byte(out, at, byte)
            put_byte(out, at + 1, QUOTE)
            at += 1 + (byte == QUOTE)
            quoted |= (byte == QUOTE) | (byte == COMMA) | (byte == NEWLINE) | (byte == RETURN)
        put_byte(out, at, QUOTE)
        at += 1
        cell_starts[i], cell_ends[i] = (opening, at) if quoted else (opening + 1, at - 1)
    return at
