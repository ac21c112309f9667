"""The sketch: a key's events as a bounded number of micro-clusters, as in BIRCH, for batch EM.

Distances are in units of the best component's spread, so that they suit modes of any scale.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import absorb, assign, variance
from streamer.families.gmm.layout import LANE, VECTOR, Block, Cluster, Mixture, Scratch
from streamer.jit import inline_kernel, prefetch
from streamer.maths.simd import log

TIE = 1 + 1e-6  # a ratio
_UNUSED = 1e150  # in the index: farther than any value, yet its square is finite


@inline_kernel
def place_of_least(values: Floats, count: int) -> int:
    """Return the place of the least of these non-negative values; the first, if they nearly tie.

    The rest of the last vector must hold none that is less.
    """
    least, first = LANE + math.inf, 0 * LANE + (count - 1)
    for s in range(0, count, VECTOR):
        least = np.minimum(least, Block(values, s).each)
    tie = np.min(least) * TIE
    for s in range(0, count, VECTOR):
        first = np.minimum(first, np.where(Block(values, s).each <= tie, s + LANE, math.inf))
    return int(np.min(first))


@inline_kernel
def precision_of(mixture: Mixture, k: int, j: int, d: int) -> float:
    scale = at.scale(at.component(mixture, k, d), d)
    return float(1 / scale[at.triangle(j) + j]) if is_active(mixture, j) else 0.0


@inline_kernel
def reindex(mixture: Mixture, s: int, d: int) -> None:
    for j in range(d):
        at.index(mixture, j, d)[s] = at.slot(mixture, s, d).mean[j]


@at.unrolling_kernel
def tidy(mixture: Mixture, d: int) -> None:
    """Drop the slots that are empty or forgotten, and rebuild the index."""
    at.index(mixture, 0, d)[: d * int(mixture.capacity)] = _UNUSED
    kept = 0
    for s in range(int(mixture.slots)):
        if at.slot(mixture, s, d).weight > tuning.FORGOTTEN:
            assign(at.slot(mixture, kept, d), at.slot(mixture, s, d), d)
            reindex(mixture, kept, d)
            kept += 1
    mixture.slots = kept


@inline_kernel
def _taker(mixture: Mixture, scratch: Scratch, d: int) -> int:
    """Return the nearest slot if the event lies within its spread, or else the first free one."""
    event, distances, best = Cluster(scratch.event), scratch.distances, int(scratch.best)
    slots = int(mixture.slots)
    for j in range(d):
        precision = precision_of(mixture, best, j, d)
        for s in range(0, slots, VECTOR):
            gap, total = Block(at.index(mixture, j, d), s).each - event.mean[j], Block(distances, s)
            total.each = total.each + gap * gap * precision if j else gap * gap * precision
    s = place_of_least(distances, slots)
    cluster, spread = at.slot(mixture, s, d), 0.0
    for j in range(d):
        spread += variance(cluster, j, d) * precision_of(mixture, best, j, d)
    reach = (tuning.REACH_1D if d == 1 else tuning.REACH) * spread
    # A heavy slot that took the last event reaches less far, or rising values would stretch it.
    stretching = s == mixture.last_slot and cluster.weight > mixture.fitted_weight / 256
    taken = distances[s] <= (reach / 2 if stretching else reach + mixture.slack) < math.inf
    return s if taken else slots


@inline_kernel
def foresee(mixture: Mixture, d: int) -> None:
    """Start loading the first free slot, while the event is scored."""
    free = int(mixture.slots) * at.cluster_length(d)
    for ahead in range(0, at.cluster_length(d) + 7, 8):
        prefetch(at.index(mixture, d, d), free + ahead)


@inline_kernel
def add(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Put the event in a slot. Until the first compression, one could take only its own value."""
    event, free, tied = Cluster(scratch.event), int(mixture.slots), True
    for j in range(d):
        tied &= at.column(mixture, j).tied > 0
    s = _taker(mixture, scratch, d) if tied or mixture.slack > 0 else free
    if s == free:
        mixture.slots += 1
        assign(at.slot(mixture, s, d), event, d)
    else:
        absorb(at.slot(mixture, s, d), event, event.weight, d)
    mixture.last_slot = s
    reindex(mixture, s, d)


@at.unrolling_kernel
def score_slots(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Write the log density of each slot's mean under each component, in the working rows."""
    width, whitened = at.padded(mixture.slots), scratch.distances
    for k in range(int(mixture.components)):
        component, levels = at.component(mixture, k, d), scratch.working[k]
        for s in range(width):
            levels[s] = whitened[s] = 0.0
        for i in range(d):
            for j in range(i + 1):
                means, centre = at.index(mixture, j, d), component.mean[j]
                entry = at.whitener(component, d)[at.entry(i, j)]
                for s in range(width):
                    whitened[s] += entry * (means[s] - centre)
            for s in range(width):
                levels[s], whitened[s] = levels[s] + whitened[s] ** 2, 0.0
        peak, dof = at.student(component, d).log_peak, at.student(component, d).dof
        power = 0.5 * (dof + mixture.active_columns)
        for s in range(width):
            square = levels[s] if levels[s] < tuning.FARTHEST else tuning.FARTHEST
            levels[s] = peak - power * log(1 + square / dof)


@inline_kernel
def likeliest(scratch: Scratch, count: int, s: int) -> int:
    """After `score_slots`, return a slot's likeliest component."""
    best = 0
    for k in range(1, count):
        best = k if scratch.working[k, s] > scratch.working[best, s] else best
    return best
