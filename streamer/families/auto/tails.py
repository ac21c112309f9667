"""How rare a standardised number is, by a tail that incidents cannot fatten.

Beyond a high quantile the tail is a generalised Pareto, whose shape comes from the spacing of
lower quantiles (Pickands 1975). Sizes that the key reaches often are a habit, whatever that says.
"""

import math

import numpy as np

from streamer.families.auto import constants as c
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Array, Float, Layout

_BINS = 32
# In spreads, from a half to about a million: close together where most quantiles are.
_LOGS = math.log(0.5) + 0.2 * np.arange(_BINS) + 3e-4 * np.arange(_BINS) ** 3
_EDGES = np.exp(_LOGS).astype(np.float32)
# About a Student-t with five degrees of freedom.
_PRIOR = (0.5 * (1 + (_EDGES / 4.5) * (1 + _EDGES / 2.2)) ** -3.5).astype(np.float32)


class Tails(Layout):
    """The share of numbers beyond each edge, above zero and below."""

    weight = Float()
    shares = Array(2, _BINS, dtype=np.float32)


@inline_kernel
def start(tails: Tails) -> None:
    for j in range(_BINS):
        tails.shares[0, j] = tails.shares[1, j] = _PRIOR[j] + 1e-20


@inline_kernel
def learn(tails: Tails, number: float) -> None:
    tails.weight = min(tails.weight + 1, c.SHAPE_MEMORY)
    rate, never = np.float32(1 / (tails.weight + c.YOUTH)), np.float32(1e-20)
    for side in range(2):
        size = np.float32(-number if side else number)
        for j in range(_BINS):
            beyond = np.float32(1) if size > _EDGES[j] else never
            tails.shares[side, j] += rate * (beyond - tails.shares[side, j])


@kernel
def _quantile(tails: Tails, side: int, share: float, cautious: bool) -> float:
    """Within a bin the shares fall as in a tail or, if `cautious`, in a straight line."""
    shares, j = tails.shares[side], 0
    while j < _BINS - 2 and shares[j + 1] > share:
        j += 1
    inner, outer = max(shares[j], share), max(shares[j + 1], share / 100)
    part = math.log(inner / share) / max(math.log(inner / outer), 1e-9)
    if cautious:
        part = (inner - share) / max(inner - outer, 1e-30)
    return float(_EDGES[j] + min(part, 1.0) * (_EDGES[j + 1] - _EDGES[j]))


@inline_kernel
def surprise(tails: Tails, number: float) -> tuple[float, float]:
    """Return -ln of the chance of a number as far out, if that is small, and its cap by habit."""
    return (0.0, math.inf) if abs(number) < c.CLIP / 2 else _far_surprise(tails, number)


@kernel
def _far_surprise(tails: Tails, number: float) -> tuple[float, float]:
    side, size, at_start = int(number < 0), abs(number), -math.log(c.TAIL_SHARE)
    between = math.sqrt(0.5 * c.TAIL_SHARE)  # half way there from the median, in logs
    inner = max(_quantile(tails, side, between, False), _EDGES[1])
    outer = max(_quantile(tails, side, c.TAIL_SHARE, False), 1.3 * inner)  # or ties leave no tail
    span = math.log(0.5 / between)
    slope = (outer - inner) / span
    if size < outer:
        return max(at_start + (size - outer) / slope, 0.0), math.inf
    shape = max(math.log(outer / inner - 1) / span + c.TAIL_SHAPE, 0.0)
    shape = min(shape + c.TAIL_DOUBT / math.sqrt(tails.weight + 1), c.HEAVIEST)
    beyond = math.log1p(shape * (size - outer) / (slope * (1 + shape * span / 2))) / shape
    habit = _quantile(tails, side, c.HABIT_SHARE + c.HABIT_COUNT / (tails.weight + c.YOUTH), True)
    cap = max(c.SHARING - math.log(c.HABIT_SHARE) + math.log(size / habit) / c.TAIL_SHAPE, at_start)
    return min(at_start + beyond, cap), cap
