"""One pass over CSV rows (RFC 4180) that finds the wanted columns."""

from typing import NamedTuple

import numpy as np

from streamer.codecs.cells import ABSENT, TEXT
from streamer.codecs.faults import FINE, MAX_RECORD, NOT_UTF8, RAGGED, STRAY_QUOTE, TOO_LONG
from streamer.codecs.machine import BLOCK, byte_at, bytes_equal, put_byte, trailing_zeros
from streamer.codecs.text import (
    LOWER_CASE,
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
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import inline_kernel, kernel

_BLANK, _UNCLOSED = -1, -2
LEAST_NAMES = 2  # of columns, in a row that may be another header


class Cursor(NamedTuple):
    """How far a scan has come."""

    at: int
    line: int
    row: int
    spare: int  # where the room for cells with their quotes undoubled starts


class Dialect(NamedTuple):
    """What a header says about the rows below it."""

    delimiter: int  # a newline where there is one column
    padded: bool  # whether spaces around cells are for looks
    fields: Ints  # for each column, its row of the grid, or -1
    header: Bytes  # as it was written, with slack
    header_length: int
    names: Texts  # by which another header is known
    initials: Ints  # for each byte, a bit for the length of each name that starts with it


def initials_of(names: Texts) -> Ints:
    """Return a filter that passes each of these names, in any case, and few other cells."""
    initials = np.zeros(256, np.int64)
    np.bitwise_or.at(initials, names.data[names.starts] | LOWER_CASE, 1 << (names.lengths & 63))
    return initials.take(np.arange(256) | LOWER_CASE)


@kernel
def _is_name(data: Bytes, start: int, end: int, names: Texts) -> bool:
    for name in range(len(names.starts)):
        at, other = start, names.starts[name]
        if names.ends[name] - other == end - start:
            while at < end and not (byte_at(data, at) ^ byte_at(names.data, other)) & ~LOWER_CASE:
                at, other = at + 1, other + 1
            if at == end:
                return True
    return False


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


@inline_kernel
def _scan_row(
    data: Bytes,
    row_start: int,
    size: int,
    spare: int,
    layout: Dialect,
    row: np.uint64,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
) -> tuple[int, int, int, int, int]:
    """Return a row's fault, the place of its newline, the newlines within it, `spare`, and how many
    of its cells name a column.

    A row with a stray quote ends with the line on which that quote stands.
    """
    at, column, inner_lines, fault, blank, names = row_start, 0, 0, FINE, True, 0
    while True:
        start, doubled = _skip_padding(data, at), False
        if byte_at(data, start) == QUOTE:
            start += 1
            end = find(data, start, size, QUOTE)
            while end < size and byte_at(data, end + 1) == QUOTE:
                end, doubled = find(data, end + 2, size, QUOTE), True
            if end == size:
                return _UNCLOSED, find(data, start, size, NEWLINE), inner_lines, spare, names
            at = _cell_end(data, end + 1, layout.delimiter)
            if trim_end(data, end + 1, at) > end + 1:
                return STRAY_QUOTE, find(data, start, size, NEWLINE), inner_lines, spare, names
            if find(data, start, end, NEWLINE) < end:
                inner_lines += count_of(data, start, end, NEWLINE)
            text_start, empty = start, start == end
        else:
            text_start, start = start, start if layout.padded else at
            at = end = _cell_end(data, text_start, layout.delimiter)
            while end > start and byte_at(data, end - 1) == RETURN:
                end -= 1
            empty = end <= text_start
            if layout.padded:
                end = trim_end(data, start, end)

        blank &= empty
        if layout.initials[np.uint64(byte_at(data, text_start))] >> (end - text_start & 63) & 1:
            names += _is_name(data, text_start, end, layout.names)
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
        # Rows that have lost their outer quotes chain like this to the end of the data.
        if inner_lines and (column > 2 * len(layout.fields) or at - row_start > MAX_RECORD):
            return STRAY_QUOTE, find(data, row_start, size, NEWLINE), 0, spare, names
        if byte_at(data, at) == NEWLINE:
            break
        at += 1

    if column < len(layout.fields):
        fault = RAGGED
    return _BLANK if blank else fault, at, inner_lines, spare, names


@kernel
def scan(
    data: Bytes,
    size: int,
    more: bool,
    layout: Dialect,
    cursor: Cursor,
    places: Ints,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    faults: Bytes,
) -> tuple[Cursor, bool]:
    """Fill a grid from data[:size], which ends in a newline, and each row's start, end and line.

    With `more` to come it stops at a quote that is still open. It also stops, and returns True,
    after a row that may be another header.
    """
    at, line, row, spare = cursor
    while at < size:
        start = skip_bom(data, at, size)
        fault, end, inner_lines, new_spare, names = _scan_row(
            data, start, size, spare, layout, np.uint64(row), starts, ends, kinds
        )
        if fault == _UNCLOSED:
            if more and size - at <= MAX_RECORD:
                break
            fault = STRAY_QUOTE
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
        if names >= LEAST_NAMES and fault != _BLANK:
            return Cursor(at, line, row, spare), True
    return Cursor(at, line, row, spare), False
