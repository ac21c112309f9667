"""The Normal-Inverse-Gamma model, as kernels over `Moments` at any offset of a row."""

import math
from typing import Any, NamedTuple

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.maths.special import student_score
from streamer.state.layout import Float, Layout

# Under this, a predictive is too diffuse for its quantiles to fit in a float.
FEWEST_DOF = 0.05


class Moments(Layout):
    """The data's statistics."""

    weight = Float()  # values learned, less what has been forgotten
    mean = Float()
    scatter = Float()  # the weighted sum of squared deviations from the mean
    last = Float()  # the latest value
    step = Float()  # the smallest non-zero step between consecutive values; 0 while all are equal
    tied = Float()  # 1 once a value has repeated the one before it


class Nig(NamedTuple):
    """variance ~ InverseGamma(alpha, beta), and the mean ~ Normal(mean, variance / kappa)."""

    mean: Any
    kappa: Any
    alpha: Any
    beta: Any


REFERENCE = Nig(0.0, 0.0, -0.5, 0.0)  # the density 1 / variance, which has no scale


@inline_kernel
def fade(row: Floats, at: int, keep: float) -> None:
    data = Moments(row, at)
    data.weight *= keep
    data.scatter *= keep


@inline_kernel
def learn(row: Floats, at: int, value: float) -> None:
    data = Moments(row, at)
    before = data.weight
    weight, deviation = before + 1, value - data.mean
    step = abs(value - data.last)
    if before > 0 and step == 0:
        data.tied = 1.0
    elif before > 0 and (step < data.step or data.step == 0):
        data.step = step
    share = 1 / weight
    # From the heavier side, so that a huge value that has faded leaves no rounding error behind.
    if before < 1:
        data.mean = value - deviation * before * share
    else:
        data.mean += deviation * share
    data.scatter += deviation * deviation * (before * share)
    data.weight, data.last = weight, value


@inline_kernel
def posterior(row: Floats, at: int, prior: Nig) -> Nig:
    """The mean is NaN where neither the prior nor the data give one."""
    data = Moments(row, at)
    weight, mean, beta = data.weight, data.mean, 0.5 * data.scatter
    if prior.kappa > 0:
        gap, share = prior.mean - mean, prior.kappa / (prior.kappa + weight)
        mean = mean + gap * share if share < 0.5 else prior.mean - gap * (1 - share)
        beta += prior.beta + 0.5 * weight * share * gap * gap
    elif weight == 0:
        mean = math.nan
    return Nig(mean, prior.kappa + weight, prior.alpha + 0.5 * weight, beta)


@inline_kernel
def predictive(row: Floats, at: int, prior: Nig) -> tuple[float, float, float]:
    """Return the next value's Student-t: centre, scale and degrees of freedom.

    The scale is NaN while too little is known, and 0 for a key that has only shown one value.
    """
    data = Moments(row, at)
    mean, kappa, alpha, beta = posterior(row, at, prior)
    if 2 * alpha < FEWEST_DOF and prior.kappa == 0:
        return mean, math.nan, math.nan
    step = data.step
    if step == 0 and beta == 0:
        return mean, 0.0, 2 * alpha
    rounding = data.tied * step * step * (1 / 12)
    square = min(max(beta * (kappa + 1) / (alpha * kappa), rounding, 1e-300), 1e300)
    return mean, math.sqrt(square), 2 * alpha


@inline_kernel
def density_and_tail(deviation: float, scale: float, dof: float) -> tuple[float, float]:
    log_density, p_value = student_score(deviation / scale, dof)
    return log_density - math.log(scale), p_value


@inline_kernel
def score(row: Floats, at: int, prior: Nig, value: float) -> tuple[float, float, float]:
    """Return the predictive's centre, and the value's log density and two-sided p-value."""
    data = Moments(row, at)
    centre, scale, dof = predictive(row, at, prior)
    if scale > 0:
        log_density, p_value = density_and_tail(value - centre, scale, dof)
        return centre, log_density, p_value
    if scale == 0:
        return centre, math.nan, 1.0 if value == centre else 1 / (data.weight + 1)
    return centre, math.nan, math.nan
