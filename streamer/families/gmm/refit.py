"""Refitting a mixture to its sketch: split-and-merge EM, under a penalty like BIC's."""

import math

from streamer.columns import Floats, copy
from streamer.families.gmm import em, sketch, tuning
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.components import assign, cholesky, merge, regularise, variance, whiten
from streamer.families.gmm.layout import Mixture, Plan, Scratch
from streamer.families.gmm.splits import split
from streamer.jit import kernel, summing_kernel
from streamer.maths.simd import log


@kernel
def _copy_rows(source: Floats, target: Floats, width: int) -> None:
    for k in range(len(source)):
        copy(source[k], 0, width, target[k], 0)


@summing_kernel
def _entropy(weights: Floats, left: Floats, right: Floats) -> float:
    """Return the entropy, over all events, of the choice between two components."""
    entropy = 0.0
    for s in range(len(weights)):
        p, q = left[s] + 1e-30, right[s] + 1e-30
        entropy += weights[s] * (p * log(1 + q / p) + q * log(1 + p / q))
    return entropy


@kernel
def _join(mixture: Mixture, scratch: Scratch, count: int) -> None:
    """Merge the two components of the working fit that lose least by it."""
    d, model, working = int(mixture.dimensions), Mixture(scratch.model), scratch.working
    both, width = at.component(model, count, d), at.padded(mixture.slots)
    keep, drop, least = 0, 1, math.inf
    for b in range(1, count):
        for a in range(b):
            left, right = at.component(model, a, d), at.component(model, b, d)
            assign(both, left, d)
            merge(both, right, d)
            regularise(mixture, both, d)
            peak = whiten(mixture, both, both.weight, d)
            loss = left.weight * (at.student(left, d).log_peak - peak)
            loss += right.weight * (at.student(right, d).log_peak - peak)
            loss += _entropy(scratch.weights[:width], working[a], working[b])
            if loss < least - tuning.TIE:
                keep, drop, least = a, b, loss
    for s in range(width):
        working[keep, s] += working[drop, s]
        working[drop, s] = working[count - 1, s]


@at.unrolling_kernel
def _load(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Lay the sketch and its present responsibilities along rows, and note its moments."""
    slots, width = int(mixture.slots), at.padded(mixture.slots)
    scratch.points = 1.0
    for s in range(width):
        cluster = at.slot(mixture, min(s, slots - 1), d)
        scratch.weights[s], scratch.local[s] = cluster.weight * (s < slots), 1.0
        for j in range(d):
            scratch.means[j, s] = cluster.mean[j]
        for entry in range(at.triangle(d)):
            scratch.covariances[entry, s] = at.covariance(cluster, d)[entry]
            scratch.points = 0.0 if scratch.covariances[entry, s] else scratch.points
    sketch.score_slots(mixture, scratch, d)
    em.normalise(scratch, scratch.working[: int(mixture.components)], width)
    whole = at.component(Mixture(scratch.model), 0, d)
    em.maximise(scratch, scratch.weights[:width], scratch.local[:], whole, d)
    for j in range(d):
        column = at.column(mixture, j)
        column.fitted_mean, column.fitted_variance = whole.mean[j], variance(whole, j, d)
    thinnest = cholesky(mixture, at.covariance(whole, d), at.whitener(whole, d), d)
    mixture.collinear = slots > d + 3 and thinnest <= tuning.THINNEST
    mixture.fitted_weight = whole.weight


@kernel
def _update_typical(mixture: Mixture, d: int) -> None:
    """Set each column's typical variance: the geometric mean over components that have one."""
    for j in range(d):
        total = logs = 0.0
        for k in range(int(mixture.components)):
            component = at.component(mixture, k, d)
            events, own = component.weight - 1, variance(component, j, d)
            if events > 0.5 and own > rounding_variance(mixture, j):
                total += events
                logs += events * math.log(own * (1 + 1 / events))
        if total > 0 and is_active(mixture, j):
            at.column(mixture, j).typical = math.exp(logs / total)


@kernel
def refit(plan: Plan, mixture: Mixture, scratch: Scratch, overshoot: int) -> None:
    """From the present fit, split while that pays, then merge while that pays; keep the best."""
    d, slots, count = int(mixture.dimensions), int(mixture.slots), int(mixture.components)
    _load(mixture, scratch, d)
    weights, fewest = scratch.weights[: at.padded(slots)], min(plan.fewest, slots)
    # Near BIC's in one dimension. In more it is lighter, as the prior restrains covariances.
    parameters = at.cluster_length(int(mixture.active_columns))
    log_events = math.log(max(mixture.fitted_weight, at.YOUTH))
    penalty = 0.75 * parameters + (0.9 + 0.07 * parameters) * log_events
    least_gain = tuning.PROMISING * penalty if d == 1 else 0.0
    rough = mixture.fitted_weight < tuning.ROUGH
    best_count, best_score, rising = 0, -math.inf, plan.most > 1
    while True:
        working = scratch.working[:count]
        score = em.fit(mixture, scratch, weights, working, d) - penalty * count
        if count <= plan.most and (best_count < fewest or (count >= fewest and score > best_score)):
            best_count, best_score = count, score
            _copy_rows(working, scratch.best_fit[:], len(weights))
        rising = rising and count < min(best_count + overshoot, slots)
        if rising:
            needed = -math.inf if count < fewest else best_score - score + least_gain
            if rough:  # a split that has not paid is pursued only by splitting one of its halves
                gain = split(mixture, scratch, (count - 2) * (count > best_count), count, needed)
            else:
                gain = split(mixture, scratch, 0, count, -math.inf)
            if gain > needed or count < fewest:
                count += 1
                continue
            rising = False
            if not rough:  # even a poor split may let another pair merge
                count += 1
                em.iterate(mixture, scratch, weights, scratch.working[:count], tuning.ROUND, d)
        if count <= max(fewest, best_count - 1) or (count == 2 and best_count == 1):
            break
        _join(mixture, scratch, count)
        count -= 1

    mixture.components = best_count
    for k in range(best_count):
        component = at.component(mixture, k, d)
        em.maximise(scratch, weights, scratch.best_fit[k], component, d)
        at.student(component, d).fitted_share = component.weight / mixture.fitted_weight
    _update_typical(mixture, d)
