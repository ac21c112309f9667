"""Which field of an improbable event is out of place, and what it would usually have been."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import novelty
from streamer.families.gmm.density import level_at
from streamer.families.gmm.layout import Cluster, Mixture, Scratch
from streamer.jit import kernel


@kernel
def _usual_component(model: Mixture, event: Cluster, d: int) -> Cluster:
    """Return the likeliest of the components that are too heavy to be made of incidents."""
    least, best, highest = math.exp(model.log_total) / at.MOST_COMPONENTS, 0, -math.inf
    for k in range(int(model.components)):
        level = level_at(model, at.component(model, k, d), event, d)
        if at.component(model, k, d).weight >= least and level > highest:
            best, highest = k, level
    return at.component(model, best, d)


@kernel
def blame(model: Mixture, scratch: Scratch, x: Floats, p_value: float, usual: Floats) -> int:
    """Write each field's usual value, and return the field without which the rest is likeliest.

    That field has the largest leave-one-out residual. If its value is ordinary alone, it is its
    relation to the others that broke, so its usual is the one that they imply.
    """
    d, event, whitened = len(x), Cluster(scratch.event), scratch.product
    component = _usual_component(model, event, d)
    whitener, chosen, largest, residual = at.whitener(component, d), 0, 0.0, 0.0
    for i in range(d):
        column, whitened[i] = at.column(model, i), 0.0
        usual[i] = (
            component.mean[i] if column.active else column.centre if column.seen else math.nan
        )
        for j in range(i + 1):
            whitened[i] += whitener[at.entry(i, j)] * (event.mean[j] - component.mean[j])
    for j in range(d):
        if novelty(model, j, x[j]) <= p_value:
            usual[j] = at.column(model, j).first
            return j
        pull = precision = 0.0
        for i in range(j, d):
            pull += whitener[at.entry(i, j)] * whitened[i]
            precision += whitener[at.entry(i, j)] ** 2
        if abs(pull) / math.sqrt(precision) > largest:
            chosen, largest, residual = j, abs(pull) / math.sqrt(precision), pull / precision
    spread = math.sqrt(at.scale(component, d)[at.entry(chosen, chosen)])
    if abs(x[chosen] - usual[chosen]) < tuning.ORDINARY * spread:
        usual[chosen] = x[chosen] - residual
    return chosen
