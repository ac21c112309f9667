"""The Normal-Inverse-Gamma model, as kernels over statistics at any offset of a row."""

import math
from typing import Any, NamedTuple

from streamer.columns import Floats
from streamer.jit import inline_kernel
from streamer.maths.special import student_score
from streamer.state.layout import Float, Layout

# The data's statistics, from the offset `at`.
WEIGHT = 0  # values learned, less what has been forgotten
MEAN = 1
SCATTER = 2  # the weighted sum of squared deviations from MEAN
LAST = 3  # the latest value
STEP = 4  # the smallest non-zero step between consecutive values; 0 while all are equal
TIED = 5  # 1 once a value has repeated the one before it
LENGTH = 6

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
    row[at + WEIGHT] *= keep
    row[at + SCATTER] *= keep


@inline_kernel
def learn(row: Floats, at: int, value: float) -> None:
    before = row[at + WEIGHT]
    weight, deviation = before + 1, value - row[at + MEAN]
    step = abs(value - row[at + LAST])
    if before > 0 and step == 0:
        row[at + TIED] = 1.0
    elif before > 0 and (step < row[at + STEP] or row[at + STEP] == 0):
        row[at + STEP] = step
    share = 1 / weight
    # From the heavier side, so that a huge value that has faded leaves no rounding error behind.
    if before < 1:
        row[at + MEAN] = value - deviation * before * share
    else:
        row[at + MEAN] += deviation * share
    row[at + SCATTER] += deviation * deviation * (before * share)
    row[at + WEIGHT], row[at + LAST] = weight, value


@inline_kernel
def posterior(row: Floats, at: int, prior: Nig) -> Nig:
    """The mean is NaN where neither the prior nor the data give one."""
    weight, mean, beta = row[at + WEIGHT], row[at + MEAN], 0.5 * row[at + SCATTER]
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
    mean, kappa, alpha, beta = posterior(row, at, prior)
    if 2 * alpha < FEWEST_DOF and prior.kappa == 0:
        return mean, math.nan, math.nan
    step = row[at + STEP]
    if step == 0 and beta == 0:
        return mean, 0.0, 2 * alpha
    rounding = row[at + TIED] * step * step * (1 / 12)
    square = min(max(beta * (kappa + 1) / (alpha * kappa), rounding, 1e-300), 1e300)
    return mean, math.sqrt(square), 2 * alpha


@inline_kernel
def density_and_tail(deviation: float, scale: float, dof: float) -> tuple[float, float]:
    log_density, p_value = student_score(deviation / scale, dof)
    return log_density - math.log(scale), p_value


@inline_kernel
def score(row: Floats, at: int, prior: Nig, value: float) -> tuple[float, float, float]:
    """Return the predictive's centre, and the value's log density and two-sided p-value."""
    centre, scale, dof = predictive(row, at, prior)
    if scale > 0:
        log_density, p_value = density_and_tail(value - centre, scale, dof)
        return centre, log_density, p_value
    if scale == 0:
        return centre, math.nan, 1.0 if value == centre else 1 / (row[at + WEIGHT] + 1)
    return centre, math.nan, math.nan
