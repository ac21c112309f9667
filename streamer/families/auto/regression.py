"""The forecast of the next value, which follows a key wherever it goes, incidents included.

It is a heterogeneous autoregression (Corsi 2009) on the last values, their short and medium
averages, and the same of the season, fitted by discounted least squares with Huber's weights.
"""

import math

from streamer.columns import Floats
from streamer.families.auto import constants as c
from streamer.families.auto.usual import FINEST, Facts, clip, minmod, rate
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Array, Float, Layout

TERMS = 8
REFIT_EVERY = 16  # events


class Regression(Layout):
    """All on the key's scale."""

    weight = Float()
    moves = Float()  # events that were no repeat: they alone give an idle key's spreads any meaning
    error = Float()  # the spread of its errors at those
    recent_error = Float()
    cut = Float()  # what clipping took from the last error
    values = Array(4)  # the last two, and the short and medium averages
    effects = Array(3)  # of the season: the last, and the same averages
    slopes = Array(TERMS)
    products = Array(TERMS + 1, TERMS)  # of the terms, and of the target, with the terms


@inline_kernel
def start(fit: Regression, level: float, spread: float) -> None:
    fit.values[:] = level
    fit.weight, fit.error, fit.recent_error = 1.0, spread, spread


@inline_kernel
def present_level(fit: Regression) -> float:
    return float(fit.values[3] - fit.effects[2])


@inline_kernel
def predict(fit: Regression, level: float, effect: float, terms: Floats) -> float:
    """With no slopes, as at first, the forecast is the level plus the season's effect."""
    last, before, short, medium = fit.values
    terms[0], terms[1], terms[2] = last - short, before - short, short - medium
    terms[3], terms[4], centre = present_level(fit) - level, effect, level + effect
    for k in range(3):
        terms[5 + k] = effect - fit.effects[k]
    for k in range(TERMS):
        centre += fit.slopes[k] * terms[k]
    return float(centre)


@kernel
def _refit(fit: Regression, factor: Floats) -> None:
    """Solve the normal equations by Cholesky's method."""
    for i in range(TERMS + 1):
        for j in range(min(i + 1, TERMS)):
            rest = fit.products[i, j] + (c.SHORT + 1e-9 * fit.products[i, j] if i == j else 0.0)
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = 1 / math.sqrt(max(rest, c.SHORT)) if i == j else rest * factor[j, j]
    for i in range(TERMS - 1, -1, -1):
        rest = factor[TERMS, i]
        for k in range(i + 1, TERMS):
            rest -= factor[k, i] * fit.slopes[k]
        fit.slopes[i] = rest * factor[i, i]


@inline_kernel
def learn(
    fit: Regression, it: Facts, terms: Floats, held: bool, due: bool, scratch: Floats
) -> None:
    """`due` asks for new slopes. While `held`, the usual size of errors stays as it is."""
    fit.weight += 1
    spread = max(max(fit.error, fit.recent_error) * it.volatility, it.floor)
    kept, size = clip(it.error, c.CLIP * spread), 1e-300
    for k in range(TERMS):
        size += terms[k] ** 2
    weight = min(1 / max(spread, abs(it.error) / c.CLIP) ** 2, c.LONG**2 / size)
    cut = it.error - kept
    terms[TERMS] = it.modelled - cut - (present_level(fit) - terms[3] + it.effect)
    for i in range(TERMS + 1):
        for j in range(TERMS):
            fit.products[i, j] += weight * terms[i] * terms[j]
    if due or fit.weight < c.YOUTH:
        _refit(fit, scratch)
    if due:
        keep = 1 - REFIT_EVERY / min(fit.weight + 2 * REFIT_EVERY, c.SHAPE_MEMORY)
        for i in range(TERMS + 1):
            for j in range(TERMS):
                fit.products[i, j] = fit.products[i, j] * keep + 1e-300

    value = fit.values[0] + minmod(it.modelled - cut - fit.values[0], it.modelled - fit.values[0])
    value = value if cut else it.modelled
    if fit.cut * cut > 0:  # one wild value is a spike, but a second is a new level
        value, cut = it.modelled, 0.0
        fit.values[:], fit.effects[:] = value, it.effect
    fit.cut, fit.values[1], fit.values[0], fit.effects[0] = cut, fit.values[0], value, it.effect
    for k, memory in enumerate((c.SHORT, min(c.MEDIUM, fit.weight))):
        fit.values[2 + k] += (value - fit.values[2 + k]) / memory
        fit.effects[1 + k] += (it.effect + 1e-300 - fit.effects[1 + k]) / memory
    fit.recent_error += (abs(kept) / it.volatility + FINEST - fit.recent_error) * 2 / c.MEDIUM
    fit.moves = min(fit.moves + (it.move > 0), fit.weight)
    if it.move and not held:
        size = min(abs(it.error), c.CLIP * it.usual_error) + FINEST
        fit.error += (size - fit.error) * rate(fit.moves, c.SPREAD_MEMORY)
