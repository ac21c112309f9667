"""Cells as Unix seconds."""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from streamer.columns import Bytes, Floats, Ints
from streamer.config.input import SPREADSHEET_FORMAT, UNIX_FORMAT
from streamer.formats.cells import NUMBER, TEXT, Cells
from streamer.formats.decimals import new_scratch, parse_number
from streamer.formats.faults import AMBIGUOUS_TIME, FINE, MISSING, NOT_TIME
from streamer.formats.machine import byte_at
from streamer.formats.numbers import (
    Reading,
    blank_reading,
    read_numbers,
    says_missing,
    trimmed,
)
from streamer.formats.spelling import Spelling
from streamer.formats.text import (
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
from streamer.jit import inline_kernel, kernel

NUMERIC_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")

_SLASH, _LOWER_T = b"/t"
_Z, _UTC, _GMT, _AM, _PM = map(word, ("z", "utc", "gmt", "am", "pm"))
_UNKNOWN, _DAY_FIRST, _MONTH_FIRST = range(3)
_ORDERS = {None: _UNKNOWN, True: _DAY_FIRST, False: _MONTH_FIRST}
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_DAY_NUMBER_OF_1970, _LAST_DAY_NUMBER = 25_569, 2_958_466  # as spreadsheets count
_LONGEST = 64
# Formats that tell the kernel nothing but the order of day and month.
_PLAIN_FORMAT = re.compile(r"(%d[-/.]%m|%m[-/.]%d)[-/.]%Y([ T]%[HI]:%M(:%S(\.%f)?)?( ?%[pz])?)?")
_UNLIKE_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read_times(cells: Cells, spelling: Spelling) -> Reading:
    if spelling.time_format == SPREADSHEET_FORMAT:
        return _read_day_numbers(cells, spelling)
    values, faults = blank_reading(cells)
    time_format, day_first = spelling.time_format, spelling.day_first
    overrules_kernel = time_format not in (None, UNIX_FORMAT)
    if time_format and _PLAIN_FORMAT.fullmatch(time_format):
        overrules_kernel, day_first = False, time_format.startswith("%d")
    style = ord(spelling.decimal), _ORDERS[day_first], time_format == UNIX_FORMAT
    odd = _read_times(*cells, *style, new_scratch(), values, faults)
    if time_format == UNIX_FORMAT or not (odd or overrules_kernel):
        return Reading(values, faults)
    left = faults != MISSING if overrules_kernel else faults == NOT_TIME
    records = np.flatnonzero(left & (cells.kinds <= NUMBER))
    for record, text in zip(records.tolist(), cells.texts.take(records).to_strings(), strict=True):
        spelled = _read_odd_time(text.strip()[: _LONGEST + 1], time_format, day_first)
        values[record], faults[record] = spelled
    return Reading(values, faults)


def _read_day_numbers(cells: Cells, spelling: Spelling) -> Reading:
    days, faults = read_numbers(cells, spelling)
    faults[(faults > MISSING) | (days < 0) | (days > _LAST_DAY_NUMBER)] = NOT_TIME
    seconds = np.round((days - _DAY_NUMBER_OF_1970) * 86400, 3)
    return Reading(np.where(faults == FINE, seconds, np.nan), faults)


@lru_cache(maxsize=4096)
def _read_odd_time(text: str, time_format: str | None, day_first: bool | None) -> tuple[float, int]:
    try:
        if len(text) > _LONGEST:
            return math.nan, NOT_TIME
        found = {datetime.strptime(text, time_format)} if time_format else _guess(text, day_first)
        times = {time.replace(tzinfo=time.tzinfo or UTC).timestamp() for time in found}
    except (ValueError, ArithmeticError, Warning):
        return math.nan, NOT_TIME
    return (times.pop(), FINE) if len(times) == 1 else (math.nan, AMBIGUOUS_TIME)


def _guess(text: str, day_first: bool | None) -> set[datetime]:
    """Return every time that a text may mean."""
    from dateutil import parser, tz

    def zone(name: str | None, offset: int | None) -> object:
        # A name such as CST means different things in different places; and dateutil reads
        # GMT+1 as POSIX does, an hour behind.
        if (name and offset is None) or re.search(r"[A-Z]{3}[-+]\d", text):
            raise ValueError(name)
        return tz.tzoffset(None, offset or 0)

    if re.match(r"\d{8}T|\d{4}-?W", text):
        return {datetime.fromisoformat(text)}
    if not re.search(r"\d{4}|\d\d?[-/. ]\w+[-/. ]\d\d", text):
        raise ValueError("no year")
    if NUMERIC_DATE.match(text):
        raise ValueError("the kernel has refused it, and dateutil would swap day and month")
    text = re.sub(r"^(\d\d/[A-Za-z]{3}/\d{4}):", r"\1 ", text)  # as web servers log it
    text = re.sub(r"( [-+]\d{4}) [A-Z]{3,5}$", r"\1", text)  # Go names the zone as well
    if re.match(r"\d{4}", text):
        orders = [(False, True)]
    elif re.search(r"[A-Za-z]{3}[-/. ]+(\d\d?,? )?(19|20)\d\d", text):
        orders = [(False, False)]  # a month's name and a whole year leave no doubt
    elif day_first is not None:
        orders = [(day_first, False)]
    else:
        orders = [(True, False), (False, False), (False, True)]
    with warnings.catch_warnings(action="error"):
        # Unlike defaults show whether the text leaves out part of the date.
        return {
            parser.parse(text, default=default, dayfirst=day, yearfirst=year, tzinfos=zone)  # type: ignore[arg-type]
            for day, year in orders
            for default in _UNLIKE_DEFAULTS
        }


@inline_kernel
def _integer(data: Bytes, at: int, end: int, most: int) -> tuple[int, int]:
    """Return the value of up to `most` digits, or -1 if there are none; and where they end."""
    start, value, end = at, 0, min(end, at + most)
    while at < end and is_digit(byte_at(data, at)):
        value, at = value * 10 + byte_at(data, at) - ZERO, at + 1
    return value if at > start else -1, at


@kernel
def _days(year: int, month: int, day: int) -> float:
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
def _parse_date(data: Bytes, start: int, end: int, order: int) -> tuple[float, int, bool]:
    """Return the days since 1970 or NaN, where the date ends, and whether it is ambiguous."""
    first, at = _integer(data, start, end, 4)
    first_length, mark = at - start, peek(data, at, end)
    second, at = _integer(data, at + 1, end, 2)
    if not MINUS <= mark <= _SLASH or peek(data, at, end) != mark:
        return math.nan, at, False
    third, stop = _integer(data, at + 1, end, 2 if first_length == 4 else 4)
    if first_length == 4:
        return _days(first, second, third), stop, False
    if stop - at != 5:
        return math.nan, stop, False
    if order == _UNKNOWN and (mark == POINT or first > 12):
        order = _DAY_FIRST
    days = _days(third, second, first) if order == _DAY_FIRST else _days(third, first, second)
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
def _parse_clock(data: Bytes, at: int, end: int) -> tuple[float, float]:
    """Return what follows a date as whole seconds from midnight UTC, or NaN; and a fraction."""
    if at == end:
        return 0.0, 0.0
    if byte_at(data, at) != SPACE and byte_at(data, at) | LOWER_CASE != _LOWER_T:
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


@inline_kernel
def _unix_seconds(number: float) -> float:
    """Tell the unit by the size: 1e11 is the year 5138 in seconds, and 1973 in milliseconds."""
    size = abs(number)
    unit = 1.0 if size < 1e11 else 1e3 if size < 1e14 else 1e6 if size < 1e17 else 1e9
    return number / unit if size < 1e20 else math.nan


@kernel
def _is_run_together_date(number: float) -> bool:
    """Whether a number looks like 20240131 or 20240131235959."""
    date = int(number / 1e6 if 1e13 < number < 1e14 else number if 1e7 < number < 1e8 else 0.0)
    year = date // 10000
    return 1900 <= year < 2100 and not math.isnan(_days(year, date // 100 % 100, date % 100))


@kernel
def _read_times(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    point: int,
    order: int,
    surely_unix: bool,
    scratch: Bytes,
    values: Floats,
    faults: Bytes,
) -> bool:
    """Return whether any cell was in a spelling that this does not know."""
    odd = False
    for i in range(len(kinds)):
        start, end = trimmed(data, starts[i], ends[i])
        time, ambiguous = math.nan, False
        if kinds[i] == TEXT:
            days, at, ambiguous = _parse_date(data, start, end, order)
            if not math.isnan(days):
                seconds, fraction = _parse_clock(data, at, end)
                time = days * 86400 + seconds + fraction
        if math.isnan(time) and kinds[i] <= NUMBER:
            number = parse_number(data, start, end, POINT if kinds[i] == NUMBER else point, scratch)
            time = _unix_seconds(number)
            # A JSON number of eight digits is more often a count of seconds from zero.
            doubted = not surely_unix and (kinds[i] == TEXT or number > 1e13)
            ambiguous = doubted and _is_run_together_date(number)
        fault = AMBIGUOUS_TIME if ambiguous else FINE
        if math.isnan(time):
            fault = MISSING if kinds[i] <= TEXT and says_missing(data, start, end) else NOT_TIME
        values[i], faults[i] = time if fault == FINE else math.nan, fault
        odd |= fault == NOT_TIME
    return odd
