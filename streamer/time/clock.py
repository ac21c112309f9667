"""A key's own clock, which says how much it forgets between its events.

CLOCK is in the key's own timestamps, and SEEN in the watermark's. They differ when the key's
timestamps are late or wrong. A key is adrift while its clock has been moved away from the
watermark, back or far ahead; time then passes for it by whichever of the two has gone further.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.state.rows import CLOCK, SEEN, STRAYS, N

_EPOCH = 1e-300  # stands for time 0, since 0 means none
_ADRIFT = 0.5
_RESET_RUN = 64  # late events in a row that show a clock was reset, and are no mere backlog


@inline_kernel
def advance(row: Floats, time: float, watermark: float, horizon: float, tolerance: float) -> float:
    """Return the seconds that have passed for this key: never negative.

    `watermark` is -inf while there is none. An event is a stray if it leaps across `horizon`, as
    to 2099, or is more than `tolerance` behind. Only a run of strays moves the key's clock.
    """
    is_new, adrift = row[N] == 0, row[STRAYS] != int(row[STRAYS])
    step: float = 0.0 if is_new else time - row[CLOCK]
    if time < horizon and (time >= watermark - tolerance if adrift else step > 0 or is_new):
        if adrift and row[SEEN]:
            # Past the watermark, the key's own steps may have covered any of the time since.
            step = min(time - row[SEEN], tolerance if row[SEEN] > watermark else math.inf)
        row[CLOCK], row[SEEN], row[STRAYS] = time or _EPOCH, max(time, watermark) or _EPOCH, 0.0
        return max(step, 0.0)

    crosses = (row[CLOCK] < horizon) != (time < horizon) and abs(step) > tolerance
    if crosses or step < -tolerance or (not adrift and time < watermark - tolerance):
        row[STRAYS] += 1
        if row[STRAYS] >= (2 if crosses else _RESET_RUN):
            row[CLOCK], row[STRAYS] = time or _EPOCH, _ADRIFT
        elif crosses and not adrift:  # it came now, whatever it says
            elapsed = _drift(row, 0.0, watermark, tolerance)
            row[CLOCK] += elapsed
            return elapsed
        step = 0.0
    elif adrift or time >= horizon:
        row[CLOCK], row[STRAYS] = max(row[CLOCK], time), _ADRIFT
        if time < horizon:  # a backlog may skip weeks, which must not erase the key's history
            step = min(step, tolerance)
    else:
        row[STRAYS] = 0.0
    if adrift or time >= horizon:
        return _drift(row, max(step, 0.0), watermark, tolerance)
    row[SEEN] = max(row[SEEN], watermark)
    return 0.0


@inline_kernel
def is_trusted(row: Floats, time: float) -> bool:
    """Whether the key took this time as its own, so that it has a say in the watermark."""
    return bool(row[CLOCK] == time and row[STRAYS] == 0)


@inline_kernel
def _drift(row: Floats, step: float, watermark: float, tolerance: float) -> float:
    if not (row[SEEN] and watermark > 0):
        row[SEEN] = row[SEEN] or max(watermark, 0.0)
        return step
    elapsed: float = max(step, watermark - row[SEEN])
    # A little lead keeps two clocks that tick out of step from each being counted.
    row[SEEN] = min(row[SEEN] + elapsed, watermark + tolerance / 2)
    return elapsed
