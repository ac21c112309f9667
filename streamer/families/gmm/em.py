"""Batch EM on the sketch. A fit is held as its responsibilities: a lane for each component.

Every inner loop runs along a lane, over the sketch's slots, and so vectorises.
"""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import rounding_variance
from streamer.families.gmm.components import FARTHEST, LIGHTEST, regularise, whiten
from streamer.families.gmm.layout import Scratch
from streamer.jit import inline_kernel, kernel, summing_kernel
from streamer.maths.simd import log

# Lanes. From CLUSTERS on come the fields of the slots, then their d offsets from the last mean.
_CLAIMED = 0  # the weights that the last component took
HIGHEST = 1  # the log density under the likeliest component
_TOTAL = 2  # of the components' densities, over the likeliest's
LOCAL = 3  # the weights on which a split is tried
CLUSTERS = 4

_ROUND = 3  # iterations between looks at the likelihood


@inline_kernel
def offsets_at(d: int) -> int:
    return CLUSTERS + at.cluster_length(d)


@inline_kernel
def _exp(x: float) -> float:
    """Return e^x for x <= 0, closely enough for a responsibility, in a form that vectorises."""
    y = max(x, -25.0) / 64
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return (y * y) * (y * y) * (x > -25)


@summing_kernel
def maximise(lanes: Floats, weights: int, shares: int, cluster: Floats, d: int, width: int) -> None:
    """The M-step: make a cluster of the slots, weighted by the product of two lanes."""
    claimed, left, right, total = lanes[_CLAIMED], lanes[weights], lanes[shares], 0.0
    for s in range(width):
        claimed[s] = left[s] * right[s]
        total += claimed[s]
    cluster[at.WEIGHT] = max(total, LIGHTEST)
    inverse = 1 / max(total, 1e-300)
    for i in range(d):
        means, offsets, mean = lanes[CLUSTERS + 1 + i], lanes[offsets_at(d) + i], 0.0
        for s in range(width):
            mean += claimed[s] * means[s]
        mean, error = mean * inverse, 0.0
        for s in range(width):  # or a sentinel such as 3.4e38 would get a spread from rounding
            error += claimed[s] * (means[s] - mean)
        mean += error * inverse
        cluster[1 + i] = mean
        for s in range(width):
            offsets[s] = means[s] - mean
        for j in range(i + 1):
            entry, scatter = 1 + d + at.triangle(i) + j, 0.0
            within, others = lanes[CLUSTERS + entry], lanes[offsets_at(d) + j]
            for s in range(width):
                scatter += claimed[s] * (offsets[s] * others[s] + within[s])
            cluster[entry] = scatter * inverse


@kernel
def _expect(state: Floats, lanes: Floats, component: Floats, levels: Floats, width: int) -> None:
    """Write each slot's mean log density under the component that was last maximised."""
    d = int(state[at.DIMENSIONS])
    regularise(state, component, d)
    peak = math.log(component[at.WEIGHT]) + whiten(state, component, d)
    component[at.LOG_PEAK] = peak
    whitener = component[at.whitener_at(d) :]
    for s in range(width):
        levels[s] = 0.0
    for i in range(d):
        for j in range(i + 1):
            precision = 0.0
            for m in range(i, d):
                precision += whitener[at.triangle(m) + i] * whitener[at.triangle(m) + j]
            if i == j:
                precision /= 2
                peak -= precision * rounding_variance(state, i) * (1 - state[at.COLLINEAR])
            within = lanes[CLUSTERS + 1 + d + at.triangle(i) + j]
            offsets, others = lanes[offsets_at(d) + i], lanes[offsets_at(d) + j]
            for s in range(width):
                levels[s] += precision * (offsets[s] * others[s] + within[s])
    for s in range(width):
        levels[s] = peak - (levels[s] if abs(levels[s]) < FARTHEST else FARTHEST)


@summing_kernel
def normalise(lanes: Floats, first: int, count: int, width: int) -> None:
    """Turn lanes of log densities into responsibilities."""
    highest, total = lanes[HIGHEST], lanes[_TOTAL]
    for s in range(width):
        highest[s], total[s] = -math.inf, 0.0
    for k in range(count):
        levels = lanes[first + k]
        for s in range(width):
            highest[s] = max(highest[s], levels[s])
    for k in range(count):
        levels = lanes[first + k]
        for s in range(width):
            share = _exp(levels[s] - highest[s])
            levels[s] = share
            total[s] += share
    for k in range(count):
        levels = lanes[first + k]
        for s in range(width):
            levels[s] /= total[s]


@summing_kernel
def _likelihood(lanes: Floats, weights: int, width: int) -> tuple[float, float]:
    """Return the log-likelihood of the fit that was last normalised, and its weight."""
    own, highest, total = lanes[weights], lanes[HIGHEST], lanes[_TOTAL]
    likelihood = weight = 0.0
    for s in range(width):
        likelihood += own[s] * (highest[s] + log(total[s]))
        weight += own[s]
    return likelihood, weight


@kernel
def fit(
    state: Floats, scratch: Scratch, weights: int, first: int, count: int, rounds: int
) -> float:
    """Improve the responsibilities in `count` lanes from `first`, and return the log-likelihood.

    The likelihood leaves out terms that are the same for every fit to these weights. The
    components are left in the scratch model.
    """
    d, slots, lanes = int(state[at.DIMENSIONS]), int(state[at.SLOTS]), scratch.lanes
    width, likelihood = at.padded(slots), -math.inf
    for iteration in range(1, rounds * _ROUND + 1):
        for k in range(count):
            component = scratch.model[at.component_at(d, k) : at.component_at(d, k + 1)]
            maximise(lanes, weights, first + k, component, d, width)
            _expect(state, lanes, component, lanes[first + k], width)
        normalise(lanes, first, count, width)
        if iteration % _ROUND == 0 or count == 1:
            before = likelihood
            likelihood, weight = _likelihood(lanes, weights, width)
            if count == 1 or likelihood - before < min(0.1, 3e-4 * weight):
                break
    return likelihood
