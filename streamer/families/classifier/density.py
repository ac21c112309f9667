"""P(class | features): class frequencies times each class's Student-t predictive.

A class has a Normal-Inverse-Wishart posterior. Its prior is flat in the mean, and its covariance
is the key's pooled within-class covariance, so no units need stating. Young classes therefore
behave as in linear discriminant analysis, and mature ones as in quadratic.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.families.classifier.moments import (
    ROW_LENGTH,
    Entry,
    Pair,
    Row,
    class_width,
    pair_offset,
)
from streamer.jit import inline_kernel, kernel
from streamer.maths.special import log_rising
from streamer.state.labels import next_entry

_EXTRA_STRENGTH = 2.0  # the prior on a covariance is worth this many events, plus one per feature
_OVERALL_STRENGTH = 0.5  # events' worth of each feature's overall variance in the pooled one
_WIDEST_PRIOR = 10.0  # times a class's own variance, once it has as many events as the prior
_RIDGE = 1e-10  # keeps collinear features apart from rounding error
_FARTHEST = 1e140  # standard deviations; its square is finite


class Work(NamedTuple):
    """Scratch. Features are indexed by their place in `used`, and classes by rank."""

    used: Ints  # the features that the event has and that have ever varied
    entries: Ints  # where each class is in the row
    centre: Floats  # over all classes
    overall: Floats  # variance over all classes
    pooled: Floats  # standard deviations on the diagonal, correlations below it
    spread: Floats  # classes x features: the root of the sum of squares
    correlation: Floats  # classes x features x features
    prior_part: Floats  # of a class's predictive standard deviation: the prior's share
    own_part: Floats  # and its own data's
    distance: Floats
    factor: Floats
    log_probs: Floats
    probs: Floats

    @staticmethod
    def blank(dimensions: int, classes: int) -> "Work":
        d = dimensions
        return Work(
            used=np.empty(d, np.int64),
            entries=np.empty(classes, np.int64),
            centre=np.empty(d),
            overall=np.empty(d),
            pooled=np.empty((d, d)),
            spread=np.empty((classes, d)),
            correlation=np.empty((classes, d, d)),
            prior_part=np.empty(d),
            own_part=np.empty(d),
            distance=np.empty(d),
            factor=np.empty((d, d)),
            log_probs=np.empty(classes),
            probs=np.empty(classes),
        )


@inline_kernel
def _select_features(work: Work, row: Floats, classes: int, features: Floats) -> int:
    """Fill `used`, `centre` and `overall`, and return how many features are used."""
    used = 0
    for a in range(min(int(Row(row).dimensions), len(features))):
        if not math.isfinite(features[a]):
            continue
        weight = centre = squares = 0.0
        for c in range(classes):
            pair = work.entries[c] + pair_offset(a, a)
            if Pair(row, pair).weight > 0:
                share = Pair(row, pair).weight / (weight + Pair(row, pair).weight)
                step = Pair(row, pair).mean_a - centre
                squares += Pair(row, pair).squares_a + weight * share * step * step
                centre += share * step
                weight += Pair(row, pair).weight
        if squares > 1e-290 * max(weight, 1.0):
            work.used[used], work.centre[used], work.overall[used] = a, centre, squares / weight
            used += 1
    return used


@inline_kernel
def _pool(work: Work, row: Floats, classes: int, used: int) -> None:
    """Fill `spread`, `correlation` and `pooled`."""
    for u in range(used):
        a = work.used[u]
        squares, freedom = _OVERALL_STRENGTH * work.overall[u], _OVERALL_STRENGTH
        for c in range(classes):
            pair = work.entries[c] + pair_offset(a, a)
            squares += Pair(row, pair).squares_a
            freedom += max(Pair(row, pair).weight - 1, 0.0)
            work.spread[c, u] = math.sqrt(Pair(row, pair).squares_a)
        work.pooled[u, u] = math.sqrt(squares / freedom)
        work.distance[u] = 1 / math.sqrt(squares)
        for v in range(u):
            b = work.used[v]
            products = 0.0
            for c in range(classes):
                entry = work.entries[c]
                work.correlation[c, u, v] = _correlation(work, row, entry, c, u, v, a, b)
                products += work.correlation[c, u, v] * work.spread[c, u] * work.spread[c, v]
            work.pooled[u, v] = products * work.distance[u] * work.distance[v]


@inline_kernel
def _correlation(
    work: Work, row: Floats, entry: int, c: int, u: int, v: int, a: int, b: int
) -> float:
    pair = entry + pair_offset(a, b)
    together: float = Pair(row, pair).weight
    if together == Entry(row, entry).weight:
        scale = work.spread[c, u] * work.spread[c, v]
    else:
        # Pairs rest on different events, so their errors need not agree: lean toward none.
        scale = math.sqrt(Pair(row, pair).squares_a) * math.sqrt(Pair(row, pair).squares_b)
        scale *= 1 + 4 * (1 - together / Entry(row, entry).weight) / together
    correlation: float = Pair(row, pair).products / scale if scale > 0 else 0.0
    return correlation


@inline_kernel
def _factorise(work: Work, c: int, used: int, trust: float) -> bool:
    """LDL' of a class's predictive correlations, scaled by `trust`; D is on the diagonal."""
    factor = work.factor
    for u in range(used):
        pivot = 1 + _RIDGE
        for v in range(u):
            total = trust * (
                work.pooled[u, v] * work.prior_part[u] * work.prior_part[v]
                + work.correlation[c, u, v] * work.own_part[u] * work.own_part[v]
            )
            for w in range(v):
                total -= factor[w, u] * factor[v, w]
            factor[v, u] = total  # L times D, above the diagonal
            factor[u, v] = total / factor[v, v]
            pivot -= total * factor[u, v]
        if not pivot > _RIDGE / 2:
            return False
        factor[u, u] = pivot
    return True


@inline_kernel
def _log_density(work: Work, row: Floats, c: int, used: int, features: Floats) -> float:
    """Return a class's log predictive density, up to a term that all classes share."""
    strength = Row(row).dimensions + _EXTRA_STRENGTH
    least_freedom = math.inf
    log_volume, volume = 0.0, 1.0
    for u in range(used):
        pair = work.entries[c] + pair_offset(work.used[u], work.used[u])
        weight, squares = Pair(row, pair).weight, Pair(row, pair).squares_a
        own_freedom = max(weight - 1, 0.0)
        prior = work.pooled[u, u] ** 2
        if squares > 0 and own_freedom >= strength:
            prior = min(prior, _WIDEST_PRIOR * squares / own_freedom)
        total = strength * prior + squares
        mean = Pair(row, pair).mean_a
        variance = total / (strength + own_freedom) * (1 + 1 / max(weight, 1.0))
        if weight < 1:  # never shown, or all but forgotten: the class may be anywhere
            mean = work.centre[u] + weight * (mean - work.centre[u])
            variance += (1 - weight) * (work.overall[u] - variance / 2)
        least_freedom = min(least_freedom, strength + own_freedom)
        work.prior_part[u] = math.sqrt(strength * prior / total)
        work.own_part[u] = math.sqrt(squares / total)
        deviation = math.sqrt(max(variance, 1e-300))
        distance = (features[work.used[u]] - mean) / deviation
        work.distance[u] = min(max(distance, -_FARTHEST), _FARTHEST)
        ratio = deviation / work.pooled[u, u]
        if 1e-4 < ratio < 1e4:  # one logarithm serves all of these
            volume *= ratio
        else:
            log_volume += math.log(ratio)

    trust = 1.0
    while not _factorise(work, c, used, trust) and trust > 0:
        trust = max(trust - 0.1, 0.0)
    squared, determinant = 0.0, 1.0
    for u in range(used):
        for v in range(u):
            work.distance[u] -= work.factor[u, v] * work.distance[v]
        squared += work.distance[u] ** 2 / work.factor[u, u]
        determinant *= math.sqrt(work.factor[u, u])
    squared = squared if squared < 1e300 else 1e300
    return (
        log_rising(least_freedom / 2, used / 2)
        - used / 2 * math.log(least_freedom)
        - (log_volume + math.log(volume * determinant))
        - (least_freedom + used) / 2 * math.log1p(squared / least_freedom)
    )


@kernel
def classify(work: Work, row: Floats, features: Floats) -> None:
    """Fill `entries`, `probs` and `log_probs`. Features that are not finite are marginalised."""
    classes = int(Row(row).classes.count)
    entry = ROW_LENGTH
    for c in range(classes):
        work.entries[c] = entry
        entry = next_entry(row, entry, class_width(int(Row(row).dimensions)))
    used = _select_features(work, row, classes, features)
    _pool(work, row, classes, used)

    highest = -math.inf
    for c in range(classes):
        work.log_probs[c] = math.log(Entry(row, work.entries[c]).weight + 1)
        if used:
            work.log_probs[c] += _log_density(work, row, c, used, features)
        highest = max(highest, work.log_probs[c])
    total = 0.0
    for c in range(classes):
        work.probs[c] = math.exp(work.log_probs[c] - highest)
        total += work.probs[c]
    log_total = math.log(total)
    for c in range(classes):
        work.probs[c] /= total
        work.log_probs[c] = work.log_probs[c] - highest - log_total
