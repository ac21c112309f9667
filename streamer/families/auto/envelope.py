"""The range that a quantity has been known to cover, and where a new reading lies against it."""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian

# From the offset `at`. The edges trail the records, so that a climb is measured from its foot.
WEIGHT, LOWEST, HIGHEST, LOW_EDGE, HIGH_EDGE = range(5)
LENGTH = 5

RARE = -math.log(1e-4)
_MARGIN = 0.09  # widths outside the edges that count as RARE
_SETTLING = 70.0  # readings; a young range is still growing, so its margin is wider
_NATS_PER_WIDTH = 20.0  # about what a Normal's tail would give
_FARTHEST = 30.0  # widths

_TRAIL = 16.0  # readings
_TAME_WIDTHS = 2.0


@inline_kernel
def fade(row: Floats, at: int, keep: float) -> None:
    """Draw the records together."""
    step = 0.5 * (1 - keep) * (row[at + HIGHEST] - row[at + LOWEST])
    row[at + LOWEST] += step
    row[at + HIGHEST] -= step
    row[at + WEIGHT] *= keep


@inline_kernel
def learn(row: Floats, at: int, reading: float) -> None:
    if row[at + WEIGHT] == 0:
        row[at + LOWEST] = row[at + HIGHEST] = reading
    row[at + WEIGHT] += 1
    row[at + LOWEST] = min(row[at + LOWEST], reading)
    row[at + HIGHEST] = max(row[at + HIGHEST], reading)
    lag = 1 - 1 / _TRAIL if row[at + WEIGHT] > _TRAIL else 0.0
    row[at + LOW_EDGE] = row[at + LOWEST] + lag * (row[at + LOW_EDGE] - row[at + LOWEST])
    row[at + HIGH_EDGE] = row[at + HIGHEST] + lag * (row[at + HIGH_EDGE] - row[at + HIGHEST])


@inline_kernel
def novelty(row: Floats, at: int, reading: float) -> tuple[float, float]:
    """Return how new a reading is, on the scale of -ln p, and a number that has its direction."""
    low, high = row[at + LOW_EDGE], row[at + HIGH_EDGE]
    place = (reading - 0.5 * (low + high)) / (high - low + 1e-200)
    margin = _MARGIN + (_SETTLING / (row[at + WEIGHT] + 1e-9)) ** 2
    return RARE + _NATS_PER_WIDTH * (min(abs(place), _FARTHEST) - 0.5 - margin), place


@kernel
def record_surprise(row: Floats, at: int, stats: int, reading: float) -> float:
    """Return -ln of the chance of a record this large, with no model of the readings' shape.

    Two readings in n are records. Beyond that the tail is taken to be a power law, and the more of
    the scatter in `stats` that the last record holds, the heavier it is.
    """
    mean, scatter = row[stats + gaussian.MEAN], row[stats + gaussian.SCATTER]
    last = row[at + (HIGHEST if reading > mean else LOWEST)] - mean
    growth, share = (reading - mean) / last, last * last / scatter
    if not (growth > 1 and 0 < share < 1):
        return 0.0
    count = min(row[at + WEIGHT], row[stats + gaussian.WEIGHT])
    return math.log(count / 2) - math.log(share) * math.log(growth)


@inline_kernel
def tame(row: Floats, at: int, reading: float, untamed: float) -> float:
    """Pull a wild reading in. The reach grows with each, so a true shift is soon caught up with.

    Return `untamed` if there is no range to go by.
    """
    low, high = row[at + LOWEST], row[at + HIGHEST]
    reach = _TAME_WIDTHS * (high - low)
    if reach > 0 and row[at + WEIGHT] > _TRAIL / 2:
        return float(min(max(reading, low - reach), high + reach))
    return untamed
