"""Refitting a mixture to its sketch: split-and-merge EM, under a penalty like BIC's."""

import math

from streamer.columns import Floats, copy
from streamer.families.gmm import em, sketch, tuning
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.components import assign, cholesky, merge, regularise, variance, whiten
from streamer.families.gmm.layout import Cluster, Mixture, Plan, Scratch
from streamer.jit import kernel, summing_kernel
from streamer.maths.simd import log

# Kinds of split. The feature is a crowded slot in one dimension, and a bimodal column in more.
_NESTED, _ACROSS_AXIS, _AROUND_FEATURE, _ACROSS_SKEW = range(at.SPLITS)


@kernel
def _copy_rows(source: Floats, target: Floats, width: int) -> None:
    for k in range(len(source)):
        copy(source[k], 0, width, target[k], 0)


@kernel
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
        for s in range(int(mixture.slots)):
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
def _most_bimodal(mixture: Mixture, scratch: Scratch, component: Cluster, d: int) -> int:
    """Return the column whose kurtosis least exceeds its squared skewness (Pearson's bound)."""
    chosen, least = 0, math.inf
    for j in range(d):
        if is_active(mixture, j) and variance(component, j, d) > 0:
            unit, third, fourth = 1 / math.sqrt(variance(component, j, d)), 0.0, 0.0
            for s in range(int(mixture.slots)):
                z, weight = scratch.offsets[j, s] * unit, scratch.local[s] / component.weight
                within = scratch.covariances[at.entry(j, j), s] * unit * unit
                third += weight * z * (z * z + 3 * within)
                fourth += weight * (z * z * (z * z + 6 * within) + 3 * within * within)
            if fourth - third * third < least:
                chosen, least = j, fourth - third * third
    return chosen


@kernel
def _most_crowded(mixture: Mixture, scratch: Scratch) -> int:
    """Return the slot of a one-dimensional sketch that most outweighs the component around it."""
    chosen, most = 0, -math.inf
    for s in range(int(mixture.slots)):
        weight, within = scratch.local[s], scratch.covariances[0, s]
        if weight > 2.5 and within > 0:
            own = math.log(weight / math.sqrt(within + rounding_variance(mixture, 0))) - 0.5
            if weight * (own - scratch.highest[s]) > most + tuning.TIE:
                chosen, most = s, weight * (own - scratch.highest[s])
    return chosen


@kernel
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
        for s in range(at.padded(mixture.slots)):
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


@kernel
def _split(mixture: Mixture, scratch: Scratch, count: int) -> float:
    """Split the working fit's component that gains most by it. Return the gain."""
    d, width, working = int(mixture.dimensions), at.padded(mixture.slots), scratch.working
    spikes = mixture.fitted_weight > tuning.FEW_FOR_SPIKES
    kinds = at.SPLITS if d > 1 else _AROUND_FEATURE + spikes
    local, chosen, most = scratch.local[:width], 0, -math.inf
    for k in range(count):
        for s in range(width):
            local[s], scratch.trials[0, 0, s] = scratch.weights[s] * working[k, s], 1.0
        whole = em.fit(mixture, scratch, local, scratch.trials[0][:1], 1)
        _propose(mixture, scratch, kinds, d)
        for kind in range(kinds):
            gain = em.fit(mixture, scratch, local, scratch.trials[kind], min(d, 2)) - whole
            if gain > most + tuning.TIE or most == -math.inf:
                chosen, most = k, gain
                _copy_rows(scratch.trials[kind], scratch.best_split[:], width)
    for s in range(width):
        working[count, s] = working[chosen, s] * scratch.best_split[1, s]
        working[chosen, s] *= scratch.best_split[0, s]
    return most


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
            peak = math.log(both.weight) + whiten(mixture, both, d)
            loss = left.weight * (at.student(left, d).log_peak - peak)
            loss += right.weight * (at.student(right, d).log_peak - peak)
            loss += _entropy(scratch.weights[:width], working[a], working[b])
            if loss < least - tuning.TIE:
                keep, drop, least = a, b, loss
    for s in range(width):
        working[keep, s] += working[drop, s]
        working[drop, s] = working[count - 1, s]


@kernel
def _load(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Lay the sketch and its present responsibilities along rows, and note its moments."""
    slots, width = int(mixture.slots), at.padded(mixture.slots)
    for s in range(width):
        cluster = at.slot(mixture, min(s, slots - 1), d)
        scratch.weights[s], scratch.local[s] = cluster.weight * (s < slots), 1.0
        for j in range(d):
            scratch.means[j, s] = cluster.mean[j]
        for entry in range(at.triangle(d)):
            scratch.covariances[entry, s] = at.covariance(cluster, d)[entry]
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
    best_count, best_score, rising = 0, -math.inf, plan.most > 1
    while True:
        working = scratch.working[:count]
        score = em.fit(mixture, scratch, weights, working, tuning.ROUNDS) - penalty * count
        if count <= plan.most and (best_count < fewest or (count >= fewest and score > best_score)):
            best_count, best_score = count, score
            _copy_rows(working, scratch.best_fit[:], len(weights))
        rising = rising and count < min(best_count + overshoot, slots)
        if rising:
            gain = _split(mixture, scratch, count)
            count += 1
            if count <= fewest or score + gain > best_score + least_gain:
                continue
            rising = False
            em.fit(mixture, scratch, weights, scratch.working[:count], 1)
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
