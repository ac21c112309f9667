"""Trying several ways to cut each component of a fit in two."""

import math

import numpy as np

from streamer.columns import Floats, copy
from streamer.families.gmm import em, tuning
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.components import variance
from streamer.families.gmm.layout import LANE, VECTOR, Block, Cluster, Mixture, Scratch
from streamer.jit import inline_kernel, kernel

# Kinds of split. The feature is a crowded slot in one dimension, and a bimodal column in more.
_NESTED, _ACROSS_AXIS, _AROUND_FEATURE, _ACROSS_SKEW = range(at.SPLITS)


@inline_kernel
def _principal_axis(mixture: Mixture, scratch: Scratch, component: Cluster, d: int) -> None:
    """Find, by power iteration, weights that project offsets on the axis of most correlation."""
    scale, axis = at.scale(component, d), scratch.direction
    for i in range(d):
        axis[i] = is_active(mixture, i) / math.sqrt(scale[at.entry(i, i)] * (1 + i))
    for _ in range(12 if d > 1 else 0):
        norm = 0.0
        for i in range(d):
            product = 0.0
            for j in range(d):
                product += scale[at.entry(i, j)] * axis[j]
            scratch.product[i] = is_active(mixture, i) * product / scale[at.entry(i, i)]
            norm += scratch.product[i] * product
        for i in range(d):
            axis[i] = scratch.product[i] / math.sqrt(norm)


@kernel
def _skew_axis(mixture: Mixture, scratch: Scratch, component: Cluster, d: int) -> None:
    """Find weights that project offsets on the direction in which the far slots mostly lie."""
    axis, skew, norm = scratch.direction, scratch.product, 1e-300
    whitener = at.whitener(component, d)
    for j in range(d):
        axis[j] = skew[j] = 0.0
        for s in range(int(scratch.members)):
            fall = min(at.student(component, d).log_peak - scratch.highest[s], 2.0 * d)
            skew[j] += scratch.local[s] * fall * scratch.offsets[j, s]
    for i in range(d):
        whitened = 0.0
        for j in range(i + 1):
            whitened += whitener[at.entry(i, j)] * skew[j]
        norm += whitened * whitened
        for j in range(i + 1):
            axis[j] += whitener[at.entry(i, j)] * whitened
    for j in range(d):
        axis[j] /= math.sqrt(norm)


@kernel
def _shape(scratch: Scratch, component: Cluster, j: int, d: int) -> tuple[float, float]:
    """Return a column's squared skewness, and its kurtosis."""
    unit, third, fourth = 1 / math.sqrt(variance(component, j, d)), 0 * LANE, 0 * LANE
    for s in range(0, int(scratch.members), VECTOR):
        z, weight = Block(scratch.offsets[j], s).each * unit, Block(scratch.local, s).each
        within = Block(scratch.covariances[at.entry(j, j)], s).each * unit * unit
        third += weight * z * (z * z + 3 * within)
        fourth += weight * (z * z * (z * z + 6 * within) + 3 * within * within)
    return (np.sum(third) / component.weight) ** 2, np.sum(fourth) / component.weight


@kernel
def _most_bimodal(mixture: Mixture, scratch: Scratch, component: Cluster, d: int) -> int:
    """Return the column whose kurtosis least exceeds its squared skewness (Pearson's bound)."""
    chosen, least = 0, math.inf
    for j in range(d):
        if is_active(mixture, j) and variance(component, j, d) > 0:
            skew, kurtosis = _shape(scratch, component, j, d)
            if kurtosis - skew < least:
                chosen, least = j, kurtosis - skew
    return chosen


@kernel
def _most_crowded(mixture: Mixture, scratch: Scratch) -> int:
    """Return the slot of a one-dimensional sketch that most outweighs the component around it."""
    chosen, most = 0, -math.inf
    for s in range(int(scratch.members)):
        weight, within = scratch.local[s], scratch.covariances[0, s]
        if weight > 2.5 and within > 0:
            own = math.log(weight / math.sqrt(within + rounding_variance(mixture, 0))) - 0.5
            if weight * (own - scratch.highest[s]) > most + tuning.TIE:
                chosen, most = s, weight * (own - scratch.highest[s])
    return chosen


@at.unrolling_kernel
def _propose(mixture: Mixture, scratch: Scratch, kinds: int, d: int) -> None:
    """Write first guesses at each kind of split of the one component that was just fitted.

    Each is a soft cut, which EM then corrects, so its exact shape matters little.
    """
    component = at.component(Mixture(scratch.model), 0, d)
    _principal_axis(mixture, scratch, component, d)
    j = _most_bimodal(mixture, scratch, component, d) if d > 1 else 0
    crowded = _most_crowded(mixture, scratch) if d == 1 and kinds > _AROUND_FEATURE else 0
    unit = 1 / math.sqrt(at.scale(component, d)[at.entry(j, j)])
    peak, usual_fall = at.student(component, d).log_peak, 0.5 * mixture.active_columns + 0.5
    for kind in range(kinds):
        if kind == _ACROSS_SKEW:
            _skew_axis(mixture, scratch, component, d)
        for s in range(at.padded(scratch.members)):
            if kind == _NESTED:
                share = 1 / (1 + ((peak - scratch.highest[s]) / usual_fall) ** 4)
            elif kind != _AROUND_FEATURE:
                share = 0.5
                for i in range(d):
                    share += 2 * scratch.direction[i] * scratch.offsets[i, s]
            elif d == 1:
                gap = scratch.means[0, s] - scratch.means[0, crowded]
                share = 1 - gap * gap / (30 * scratch.covariances[0, crowded] + 1e-300)
            else:
                share = 0.5 + 2 * unit * scratch.offsets[j, s]
            share = min(share, 1.0) if share > 0 else 0.0
            scratch.trials[kind, 0, s], scratch.trials[kind, 1, s] = share, 1 - share


@inline_kernel
def _swap(rows: Floats, a: int, b: int) -> None:
    for k in range(len(rows)):
        rows[k, a], rows[k, b] = rows[k, b], rows[k, a]


@at.unrolling_kernel
def _bring_forward(mixture: Mixture, scratch: Scratch, k: int, count: int, d: int) -> int:
    """Put first the slots in which component k has a share, and return where they end."""
    weights, members = scratch.weights, 0
    for s in range(int(mixture.slots)):
        members += scratch.working[k, s] > tuning.LEAST_SHARE
    end, place = at.padded(max(members, 1)), 0
    scratch.members = min(end, mixture.slots)
    for s in range(end, int(mixture.slots)):
        if scratch.working[k, s] > tuning.LEAST_SHARE:
            while scratch.working[k, place] > tuning.LEAST_SHARE:
                place += 1
            weights[s], weights[place] = weights[place], weights[s]
            _swap(scratch.means[:d], s, place)
            _swap(scratch.covariances[: at.triangle(d)], s, place)
            _swap(scratch.working[:count], s, place)
            _swap(scratch.best_fit[:count], s, place)
            _swap(scratch.best_split[:], s, place)
    return end


@kernel
def _race(mixture: Mixture, scratch: Scratch, local: Floats, d: int) -> tuple[int, float]:
    """Start EM from each kind of split, and go on with the best. Return it and its likelihood."""
    spikes = mixture.fitted_weight > tuning.FEW_FOR_SPIKES
    kinds, best, highest = at.SPLITS if d > 1 else _AROUND_FEATURE + spikes, 0, -math.inf
    _propose(mixture, scratch, kinds, d)
    for kind in range(kinds):
        likelihood = em.iterate(mixture, scratch, local, scratch.trials[kind], tuning.ROUND, d)
        if likelihood > highest + tuning.TIE:
            best, highest = kind, likelihood
    if d > 1 or not spikes:  # halves are slow to part in more dimensions, or on few events
        highest = em.iterate(mixture, scratch, local, scratch.trials[best], tuning.ROUND, d)
    return best, highest


@kernel
def split(mixture: Mixture, scratch: Scratch, first: int, count: int, needed: float) -> float:
    """Of the working fit's components from `first` on, split the one that gains most by it, if that
    is more than is needed. Its halves become the last two. Return the gain, or `needed`."""
    d, width, working = int(mixture.dimensions), at.padded(mixture.slots), scratch.working
    chosen, most = -1, needed
    for k in range(first, count):
        local = scratch.local[: _bring_forward(mixture, scratch, k, count, d)]
        for s in range(len(local)):
            local[s], scratch.trials[0, 0, s] = scratch.weights[s] * working[k, s], 1.0
        whole = em.iterate(mixture, scratch, local, scratch.trials[0][:1], 1, d)
        kind, likelihood = _race(mixture, scratch, local, d)
        if likelihood - whole > most + tuning.TIE or most == -math.inf:
            chosen, most = k, likelihood - whole
            for half in range(2):
                copy(scratch.trials[kind, half], 0, len(local), scratch.best_split[half], 0)
                scratch.best_split[half, len(local) : width] = 0.5
    for s in range(width if chosen >= 0 else 0):
        share, working[chosen, s] = working[chosen, s], working[count - 1, s]
        for half in range(2):
            working[count - 1 + half, s] = share * scratch.best_split[half, s]
    return most
