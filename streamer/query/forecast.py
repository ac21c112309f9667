"""What a key is expected to show at times to come."""

import math
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.errors import ConfigError
from streamer.forecast.family import Family
from streamer.forecast.settings import seconds
from streamer.query.posterior import check_probability
from streamer.query.state import Found
from streamer.state.rows import Header
from streamer.time.clock import UNSET
from streamer.time.zones import HOUR, LAST_TIME, iso
from streamer.windows.plan import Calendar

_MOST_STEPS = 10_000


def forecast(
    family: Family[Any], found: Found, span: str, step: str | None, level: float
) -> list[dict[str, Any]]:
    """Return a prediction and its band for each step after the key's last time."""
    check_probability("level", level)
    try:
        length = seconds(span)
        stride = seconds(step) if step else min(HOUR, length)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    if window := family.policy.window:  # only whole windows have values
        stride = window * max(1, math.ceil(stride / window - 1e-9))
        length = max(length, stride)
    if not 1 <= (count := int(length / stride + 1e-9)) <= _MOST_STEPS:
        raise ConfigError(f"a forecast has from 1 to {_MOST_STEPS:,} steps; change `step`")
    key = Header(found.row)
    if key.clock_state == UNSET and family.settings.every:
        raise ConfigError("there is no forecast until the key's first window has closed")
    if key.clock_state == UNSET:
        raise ConfigError("a forecast starts at the key's last time, so the model needs `time`")

    times = _after(family, key.clock, stride * np.arange(1, count + 1, dtype=np.float64))
    if times[-1] > LAST_TIME:
        raise ConfigError("the forecast would pass the year 9999")
    columns = np.array(family.forecast(*found, times, level), float)
    predicted, lower, upper = (columns if key.was_negative else np.maximum(columns, 0)).tolist()
    return [
        {"time": iso(time), "predicted": middle, "lower": low, "upper": high}
        for time, middle, low, high in zip(times.tolist(), predicted, lower, upper, strict=True)
    ]


def _after(family: Family[Any], last: float, leads: Floats) -> Floats:
    """Windows of a day or more start at local midnight, also when the clocks change."""
    calendar = Calendar(family.policy.window, family.settings.timezone)
    return calendar.utc(calendar.local(np.array([last])) + leads)
