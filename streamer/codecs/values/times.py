"""Cells as Unix seconds."""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from streamer.codecs.cells import NUMBER, TEXT, Cells
from streamer.codecs.faults import AMBIGUOUS_TIME, FINE, MISSING, NOT_TIME
from streamer.codecs.settings import SPREADSHEET_FORMAT, UNIX_FORMAT
from streamer.codecs.spelling import Spelling
from streamer.codecs.text import trimmed
from streamer.codecs.values.dates import ORDERS, days_to, parse_clock, parse_date
from streamer.codecs.values.decimals import new_scratch, parse_number
from streamer.codecs.values.numbers import (
    Reading,
    blank_reading,
    point_in,
    read_numbers,
    says_missing,
)
from streamer.columns import Bytes
from streamer.jit import inline_kernel, kernel

NUMERIC_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")

_DAY_NUMBER_OF_1970, _LAST_DAY_NUMBER = 25_569, 2_958_466  # as spreadsheets count
_LONGEST = 64
# Formats that tell the kernel nothing but the order of day and month.
_PLAIN_FORMAT = re.compile(
    r"(%d[-/.]%m[-/.]|%m[-/.]%d[-/.]|(%[aA], )?(%d[-/ ]%[bB][-/ ]|%[bB] %d,? ))%Y"
    r"([ T:]%[HI]:%M(:%S(\.%f)?)?( ?%[pz])?)?"
)
_UNLIKE_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read_times(cells: Cells, spelling: Spelling) -> Reading:
    if spelling.time_format == SPREADSHEET_FORMAT:
        return _read_day_numbers(cells, spelling)
    values, faults = reading = blank_reading(cells)
    time_format, day_first = spelling.time_format, spelling.day_first
    overrules_kernel = time_format not in (None, UNIX_FORMAT)
    if time_format and _PLAIN_FORMAT.fullmatch(time_format):
        overrules_kernel = False
        day_first = time_format.startswith("%d") if "%m" in time_format else None
    style = ord(spelling.decimal), ORDERS[day_first], time_format == UNIX_FORMAT
    odd = _read_times(cells, *style, new_scratch(), reading)
    if time_format == UNIX_FORMAT or not (odd or overrules_kernel):
        return reading
    left = faults != MISSING if overrules_kernel else faults == NOT_TIME
    records = np.flatnonzero(left & (cells.kinds <= NUMBER))
    for record, text in zip(records.tolist(), cells.texts.take(records).to_strings(), strict=True):
        spelled = _read_odd_time(text.strip()[: _LONGEST + 1], time_format, day_first)
        values[record], faults[record] = spelled
    return reading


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
    return 1900 <= year < 2100 and not math.isnan(days_to(year, date // 100 % 100, date % 100))


@kernel
def _read_times(
    cells: Cells, point: int, order: int, surely_unix: bool, scratch: Bytes, reading: Reading
) -> bool:
    """Return whether any cell was in a spelling that this does not know."""
    (data, starts, ends, kinds), (values, faults) = cells, reading
    odd = False
    for i in range(len(kinds)):
        start, end = trimmed(data, starts[i], ends[i])
        time, ambiguous = math.nan, False
        if kinds[i] == TEXT:
            days, at, ambiguous = parse_date(data, start, end, order)
            if not math.isnan(days):
                seconds, fraction = parse_clock(data, at, end)
                time = days * 86400 + seconds + fraction
        if math.isnan(time) and kinds[i] <= NUMBER:
            number = parse_number(data, start, end, point_in(kinds[i], point), scratch)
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
