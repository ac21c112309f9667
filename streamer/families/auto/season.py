"""A cycle of the clock, cut into slots. Each learns its own level, slope and spread."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.families.auto import line
from streamer.jit import inline_kernel, kernel


class Cycle(NamedTuple):
    slots: int
    slot_seconds: float
    half_life: float  # seconds


DAY = Cycle(24, 3600.0, 7 * 86400.0)
WEEK = Cycle(84, 7200.0, 28 * 86400.0)

# A season's state. Slots are faded only when they are visited.
HALVINGS = 0  # of every weight so far, by the model's `half_life`
ERRORS = 1  # the weight of recent forecasts
SQUARED_ERROR = 2  # their mean, which is the prior of each slot's variance
SINCE = 3  # the time of the first value
SLOTS = 4  # each a line in the time within the slot, and then the halvings up to its last visit
_FADED = line.LENGTH
_SLOT_LENGTH = line.LENGTH + 1

_RIDGE = 0.1
_PRIOR_DOF = 2.0
_ERRORS_KEPT = 256.0
_MOST_ERROR = 4.0
_CAPPING_LOSS = 1.09  # what that cap takes from the variance of a Normal
_USUAL = 3.0  # standard deviations
_LIGHTEST = 0.25  # a slot with less weight has no forecast


def length(cycle: Cycle) -> int:
    return SLOTS + cycle.slots * _SLOT_LENGTH


@inline_kernel
def fade(state: Floats, keep: float) -> None:
    state[HALVINGS] -= math.log2(max(keep, 1e-300))
    state[ERRORS] *= keep


@inline_kernel
def age(state: Floats, time: float) -> float:
    return float(time - state[SINCE]) if state[SINCE] else 0.0


@inline_kernel
def _visit(state: Floats, cycle: Cycle, time: float) -> tuple[int, float]:
    """Bring the time's slot up to date. Return its offset, and how far through it the time is."""
    position = time / cycle.slot_seconds
    whole = np.floor(position)
    at = SLOTS + int(whole) % cycle.slots * _SLOT_LENGTH
    halvings = state[HALVINGS] + whole * (cycle.slot_seconds / cycle.half_life)
    if halvings > state[at + _FADED]:
        line.fade(state, at, np.exp2(state[at + _FADED] - halvings))
    state[at + _FADED] = halvings
    return at, position - whole


@inline_kernel
def predictive(state: Floats, cycle: Cycle, time: float) -> tuple[float, float, float]:
    """Return a Student-t's centre, squared scale and degrees of freedom, or NaNs."""
    at, phase = _visit(state, cycle, time)
    if state[at + line.WEIGHT] < _LIGHTEST:
        return math.nan, math.nan, math.nan
    prior_dof = min(state[ERRORS], _PRIOR_DOF)
    return line.predictive(state, at, phase, _RIDGE, state[SQUARED_ERROR], prior_dof)


@kernel
def is_usual_in_any_slot(state: Floats, cycle: Cycle, value: float) -> bool:
    for at in range(SLOTS, SLOTS + cycle.slots * _SLOT_LENGTH, _SLOT_LENGTH):
        square = (value - state[at + line.MEAN_Y]) ** 2
        if square * state[at + line.WEIGHT] < _USUAL**2 * state[at + line.YY]:
            return True
    return False


@inline_kernel
def learn(state: Floats, cycle: Cycle, time: float, value: float, expected: float) -> None:
    at, phase = _visit(state, cycle, time)
    line.learn(state, at, phase, value)
    if state[SINCE] == 0 or time < state[SINCE]:
        state[SINCE] = time or 1.0
    if not math.isnan(expected):
        state[ERRORS] = min(state[ERRORS] + 1, _ERRORS_KEPT)
        square, typical = (value - expected) ** 2, state[SQUARED_ERROR]
        if typical > 0:  # a few unruly slots must not widen all the rest
            square = min(square, _MOST_ERROR * typical) * _CAPPING_LOSS
        state[SQUARED_ERROR] += (square - typical) / state[ERRORS]
