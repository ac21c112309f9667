"""Whether a key's level has moved, by Page's test in each direction."""

from streamer.columns import Floats
from streamer.jit import inline_kernel

# From the offset `at`: sums of standard deviations from the level, each less the allowance.
_ABOVE, _BELOW = range(2)
LENGTH = 2

# A shift of s standard deviations takes 45 / (s - 1/8) events, and chance takes over a million.
_ALLOWANCE, _LIMIT = 0.125, 45.0
_MOST_DEVIATIONS = 4.5  # that one value can count for


@inline_kernel
def has_moved(row: Floats, at: int, deviations: float) -> bool:
    """Learn how far a value lay from the level. After a yes, the test starts again."""
    deviations = min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    above = max(row[at + _ABOVE] + deviations - _ALLOWANCE, 0.0)
    below = max(row[at + _BELOW] - deviations - _ALLOWANCE, 0.0)
    moved: bool = max(above, below) > _LIMIT
    row[at + _ABOVE], row[at + _BELOW] = (0.0, 0.0) if moved else (above, below)
    return moved
