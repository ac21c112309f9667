"""Dates and times that are not ISO 8601, as strptime or dateutil reads them."""

import math
import re
import warnings
from datetime import UTC, datetime
from functools import lru_cache

from streamer.codecs.faults import AMBIGUOUS_TIME, FINE, NOT_TIME

NUMERIC_DATE = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d{4}")

_LONGEST = 64
_UNLIKE_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


@lru_cache(maxsize=1 << 14)  # the days of 45 years
def read_spelled(
    time_format: str | None, day_first: bool | None, text: bytes
) -> tuple[float, bool, int]:
    """Return the seconds since 1970, whether they are in UTC or on some wall clock, and a fault."""
    try:
        if len(text) > _LONGEST:
            raise ValueError
        spelled = text.decode().strip()
        found = (
            {datetime.strptime(spelled, time_format)}
            if time_format
            else _meanings(spelled, day_first)
        )
        (time, *others) = found
        seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, ArithmeticError, Warning):
        return math.nan, False, NOT_TIME
    return (math.nan, False, AMBIGUOUS_TIME) if others else (seconds, bool(time.tzinfo), FINE)


def _meanings(text: str, day_first: bool | None) -> set[datetime]:
    """Return every time that a text may mean."""
    from dateutil import parser, tz

    def zone(name: str | None, offset: int | None) -> object:
        # A name such as CST means different things in different places; and dateutil reads
        # GMT+1 as POSIX does, an hour behind.
        if (name and offset is None) or re.search(r"(:.*[A-Z]{3}|GMT|UTC)[-+]\d", text):
            raise ValueError(name)
        return None if offset is None else tz.tzoffset(None, offset)

    if re.match(r"\d{8}T|\d{4}-?W", text):
        return {datetime.fromisoformat(text)}
    if not re.search(r"\d{4}|\d\d?[-/. ]\w+[-/. ]\d\d", text):
        raise ValueError("no year")
    if numeric := NUMERIC_DATE.match(text):
        day_first = "." in numeric[0] or None if day_first is None else day_first
        if day_first is not None and int(numeric[1 + day_first]) > 12:
            raise ValueError("dateutil would swap day and month")
    if re.match(r"\d{4}", text):
        orders = [(False, True)]
    elif re.search(r"[A-Za-z]{3}[-/. ]+(\d\d?,? )?\d{4}", text):
        orders = [(False, False)]  # a month's name and a whole year leave no doubt
    elif day_first is not None:
        orders = [(day_first, False)]
    else:
        orders = [(True, False), (False, False), (False, True)]
    text = text.rstrip("@, ")  # Kibana puts @ before the time of day
    with warnings.catch_warnings(action="error"):
        # Unlike defaults show whether the text leaves out part of the date.
        return {
            parser.parse(text, default=default, dayfirst=day, yearfirst=year, tzinfos=zone)  # type: ignore[arg-type]
            for day, year in orders
            for default in _UNLIKE_DEFAULTS[: 1 if numeric else 2]
        }
