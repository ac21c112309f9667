"""The watermark: "now" in event time, for a whole shard."""

import math

from streamer.columns import Floats
from streamer.families.rows import KEYS, LEAP_FROM, LEAP_RUN, RECENT_TIMES, WATERMARK
from streamer.jit import inline_kernel

_SHORTEST_LEAP_RUN = 64


@inline_kernel
def current(census: Floats) -> float:
    return census[WATERMARK] or -math.inf


@inline_kernel
def agreed(census: Floats, time: float) -> float:
    """Return the earliest of this time and the last two, which no lone wild timestamp can be."""
    earliest: float = min(census[RECENT_TIMES], census[RECENT_TIMES + 1], time)
    return earliest


@inline_kernel
def advance(census: Floats, time: float, present: float, half_life: float, expiry: float) -> None:
    """Move to the agreed time. `present` is the machine's.

    A leap may be just one sender's fast clock, and would fade or delete every other key. So it
    waits until the new time has run on undisputed, or, if that time is not in the future, until
    there have been enough events for all keys to dispute it.
    """
    target, last = agreed(census, time), census[RECENT_TIMES + 1]
    census[RECENT_TIMES], census[RECENT_TIMES + 1] = last, time
    leap = (expiry if expiry < math.inf else half_life) / 2
    if census[WATERMARK] and target - census[WATERMARK] > leap:
        if not census[LEAP_RUN]:
            census[LEAP_FROM] = target
        census[LEAP_RUN] += 1
        enough = max(_SHORTEST_LEAP_RUN, census[KEYS]) if expiry < math.inf else 0
        has_run_on = min(last, time) - census[LEAP_FROM] > leap
        if not (has_run_on or (target <= present and census[LEAP_RUN] >= enough)):
            return
    census[WATERMARK], census[LEAP_RUN] = max(census[WATERMARK], target), 0.0
