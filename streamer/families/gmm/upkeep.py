"""What a mixture does now and then, off the path of the ordinary event."""

import math

from streamer.columns import Floats
from streamer.families.gmm import columns, drift, sketch, tails, youth
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import LIGHTEST
from streamer.families.gmm.density import refresh
from streamer.families.gmm.layout import Plan, Scratch
from streamer.families.gmm.refit import OVERSHOOT, refit
from streamer.jit import inline_kernel, kernel

WARM_UP = 64  # events before p-values are calibrated
MOST_CREDIT = 4.0

_REFIT_GROWTH = 0.5  # as a share of the weight learned
_TABLE_GROWTH = 0.2
_SMALL = 150  # events; in one dimension, so few deserve no frequent or thorough search


@inline_kernel
def _wait(state: Floats, growth: float) -> float:
    """Return a whole number of events, which the rounding of a whole weight cannot tip."""
    return max(growth * math.exp(state[at.LOG_TOTAL]) + 1.05, 16.0) // 1


@kernel
def grow_up(plan: Plan, state: Floats, scratch: Scratch) -> None:
    """Rewrite a young state as a full one, whose sketch holds its events."""
    d, young = int(state[at.DIMENSIONS]), scratch.spare
    for entry in range(youth.event_at(d, at.YOUTH)):
        young[entry], state[entry] = state[entry], 0.0
    youth.summarise(young, state, scratch.event)
    state[at.MOST], state[at.SLOTS] = plan.most, at.YOUTH
    state[at.CAPACITY] = at.capacity(plan, d)
    state[at.CREDIT] = MOST_CREDIT
    for i in range(at.YOUTH):
        event = young[youth.event_at(d, i) :]
        youth.as_cluster(state, event[0], event[1:], state[at.slot_at(state, d, i) :], d)


@kernel
def admit(state: Floats, j: int, value: float) -> None:
    """Take a watched value of an inactive column, and activate the column once it has a spread.

    Earlier events get the mean and variance that the column has shown so far.
    """
    d, column = int(state[at.DIMENSIONS]), state[at.column_at(j) :]
    mean, variance = column[at.CENTRE], column[at.TYPICAL]
    columns.average(column, value)
    if column[at.STEP] == 0 or column[at.SEEN] < at.YOUTH:
        return
    count = int(state[at.COMPONENTS])
    for k in range(count + int(state[at.SLOTS])):
        cluster = state[at.component_at(d, k) if k < count else at.slot_at(state, d, k - count) :]
        cluster[1 + j] = mean
        for i in range(d):
            cluster[1 + d + at.triangle(max(i, j)) + min(i, j)] = variance if i == j else 0.0
    column[at.ACTIVE] = 1.0
    state[at.ACTIVE_COLUMNS] += 1
    state[at.UNTIL_REFIT] = 0.0
    sketch.tidy(state, d)
    refresh(state, d, 0.0)


@kernel
def apply_fading(state: Floats) -> None:
    """Bring the weight of a new event back to 1, by shrinking every other."""
    d, keep = int(state[at.DIMENSIONS]), 1 / state[at.UNIT]
    count = int(state[at.COMPONENTS])
    for k in range(count + int(state[at.SLOTS])):
        start = at.component_at(d, k) if k < count else at.slot_at(state, d, k - count)
        state[start + at.WEIGHT] = max(keep * state[start + at.WEIGHT], LIGHTEST)
    state[at.UNIT] = 1.0
    refresh(state, d, 0.0)
    state[at.UNTIL_REFIT] = min(state[at.UNTIL_REFIT], _wait(state, _REFIT_GROWTH))
    state[at.UNTIL_TABLE] = min(state[at.UNTIL_TABLE], _wait(state, _TABLE_GROWTH))
    if keep < 0.75:
        state[at.TABLE_STEP] = 0.0


@kernel
def maintain(plan: Plan, state: Floats, scratch: Scratch) -> None:
    """Refit, make room in the sketch and rebuild the table, as each falls due."""
    d = int(state[at.DIMENSIONS])
    small = d == 1 and state[at.COUNT] < _SMALL
    patience = plan.patience if small else 1.0
    if state[at.UNTIL_REFIT] <= 0:
        sketch.tidy(state, d)
        if state[at.ACTIVE_COLUMNS] > 0:
            before = state[at.COMPONENTS]
            refit(plan, state, scratch, 1 if small else OVERSHOOT)
            state[at.CREDIT] += state[at.COMPONENTS] > before  # a refit that paid is free
        refresh(state, d, 0.0)
        state[at.UNTIL_REFIT] = patience * _wait(state, _REFIT_GROWTH)
        state[at.UNTIL_TABLE] = state[at.ALARM] = 0.0
        state[at.FITTED_PEAK] = drift.mean_peak(state, d)
    earned = max(
        min(d / 4, 1.0) * math.exp(state[at.LOG_TOTAL]), min(d / 2, 1.0) * plan.slots, 32.0
    )
    state[at.FULL_AT] = min(at.padded(int(earned + 0.1)), state[at.CAPACITY])
    if state[at.SLOTS] >= state[at.FULL_AT]:
        sketch.compress(state, scratch)
    if state[at.UNTIL_TABLE] <= 0:
        state[at.TABLE_STEP] = 0.0
        state[at.UNTIL_TABLE] = WARM_UP - state[at.COUNT]
        if state[at.COUNT] >= WARM_UP:
            state[at.UNTIL_TABLE] = patience * _wait(state, _TABLE_GROWTH)
            if state[at.COMPONENTS] > 1:
                tails.tabulate(state, scratch.notes, scratch.spare)
