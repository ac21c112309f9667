"""The two ways to change a fit's number of components: the best split, and the cheapest merge."""

import math

from streamer.columns import Floats
from streamer.families.gmm import em
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.components import merge, regularise, whiten
from streamer.families.gmm.layout import Scratch
from streamer.jit import inline_kernel, kernel, summing_kernel
from streamer.maths.simd import log

# Kinds of split. The feature is a crowded slot in one dimension, and a bimodal column in more.
_NESTED, _ACROSS_AXIS, _AROUND_FEATURE, _ACROSS_SKEW = range(4)
TRIAL_LANES = 10  # a pair for each kind of split, and a pair for the best so far
_TIE = 1e-3  # nats; the first of two moves this close wins, whatever the rounding


@inline_kernel
def trials_at(d: int) -> int:
    return em.offsets_at(d) + d


@inline_kernel
def _kinds(state: Floats, d: int) -> int:
    """Return how many kinds of split to try. In few events, a crowded slot is mostly chance."""
    if d > 1:
        return _ACROSS_SKEW + 1
    return _AROUND_FEATURE + int(state[at.FITTED_WEIGHT] > 400.5)


@kernel
def copy_lanes(lanes: Floats, source: int, target: int, count: int, width: int) -> None:
    for k in range(count):
        for s in range(width):
            lanes[target + k, s] = lanes[source + k, s]


@kernel
def _principal_axis(state: Floats, component: Floats, axis: Floats, d: int) -> None:
    """Find, by power iteration, weights that project offsets on the axis of most correlation."""
    scale = component[at.scale_at(d) :]
    for i in range(d):
        axis[i] = is_active(state, i) / math.sqrt(scale[at.triangle(i) + i] * (1 + i))
    for _ in range(12 if d > 1 else 0):
        norm = 0.0
        for i in range(d):
            product = 0.0
            for j in range(d):
                product += scale[at.triangle(max(i, j)) + min(i, j)] * axis[j]
            axis[d + i] = is_active(state, i) * product / scale[at.triangle(i) + i]
            norm += axis[d + i] * product
        for i in range(d):
            axis[i] = axis[d + i] / math.sqrt(norm)


@kernel
def _skew_axis(state: Floats, component: Floats, lanes: Floats, axis: Floats, d: int) -> None:
    """Find weights that project offsets on the direction in which the far slots mostly lie."""
    skew, whitener, norm = axis[d:], component[at.whitener_at(d) :], 1e-300
    for j in range(d):
        axis[j] = skew[j] = 0.0
        for s in range(int(state[at.SLOTS])):
            fall = min(component[at.LOG_PEAK] - lanes[em.HIGHEST, s], 2.0 * d)
            skew[j] += lanes[em.LOCAL, s] * fall * lanes[em.offsets_at(d) + j, s]
    for i in range(d):
        whitened = 0.0
        for j in range(i + 1):
            whitened += whitener[at.triangle(i) + j] * skew[j]
        norm += whitened * whitened
        for j in range(i + 1):
            axis[j] += whitener[at.triangle(i) + j] * whitened
    for j in range(d):
        axis[j] /= math.sqrt(norm)


@kernel
def _most_bimodal(state: Floats, component: Floats, lanes: Floats, d: int) -> int:
    """Return the column whose kurtosis least exceeds its squared skewness."""
    chosen, least = 0, math.inf
    for j in range(d):
        entry = 1 + d + at.triangle(j) + j
        if is_active(state, j) and component[entry] > 0:
            unit, third, fourth = 1 / math.sqrt(component[entry]), 0.0, 0.0
            for s in range(int(state[at.SLOTS])):
                z, within = lanes[em.offsets_at(d) + j, s] * unit, lanes[em.CLUSTERS + entry, s]
                within, weight = within * unit * unit, lanes[em.LOCAL, s] / component[at.WEIGHT]
                third += weight * z * (z * z + 3 * within)
                fourth += weight * (z * z * (z * z + 6 * within) + 3 * within * within)
            if fourth - third * third < least:
                chosen, least = j, fourth - third * third
    return chosen


@kernel
def _most_crowded(state: Floats, lanes: Floats) -> int:
    """Return the slot of a one-dimensional sketch that most outweighs the component around it."""
    chosen, most = 0, -math.inf
    for s in range(int(state[at.SLOTS])):
        weight, variance = lanes[em.LOCAL, s], lanes[em.CLUSTERS + 2, s]
        if weight > 2.5 and variance > 0:
            own = math.log(weight / math.sqrt(variance + rounding_variance(state, 0))) - 0.5
            if weight * (own - lanes[em.HIGHEST, s]) > most + _TIE:
                chosen, most = s, weight * (own - lanes[em.HIGHEST, s])
    return chosen


@kernel
def _propose(state: Floats, scratch: Scratch, kinds: int) -> None:
    """Write first guesses at each kind of split of the one component that was just fitted."""
    d, lanes, axis = int(state[at.DIMENSIONS]), scratch.lanes, scratch.spare
    component = scratch.model[at.component_at(d, 0) : at.component_at(d, 1)]
    _principal_axis(state, component, axis, d)
    j = _most_bimodal(state, component, lanes, d) if d > 1 else 0
    crowded = _most_crowded(state, lanes) if d == 1 and kinds > _AROUND_FEATURE else 0
    unit = 1 / math.sqrt(component[at.scale_at(d) + at.triangle(j) + j])
    for kind in range(kinds):
        lane = trials_at(d) + 2 * kind
        if kind == _ACROSS_SKEW:
            _skew_axis(state, component, lanes, axis, d)
        for s in range(at.padded(int(state[at.SLOTS]))):
            if kind == _NESTED:
                fall = component[at.LOG_PEAK] - lanes[em.HIGHEST, s]
                share = 1 / (1 + (fall / (0.5 * state[at.ACTIVE_COLUMNS] + 0.5)) ** 4)
            elif kind != _AROUND_FEATURE:
                share = 0.5
                for i in range(d):
                    share += 2 * axis[i] * lanes[em.offsets_at(d) + i, s]
            elif d == 1:
                gap = lanes[em.CLUSTERS + 1, s] - lanes[em.CLUSTERS + 1, crowded]
                share = 1 - gap * gap / (30 * lanes[em.CLUSTERS + 2, crowded] + 1e-300)
            else:
                share = 0.5 + 2 * unit * lanes[em.offsets_at(d) + j, s]
            share = min(share, 1.0) if share > 0 else 0.0
            lanes[lane, s], lanes[lane + 1, s] = share, 1 - share


@kernel
def split(state: Floats, scratch: Scratch, first: int, count: int) -> float:
    """Split the component that gains most by it, into the next lane. Return the gain."""
    d, lanes = int(state[at.DIMENSIONS]), scratch.lanes
    width, kinds = at.padded(int(state[at.SLOTS])), _kinds(state, d)
    trials, kept = trials_at(d), trials_at(d) + TRIAL_LANES - 2
    chosen, most = 0, -math.inf
    for k in range(count):
        for s in range(width):
            lanes[em.LOCAL, s] = lanes[em.CLUSTERS + at.WEIGHT, s] * lanes[first + k, s]
            lanes[trials, s] = 1.0
        whole = em.fit(state, scratch, em.LOCAL, trials, 1, 1)
        _propose(state, scratch, kinds)
        for kind in range(kinds):
            gain = em.fit(state, scratch, em.LOCAL, trials + 2 * kind, 2, min(d, 2)) - whole
            if gain > most + _TIE or most == -math.inf:
                chosen, most = k, gain
                copy_lanes(lanes, trials + 2 * kind, kept, 2, width)
    for s in range(width):
        lanes[first + count, s] = lanes[first + chosen, s] * lanes[kept + 1, s]
        lanes[first + chosen, s] *= lanes[kept, s]
    return most


@summing_kernel
def _entropy(lanes: Floats, a: int, b: int, width: int) -> float:
    """Return the doubt, over all events, about which of two components each belongs to."""
    weights, left, right, entropy = lanes[em.CLUSTERS + at.WEIGHT], lanes[a], lanes[b], 0.0
    for s in range(width):
        p, q = left[s] + 1e-30, right[s] + 1e-30
        entropy += weights[s] * (p * log(1 + q / p) + q * log(1 + p / q))
    return entropy


@kernel
def join(state: Floats, scratch: Scratch, first: int, count: int) -> float:
    """Merge the two components of the last fit that lose least by it. Return the loss."""
    d, lanes, model = int(state[at.DIMENSIONS]), scratch.lanes, scratch.model
    both = model[at.component_at(d, count) : at.component_at(d, count + 1)]
    keep, drop, least, width = 0, 1, math.inf, at.padded(int(state[at.SLOTS]))
    for b in range(1, count):
        right = model[at.component_at(d, b) : at.component_at(d, b + 1)]
        for a in range(b):
            left = model[at.component_at(d, a) : at.component_at(d, a + 1)]
            for entry in range(at.cluster_length(d)):
                both[entry] = left[entry]
            merge(both, right, d)
            regularise(state, both, d)
            peak = math.log(both[at.WEIGHT]) + whiten(state, both, d)
            loss = left[at.WEIGHT] * (left[at.LOG_PEAK] - peak)
            loss += right[at.WEIGHT] * (right[at.LOG_PEAK] - peak)
            loss += _entropy(lanes, first + a, first + b, width)
            if loss < least - _TIE:
                keep, drop, least = a, b, loss
    for s in range(width):
        lanes[first + keep, s] += lanes[first + drop, s]
        lanes[first + drop, s] = lanes[first + count - 1, s]
    return least
