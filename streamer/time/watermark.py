"""The watermark: "now" in event time, for a whole shard.

A leap in it may be just one sender's fast clock, so keys are deleted by a second mark, which
follows a leap only once every live key has had its chance to be heard.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.state.rows import (
    AHEAD_SINCE,
    EXPIRY_MARK,
    LEAP_RUN,
    LEAP_TO,
    RECENT_TIMES,
    WATERMARK,
)

_UNDISPUTED_RUN = 64  # events


@inline_kernel
def current(census: Floats) -> float:
    return census[WATERMARK] or -math.inf


@inline_kernel
def advance(census: Floats, time: float, present: float, tolerance: float) -> None:
    """Move to the earliest of the last three times, which no lone wild timestamp can be.

    A leap to well past `present`, the machine's time, must first run on for a while unbroken.
    """
    mark, last = census[WATERMARK], census[RECENT_TIMES + 1]
    target = min(census[RECENT_TIMES], last, time)
    census[RECENT_TIMES], census[RECENT_TIMES + 1] = last, time
    if mark and target - max(mark, present) > tolerance / 2:
        census[AHEAD_SINCE] = census[AHEAD_SINCE] or target
        if target - census[AHEAD_SINCE] <= tolerance / 2:
            return
    census[WATERMARK], census[AHEAD_SINCE] = max(mark, target), 0.0


@inline_kernel
def advance_expiry(census: Floats, time: float, present: float, expiry: float) -> None:
    """After a leap, wait for `expiry` more, or for a run of events with none from before it."""
    mark = census[WATERMARK]
    if census[LEAP_TO]:
        if time < census[LEAP_TO] - expiry / 2:
            census[LEAP_RUN] = -math.inf
        census[LEAP_RUN] += time <= present
        if census[LEAP_RUN] >= _UNDISPUTED_RUN or mark - census[LEAP_TO] > expiry:
            census[EXPIRY_MARK], census[LEAP_TO] = min(mark, census[LEAP_TO] + expiry), 0.0
    if not census[LEAP_TO]:
        if census[EXPIRY_MARK] and mark - census[EXPIRY_MARK] > expiry / 2:
            census[LEAP_TO], census[LEAP_RUN] = mark, 0.0
        else:
            census[EXPIRY_MARK] = mark


@inline_kernel
def has_expired(census: Floats, seen: float, time: float, expiry: float) -> bool:
    """A key whose own time, which may be NaN, agrees with a leap does not wait for the mark."""
    now = census[EXPIRY_MARK]
    if time > now:
        now = min(time, census[WATERMARK])
    return bool(seen != 0 and now != 0 and now - seen > expiry)
