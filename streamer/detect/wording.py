"""Alerts in words."""

import math

from streamer.time.zones import DAY, HOUR

_UNITS = {"second": 1.0, "minute": 60.0, "hour": HOUR, "day": DAY}


def departure(value: float, usual: float, unit: str = "") -> str:
    """Say how far a value is from the usual one, as in `139 is 63% below the usual 371`."""
    value, usual = float(value), float(usual)
    gap, side = abs(value - usual), "above" if value > usual else "below"
    if not 0 < gap < math.inf:
        return f"{_number(value, 6)}{unit} is out of place"
    ratio = value / usual if usual else math.nan
    if 2 <= ratio < 1e6:
        size = f"{_number(ratio, 2)} times"
    elif 0 <= ratio < 2 and abs(ratio - 1) >= 0.05:
        size = f"{abs(ratio - 1):.0%} {side}"
    else:
        size = f"{_number(gap, 3)}{unit} {side}"
    digits = 3 + max(int(math.log10(max(abs(usual), gap) / gap)), 0)  # enough to tell them apart
    return f"{_number(value, digits)}{unit} is {size} the usual {_number(usual, digits)}{unit}"


def traffic(count: float, usual: float, window: float, silence: float) -> str:
    """Compare a window's count with the usual, as in `139 events a minute, usually 371`."""
    if count == 0:
        longer = (it for it in _UNITS.values() if it >= window and usual * it >= window)
        span = window if usual >= 1 else next(longer, max(window, DAY))
        rate = f"{_number(usual * span / window, 3)} {_each(span)}"
        return f"no events for {duration(max(silence, window))}, usually {rate}"
    events = "1 event" if count == 1 else f"{count:,.0f} events"
    return f"{events} {_each(window)}, usually {_number(usual, 3 if usual >= 10 else 2)}"


def _each(seconds: float) -> str:
    for name in (name for name, length in _UNITS.items() if length == seconds):
        return f"an {name}" if name == "hour" else f"a {name}"
    return f"in {duration(seconds)}"


def duration(seconds: float) -> str:
    fitting = (name for name, it in reversed(_UNITS.items()) if seconds >= 2 * it or seconds == it)
    name = next(fitting, "second")
    return f"{_number(seconds / _UNITS[name], 2)} {name}{'' if seconds == _UNITS[name] else 's'}"


def rare_label(label: str, usual: str) -> str:
    return f"{label!r} is improbable here" + (f"; the usual is {usual!r}" if usual else "")


def _number(number: float, digits: int) -> str:
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e12 else f"{number:.{digits}g}"
