"""Each column alone: whether it varies, and how it is rounded."""

import math

from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.layout import Column, Mixture
from streamer.jit import inline_kernel


@inline_kernel
def observe(column: Column, value: float) -> None:
    if column.seen == 0:
        column.first = column.last = column.before_last = value
    else:
        step, tied = column.step or math.inf, column.tied
        for earlier in (column.first, column.last, column.before_last):
            gap = abs(value - earlier)
            step, tied = min(step, gap or math.inf), max(tied, gap == 0)
        column.step, column.tied = step if step < math.inf else 0.0, tied
    column.others += value != column.first
    column.before_last, column.last = column.last, value
    column.seen += 1


@inline_kernel
def average(column: Column, value: float) -> None:
    """Take an observed value into an inactive column's mean and variance."""
    offset, rate = value - column.centre, 1 / column.seen
    column.centre += rate * offset
    column.typical = (1 - rate) * (column.typical + rate * offset * offset)


@inline_kernel
def rounding_variance(mixture: Mixture, j: int) -> float:
    column = at.column(mixture, j)
    return column.tied * column.step**2 / 12


@inline_kernel
def is_active(mixture: Mixture, j: int) -> bool:
    return at.column(mixture, j).active != 0


@inline_kernel
def novelty(mixture: Mixture, j: int, value: float) -> float:
    """Return the chance that a column which has (nearly) always held one value leaves it, or 1.

    A density cannot say, as such a column has no scale of its own.
    """
    column = at.column(mixture, j)
    if column.others < tuning.FEW_OTHERS and value != column.first and not math.isnan(value):
        return (column.others + 1) / (column.seen + 1)
    return 1.0
