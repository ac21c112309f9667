"""Kernels for ISO 8601 dates, and for the time of day that follows a date of any spelling."""

import math

import numpy as np

from streamer.codecs.machine import byte_at
from streamer.codecs.text import (
    COLON,
    COMMA,
    LOWER_CASE,
    MINUS,
    OPEN_ARRAY,
    PLUS,
    POINT,
    SPACE,
    ZERO,
    find,
    is_digit,
    lower_word,
    peek,
    skip_space,
    word,
)
from streamer.columns import Bytes
from streamer.jit import inline_kernel

_SLASH, _LOWER_T = b"/t"
_Z, _UTC, _GMT, _AM, _PM = map(word, ("z", "utc", "gmt", "am", "pm"))
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162


@inline_kernel
def _integer(data: Bytes, at: int, end: int, most: int) -> tuple[int, int]:
    """Return the value of up to `most` digits, or -1 if there are none; and where they end."""
    start, value, end = at, 0, min(end, at + most)
    while at < end and is_digit(byte_at(data, at)):
        value, at = value * 10 + byte_at(data, at) - ZERO, at + 1
    return value if at > start else -1, at


@inline_kernel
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


@inline_kernel
def parse_date(data: Bytes, start: int, end: int) -> tuple[float, int]:
    """Return the days since 1970 of 2024-02-13 or 2024/2/13, or NaN; and where it ends."""
    year, at = _integer(data, start, end, 4)
    mark = peek(data, at, end)
    if at != start + 4 or not MINUS <= mark <= _SLASH:
        return math.nan, at
    month, at = _integer(data, at + 1, end, 2)
    day, stop = _integer(data, at + 1, end, 2)
    return days_to(year, month, day) if peek(data, at, end) == mark else math.nan, stop


@inline_kernel
def find_clock(data: Bytes, start: int, end: int) -> int:
    """Return the place of the mark before the first H:MM or HH:MM, or `end`."""
    colon = find(data, start, end, COLON)
    while colon < end:
        mark = colon - 1
        while mark > start and is_digit(byte_at(data, mark)):
            mark -= 1
        if start < mark and 2 <= colon - mark <= 3:
            return mark
        colon = find(data, colon + 1, end, COLON)
    return end


@inline_kernel
def _parse_zone(data: Bytes, at: int, end: int) -> float:
    """Return how many seconds ahead of UTC the rest of a time says it is, or NaN."""
    end = find(data, at, end, OPEN_ARRAY)  # Java adds the zone's name to the offset
    letters, sign = lower_word(data, at, end), peek(data, at, end)
    if (letters == _Z) | (letters == _UTC) | (letters == _GMT):
        return 0.0
    end = find(data, at, end, SPACE)  # and so does Go
    hours, stop = _integer(data, at + 1, end, 2)
    minutes = 0
    if stop < end:
        minutes_start = stop + (byte_at(data, stop) == COLON)
        minutes, stop = _integer(data, minutes_start, end, 2)
        minutes = minutes if stop == minutes_start + 2 else -1
    if (
        (sign != PLUS and sign != MINUS)
        or stop != end
        or not (0 <= hours < 24 and 0 <= minutes < 60)
    ):
        return math.nan
    return (hours * 60 + minutes) * (60.0 if sign == PLUS else -60.0)


@inline_kernel
def parse_clock(data: Bytes, at: int, end: int) -> tuple[float, float, bool]:
    """Read what follows a date: whole seconds or NaN, a fraction, and whether it names its zone.

    If it does, the seconds count from midnight UTC.
    """
    if at == end:
        return 0.0, 0.0, False
    mark = byte_at(data, at)  # web servers log a colon
    hour, at = _integer(data, at + 1, end, 2)
    divided = (mark == SPACE) | (mark == COLON) | (mark | LOWER_CASE == _LOWER_T)
    if not divided or peek(data, at, end) != COLON:
        return math.nan, 0.0, False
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
        return math.nan, 0.0, False
    return seconds - (_parse_zone(data, at, end) if at < end else 0.0), fraction / scale, at < end
