"""Cells as numbers, arrays of numbers, and true or false."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.codecs.cells import ARRAY, BOOLEAN, NAN, NUMBER, TEXT, Cells
from streamer.codecs.faults import (
    AMBIGUOUS_NUMBER,
    FINE,
    MAX_MAGNITUDE,
    MISSING,
    NOT_FINITE,
    NOT_FLAG,
    NOT_NUMBER,
    TOO_LARGE,
    TOO_WIDE,
)
from streamer.codecs.machine import byte_at
from streamer.codecs.spelling import Spelling
from streamer.codecs.text import (
    CLOSE_ARRAY,
    COMMA,
    MINUS,
    OPEN_ARRAY,
    PLUS,
    POINT,
    QUOTE,
    ZERO,
    count_of,
    find,
    lower_word,
    peek,
    trimmed,
    word,
)
from streamer.codecs.values.decimals import new_scratch, parse_number
from streamer.codecs.values.grouped import parse_grouped
from streamer.columns import Bytes, Floats, Ints
from streamer.forecast.inputs import MAX_DIMENSIONS
from streamer.jit import inline_kernel, kernel

_NA, _N_A, _NULL = map(word, ("na", "n/a", "null"))
_TRUE, _YES, _FALSE, _NO = map(word, ("true", "yes", "false", "no"))
_NAN, _INF, _INFINIT = map(word, ("nan", "inf", "infinit"))  # `lower_word` takes seven letters


class Reading(NamedTuple):
    """A field's values, which are NaN wherever there is a fault."""

    values: Floats
    faults: Bytes


def read_numbers(cells: Cells, spelling: Spelling) -> Reading:
    reading = _blank_reading(cells)
    _read_numbers(cells, ord(spelling.decimal), spelling.sure_of_decimal, new_scratch(), reading)
    return reading


def read_vectors(get_cells: Callable[[], Cells], scalars: Reading) -> Reading:
    """Return a row for each record, given the cells' reading as single numbers."""
    odd = np.flatnonzero(scalars.faults == NOT_NUMBER)
    if not len(odd):
        return Reading(scalars.values[:, None], scalars.faults)
    cells = get_cells()
    width = _widest(cells, odd)
    values, faults = np.full((len(cells.kinds), width), np.inf), scalars.faults.copy()
    values[:, 0] = scalars.values
    _read_arrays(cells, odd, new_scratch(), values, faults)
    return Reading(values, faults)


def read_flags(cells: Cells, spelling: Spelling) -> Reading:
    reading = _blank_reading(cells)
    _read_flags(cells, ord(spelling.decimal), new_scratch(), reading)
    return reading


def _blank_reading(cells: Cells) -> Reading:
    return Reading(np.empty(len(cells.kinds)), np.empty(len(cells.kinds), np.uint8))


@inline_kernel
def point_in(kind: int, point: int) -> int:
    """Return a cell's decimal mark: JSON's numbers have their own, whatever text uses."""
    return POINT if kind == NUMBER else point


@inline_kernel
def says_missing(data: Bytes, start: int, end: int) -> bool:
    letters = lower_word(data, start, end)
    return (
        (start == end)
        | (letters == MINUS)
        | (letters == _NA)
        | (letters == _N_A)
        | (letters == _NULL)
    )


@inline_kernel
def _read_number(
    data: Bytes, start: int, end: int, point: int, scratch: Bytes
) -> tuple[float, int]:
    number = parse_number(data, start, end, point, scratch)
    if abs(number) <= MAX_MAGNITUDE:
        return number, FINE
    if says_missing(data, start, end):
        return math.nan, MISSING
    if not math.isnan(number):
        return math.nan, TOO_LARGE
    sign = byte_at(data, start)
    start += (sign == MINUS) | (sign == PLUS)
    letters = lower_word(data, start, start + 7 if end - start == 8 else end)
    not_finite = (letters == _NAN) | (letters == _INF) | (letters == _INFINIT)
    return math.nan, NOT_FINITE if not_finite else NOT_NUMBER


@kernel
def _read_odd_number(
    data: Bytes, start: int, end: int, point: int, sure_of_point: bool, scratch: Bytes
) -> tuple[float, int]:
    """Read what is no plain number with the expected point."""
    number = parse_grouped(data, start, end, point, scratch)
    if not sure_of_point:
        other = parse_grouped(data, start, end, POINT + COMMA - point, scratch)
        if math.isnan(number):
            number = other
        elif other < number or other > number:
            return math.nan, AMBIGUOUS_NUMBER
    if abs(number) <= MAX_MAGNITUDE:
        return number, FINE
    return math.nan, NOT_NUMBER if math.isnan(number) else TOO_LARGE


@kernel
def _read_numbers(
    cells: Cells, point: int, sure_of_point: bool, scratch: Bytes, reading: Reading
) -> None:
    (data, starts, ends, kinds), (values, faults) = cells, reading
    for i in range(len(kinds)):
        start, end = trimmed(data, starts[i], ends[i])
        value, fault = _read_number(data, start, end, point_in(kinds[i], point), scratch)
        if kinds[i] > NUMBER:
            value, fault = math.nan, NOT_FINITE if kinds[i] == NAN else NOT_NUMBER
        elif fault == NOT_NUMBER:
            value, fault = _read_odd_number(data, start, end, point, sure_of_point, scratch)
        values[i], faults[i] = value, fault


@kernel
def _read_flags(cells: Cells, point: int, scratch: Bytes, reading: Reading) -> None:
    (data, starts, ends, kinds), (values, faults) = cells, reading
    for i in range(len(kinds)):
        start, end = trimmed(data, starts[i], ends[i])
        letters = lower_word(data, start, end)
        true = (letters == _TRUE) | (letters == _YES) | (letters == ZERO + 1)
        false = (letters == _FALSE) | (letters == _NO) | (letters == ZERO)
        value, fault = 1.0 * true, FINE
        if kinds[i] > BOOLEAN:
            value, fault = math.nan, NOT_FLAG
        elif not true | false:
            value = parse_number(data, start, end, point_in(kinds[i], point), scratch)
            if value != 0 and value != 1:
                value, fault = math.nan, MISSING if says_missing(data, start, end) else NOT_FLAG
        values[i], faults[i] = value, fault


@inline_kernel
def _is_array(data: Bytes, start: int, end: int, kind: int) -> bool:
    """CSV has no arrays, so text in square brackets is one too."""
    if kind != TEXT:
        return kind == ARRAY
    return peek(data, start, end) == OPEN_ARRAY and peek(data, end - 1, end) == CLOSE_ARRAY


@kernel
def _widest(cells: Cells, records: Ints) -> int:
    data, starts, ends, kinds = cells
    widest = 1
    for i in records:
        if _is_array(data, starts[i], ends[i], kinds[i]):
            width = 1 + count_of(data, starts[i], ends[i], COMMA)
            if width <= MAX_DIMENSIONS:
                widest = max(widest, width)
    return widest


@kernel
def _read_arrays(
    cells: Cells, records: Ints, scratch: Bytes, values: Floats, faults: Bytes
) -> None:
    data, starts, ends, kinds = cells
    for i in records:
        if not _is_array(data, starts[i], ends[i], kinds[i]):
            continue
        at, last, width, worst, present = starts[i], ends[i] - 1, 0, FINE, False
        while at < last and worst <= MISSING:
            if width == values.shape[1]:
                worst = TOO_WIDE
                break
            comma = find(data, at + 1, last, COMMA)
            start, end = trimmed(data, at + 1, comma)
            if end - start >= 2 and byte_at(data, start) == byte_at(data, end - 1) == QUOTE:
                start, end = trimmed(data, start + 1, end - 1)
            values[i, width], fault = _read_number(data, start, end, POINT, scratch)
            at, width, worst = comma, width + 1, max(worst, fault)
            present |= fault == FINE
        faults[i] = worst if worst > MISSING else FINE if present else MISSING
        if faults[i] != FINE:
            for column in range(values.shape[1]):
                values[i, column] = math.inf if column else math.nan
