"""A Normal whose mean is a straight line in one input, as kernels over statistics in a row."""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel

# From the offset `at`: a weight, two means, and the sums of products of deviations from them.
WEIGHT, MEAN_X, MEAN_Y, XX, XY, YY = range(6)
LENGTH = 6


@inline_kernel
def fade(row: Floats, at: int, keep: float) -> None:
    row[at + WEIGHT] *= keep
    row[at + XX] *= keep
    row[at + XY] *= keep
    row[at + YY] *= keep


@inline_kernel
def learn(row: Floats, at: int, x: float, y: float) -> None:
    row[at + WEIGHT] += 1
    rest = 1 - 1 / row[at + WEIGHT]
    dx, dy = x - row[at + MEAN_X], y - row[at + MEAN_Y]
    row[at + MEAN_X], row[at + MEAN_Y] = x - dx * rest, y - dy * rest
    row[at + XX] += dx * dx * rest
    row[at + XY] += dx * dy * rest
    row[at + YY] += dy * dy * rest


@inline_kernel
def predictive(
    row: Floats, at: int, x: float, ridge: float, prior_variance: float, prior_dof: float
) -> tuple[float, float, float]:
    """Return the Student-t of y at x: its centre, squared scale and degrees of freedom.

    `ridge` > 0 is the precision of the slope's prior, in units of the noise's.
    """
    weight, precision = row[at + WEIGHT], 1 / (row[at + XX] + ridge)
    slope, dx = row[at + XY] * precision, x - row[at + MEAN_X]
    dof = max(weight - 1 - row[at + XX] * precision, 0.0) + prior_dof
    unexplained = max(row[at + YY] - slope * row[at + XY], 0.0) + prior_variance * prior_dof
    square = unexplained / dof * (1 + 1 / weight + dx * dx * precision) if dof > 0 else math.nan
    return row[at + MEAN_Y] + slope * dx, square, dof
