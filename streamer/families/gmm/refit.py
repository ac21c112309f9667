"""Refitting a mixture to its sketch, with a search over the number of components."""

import math

from streamer.columns import Floats
from streamer.families.gmm import em, moves, sketch
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.components import THINNEST, cholesky
from streamer.families.gmm.layout import Plan, Scratch
from streamer.jit import inline_kernel, kernel

OVERSHOOT = 2  # components that the search may hold beyond the plan's most

_WEIGHTS = em.CLUSTERS + at.WEIGHT
_ROUNDS = 12
_PROMISING = 0.1  # the share of its penalty that a 1-D split must gain at once to be pursued


@inline_kernel
def fits_at(d: int) -> int:
    """Return the first lane of the working fit, which the best fit follows."""
    return moves.trials_at(d) + moves.TRIAL_LANES


@inline_kernel
def _penalty(parameters: int, weight: float) -> float:
    """Return the log-likelihood that a component must earn.

    It is near BIC's in one dimension. In more it is lighter, as the prior restrains covariances.
    """
    return 0.75 * parameters + (0.9 + 0.07 * parameters) * math.log(max(weight, at.YOUTH))


@kernel
def _load(state: Floats, scratch: Scratch) -> float:
    """Lay the sketch and its present responsibilities along the lanes. Return its weight."""
    d, slots, lanes = int(state[at.DIMENSIONS]), int(state[at.SLOTS]), scratch.lanes
    for s in range(at.padded(slots)):
        cluster = state[at.slot_at(state, d, min(s, slots - 1)) :]
        for entry in range(at.cluster_length(d)):
            lanes[em.CLUSTERS + entry, s] = cluster[entry]
        lanes[_WEIGHTS, s] *= s < slots
        lanes[em.LOCAL, s] = 1.0
    sketch.score_slots(state, lanes, fits_at(d))
    em.normalise(lanes, fits_at(d), int(state[at.COMPONENTS]), at.padded(slots))
    whole = scratch.model
    em.maximise(lanes, _WEIGHTS, em.LOCAL, whole, d, at.padded(slots))
    for j in range(d):
        state[at.column_at(j) + at.FITTED_MEAN] = whole[1 + j]
        state[at.column_at(j) + at.FITTED_VARIANCE] = whole[1 + d + at.triangle(j) + j]
    thinnest = cholesky(state, whole[1 + d :], scratch.spare, d)
    state[at.COLLINEAR] = slots > d + 3 and thinnest <= THINNEST
    state[at.FITTED_WEIGHT] = whole[at.WEIGHT]
    return float(whole[at.WEIGHT])


@kernel
def _update_typical(state: Floats) -> None:
    """Set each column's typical variance: the geometric mean over components that have one."""
    d = int(state[at.DIMENSIONS])
    for j in range(d):
        total = logs = 0.0
        for k in range(int(state[at.COMPONENTS])):
            component = state[at.component_at(d, k) :]
            events, variance = component[at.WEIGHT] - 1, component[1 + d + at.triangle(j) + j]
            if events > 0.5 and variance > rounding_variance(state, j):
                total += events
                logs += events * math.log(variance * (1 + 1 / events))
        if total > 0 and is_active(state, j):
            state[at.column_at(j) + at.TYPICAL] = math.exp(logs / total)


@kernel
def refit(plan: Plan, state: Floats, scratch: Scratch, overshoot: int) -> None:
    """From the present fit, split while that pays, then merge while that pays; keep the best.

    Going `overshoot` past the best and back again lets a component move to where it is needed more.
    """
    d, slots, lanes = int(state[at.DIMENSIONS]), int(state[at.SLOTS]), scratch.lanes
    weight = _load(state, scratch)
    working, kept = fits_at(d), fits_at(d) + plan.most + OVERSHOOT
    fewest, count = min(plan.fewest, slots), int(state[at.COMPONENTS])
    parameters = at.cluster_length(int(state[at.ACTIVE_COLUMNS]))
    penalty = _penalty(parameters, weight)
    least_gain = _PROMISING * penalty if d == 1 else 0.0
    best_count, best_score, rising = 0, -math.inf, plan.most > 1
    while True:
        score = em.fit(state, scratch, _WEIGHTS, working, count, _ROUNDS) - penalty * count
        if count <= plan.most and (best_count < fewest or (count >= fewest and score > best_score)):
            best_count, best_score = count, score
            moves.copy_lanes(lanes, working, kept, count, at.padded(slots))
        rising = rising and count < min(best_count + overshoot, slots)
        if rising:
            gain = moves.split(state, scratch, working, count)
            count += 1
            if count <= fewest or score + gain > best_score + least_gain:
                continue
            rising = False
            em.fit(state, scratch, _WEIGHTS, working, count, 1)
        if count <= max(fewest, best_count - 1) or (count == 2 and best_count == 1):
            break
        moves.join(state, scratch, working, count)
        count -= 1

    state[at.COMPONENTS] = best_count
    for k in range(best_count):
        component = state[at.component_at(d, k) : at.component_at(d, k + 1)]
        em.maximise(lanes, _WEIGHTS, kept + k, component, d, at.padded(slots))
        component[at.FITTED_SHARE] = component[at.WEIGHT] / weight
    _update_typical(state)
