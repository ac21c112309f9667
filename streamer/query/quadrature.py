"""Which of several independent quantities is highest, by adaptive quadrature.

Panels begin at every quantity's quantiles, so a posterior from a billion events is resolved beside
one from none. Only distribution functions are used, which stay bounded where densities do not.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from streamer.columns import Floats

_TAILS = np.array([1e-13, 1e-7, 1e-3, 0.1])
QUANTILES = np.concatenate((_TAILS, [0.5], 1 - _TAILS[::-1]))

_TOLERANCE = 1e-9  # between a panel's fine and coarse estimates; the fine one is far better
_MOST_ROUNDS = 40
_MOST_VALUES = 1 << 22  # held at once


class Quantity(NamedTuple):
    """An uncertain number, by its distribution function."""

    cdf: Callable[[Any], Any]
    marks: Floats  # its QUANTILES, in order

    def times(self, factor: float) -> "Quantity":
        """For a factor above zero."""
        return Quantity(lambda x: self.cdf(x / factor), self.marks * factor)

    def plus(self, shift: float) -> "Quantity":
        return Quantity(lambda x: self.cdf(x - shift), self.marks + shift)


class _Rule(NamedTuple):
    """Integrals over [0, 1] of the polynomials through values at Chebyshev points."""

    nodes: Floats
    weights: Floats  # weights @ g integrates g dx
    stieltjes: Floats  # g @ stieltjes @ f integrates g df

    @staticmethod
    def of(degree: int) -> "_Rule":
        nodes = -np.cos(np.linspace(0, np.pi, degree + 1))
        basis = np.linalg.inv(chebyshev.chebvander(nodes, degree))
        x, weights = np.polynomial.legendre.leggauss(degree + 1)
        values = chebyshev.chebval(x, basis) * weights
        slopes = chebyshev.chebval(x, chebyshev.chebder(basis))
        return _Rule((nodes + 1) / 2, values.sum(axis=1) / 2, values @ slopes.T)

    def apply(self, cdfs: Floats, rivals: Floats, widths: Floats) -> Floats:
        """Return (chance, shortfall) x quantities x panels."""
        chance = ((rivals @ self.stieltjes) * (cdfs - cdfs[..., :1])).sum(axis=-1)
        return np.stack((chance, (cdfs * (1 - rivals)) @ self.weights * widths))


_FINE, _COARSE = _Rule.of(12), _Rule.of(6)


def highest(quantities: Sequence[Quantity]) -> tuple[Floats, Floats]:
    """Return each one's chance of being highest, and its expected shortfall from the highest."""
    marks = np.array([quantity.marks for quantity in quantities])
    # The float below each lowest mark puts a point mass in a panel of its own.
    edges = np.unique(np.append(marks, np.nextafter(marks[:, 0], -np.inf)))
    spread = np.ptp(marks[:, 3:-3], axis=1).max() or np.ptp(edges)
    left, right = edges[:-1], edges[1:]

    totals = np.zeros((2, len(quantities)))
    for remaining in reversed(range(_MOST_ROUNDS)):
        widths = right - left
        points = left[:, None] + widths[:, None] * _FINE.nodes
        cdfs = np.array([quantity.cdf(points) for quantity in quantities])
        rivals = _product_of_others(cdfs)
        fine = _FINE.apply(cdfs, rivals, widths)
        errors = abs(fine - _COARSE.apply(cdfs[..., ::2], rivals[..., ::2], widths)).max(axis=1)
        rough = (errors[0] > _TOLERANCE) | (errors[1] > _TOLERANCE * spread)
        rough &= widths > 64 * np.spacing(abs(right))
        rough &= remaining > 0 and cdfs[:, rough].size < _MOST_VALUES
        totals += fine[..., ~rough].sum(axis=-1)
        if not rough.any():
            break
        left, right = left[rough], right[rough]
        middle = _middle(left, right)
        left, right = np.append(left, middle), np.append(middle, right)
    chances, shortfalls = totals.clip(min=0)
    return chances / chances.sum(), shortfalls


def _product_of_others(factors: Floats) -> Floats:
    products = np.ones_like(factors)
    products[1:] *= np.cumprod(factors[:-1], axis=0)
    products[:-1] *= np.cumprod(factors[:0:-1], axis=0)[::-1]
    return products


def _middle(left: Floats, right: Floats) -> Floats:
    """Halve panels: in the logarithm where they span orders of magnitude, as power laws do."""
    near, far = np.minimum(abs(left), abs(right)), np.maximum(abs(left), abs(right))
    is_wide = (np.sign(left) == np.sign(right)) & (far > 4 * near)
    return np.where(is_wide, np.sign(left) * np.sqrt(near) * np.sqrt(far), (left + right) / 2)
