"""One pass over CSV rows (RFC 4180) that finds the wanted columns."""

from typing import NamedTuple

import numpy as np

from streamer.codecs.cells import ABSENT, TEXT
from streamer.codecs.faults import FINE, MAX_RECORD, NOT_UTF8, RAGGED, STRAY_QUOTE, TOO_LONG
from streamer.codecs.machine import BLOCK, byte_at, bytes_equal, put_byte, trailing_zeros
from streamer.codecs.text import (
    NEWLINE,
    QUOTE,
    RETURN,
    SPACE,
    count_of,
    equal,
    find,
    is_utf8,
    skip_bom,
    trim_end,
)
from streamer.columns import Bytes, Ints
from streamer.jit import inline_kernel, kernel

_BLANK, _UNCLOSED = -1, -2


class Layout(NamedTuple):
    delimiter: int  # a newline where there is one column
    padded: bool  # whether spaces around cells are for looks
    fields: Ints  # for each column, its row of the grid, or -1
    header: Bytes  # as it was written, with slack
    header_length: int


@inline_kernel
def _skip_padding(data: Bytes, at: int) -> int:
    while byte_at(data, at) == SPACE:
        at += 1
    return at


@inline_kernel
def _cell_end(data: Bytes, at: int, delimiter: int) -> int:
    while True:
        found = bytes_equal(data, at, delimiter) | bytes_equal(data, at, NEWLINE)
        if found:
            return at + int(trailing_zeros(found))
        at += BLOCK


@kernel
def _undouble_quotes(data: Bytes, start: int, end: int, at: int) -> int:
    while start < end:
        put_byte(data, at, byte_at(data, start))
        start, at = start + 1 + (byte_at(data, start) == QUOTE), at + 1
    return at


@kernel
def _swallows_rows(data: Bytes, start: int, end: int, delimiter: int, cells: int) -> bool:
    """Whether each of a row's lines looks like a row itself: then two stray quotes joined them."""
    while start < end:
        stop = find(data, start, end, NEWLINE)
        if count_of(data, start, stop, delimiter) != cells - 1:
            return False
        start = stop + 1
    return True


@inline_kernel
def _scan_row(
    data: Bytes,
    row_start: int,
    size: int,
    spare: int,
    layout: Layout,
    row: np.uint64,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
) -> tuple[int, int, int, int]:
    """Return a row's fault, the place of its newline, the newlines within it, and `spare`."""
    at, column, inner_lines, fault, blank = row_start, 0, 0, FINE, True
    while True:
        start, doubled = _skip_padding(data, at), False
        if byte_at(data, start) == QUOTE:
            start += 1
            end = find(data, start, size, QUOTE)
            while end < size and byte_at(data, end + 1) == QUOTE:
                end, doubled = find(data, end + 2, size, QUOTE), True
            if end == size:
                return _UNCLOSED, size, 0, spare
            at = _cell_end(data, end + 1, layout.delimiter)
            if trim_end(data, end + 1, at) > end + 1:
                return STRAY_QUOTE, at, 0, spare
            if find(data, start, end, NEWLINE) < end:
                inner_lines += count_of(data, start, end, NEWLINE)
            empty = start == end
        else:
            text_start, start = start, start if layout.padded else at
            at = end = _cell_end(data, text_start, layout.delimiter)
            while end > start and byte_at(data, end - 1) == RETURN:
                end -= 1
            empty = end <= text_start
            if layout.padded:
                end = trim_end(data, start, end)

        blank &= empty
        if column >= len(layout.fields):
            fault = fault if empty else RAGGED
        elif layout.fields[np.uint64(column)] >= 0:
            if not is_utf8(data, start, end):
                fault = NOT_UTF8
            if doubled:
                start, end = spare, _undouble_quotes(data, start, end, spare)
                spare = end
            field = np.uint64(layout.fields[np.uint64(column)])
            starts[field, row], ends[field, row] = start, end
            kinds[field, row] = TEXT if end > start else ABSENT
        column += 1
        if inner_lines and fault == RAGGED:  # at once: such rows can chain to the end of the data
            return STRAY_QUOTE, at, 0, spare
        if byte_at(data, at) == NEWLINE:
            break
        at += 1

    if column < len(layout.fields):
        fault = RAGGED
    if inner_lines and (
        fault == RAGGED
        or at - row_start > MAX_RECORD
        or (column > 1 and _swallows_rows(data, row_start, at, layout.delimiter, column))
    ):
        return STRAY_QUOTE, at, 0, spare
    return _BLANK if blank else fault, at, inner_lines, spare


@kernel
def scan(
    data: Bytes,
    size: int,
    spare: int,
    more: bool,
    layout: Layout,
    places: Ints,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    faults: Bytes,
) -> tuple[int, int, int, int]:
    """Fill a grid from data[:size], which ends in a newline, and each row's start, end and line.

    Return the rows found, the bytes and lines used, and how much of `data` is now in use. With
    `more` to come it stops at a quote that is still open. A stray quote costs only its own line.
    """
    at = line = row = 0
    while at < size:
        start = skip_bom(data, at, size)
        fault, end, inner_lines, new_spare = _scan_row(
            data, start, size, spare, layout, np.uint64(row), starts, ends, kinds
        )
        if fault == _UNCLOSED and more and size - at <= MAX_RECORD:
            break
        if fault == _UNCLOSED or fault == STRAY_QUOTE:  # noqa: SIM109
            fault, end = STRAY_QUOTE, find(data, start, size, NEWLINE)
        stop = end - (end > start and byte_at(data, end - 1) == RETURN)
        if stop - at > MAX_RECORD:
            fault = TOO_LONG
        elif stop - start == layout.header_length:
            fault = _BLANK if equal(data, start, layout.header, 0, stop - start) else fault
        if fault == FINE:
            spare = new_spare
        else:
            for field in range(len(kinds)):
                starts[field, row] = ends[field, row] = kinds[field, row] = ABSENT
        if fault != _BLANK:
            places[0, row], places[1, row], places[2, row] = start, stop, line
            faults[row] = fault
            row += 1
        at, line = end + 1, line + inner_lines + 1
    return row, at, line, spare
