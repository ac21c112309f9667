"""Correct a key's p-values by how often its earlier ones fell under 0.1, 0.01 and 0.001.

No member fits a real stream's tails exactly. Each tenfold step down is a coin with a Beta prior
that it comes up one time in ten, so a key that the members do fit is left as it was. A step that
comes up more often raises the prior of the next, and the last goes on for ever: a heavy tail.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel

_DECADES = 3
LENGTH = _DECADES + 1  # the weight of all p-values, and of those under each power of ten

_PRIOR_STRENGTH = 20.0
_LEAST_SHARE = 0.1  # of a p-value, that correcting it leaves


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
def correct(counts: Floats, p_value: float, lumpy: bool) -> float:
    """Return the chance of a p-value this small. It rises with the p-value, from 0 to 1.

    Where p-values come in lumps, a gap between them proves nothing, so none is lowered.
    """
    reached, onward, rest = 1.0, 0.1, p_value
    for decade in range(_DECADES):
        expected = max(onward, 0.1) * _PRIOR_STRENGTH
        onward = (counts[decade + 1] + expected) / (counts[decade] + _PRIOR_STRENGTH)
        if rest > 0.1:
            break
        reached *= onward
        rest *= 10
    else:
        onward = max(onward, 0.1)
    least = p_value if lumpy else p_value * _LEAST_SHARE
    return max(reached * math.pow(rest, -math.log10(onward)), least)
