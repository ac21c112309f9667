"""What a mixture does off the path of the ordinary event: its first events, refits and fading."""

import math

from streamer.columns import Floats, copy
from streamer.families.gmm import columns, compression, sketch, tails, tuning
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import absorb
from streamer.families.gmm.density import mean_peak, refresh
from streamer.families.gmm.layout import Cluster, Head, Mixture, Plan, Scratch, Start, Young
from streamer.families.gmm.refit import refit
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import length_of


@inline_kernel
def _as_cluster(model: Mixture, event: Cluster, cluster: Cluster, d: int) -> None:
    """Make a cluster of one early event. A gap takes its column's mean and variance."""
    cluster.weight, covariance = event.weight, at.covariance(cluster, d)
    for i in range(d):
        column, missing = at.column(model, i), math.isnan(event.mean[i])
        cluster.mean[i] = column.centre if missing else event.mean[i]
        for j in range(i + 1):
            covariance[at.triangle(i) + j] = column.typical if missing and j == i else 0.0


@at.unrolling_kernel
def summarise(young: Young, floats: Floats, scratch: Scratch, d: int) -> None:
    """Write a young key's mixture of one component, without a sketch."""
    count, model, event = int(young.count), Mixture(floats), Cluster(scratch.event)
    floats[: length_of(Head) + at.components_end(1, d)] = 0.0
    model.dimensions, model.count, model.components, model.unit = d, count, 1, 1
    for j in range(d):
        column = at.column(model, j)
        for i in range(count):
            value = at.early_event(young, i).mean[j]
            if not math.isnan(value):
                columns.observe(column, value)
                columns.average(column, value)
        column.active = column.step > 0
        model.active_columns += column.active
    for i in range(count):
        _as_cluster(model, at.early_event(young, i), event, d)
        absorb(at.component(model, 0, d), event, event.weight, d)
    refresh(model, 0.0, d)


@kernel
def grow_up(plan: Plan, state: Floats, scratch: Scratch, d: int) -> None:
    """Rewrite a young state as a mixture, whose sketch holds its events."""
    young, mixture = Young(scratch.young), Mixture(state)
    state[: copy(state, 0, length_of(Start) + at.YOUTH * (1 + d), scratch.young, 0)] = 0.0
    summarise(young, state, scratch, d)
    mixture.most, mixture.slots, mixture.capacity = plan.most, at.YOUTH, at.capacity(plan, d)
    mixture.tokens = tuning.MOST_TOKENS
    for i in range(at.YOUTH):
        _as_cluster(mixture, at.early_event(young, i), at.slot(mixture, i, d), d)


@inline_kernel
def _cluster(mixture: Mixture, k: int, d: int) -> Cluster:
    """Count through the components, and then the slots."""
    count = int(mixture.components)
    return at.component(mixture, k, d) if k < count else at.slot(mixture, k - count, d)


@kernel
def activate(mixture: Mixture, j: int, value: float, d: int) -> None:
    """Take an observed value of an inactive column, and activate the column once it has a spread.

    Earlier events get the mean and variance that the column has shown so far.
    """
    column = at.column(mixture, j)
    mean, variance = column.centre, column.typical
    columns.average(column, value)
    if column.step == 0 or column.seen < at.YOUTH:
        return
    for k in range(int(mixture.components + mixture.slots)):
        cluster = _cluster(mixture, k, d)
        cluster.mean[j] = mean
        for i in range(d):
            at.covariance(cluster, d)[at.entry(i, j)] = variance if i == j else 0.0
    column.active, mixture.until_refit = 1.0, 0.0
    mixture.active_columns += 1
    sketch.tidy(mixture, d)
    refresh(mixture, 0.0, d)


@inline_kernel
def _wait(mixture: Mixture, growth: float) -> float:
    """Return a whole number of events, which the rounding of a whole weight cannot tip."""
    return max(growth * math.exp(mixture.log_total) + 1.05, tuning.LEAST_WAIT) // 1


@kernel
def apply_fading(mixture: Mixture) -> None:
    """Bring the weight of a new event back to 1, by shrinking every other."""
    d, keep = int(mixture.dimensions), 1 / mixture.unit
    for k in range(int(mixture.components + mixture.slots)):
        cluster = _cluster(mixture, k, d)
        cluster.weight = max(keep * cluster.weight, tuning.LIGHTEST)
    mixture.unit = 1.0
    refresh(mixture, 0.0, d)
    mixture.until_refit = min(mixture.until_refit, _wait(mixture, tuning.REFIT_GROWTH))
    mixture.until_table = min(mixture.until_table, _wait(mixture, tuning.TABLE_GROWTH))
    if keep < tuning.TABLE_KEEP:
        mixture.table_step = 0.0


@kernel
def maintain(plan: Plan, mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Refit, make room in the sketch and rebuild the table, as each falls due."""
    small = d == 1 and mixture.count < tuning.SMALL
    patience = tuning.PATIENCE if small else 1.0
    if mixture.until_refit <= 0:
        sketch.tidy(mixture, d)
        if mixture.active_columns > 0:
            before = mixture.components
            refit(plan, mixture, scratch, 1 if small else tuning.OVERSHOOT)
            mixture.tokens += mixture.components > before  # a refit that paid is free
        refresh(mixture, 0.0, d)
        mixture.until_refit = patience * _wait(mixture, tuning.REFIT_GROWTH)
        mixture.until_table = mixture.unexplained = 0.0
        mixture.fitted_peak = mean_peak(mixture, d)
    # The sketch grows with the weight, so that a small key's row and refits stay small.
    by_weight, least = min(d / 4, 1.0) * math.exp(mixture.log_total), min(d / 2, 1.0) * plan.slots
    mixture.full_at = min(
        at.padded(max(by_weight, least, tuning.FEWEST_SLOTS) + 0.1), mixture.capacity
    )
    if mixture.slots >= mixture.full_at:
        compression.compress(mixture, scratch, d)
    if mixture.until_table <= 0:
        mixture.table_step, mixture.until_table = 0.0, tuning.WARM_UP - mixture.count
        if mixture.count >= tuning.WARM_UP:
            mixture.until_table = patience * _wait(mixture, tuning.TABLE_GROWTH)
            tails.survey(mixture, scratch, d)
            if mixture.components > 1:
                tails.tabulate(mixture, scratch, d)
