"""Correct a key's p-values by how often its earlier ones fell under 0.1, 0.01 and 0.001.

No member fits a real stream's tails exactly. Each tenfold step down is a coin with a Beta prior
that it comes up one time in ten, so a key that the members do fit is left as it was.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel

_DECADES = 3
LENGTH = _DECADES + 1  # the weight of all p-values, and of those under each power of ten

_PRIOR_STRENGTH = 30.0


@inline_kernel
def fade(counts: Floats, keep: float) -> None:
    for decade in range(LENGTH):
        counts[decade] *= keep


@inline_kernel
def learn(counts: Floats, p_value: float) -> None:
    for decade in range(LENGTH):
        counts[decade] += 1
        p_value *= 10
        if p_value >= 1:
            break


@inline_kernel
def correct(counts: Floats, p_value: float) -> float:
    """Return the chance of a p-value this small. It rises with the p-value, from 0 to 1."""
    reached = 1.0
    for decade in range(_DECADES):
        onward = (counts[decade + 1] + _PRIOR_STRENGTH / 10) / (counts[decade] + _PRIOR_STRENGTH)
        onward = max(onward, 1 / 30)
        if p_value > 0.1:
            return reached * math.pow(p_value, -math.log10(onward))
        reached *= onward
        p_value *= 10
    return reached * p_value
