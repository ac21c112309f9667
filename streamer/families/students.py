"""The cdf and quantiles of a mixture of Student-t's in one dimension, for queries."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from streamer.families.numeric import from_model

_TOLERANCE = 1e-12  # of a tail's mass, relatively
_NEWTON_STEPS = 20


class Part(NamedTuple):
    """A Student-t. There are few, so plain floats are quicker than arrays."""

    weight: float
    centre: float
    scale: float
    dof: float
    of_log: float = 0.0

    def tail_and_density(self, value: float, sign: float) -> tuple[float, float]:
        """Return the weight below the value, or above it for a sign of -1, and its density."""
        if self.of_log and value <= 0:
            return self.weight * (sign < 0), 0.0
        t = ((math.log(value) if self.of_log else value) - self.centre) / self.scale
        half = self.dof / 2
        peak = float(special.poch(half, 0.5)) / math.sqrt(math.pi * self.dof) / self.scale
        density = peak * (1 + t * t / self.dof) ** (-half - 0.5) / (value if self.of_log else 1)
        return self.weight * float(special.stdtr(self.dof, sign * t)), self.weight * density

    def quantile(self, tail: float, sign: float) -> float:
        own = self.centre + sign * self.scale * float(special.stdtrit(self.dof, tail))
        return float(from_model("log", own)) if self.of_log else own


def cdf(parts: Sequence[Part], value: float) -> float:
    return min(_tail_and_density(parts, value, 1.0)[0], 1.0)


def quantile(parts: Sequence[Part], probability: float) -> float:
    """Newton's method on the log of the nearer tail, with bisection where it strays."""
    sign, wanted = (1.0, probability) if probability <= 0.5 else (-1.0, 1 - probability)
    low, high, value = -1e308, 1e308, max(parts).quantile(wanted, sign)
    for step in range(_NEWTON_STEPS + 64):
        tail, density = _tail_and_density(parts, value, sign)
        if abs(tail - wanted) <= _TOLERANCE * wanted:
            break
        low, high = (value, high) if sign * (tail - wanted) < 0 else (low, value)
        if step < _NEWTON_STEPS and tail > 0 and density > 0:
            value -= sign * math.log(tail / wanted) * tail / density
        if not low < value < high:
            value = _halfway(low, high)
    return value


def _tail_and_density(parts: Sequence[Part], value: float, sign: float) -> tuple[float, float]:
    tails, densities = zip(*(part.tail_and_density(value, sign) for part in parts), strict=True)
    return sum(tails), sum(densities)


def _halfway(low: float, high: float) -> float:
    """Return the float with as many floats on each side, so that 64 halvings close any gap."""
    ranks = np.sign([low, high]).astype(np.int64) * np.abs([low, high]).view(np.int64)
    middle = sum(ranks.tolist()) // 2
    return math.copysign(np.int64(abs(middle)).view(np.float64), middle)
