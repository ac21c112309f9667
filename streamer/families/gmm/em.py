"""Batch EM on the sketch. A fit is held as its responsibilities: a row for each component.

Every inner loop runs along a row, over the sketch's slots, and so vectorises.
"""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import rounding_variance
from streamer.families.gmm.components import regularise, whiten
from streamer.families.gmm.layout import Cluster, Mixture, Scratch, triangle
from streamer.families.gmm.tuning import FARTHEST
from streamer.jit import inline_kernel, kernel, summing_kernel
from streamer.maths.simd import log


@inline_kernel
def _exp(x: float) -> float:
    """Return e^x for x <= 0, closely enough for a responsibility, in a form that vectorises."""
    y = max(x, -25.0) / 64
    y = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return (y * y) * (y * y) * (x > -25)


@summing_kernel
def maximise(scratch: Scratch, weights: Floats, shares: Floats, cluster: Cluster, d: int) -> None:
    """The M-step: make a cluster of the slots, weighted by the product of two rows."""
    claimed, width, total = scratch.claimed, len(weights), 0.0
    for s in range(width):
        claimed[s] = weights[s] * shares[s]
        total += claimed[s]
    cluster.weight, inverse = max(total, tuning.LIGHTEST), 1 / max(total, 1e-300)
    for i in range(d):
        means, offsets, mean = scratch.means[i], scratch.offsets[i], 0.0
        for s in range(width):
            mean += claimed[s] * means[s]
        mean, error = mean * inverse, 0.0
        for s in range(width):  # or a sentinel such as 3.4e38 would get a spread from rounding
            error += claimed[s] * (means[s] - mean)
        cluster.mean[i] = mean = mean + error * inverse
        for s in range(width):
            offsets[s] = means[s] - mean
        for j in range(i + 1):
            within, others, scatter = scratch.covariances[triangle(i) + j], scratch.offsets[j], 0.0
            for s in range(width):
                scatter += claimed[s] * (offsets[s] * others[s] + within[s])
            at.covariance(cluster, d)[triangle(i) + j] = scatter * inverse


@kernel
def _expect(mixture: Mixture, scratch: Scratch, component: Cluster, levels: Floats) -> None:
    """Write each slot's mean log density under the component that was last maximised."""
    d, width = int(mixture.dimensions), len(levels)
    regularise(mixture, component, d)
    peak = math.log(component.weight) + whiten(mixture, component, d)
    at.student(component, d).log_peak, whitener = peak, at.whitener(component, d)
    for s in range(width):
        levels[s] = 0.0
    for i in range(d):
        for j in range(i + 1):
            precision = 0.0
            for m in range(i, d):
                precision += whitener[triangle(m) + i] * whitener[triangle(m) + j]
            if i == j:
                precision /= 2
                peak -= precision * rounding_variance(mixture, i) * (1 - mixture.collinear)
            offsets, others = scratch.offsets[i], scratch.offsets[j]
            within = scratch.covariances[triangle(i) + j]
            for s in range(width):
                levels[s] += precision * (offsets[s] * others[s] + within[s])
    for s in range(width):
        levels[s] = peak - (levels[s] if abs(levels[s]) < FARTHEST else FARTHEST)


@summing_kernel
def normalise(scratch: Scratch, rows: Floats, width: int) -> None:
    """Turn rows of log densities into responsibilities."""
    highest, total = scratch.highest, scratch.total
    for s in range(width):
        highest[s], total[s] = -math.inf, 0.0
    for k in range(len(rows)):
        levels = rows[k]
        for s in range(width):
            highest[s] = max(highest[s], levels[s])
    for k in range(len(rows)):
        levels = rows[k]
        for s in range(width):
            levels[s] = share = _exp(levels[s] - highest[s])
            total[s] += share
    for k in range(len(rows)):
        levels = rows[k]
        for s in range(width):
            levels[s] /= total[s]


@summing_kernel
def _likelihood(scratch: Scratch, weights: Floats) -> tuple[float, float]:
    """Return the log-likelihood of the fit that was last normalised, and its weight."""
    likelihood = weight = 0.0
    for s in range(len(weights)):
        likelihood += weights[s] * (scratch.highest[s] + log(scratch.total[s]))
        weight += weights[s]
    return likelihood, weight


@kernel
def fit(mixture: Mixture, scratch: Scratch, weights: Floats, shares: Floats, rounds: int) -> float:
    """Improve the responsibilities, leave their components in the scratch model, and return the
    log-likelihood, less terms that are the same for every fit to these weights."""
    d, count, width, likelihood = int(mixture.dimensions), len(shares), len(weights), -math.inf
    for iteration in range(1, rounds * tuning.ROUND + 1):
        for k in range(count):
            component = at.component(Mixture(scratch.model), k, d)
            maximise(scratch, weights, shares[k], component, d)
            _expect(mixture, scratch, component, shares[k][:width])
        normalise(scratch, shares, width)
        if iteration % tuning.ROUND == 0 or count == 1:
            before, (likelihood, weight) = likelihood, _likelihood(scratch, weights)
            enough = min(tuning.CONVERGED, tuning.CONVERGED_EACH * weight)
            if count == 1 or likelihood - before < enough:
                break
    return likelihood
