"""What a mixture knows of each column alone: whether it varies, and how it is rounded."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.jit import inline_kernel, kernel

SMALLEST_VARIANCE = 1e-300

_FEW_OTHERS = 8


@inline_kernel
def watch(column: Floats, value: float) -> None:
    """Note a value of this column."""
    if column[at.SEEN] == 0:
        column[at.FIRST] = column[at.LAST] = column[at.BEFORE_LAST] = value
    else:
        for field in (at.FIRST, at.LAST, at.BEFORE_LAST):
            gap = abs(value - column[field])
            if gap == 0:
                column[at.TIED] = 1.0
            elif gap < column[at.STEP] or column[at.STEP] == 0:
                column[at.STEP] = gap
    column[at.OTHERS] += value != column[at.FIRST]
    column[at.BEFORE_LAST] = column[at.LAST]
    column[at.LAST] = value
    column[at.SEEN] += 1


@kernel
def average(column: Floats, value: float) -> None:
    """Take a watched value into an inactive column's mean and variance."""
    offset, rate = value - column[at.CENTRE], 1 / column[at.SEEN]
    column[at.CENTRE] += rate * offset
    column[at.TYPICAL] = (1 - rate) * (column[at.TYPICAL] + rate * offset * offset)


@inline_kernel
def rounding_variance(state: Floats, j: int) -> float:
    column = at.column_at(j)
    variance: float = state[column + at.TIED] * state[column + at.STEP] ** 2 / 12
    return variance


@inline_kernel
def is_active(state: Floats, j: int) -> bool:
    return bool(state[at.column_at(j) + at.ACTIVE] != 0)


@inline_kernel
def novelty(state: Floats, x: Floats) -> float:
    """Return the chance that columns which have (nearly) always held one value leave it, as here.

    A density cannot say: such a column has no scale of its own.
    """
    chance = 1.0
    for j in range(len(x)):
        column = state[at.column_at(j) :]
        if column[at.OTHERS] < _FEW_OTHERS and x[j] != column[at.FIRST] and not math.isnan(x[j]):
            chance = min(chance, (column[at.OTHERS] + 1) / (column[at.SEEN] + 1))
    return chance
