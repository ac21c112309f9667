"""Freeing about a third of a full sketch, by merging the slots whose loss matters least."""

import math
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import absorb, assign, merge
from streamer.families.gmm.layout import LANE, VECTOR, Block, Cluster, Mixture, Scratch
from streamer.families.gmm.sketch import (
    TIE,
    likeliest,
    place_of_least,
    precision_of,
    reindex,
    score_slots,
    tidy,
)
from streamer.jit import inline_kernel, kernel


@inline_kernel
def _cost(square: Any, weight: float, other: Any, places: Any) -> Any:
    """Return Ward's cost of a merge, with the distance squared again; for numbers or vectors.

    Distance is in the units of whichever slot's component is narrower. Ties are broken by the
    slots' places, and not by rounding.
    """
    square = np.minimum(square, 1e100)
    return square * square * weight * other / (weight + other) * (1 + 1e-3 * places)


@kernel
def _find_partner(mixture: Mixture, scratch: Scratch, a: int, d: int) -> None:
    """Note the slot that is cheapest to merge with this one."""
    slots, weights, costs = int(mixture.slots), scratch.weights, scratch.distances
    for s in range(0, slots, VECTOR):
        mine = theirs = 0 * LANE
        for j in range(d):
            gap = Block(at.index(mixture, j, d), s).each - at.index(mixture, j, d)[a]
            mine += gap * gap * scratch.precisions[j, a]
            theirs += gap * gap * Block(scratch.precisions[j], s).each
        others = Block(weights, s).each
        cost = _cost(np.maximum(mine, theirs), weights[a], others, a + s + LANE)
        Block(costs, s).each = np.where((others > 0) & (abs(s - a + LANE) > 0), cost, math.inf)
    b = place_of_least(costs, slots)
    scratch.costs[a], scratch.partners[a] = costs[b], b


@kernel
def _merge_cheapest(mixture: Mixture, scratch: Scratch, d: int) -> float:
    """Merge one pair at a time, and return the last cost."""
    slots, cost = int(mixture.slots), 0.0
    weights, costs, partners = scratch.weights, scratch.costs, scratch.partners
    weights[slots : at.padded(slots)], costs[slots : at.padded(slots)] = 0.0, math.inf
    for s in range(slots):
        weights[s] = at.slot(mixture, s, d).weight
    for s in range(slots):
        _find_partner(mixture, scratch, s, d)
    for _ in range(slots // 3):
        a = place_of_least(costs, slots)
        while partners[a] < 0:
            _find_partner(mixture, scratch, a, d)
            a = place_of_least(costs, slots)
        b = int(partners[a])
        cluster, other = at.slot(mixture, a, d), at.slot(mixture, b, d)
        merge(cluster, other, d)
        reindex(mixture, a, d)
        weights[a], weights[b], other.weight = cluster.weight, 0.0, 0.0
        cost, costs[b] = costs[a], math.inf
        for s in range(0, slots, VECTOR):  # their old costs stand as lower bounds for now
            known = Block(partners, s).each
            Block(partners, s).each = np.where((known - a) * (known - b) == 0, -1.0, known)
    return cost


@kernel
def _rank(values: Floats, ranks: Floats) -> None:
    """Count the values under each. For so few that is faster than sorting, as nothing branches."""
    for s in range(0, len(values), VECTOR):
        own, under = Block(values, s).each, 0 * LANE
        for value in values:
            under = np.where(own > value, under + 1, under)
        Block(ranks, s).each = under


@inline_kernel
def _cost_to_next(scratch: Scratch, cluster: Cluster, s: int) -> float:
    """Return the cost of merging ordered slot s into a cluster that ends just before it."""
    other, precisions = Cluster(scratch.ordered[s]), scratch.precisions[1]
    square = (other.mean[0] - cluster.mean[0]) ** 2 * max(precisions[s - 1], precisions[s])
    return float(_cost(square, cluster.weight, other.weight, 2 * s))


@kernel
def _merge_neighbours(mixture: Mixture, scratch: Scratch) -> float:
    """Sweep along one dimension, making each merge that costs under a limit. Return the limit."""
    slots, ranks = int(mixture.slots), scratch.distances
    costs, equals = scratch.costs, scratch.partners
    _rank(at.index(mixture, 0, 1)[:slots], ranks[:])
    equals[:slots] = 0.0
    for s in range(slots):
        rank = int(ranks[s])
        place, equals[rank] = rank + int(equals[rank]), equals[rank] + 1
        assign(Cluster(scratch.ordered[place]), at.slot(mixture, s, 1), 1)
        scratch.precisions[1, place] = scratch.precisions[0, s]
    for s in range(1, slots):
        costs[s - 1] = _cost_to_next(scratch, Cluster(scratch.ordered[s - 1]), s)
    _rank(costs[: slots - 1], ranks[:])
    limit, kept = 0.0, 0
    for s in range(slots - 1):  # more than a third, as a merge makes the next one dearer
        limit = max(limit, costs[s] if ranks[s] < slots * 7 // 16 else 0.0)
    assign(at.slot(mixture, 0, 1), Cluster(scratch.ordered[0]), 1)
    for s in range(1, slots):
        cluster, other = at.slot(mixture, kept, 1), Cluster(scratch.ordered[s])
        if _cost_to_next(scratch, cluster, s) <= limit * TIE:
            absorb(cluster, other, other.weight, 1)
        else:
            kept += 1
            assign(at.slot(mixture, kept, 1), other, 1)
    mixture.slots = kept + 1
    return limit


@kernel
def compress(mixture: Mixture, scratch: Scratch, d: int) -> None:
    score_slots(mixture, scratch, d)
    for s in range(int(mixture.slots)):
        best = likeliest(scratch, int(mixture.components), s)
        for j in range(d):
            scratch.precisions[j, s] = precision_of(mixture, best, j, d)
    if d == 1 and mixture.slots < mixture.capacity:  # a sketch that will yet grow can be rougher
        cost = _merge_neighbours(mixture, scratch)
    else:
        cost = _merge_cheapest(mixture, scratch, d)
    mixture.slack = min(0.1 * math.sqrt(cost), 0.25 * mixture.active_columns)
    tidy(mixture, d)
