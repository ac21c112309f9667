"""An online Gaussian mixture, as kernels over a slice of a row. A new state is all zeros.

For each event: `room`, then `log_density`, then any of `p_value`, `centre` and `learn`,
all with one scratch. x is the event's values, with NaN for a missing one.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import columns, density, sketch, tails, upkeep, youth
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import LIGHTEST, absorb
from streamer.families.gmm.layout import Plan, Scratch
from streamer.families.gmm.refit import OVERSHOOT
from streamer.jit import inline_kernel, kernel

__all__ = ["Plan", "Scratch"]

# The change in a weight at which a predictive is worked out again. No whole counts tie with it.
_STALE = math.exp(1 / 16)
_OVERLAPPING = 0.01  # a component with this much overlap is not a mode of its own
_FEW_EVENTS = 40.0  # too few to show a mode's shape
_ALARM_DECAY = 0.995
_ALARM_LEVEL = 2.5
_CREDIT_PER_EVENT = 1 / 256


def new_scratch(plan: Plan, d: int) -> Scratch:
    """Return working space for mixtures of up to d dimensions."""
    cluster, count = 1 + d + d * (d + 1) // 2, plan.most + OVERSHOOT
    return Scratch(
        np.zeros(at.SHARES + count),
        np.zeros(cluster),
        np.zeros(at.KNOTS + 4 * (tails.SHELLS + count + 2) + (1 + d) * (at.YOUTH + d)),
        np.zeros(at.HEAD + at.COLUMN * d + at.KNOTS + (count + 1) * 3 * (cluster + 1)),
        np.empty(
            (18 + cluster + d + 2 * count, plan.slots if d == 1 else max(plan.slots, at.MOST_SLOTS))
        ),
    )


def full_length(plan: Plan, d: int) -> int:
    return _length(plan, d, at.capacity(plan, d))


@inline_kernel
def _length(plan: Plan, d: int, slots: int) -> int:
    capacity = at.capacity(plan, d)
    return (
        at.component_at(d, plan.most) + d * capacity + min(slots, capacity) * at.cluster_length(d)
    )


@inline_kernel
def room(plan: Plan, state: Floats, d: int) -> int:
    """Return the length that the state, which may be empty, needs in order to learn an event."""
    count = int(state[at.COUNT]) if len(state) > at.COUNT else 0
    if count + 1 < at.YOUTH:
        return youth.event_at(d, (count + 3) // 3 * 3)
    slots = int(state[at.SLOTS]) if count >= at.YOUTH else 0
    return _length(plan, d, (slots + 32) & -32)


@inline_kernel
def is_warm(state: Floats) -> bool:
    """Whether it has seen enough for p-values. Earlier ones are both rough and slow."""
    return bool(state[at.COUNT] >= upkeep.WARM_UP)


@inline_kernel
def has_density(state: Floats) -> bool:
    """For a warm mixture: whether any column has varied."""
    return bool(state[at.ACTIVE_COLUMNS] > 0)


@inline_kernel
def fade(state: Floats, keep: float) -> None:
    keep = max(keep, LIGHTEST)
    if state[at.COUNT] >= at.YOUTH:
        state[at.UNIT] /= keep
        if state[at.UNIT] > _STALE:
            upkeep.apply_fading(state)
    else:
        for i in range(int(state[at.COUNT])):
            weight = youth.event_at(int(state[at.DIMENSIONS]), i)
            state[weight] = max(keep * state[weight], LIGHTEST)


@kernel
def _copy_model(state: Floats, x: Floats, scratch: Scratch) -> None:
    """Make the model that scores an event of a young key, or one that lacks a field."""
    d, model = len(x), scratch.model
    if state[at.COUNT] < at.YOUTH:
        state[at.DIMENSIONS] = d
        youth.summarise(state, model, scratch.event)
    else:
        for entry in range(at.component_at(d, int(state[at.COMPONENTS]))):
            model[entry] = state[entry]
    for j in range(d):
        if math.isnan(x[j]):
            density.marginalise(model, x)
            break


@inline_kernel
def log_density(state: Floats, x: Floats, scratch: Scratch) -> float:
    """Return the predictive log density of the columns that x has and that have varied.

    It is NaN for a key's first two events, and if there are no such columns.
    """
    d, event, copied = len(x), scratch.event, state[at.COUNT] < at.YOUTH
    for j in range(d):
        copied = copied or (math.isnan(x[j]) and columns.is_active(state, j))
    scratch.notes[at.COPIED] = copied
    if copied:
        _copy_model(state, x, scratch)
    model = scratch.model if copied else state
    for j in range(d):
        event[1 + j] = 0.0 if math.isnan(x[j]) else x[j]
    level = density.evaluate(model, event[1:], scratch.notes, d)
    return level if model[at.ACTIVE_COLUMNS] > 0 else math.nan


@inline_kernel
def p_value(state: Floats, x: Floats, level: float, scratch: Scratch) -> float:
    """Return the predictive mass where the log density is at most `level`, the event's own."""
    model = scratch.model if scratch.notes[at.COPIED] else state
    if state[at.COUNT] < 2:
        return math.nan
    chance = columns.novelty(model, x)
    if math.isnan(level):
        return chance
    return min(chance, tails.mass_below(model, level, scratch.notes, scratch.spare, len(x)))


@inline_kernel
def without_glitches(state: Floats, d: int, p_value: float, scratch: Scratch) -> float:
    """Return the event's p-value as if the key had not had its one or two wild values."""
    model = scratch.model if scratch.notes[at.COPIED] else state
    if not tails.may_rest_on_glitches(model, p_value):
        return p_value
    return tails.without_glitches(model, scratch.event[1 : 1 + d], p_value, scratch.spare)


@inline_kernel
def tail_doubt(state: Floats, scratch: Scratch) -> float:
    """Return 0 if the event lies in the tail of a mode that has shown itself to be Gaussian.

    It is 1 if the component that explains it is only one piece of another shape, or is tiny.
    """
    best = int(scratch.notes[at.BEST])
    events = state[at.component_at(int(state[at.DIMENSIONS]), best) + at.WEIGHT]
    return float(
        min(density.overlap(state, best) / _OVERLAPPING + (_FEW_EVENTS / events) ** 2, 1.0)
    )


@inline_kernel
def centre(state: Floats, scratch: Scratch, j: int) -> float:
    """Return a column's predictive mean, less any components so light as to be glitches."""
    model = scratch.model if scratch.notes[at.COPIED] else state
    column = at.column_at(j)
    return model[column + at.CENTRE] if model[column + at.SEEN] > 0 else math.nan


@kernel
def side(state: Floats, x: Floats, scratch: Scratch) -> float:
    """Return the side of the centre, 1 or -1, of the column that is most spreads from it."""
    model, farthest = scratch.model if scratch.notes[at.COPIED] else state, 0.0
    for j in range(len(x)):
        column = at.column_at(j)
        distance = (x[j] - model[column + at.CENTRE]) / math.sqrt(model[column + at.TYPICAL])
        farthest = distance if abs(distance) > abs(farthest) else farthest
    return math.copysign(1.0, farthest)


@inline_kernel
def scored_sum(state: Floats, x: Floats, scratch: Scratch) -> float:
    """Return the sum of the values that the density covers: for logs, that is its Jacobian."""
    model, total = scratch.model if scratch.notes[at.COPIED] else state, 0.0
    for j in range(len(x)):
        total += x[j] if columns.is_active(model, j) else 0.0
    return total


@inline_kernel
def _step(state: Floats, x: Floats, scratch: Scratch) -> None:
    """One step of online EM, and the event's entry in the sketch."""
    d, event, notes = len(x), scratch.event, scratch.notes
    for j in range(d):
        if not math.isnan(x[j]):
            columns.watch(state[at.column_at(j) :], x[j])
            if not columns.is_active(state, j):
                upkeep.admit(state, j, x[j])
    event[at.WEIGHT] = state[at.UNIT]
    for entry in range(1 + d, at.cluster_length(d)):
        event[entry] = 0.0

    # An event that no component explains would only smear one. It waits in the sketch instead.
    active, best = state[at.ACTIVE_COLUMNS], int(notes[at.BEST])
    state[at.ALARM] = state[at.ALARM] * _ALARM_DECAY if state[at.ALARM] > 0.01 else 0.0
    state[at.CREDIT] = min(state[at.CREDIT] + _CREDIT_PER_EVENT, upkeep.MOST_CREDIT)
    if notes[at.NEAREST] > active / 2 + math.sqrt(5 * active) + 5:
        state[at.ALARM] += 1
        if state[at.ALARM] > _ALARM_LEVEL and state[at.CREDIT] >= 1:
            state[at.CREDIT] -= 1
            state[at.UNTIL_REFIT] = 0.0
    else:
        stale, length = False, at.component_length(d)
        for k in range(int(state[at.COMPONENTS])):
            if notes[at.SHARES + k] > 1e-4:
                if notes[at.COPIED]:
                    density.impute(scratch.model[at.component_at(d, k) :], x, event, scratch.spare)
                component = state[at.component_at(d, k) :]
                absorb(component, event, notes[at.SHARES + k] * state[at.UNIT], d)
                stale |= component[at.WEIGHT] >= _STALE * component[length + at.COUNTED]
        if stale:
            density.refresh(state, d, math.sqrt(_STALE))  # keeps those that grow together in step
    if notes[at.COPIED]:
        density.impute(scratch.model[at.component_at(d, best) :], x, event, scratch.spare)
    sketch.add(state, event, best, scratch.lanes[0], d)
    state[at.UNTIL_REFIT] -= 1
    state[at.UNTIL_TABLE] -= 1


@inline_kernel
def learn(plan: Plan, state: Floats, x: Floats, scratch: Scratch) -> None:
    """Learn the event that `log_density` has just scored."""
    d, count = len(x), int(state[at.COUNT])
    state[at.COUNT] = count + 1
    if count >= at.YOUTH:
        _step(state, x, scratch)
    else:
        state[youth.event_at(d, count)] = 1.0
        for j in range(d):
            state[youth.event_at(d, count) + 1 + j] = x[j]
        if count + 1 < at.YOUTH:
            return
        upkeep.grow_up(plan, state, scratch)
    due = min(state[at.UNTIL_REFIT], state[at.UNTIL_TABLE]) <= 0
    if due or state[at.SLOTS] >= state[at.FULL_AT]:
        upkeep.maintain(plan, state, scratch)
