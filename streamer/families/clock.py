"""Event time: each key's own clock, and the watermark that is "now" for a whole shard."""

from streamer.columns import Floats
from streamer.families.rows import CLOCK, RECENT_TIMES, STRAYS, WATERMARK, N
from streamer.jit import inline_kernel

_EPOCH = 1e-300  # stands for time 0, since a CLOCK of 0 means none
_SET_BACK = 0.5
_RESET_RUN = 64  # late events in a row that show a clock was reset, and are no mere backlog


@inline_kernel
def is_set_back(row: Floats) -> bool:
    return bool(row[STRAYS] != int(row[STRAYS]))


@inline_kernel
def advance(
    row: Floats, time: float, watermark: float, horizon: float, half_life: float, expiry: float
) -> float:
    """Return the seconds that have passed for this key: never negative.

    A late event leaves the clock alone, and so does one across `horizon`, as from 2099. A run of
    them moves it, which forgets nothing. Until it has caught up with the watermark, no step counts
    for more than a half-life, so that a backlog's end does not erase the key's history.
    """
    elapsed: float = time - row[CLOCK] if row[N] > 0 else 0.0
    tolerance, set_back = min(half_life, expiry), is_set_back(row)
    crosses = (row[CLOCK] < horizon) != (time < horizon)
    if elapsed < -tolerance or (elapsed > tolerance and crosses):
        row[STRAYS] += 1
        would_expire = watermark - time > expiry
        if row[STRAYS] >= (2 if crosses else _RESET_RUN) and (crosses or not would_expire):
            row[CLOCK], row[STRAYS] = time or _EPOCH, _SET_BACK
        return 0.0
    row[STRAYS] = _SET_BACK if set_back and time < watermark - tolerance else 0.0
    if elapsed < 0:
        return 0.0
    row[CLOCK] = time or _EPOCH
    return min(elapsed, tolerance) if set_back else elapsed


@inline_kernel
def advance_watermark(census: Floats, time: float) -> None:
    """Move to the earliest of the last three times, which no lone wild timestamp can be."""
    before, last = census[RECENT_TIMES], census[RECENT_TIMES + 1]
    census[WATERMARK] = max(census[WATERMARK], min(before, last, time))
    census[RECENT_TIMES], census[RECENT_TIMES + 1] = last, time
