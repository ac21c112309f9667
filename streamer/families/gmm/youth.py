"""A key's first events are kept as they came. One Student-t is made of them when it is needed."""

import math

from streamer.columns import Floats
from streamer.families.gmm import columns
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import merge
from streamer.families.gmm.density import refresh
from streamer.jit import inline_kernel, kernel


@inline_kernel
def event_at(d: int, count: int) -> int:
    return at.EVENTS + count * (1 + d)


@kernel
def as_cluster(model: Floats, weight: float, x: Floats, cluster: Floats, d: int) -> None:
    """Make a cluster of one early event. A gap takes its column's mean and variance."""
    cluster[at.WEIGHT] = weight
    for i in range(d):
        column, row, missing = at.column_at(i), 1 + d + at.triangle(i), math.isnan(x[i])
        cluster[1 + i] = model[column + at.CENTRE] if missing else x[i]
        for j in range(i + 1):
            cluster[row + j] = model[column + at.TYPICAL] if missing and j == i else 0.0


@kernel
def summarise(young: Floats, model: Floats, cluster: Floats) -> None:
    """Write the one-component model of a young state: everything up to the sketch's index."""
    d, count = int(young[at.DIMENSIONS]), int(young[at.COUNT])
    for entry in range(at.column_at(d)):
        model[entry] = 0.0
    model[at.DIMENSIONS], model[at.COUNT], model[at.COMPONENTS], model[at.UNIT] = d, count, 1, 1
    for j in range(d):
        column = model[at.column_at(j) :]
        for i in range(count):
            value = young[event_at(d, i) + 1 + j]
            if not math.isnan(value):
                columns.watch(column, value)
                columns.average(column, value)
        column[at.ACTIVE] = column[at.STEP] > 0
        model[at.ACTIVE_COLUMNS] += column[at.ACTIVE]
    component = model[at.component_at(d, 0) : at.component_at(d, 1)]
    for entry in range(len(component)):
        component[entry] = 0.0
    for i in range(count):
        event = young[event_at(d, i) :]
        as_cluster(model, event[0], event[1:], cluster, d)
        merge(component, cluster, d)
    refresh(model, d, 0.0)
