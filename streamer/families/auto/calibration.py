"""Correct a key's p-values by how often its earlier ones fell under 0.1, 0.01 and 0.001.

No member fits a real stream's tails exactly. Each tenfold step down is a coin with a Beta prior
that it comes up one time in ten, so a key that the members do fit is left as it was. A step that
comes up more often raises the prior of the next, and the last goes on for ever: a heavy tail.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel

_LN10 = math.log(10)
_DECADES = 3
LENGTH = _DECADES + 1  # the weight of all p-values, and of those under each power of ten

_PRIOR_STRENGTH = 20.0
_WELL_SEEN = 10.0  # values beyond a point, for the tail to be known that far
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
    if rest == 0:
        return 0.0
    least = p_value if lumpy else p_value * _LEAST_SHARE
    return max(reached * math.exp(math.log(rest) * math.log(onward) / -_LN10), least)


@inline_kernel
def is_past_the_data(counts: Floats, p_value: float) -> bool:
    return bool(p_value < 0.01 and p_value * counts[0] < _WELL_SEEN)


@inline_kernel
def extrapolate(counts: Floats, p_value: float, doubt: float) -> float:
    """Past the values that a key has seen, let a tail fall as an exponential and not a Gaussian.

    A mixture of Gaussians can follow any tail as far as the data go, but then ends too soon.
    `doubt`, from 0 to 1, is how far the p-value rests on one.
    """
    p_value = max(p_value, 1e-300)
    beyond = math.log(min(0.01, _WELL_SEEN / counts[0]) / p_value)
    return p_value * math.exp(doubt * (beyond + 1 - math.sqrt(1 + 2 * beyond)))
