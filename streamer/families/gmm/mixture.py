"""An online Gaussian mixture, as kernels over a slice of a row: incremental EM (Neal and Hinton,
1998) for each event, and now and then batch EM on a sketch of all of them.

For each event: `room`, then `log_density`, `p_value` and `learn`, all with one scratch.
x is the event's values, with NaN for a missing one.
"""

import math

from streamer.columns import Floats, copy
from streamer.families.gmm import columns, density, sketch, tails, tuning, upkeep
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import absorb
from streamer.families.gmm.layout import Cluster, Head, Mixture, Plan, Scratch, Start, Young
from streamer.jit import inline_kernel, kernel
from streamer.maths import recalibration
from streamer.state.layout import length_of


@inline_kernel
def length(plan: Plan, d: int, slots: int) -> int:
    capacity = at.capacity(plan, d)
    sketched = d * capacity + min(slots, capacity) * at.cluster_length(d)
    return length_of(Head) + at.components_end(plan.most, d) + sketched


@inline_kernel
def room(plan: Plan, state: Floats, d: int) -> int:
    """Return the length that the state, which may be empty, needs in order to learn an event.

    It grows by 3 events or 64 slots at a time, since growing moves the row.
    """
    count = int(Start(state).count) if len(state) >= length_of(Start) else 0
    if count + 1 < at.YOUTH:
        return length_of(Start) + (count + 3) // 3 * 3 * (1 + d)
    return length(plan, d, ((int(Head(state).slots) if count >= at.YOUTH else 0) + 64) & -64)


@inline_kernel
def fade(state: Floats, keep: float) -> None:
    mixture, keep = Mixture(state), max(keep, tuning.LIGHTEST)
    if mixture.count >= at.YOUTH:
        mixture.unit /= keep
        if mixture.unit > tuning.STALE:
            upkeep.apply_fading(mixture)
    else:
        for i in range(int(mixture.count)):
            event = at.early_event(Young(state), i)
            event.weight = max(keep * event.weight, tuning.LIGHTEST)


@kernel
def _copy_model(state: Floats, x: Floats, scratch: Scratch) -> None:
    """Make the model that scores an event of a young key, or one that lacks a field."""
    d, mixture = len(x), Mixture(state)
    if mixture.count < at.YOUTH:
        mixture.dimensions = d
        upkeep.summarise(Young(state), scratch.model[:], scratch, d)
    else:
        end = length_of(Head) + at.components_end(int(mixture.components), d)
        copy(state, 0, end, scratch.model, 0)
    for j in range(d):
        if math.isnan(x[j]):
            density.marginalise(Mixture(scratch.model), x)
            break


@inline_kernel
def scorer(state: Floats, scratch: Scratch) -> Mixture:
    """Return the mixture that scored the event."""
    return Mixture(scratch.model) if scratch.copied else Mixture(state)


@inline_kernel
def log_density(state: Floats, x: Floats, scratch: Scratch) -> float:
    """Return the predictive log density of the columns that x has and that have varied.

    It is NaN for a key's first two events, and if there are no such columns.
    """
    d, event, copied = len(x), Cluster(scratch.event), Start(state).count < at.YOUTH
    for j in range(d):
        copied = copied or (math.isnan(x[j]) and columns.is_active(Mixture(state), j))
    scratch.copied = copied
    if copied:
        _copy_model(state, x, scratch)
    else:
        sketch.foresee(Mixture(state), d)
    for j in range(d):
        event.mean[j] = 0.0 if math.isnan(x[j]) else x[j]
    model = scorer(state, scratch)
    level = density.evaluate(model, event, scratch, d)
    return level if model.active_columns > 0 else math.nan


@inline_kernel
def p_value(model: Mixture, x: Floats, level: float, scratch: Scratch) -> float:
    """Return the mass where the log density is at most `level`, the event's own, recalibrated."""
    scratch.p_value = scratch.events = chance = 1.0
    if model.count < (2 if math.isnan(level) else tuning.WARM_UP):
        return math.nan
    if not math.isnan(level):
        events, mass = math.exp(model.log_total), tails.mass_below(model, scratch, level, len(x))
        if mass * events < tuning.OUTLIER_SWAY * max(model.lightest, tuning.OUTLIER_EVENTS):
            mass = tails.without_outliers(model, scratch, mass, len(x))
        scratch.p_value, scratch.events = mass, events
        chance = recalibration.recalibrated(model.unforeseen, mass, events, model.overlapping)
    for j in range(len(x)):
        chance = min(chance, columns.novelty(model, j, x[j]))
    return chance


@inline_kernel
def _step(mixture: Mixture, x: Floats, scratch: Scratch) -> None:
    """One step of incremental EM, and the event's entry in the sketch."""
    d, event = len(x), Cluster(scratch.event)
    for j in range(d):
        if not math.isnan(x[j]):
            columns.observe(at.column(mixture, j), x[j])
            if not columns.is_active(mixture, j):
                upkeep.activate(mixture, j, x[j], d)
    recalibration.learn(mixture.unforeseen, scratch.p_value, scratch.events)
    event.weight = mixture.unit
    at.covariance(event, d)[: at.triangle(d)] = 0.0

    # An event that no component explains would only smear one. It waits in the sketch instead.
    active, nats = mixture.active_columns, tuning.UNEXPLAINED_NATS
    mixture.unexplained *= tuning.UNEXPLAINED_DECAY if mixture.unexplained > 0.01 else 0.0
    mixture.tokens = min(mixture.tokens + tuning.REFIT_TOKEN, tuning.MOST_TOKENS)
    if scratch.nearest > active / 2 + math.sqrt(nats * active) + nats:
        mixture.unexplained += 1
        if mixture.unexplained > tuning.UNEXPLAINED_LIMIT and mixture.tokens >= 1:
            mixture.tokens, mixture.until_refit = mixture.tokens - 1, 0.0
    else:
        stale = False
        for k in range(int(mixture.components)):
            if scratch.shares[k] > tuning.LEAST_SHARE:
                if scratch.copied:
                    density.impute(scratch, k, x)
                component = at.component(mixture, k, d)
                absorb(component, event, scratch.shares[k] * mixture.unit, d)
                stale |= component.weight >= tuning.STALE * at.student(component, d).counted
        if stale:  # the root keeps those that grow together in step
            density.refresh(mixture, math.sqrt(tuning.STALE), d)
    if scratch.copied:
        density.impute(scratch, int(scratch.best), x)
    sketch.add(mixture, scratch, d)
    mixture.until_refit -= 1
    mixture.until_table -= 1


@inline_kernel
def learn(plan: Plan, state: Floats, x: Floats, scratch: Scratch) -> None:
    """Learn the event that `log_density` has just scored."""
    d, mixture = len(x), Mixture(state)
    mixture.count += 1
    if mixture.count > at.YOUTH:
        _step(mixture, x, scratch)
    else:
        event = at.early_event(Young(state), int(mixture.count) - 1)
        event.weight = 1.0
        copy(x, 0, d, event.mean, 0)
        if mixture.count < at.YOUTH:
            return
        upkeep.grow_up(plan, state, scratch, d)
    if min(mixture.until_refit, mixture.until_table) <= 0 or mixture.slots >= mixture.full_at:
        upkeep.maintain(plan, mixture, scratch, d)
