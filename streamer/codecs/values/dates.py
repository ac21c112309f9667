"""Kernels that read a date and a time of day."""

import math

import numpy as np

from streamer.codecs.machine import byte_at
from streamer.codecs.text import (
    COLON,
    COMMA,
    LOWER_CASE,
    MINUS,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    is_digit,
    lower_word,
    peek,
    skip_space,
    word,
)
from streamer.columns import Bytes
from streamer.jit import inline_kernel, kernel

_SLASH, _LOWER_T = b"/t"
_Z, _UTC, _GMT, _AM, _PM = map(word, ("z", "utc", "gmt", "am", "pm"))
_UNKNOWN, _DAY_FIRST, _MONTH_FIRST = range(3)
ORDERS = {None: _UNKNOWN, True: _DAY_FIRST, False: _MONTH_FIRST}
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMES = np.array([list(name.ljust(10).encode()) for name in f"{_MONTHS} {_WEEKDAYS}".split()])
_SHORT_NAMES = _NAMES[:, 0] | _NAMES[:, 1] << 8 | _NAMES[:, 2] << 16


@inline_kernel
def _integer(data: Bytes, at: int, end: int, most: int) -> tuple[int, int]:
    """Return the value of up to `most` digits, or -1 if there are none; and where they end."""
    start, value, end = at, 0, min(end, at + most)
    while at < end and is_digit(byte_at(data, at)):
        value, at = value * 10 + byte_at(data, at) - ZERO, at + 1
    return value if at > start else -1, at


@kernel
def days_to(year: int, month: int, day: int) -> float:
    """Return the days from 1970 to a date, or NaN if there is no such date."""
    if year < 1 or not 1 <= month <= 12 or day < 1:
        return math.nan
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    in_year: int = _DAYS_BEFORE_MONTH[month - 1] + (leap and month > 2) + day
    if in_year > _DAYS_BEFORE_MONTH[month] + (leap and month >= 2):
        return math.nan
    past = year - 1
    return past * 365.0 + past // 4 - past // 100 + past // 400 + in_year - 1 - _DAYS_BEFORE_1970


@kernel
def _parse_name(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a month's number, or over 12 for a weekday, or else 0; and where its name ends."""
    letters = lower_word(data, at, min(at + 3, end))
    for name in range(len(_SHORT_NAMES)):
        if letters == _SHORT_NAMES[name]:
            length = 3
            while peek(data, at + length, end) | LOWER_CASE == _NAMES[name, length] != SPACE:
                length += 1
            return name + 1, at + (length if _NAMES[name, length] == SPACE else 3)
    return 0, at


@inline_kernel
def _skip_comma(data: Bytes, at: int, end: int) -> int:
    return at + (peek(data, at, end) == COMMA and peek(data, at + 1, end) == SPACE)


@kernel
def _parse_named_date(data: Bytes, start: int, end: int) -> tuple[float, int]:
    """Read 13 Feb 2024, 13-Feb-2024, 13/Feb/2024 or February 13, 2024, after any weekday."""
    month, at = _parse_name(data, start, end)
    if month > 12:
        month, at = _parse_name(data, skip_space(data, _skip_comma(data, at, end), end), end)
    if month:
        mark = SPACE
        day, at = _integer(data, skip_space(data, at, end), end, 2)
        at = _skip_comma(data, at, end)
    else:
        day, at = _integer(data, at, end, 2)
        mark = peek(data, at, end)
        month, at = _parse_name(data, at + 1, end)
    year, stop = _integer(data, at + 1, end, 4)
    divided = peek(data, at, end) == mark and (mark == SPACE or MINUS <= mark <= _SLASH)
    days = days_to(year, month, day) if divided and year >= 1000 else math.nan
    return days, _skip_comma(data, stop, end)


@inline_kernel
def parse_date(data: Bytes, start: int, end: int, order: int) -> tuple[float, int, bool]:
    """Return the days since 1970 or NaN, where the date ends, and whether it is ambiguous."""
    first, at = _integer(data, start, end, 4)
    first_length, mark = at - start, peek(data, at, end)
    second, at = _integer(data, at + 1, end, 2)
    if not MINUS <= mark <= _SLASH or peek(data, at, end) != mark:
        days, stop = _parse_named_date(data, start, end) if first_length <= 2 else (math.nan, at)
        return days, stop, False
    third, stop = _integer(data, at + 1, end, 2 if first_length == 4 else 4)
    if first_length == 4:
        return days_to(first, second, third), stop, False
    if stop - at != 5:
        return math.nan, stop, False
    if order == _UNKNOWN and (mark == POINT or first > 12):
        order = _DAY_FIRST
    days = days_to(third, second, first) if order == _DAY_FIRST else days_to(third, first, second)
    return days, stop, order == _UNKNOWN and second <= 12 and first != second


@inline_kernel
def _parse_zone(data: Bytes, at: int, end: int) -> float:
    """Return how many seconds ahead of UTC the rest of a time says it is, or NaN."""
    letters, sign = lower_word(data, at, end), peek(data, at, end)
    if (at == end) | (letters == _Z) | (letters == _UTC) | (letters == _GMT):
        return 0.0
    hours, stop = _integer(data, at + 1, end, 2)
    minutes = 0
    if stop < end:
        minutes_start = stop + (byte_at(data, stop) == COLON)
        minutes, stop = _integer(data, minutes_start, end, 2)
        minutes = minutes if stop == minutes_start + 2 else -1
    if (sign != PLUS and sign != MINUS) or stop != end or not 0 <= hours < 24:
        return math.nan
    if not 0 <= minutes < 60:
        return math.nan
    return (hours * 60 + minutes) * (60.0 if sign == PLUS else -60.0)


@inline_kernel
def parse_clock(data: Bytes, at: int, end: int) -> tuple[float, float]:
    """Return what follows a date as whole seconds from midnight UTC, or NaN; and a fraction."""
    if at == end:
        return 0.0, 0.0
    mark = byte_at(data, at)  # web servers log a colon
    if (mark != SPACE) & (mark != COLON) & (mark | LOWER_CASE != _LOWER_T):
        return math.nan, 0.0
    hour, at = _integer(data, at + 1, end, 2)
    if peek(data, at, end) != COLON:
        return math.nan, 0.0
    minute, at = _integer(data, at + 1, end, 2)
    second, fraction, scale = 0, 0.0, 1.0
    if peek(data, at, end) == COLON:
        second, at = _integer(data, at + 1, end, 2)
        if peek(data, at, end) == POINT or peek(data, at, end) == COMMA:
            at += 1
            while is_digit(peek(data, at, end)):
                fraction, scale, at = fraction * 10 + (byte_at(data, at) - ZERO), scale * 10, at + 1
    at = skip_space(data, at, end)
    half = lower_word(data, at, min(at + 2, end))
    if (half == _AM or half == _PM) and 1 <= hour <= 12:  # noqa: SIM109
        hour, at = hour % 12 + 12 * (half == _PM), skip_space(data, at + 2, end)
    seconds = hour * 3600 + minute * 60 + second
    if hour < 0 or not 0 <= minute < 60 or not 0 <= second <= 60 or seconds > 86400:
        return math.nan, 0.0
    return seconds - _parse_zone(data, at, end), fraction / scale
