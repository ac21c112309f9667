"""How far a time zone's clocks are ahead of UTC, and times as text."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from streamer.columns import Floats

HOUR, DAY, WEEK = 3600.0, 86400.0, 604800.0
FIRST_TIME, LAST_TIME = -62_135_596_800, 253_402_300_799  # of the years 1 and 9999

_QUARTER = 900.0  # seconds: clocks change only on the quarter hour
_FARTHEST = 6e10  # seconds from 1970, within the years that datetime knows


def utc_offsets(timezone: str, times: Floats) -> Floats:
    """Return the seconds to add to each Unix time; NaN where the time is."""
    if timezone == "UTC":
        return np.where(np.isnan(times), np.nan, 0.0)
    quarters, places = np.unique(times.clip(-_FARTHEST, _FARTHEST) // _QUARTER, return_inverse=True)
    offsets = [_offset(timezone, it) if it == it else it for it in quarters.tolist()]
    return np.array(offsets, np.float64)[places]


@lru_cache(1 << 16)
def _offset(timezone: str, quarter: float) -> float:
    time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=quarter * _QUARTER)
    return (time.astimezone(ZoneInfo(timezone)).utcoffset() or timedelta()).total_seconds()


def iso(time: float) -> str:
    """Return a Unix time as in 2024-03-14T09:05:00Z, with milliseconds if it has any."""
    instant = np.datetime64(round(min(max(time, FIRST_TIME), LAST_TIME) * 1000), "ms")
    return f"{instant}Z".replace(".000Z", "Z")
