"""The sketch: a bounded summary of a key's events as small clusters, on which EM can be rerun.

Distances are in units of the best component's spread, so that they suit modes of any scale.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import FARTHEST, absorb, merge
from streamer.families.gmm.layout import Scratch
from streamer.jit import inline_kernel, kernel
from streamer.maths.simd import log

_FORGOTTEN = 1e-3  # the weight at which a faded slot is dropped
_PLACE_BITS = (1 << 32) - 1
_FAR = 1e100


@inline_kernel
def _least(values: Floats, count: int) -> int:
    """Return the place of the least of these non-negative values; the first, if they nearly tie.

    Such floats sort as their bits do, and a minimum of integers vectorises.
    """
    least = np.iinfo(np.int64).max
    for s in range(count):
        bits = int(np.float64(values[s]).view(np.int64))
        least = min(least, (bits & ~_PLACE_BITS) | s)
    return least & _PLACE_BITS


@inline_kernel
def _precision(state: Floats, k: int, j: int, d: int) -> float:
    variance = state[at.component_at(d, k) + at.scale_at(d) + at.triangle(j) + j]
    return 1 / variance if is_active(state, j) else 0.0


@inline_kernel
def _index(state: Floats, slot: int, d: int) -> None:
    start, means = at.index_at(state, d) + slot, at.slot_at(state, d, slot) + 1
    for j in range(d):
        state[start + j * int(state[at.CAPACITY])] = state[means + j]


@kernel
def tidy(state: Floats, d: int) -> None:
    """Drop the slots that are empty or forgotten, and rebuild the index."""
    start, kept = at.index_at(state, d), 0
    for entry in range(d * int(state[at.CAPACITY])):
        state[start + entry] = at.UNUSED
    for slot in range(int(state[at.SLOTS])):
        source, target = at.slot_at(state, d, slot), at.slot_at(state, d, kept)
        if state[source + at.WEIGHT] > _FORGOTTEN:
            for entry in range(at.cluster_length(d)):
                state[target + entry] = state[source + entry]
            _index(state, kept, d)
            kept += 1
    state[at.SLOTS] = kept


@inline_kernel
def _reach(state: Floats, slot: int, weight: float, spread: float, d: int) -> float:
    """Return the squared distance from which a slot takes an event.

    No factor is a round number, with which evenly spaced values could tie.
    """
    reach = (3.99 if d == 1 else 1.99) * spread
    if slot == state[at.LAST_SLOT] and weight > state[at.FITTED_WEIGHT] / 256:
        return reach / 2  # or rising values would stretch one slot without end
    return reach + float(state[at.SLACK])


@inline_kernel
def add(state: Floats, event: Floats, best: int, distances: Floats, d: int) -> None:
    """Put an event in the nearest slot if it lies within that slot's spread, else in a new one."""
    slots = int(state[at.SLOTS])
    width = at.padded(slots)
    index, stride = state[at.index_at(state, d) :], int(state[at.CAPACITY])
    means, value, precision = index, event[1], _precision(state, best, 0, d)
    for s in range(width):
        distances[s] = (means[s] - value) ** 2 * precision
    for j in range(1, d):
        means, value, precision = index[j * stride :], event[1 + j], _precision(state, best, j, d)
        for s in range(width):
            distances[s] += (means[s] - value) ** 2 * precision
    slot = min(_least(distances, width), slots - 1)
    cluster, spread = state[at.slot_at(state, d, slot) :], 0.0
    for j in range(d):
        spread += cluster[1 + d + at.triangle(j) + j] * _precision(state, best, j, d)
    if not distances[slot] <= _reach(state, slot, cluster[at.WEIGHT], spread, d) < math.inf:
        slot = slots
        state[at.SLOTS] += 1
        cluster = state[at.slot_at(state, d, slot) :]
        cluster[at.WEIGHT] = 0.0
    absorb(cluster, event, event[at.WEIGHT], d)
    state[at.LAST_SLOT] = slot
    _index(state, slot, d)


@kernel
def score_slots(state: Floats, lanes: Floats, first: int) -> None:
    """Write the log density of each slot's mean under each component, a lane each from `first`."""
    d, width = int(state[at.DIMENSIONS]), at.padded(int(state[at.SLOTS]))
    index, stride, whitened = at.index_at(state, d), int(state[at.CAPACITY]), lanes[0]
    for k in range(int(state[at.COMPONENTS])):
        component, levels = (
            state[at.component_at(d, k) : at.component_at(d, k + 1)],
            lanes[first + k],
        )
        for s in range(width):
            levels[s] = whitened[s] = 0.0
        for i in range(d):
            for j in range(i + 1):
                means, centre = state[index + j * stride :], component[1 + j]
                entry = component[at.whitener_at(d) + at.triangle(i) + j]
                for s in range(width):
                    whitened[s] += entry * (means[s] - centre)
            for s in range(width):
                levels[s], whitened[s] = levels[s] + whitened[s] ** 2, 0.0
        peak, dof = component[at.LOG_PEAK], component[at.DOF]
        power = 0.5 * (dof + state[at.ACTIVE_COLUMNS])
        for s in range(width):
            square = levels[s] if levels[s] < FARTHEST else FARTHEST
            levels[s] = peak - power * log(1 + square / dof)


@kernel
def compress(state: Floats, scratch: Scratch) -> None:
    """Free a third of a full sketch by merging the pairs whose loss matters least."""
    d, slots, lanes = int(state[at.DIMENSIONS]), int(state[at.SLOTS]), scratch.lanes
    weights, costs, partners, mine, theirs = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    precisions = 5  # the first of d lanes
    levels = precisions + d
    score_slots(state, lanes, levels)
    for s in range(slots):
        weights[s], costs[s], partners[s] = state[at.slot_at(state, d, s) + at.WEIGHT], 0.0, -1.0
        best = 0
        for k in range(1, int(state[at.COMPONENTS])):
            best = k if lanes[levels + k, s] > lanes[levels + best, s] else best
        for j in range(d):
            lanes[precisions + j, s] = _precision(state, best, j, d)

    merges = slots // 3
    while merges > 0:
        a = _least(costs, slots)
        b = int(partners[a])
        if b >= 0:
            cluster, other = state[at.slot_at(state, d, a) :], state[at.slot_at(state, d, b) :]
            merge(cluster, other, d)
            _index(state, a, d)
            weights[a], weights[b], other[at.WEIGHT] = cluster[at.WEIGHT], 0.0, 0.0
            state[at.SLACK] = min(0.1 * math.sqrt(costs[a]), 0.25 * state[at.ACTIVE_COLUMNS])
            costs[b] = math.inf
            for s in range(slots):  # their old costs stand as lower bounds until they come up
                partners[s] = -1.0 if (partners[s] == a) | (partners[s] == b) else partners[s]
            merges -= 1
            continue
        for s in range(slots):
            mine[s] = theirs[s] = 0.0
        for j in range(d):
            means = state[at.index_at(state, d) + j * int(state[at.CAPACITY]) :]
            scales, value = lanes[precisions + j], means[a]
            precision = scales[a]
            for s in range(slots):
                square = (means[s] - value) ** 2
                mine[s] += square * precision
                theirs[s] += square * scales[s]
        weight = weights[a]
        for s in range(slots):
            cost = min(max(mine[s], theirs[s]), _FAR) ** 2 * weight * weights[s]
            cost *= 1 + 1e-3 * (a + s)  # so that ties are broken by place, and not by rounding
            mine[s] = cost / (weight + weights[s]) if weights[s] > 0 else math.inf
        mine[a] = math.inf
        b = _least(mine, slots)
        costs[a], partners[a] = mine[b], b
    tidy(state, d)
