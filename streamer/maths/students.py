"""The cdf and quantiles of a mixture of Student-t's in one dimension, for queries."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.jit import kernel
from streamer.maths.special import student_tail

_LARGEST_RANK = int(np.float64(sys.float_info.max).view(np.int64))


class Part(NamedTuple):
    """One weighted Student-t of a mixture; with `of_log`, of the value's logarithm."""

    weight: float
    centre: float
    scale: float
    dof: float
    of_log: float = 0.0
    knee: float = 0.0  # if above zero, it is the law of asinh(value / knee)


def cdf(parts: Sequence[Part], value: float) -> float:
    return min(_tail(np.array(parts, np.float64), float(value), 1.0), 1.0)


def quantile(parts: Sequence[Part], probability: float) -> float:
    return _quantile(np.array(parts, np.float64), float(probability))


@kernel
def _tail(parts: Floats, value: float, sign: float) -> float:
    """Return the weight below the value, or above it for a sign of -1."""
    total = 0.0
    for i in range(len(parts)):
        weight, centre, scale, dof, of_log, knee = parts[i]
        modelled = value if not of_log else math.log(value) if value > 0 else -math.inf
        modelled = math.asinh(value / knee) if knee else modelled
        t = sign * (modelled - centre) / scale
        outer = student_tail(t, dof) / 2
        total += weight * (outer if t < 0 else 1 - outer)
    return total


@kernel
def _float_at(rank: int) -> float:
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)


@kernel
def _quantile(parts: Floats, probability: float) -> float:
    """Bisect the floats by rank, so that 64 steps close any gap. The nearer tail is more exact."""
    sign, wanted = (1.0, probability) if probability <= 0.5 else (-1.0, 1 - probability)
    low, high = -_LARGEST_RANK, _LARGEST_RANK
    while low + 1 < high:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        if sign * (_tail(parts, _float_at(middle), sign) - wanted) < 0:
            low = middle
        else:
            high = middle
    return _float_at(high)
