"""Batch EM on the sketch. A fit is held as its responsibilities: a row for each component.

Every inner loop runs along a row, over the sketch's slots, a vector at a time.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import rounding_variance
from streamer.families.gmm.components import regularise, whiten
from streamer.families.gmm.layout import LANE, VECTOR, Block, Cluster, Mixture, Scratch, triangle
from streamer.families.gmm.tuning import FARTHEST
from streamer.jit import inline_kernel, kernel, summing_kernel
from streamer.maths.simd import log


@inline_kernel
def rough_exp(x: Floats) -> Floats:
    """Return e^x for a vector of x <= 0, closely enough for a share."""
    y = np.maximum(x, -25.0) * (1 / 64)
    square = y * y
    y = (1 + y) + square * ((1 / 2 + y * (1 / 6)) + square * (1 / 24 + y * (1 / 120)))
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return np.where(x > -25, (y * y) * (y * y), 0.0)


@inline_kernel
def _dot(left: Floats, right: Floats, width: int) -> float:
    total = Block(left).each * Block(right).each
    for s in range(VECTOR, width, VECTOR):
        total += Block(left, s).each * Block(right, s).each
    return float(np.sum(total))


@at.unrolling_kernel
def maximise(scratch: Scratch, weights: Floats, shares: Floats, cluster: Cluster, d: int) -> None:
    """The M-step: make a cluster of the slots, weighted by the product of two rows."""
    claimed, width, sums = scratch.claimed, len(weights), 0 * LANE
    for s in range(0, width, VECTOR):
        Block(claimed, s).each = Block(weights, s).each * Block(shares, s).each
        sums += Block(claimed, s).each
    total = np.sum(sums)
    cluster.weight, inverse, entry = max(total, tuning.LIGHTEST), 1 / max(total, 1e-300), 0
    for i in range(d):
        means, offsets, sums = scratch.means[i], scratch.offsets[i], 0 * LANE
        mean = _dot(claimed, means, width) * inverse
        for s in range(0, width, VECTOR):  # or a sentinel such as 3.4e38 would get a spread
            sums += Block(claimed, s).each * (Block(means, s).each - mean)
        cluster.mean[i] = mean = mean + np.sum(sums) * inverse
        for s in range(0, width, VECTOR):
            offset = Block(offsets, s).each = Block(means, s).each - mean
            Block(scratch.weighted, s).each = Block(claimed, s).each * offset
        for j in range(i + 1):
            within = 0.0 if scratch.points else _dot(claimed, scratch.covariances[entry], width)
            between = _dot(scratch.weighted, scratch.offsets[j], width)
            at.covariance(cluster, d)[entry], entry = (between + within) * inverse, entry + 1


@inline_kernel
def _expect(mixture: Mixture, scratch: Scratch, component: Cluster, levels: Floats, d: int) -> None:
    """Write each slot's mean log density under the component that was last maximised."""
    regularise(mixture, component, d)
    peak, inverse = whiten(mixture, component, component.weight, d), scratch.inverse
    at.student(component, d).log_peak, whitener = peak, at.whitener(component, d)
    for i in range(d):  # what the slots' own spreads and rounding take away
        rounding = rounding_variance(mixture, i) * (1 - mixture.collinear)
        for j in range(i + (rounding == 0) if scratch.points else 0, i + 1):
            precision = 0.0
            for m in range(i, d):
                precision += whitener[triangle(m) + i] * whitener[triangle(m) + j]
            if i == j:
                precision /= 2
                peak -= precision * rounding
            inverse[triangle(i) + j] = precision
    for s in range(0, len(levels), VECTOR):
        fall = 0 * LANE
        for i in range(d):
            whitened, row = 0 * LANE, np.uint64(triangle(i))
            for j in range(i + 1):
                whitened += whitener[row + np.uint64(j)] * Block(scratch.offsets[j], s).each
            fall += 0.5 * whitened * whitened
        for entry in range(0 if scratch.points else triangle(d)):
            fall += inverse[entry] * Block(scratch.covariances[entry], s).each
        Block(levels, s).each = peak - np.where(abs(fall) < FARTHEST, fall, FARTHEST)


@kernel
def normalise(scratch: Scratch, rows: Floats, width: int) -> None:
    """Turn rows of log densities into responsibilities."""
    for s in range(0, width, VECTOR):
        highest, total = LANE - math.inf, 0 * LANE
        for k in range(len(rows)):
            highest = np.maximum(highest, Block(rows[k], s).each)
        for k in range(len(rows)):
            share = Block(rows[k], s).each = rough_exp(Block(rows[k], s).each - highest)
            total += share
        Block(scratch.highest, s).each, Block(scratch.total, s).each = highest, total
        inverse = 1 / total
        for k in range(len(rows)):
            Block(rows[k], s).each *= inverse


@summing_kernel
def _likelihood(scratch: Scratch, weights: Floats) -> float:
    """Return the log-likelihood of the fit that was last normalised."""
    likelihood = 0.0
    for s in range(len(weights)):
        likelihood += weights[s] * (scratch.highest[s] + log(scratch.total[s]))
    return likelihood


@at.unrolling_kernel
def iterate(
    mixture: Mixture, scratch: Scratch, weights: Floats, shares: Floats, times: int, d: int
) -> float:
    """Improve the responsibilities, leave their components in the scratch model, and return the
    log-likelihood, less terms that are the same for every fit to these weights."""
    for _ in range(times):
        for k in range(len(shares)):
            component = at.component(Mixture(scratch.model), k, d)
            maximise(scratch, weights, shares[k], component, d)
            _expect(mixture, scratch, component, shares[k][: len(weights)], d)
        normalise(scratch, shares, len(weights))
    return _likelihood(scratch, weights)


@kernel
def fit(mixture: Mixture, scratch: Scratch, weights: Floats, shares: Floats, d: int) -> float:
    """Iterate until the likelihood stops rising. A small key's separate modes stop at once."""
    enough = min(tuning.CONVERGED, tuning.CONVERGED_EACH * mixture.fitted_weight)
    times = 1 if len(shares) == 1 or mixture.fitted_weight < tuning.ROUGH else tuning.ROUND
    likelihood = iterate(mixture, scratch, weights, shares, times, d)
    for _ in range(1, tuning.ROUNDS if len(shares) > 1 else 0):
        before, likelihood = likelihood, iterate(mixture, scratch, weights, shares, times, d)
        gain = likelihood - before  # under the prior, a first step may well go down
        if (gain if times > 1 else abs(gain) * tuning.ROUND) < enough:
            break
        times = tuning.ROUND
    return likelihood
