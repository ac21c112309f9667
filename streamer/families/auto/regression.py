"""The forecast of the next value, which follows a key wherever it goes, incidents included.

It is a heterogeneous autoregression (Corsi 2009) on the last values, their short and medium
averages, and the same of the season, fitted by discounted least squares with Huber's weights.
"""

import numpy as np

from streamer.columns import Floats
from streamer.families.auto import constants as c
from streamer.families.auto.usual import FINEST, Facts, clip, minmod, rate
from streamer.jit import inline_kernel, kernel
from streamer.jit.lanes import lanes
from streamer.state.layout import Array, Float, Lanes, Layout

TERMS = 8
REFIT_EVERY, _YOUNG_REFIT_EVERY = 16, 4  # events
_TERM = lanes(*range(TERMS))


class Regression(Layout):
    """All on the key's scale."""

    weight = Float()
    moves = Float()  # events that were no repeat: they alone give an idle key's spreads any meaning
    error = Float()  # the spread of its errors at those
    recent_error = Float()
    cut = Float()  # what clipping took from the last error
    values = Array(4)  # the last two, and the short and medium averages
    effects = Array(3)  # of the season: the last, and the same averages
    slopes = Lanes(TERMS)
    products = Array(TERMS + 1, TERMS)  # of the terms, and of the target, with the terms


class Terms(Layout):
    """A number for each term: an event's own, or a row of a matrix."""

    each = Lanes(TERMS)


@inline_kernel
def start(fit: Regression, level: float, spread: float) -> None:
    fit.values[:] = level
    fit.weight, fit.error, fit.recent_error = 1.0, spread, spread


@inline_kernel
def present_level(fit: Regression) -> float:
    return float(fit.values[3] - fit.effects[2])


@inline_kernel
def predict(fit: Regression, level: float, effect: float, terms: Terms) -> float:
    """With no slopes, as at first, the forecast is the level plus the season's effect."""
    last, before, short, medium = fit.values[0], fit.values[1], fit.values[2], fit.values[3]
    was, rise = fit.effects, present_level(fit) - level
    terms.each = lanes(last, before, short, rise, effect, effect, effect, effect) - lanes(
        short, short, medium, 0.0, 0.0, was[0], was[1], was[2]
    )
    return float(level + effect + np.sum(fit.slopes * terms.each))


@inline_kernel
def _eliminate(columns: Floats, j: int) -> None:
    pivot = Terms(columns, j * TERMS).each
    factors = np.where(j == _TERM, -1.0, pivot) * (1 / max(pivot[j], c.SHORT))
    for i in range(1, TERMS + 1):  # those up to j are spent, but a fixed count is unrolled
        later = Terms(columns, i * TERMS)
        later.each = np.where(j == _TERM, 0.0, later.each) - later.each[j] * factors


@kernel
def _refit(fit: Regression, columns: Floats) -> None:
    """Solve the normal equations, with a ridge, by Gauss-Jordan elimination."""
    for i in range(TERMS + 1):
        column = Terms(fit.products, i * TERMS).each
        Terms(columns, i * TERMS).each = column + np.where(i == _TERM, c.SHORT + 1e-9 * column, 0.0)
    for j in range(TERMS):
        _eliminate(columns, j)
    fit.slopes = Terms(columns, TERMS * TERMS).each


@inline_kernel
def learn(
    fit: Regression, it: Facts, terms: Floats, held: bool, due: bool, scratch: Floats
) -> None:
    """`due` asks for new slopes. While `held`, the usual size of errors stays as it is."""
    fit.weight += 1
    spread = max(max(fit.error, fit.recent_error) * it.volatility, it.floor)
    kept, size = clip(it.error, c.CLIP * spread), float(np.sum(terms * terms)) + 1e-300
    weight = min(1 / max(spread, abs(it.error) / c.CLIP) ** 2, c.LONG**2 / size)
    cut, weighted = it.error - kept, weight * terms
    target = it.modelled - cut - (present_level(fit) - terms[3] + it.effect)
    for i in range(TERMS + 1):
        Terms(fit.products, i * TERMS).each += (terms[i] if i < TERMS else target) * weighted
    if due or (fit.weight < c.YOUTH and int(fit.weight) % _YOUNG_REFIT_EVERY == 0):
        _refit(fit, scratch)
    if due:
        keep = 1 - REFIT_EVERY / min(fit.weight + 2 * REFIT_EVERY, c.SHAPE_MEMORY)
        for i in range(TERMS + 1):
            row = Terms(fit.products, i * TERMS)
            row.each = row.each * keep + 1e-300

    value = fit.values[0] + minmod(it.modelled - cut - fit.values[0], it.modelled - fit.values[0])
    value = value if cut else it.modelled
    if fit.cut * cut > 0:  # one wild value is a spike, but a second is a new level
        value, cut = it.modelled, 0.0
        fit.values[:], fit.effects[:] = value, it.effect
    fit.cut, fit.values[1], fit.values[0], fit.effects[0] = cut, fit.values[0], value, it.effect
    for k in range(2):
        share = 1 / min(c.MEDIUM, fit.weight) if k else 1 / c.SHORT
        fit.values[2 + k] += (value - fit.values[2 + k]) * share
        fit.effects[1 + k] += (it.effect + 1e-300 - fit.effects[1 + k]) * share
    fit.recent_error += (abs(kept) / it.volatility + FINEST - fit.recent_error) * 2 / c.MEDIUM
    fit.moves = min(fit.moves + (it.move > 0), fit.weight)
    if it.move and not held:
        size = min(abs(it.error), c.CLIP * it.usual_error) + FINEST
        fit.error += (size - fit.error) * rate(fit.moves, c.SPREAD_MEMORY)
