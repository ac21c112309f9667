"""The predictive density of a whole mixture, also when an event lacks some fields."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import regularise, set_peak, squared_distance
from streamer.families.gmm.drift import has_drifted
from streamer.jit import inline_kernel, kernel

_NEGLIGIBLE = -30.0  # ln of a share of the density


@kernel
def refresh(state: Floats, d: int, growth: float) -> None:
    """Work out again the predictive of each component whose weight has grown by this factor."""
    length, total = at.component_length(d), 0.0
    for k in range(int(state[at.COMPONENTS])):
        start = at.component_at(d, k)
        component = state[start : start + length]
        if component[at.WEIGHT] >= growth * component[at.COUNTED]:
            regularise(state, component, d)
            set_peak(state, component, d)
        total += component[at.COUNTED]
    state[at.LOG_TOTAL] = math.log(total)

    if state[at.UNTIL_REFIT] > 0 and has_drifted(state, d):
        state[at.UNTIL_REFIT] = 0.0

    lightest = min(max(0.01 * total, 1.5), total / 64 + 1.5, total / 8)  # that is not a glitch
    for j in range(d):
        if is_active(state, j):
            counted = centre = 0.0
            for k in range(int(state[at.COMPONENTS])):
                component = state[at.component_at(d, k) :]
                weight = component[at.WEIGHT]
                if weight >= lightest:
                    counted += weight
                    centre += weight / counted * (component[1 + j] - centre)
            state[at.column_at(j) + at.CENTRE] = centre


@inline_kernel
def fall(state: Floats, dof: float, square: float) -> float:
    """Return how far a component's log density is below its peak, at this squared distance."""
    return float(0.5 * (dof + state[at.ACTIVE_COLUMNS]) * math.log(1 + square / dof))


@inline_kernel
def evaluate(state: Floats, x: Floats, notes: Floats, d: int) -> float:
    """Return the log density at x, which holds no NaN, and fill in the notes."""
    count, length = int(state[at.COMPONENTS]), at.component_length(d)
    highest, nearest, best = -math.inf, math.inf, 0
    for k in range(count):
        start = at.component_at(d, k)
        component = state[start : start + length]
        dof, square = component[length + at.DOF], squared_distance(component, x, d)
        below_peak = fall(state, dof, square)
        level = component[length + at.LOG_PEAK] - below_peak
        notes[at.SHARES + k], notes[at.SQUARE] = level, square
        best = k if level > highest else best
        highest, nearest = max(highest, level), min(nearest, below_peak)
    notes[at.BEST], notes[at.NEAREST] = best, nearest
    if count == 1:
        notes[at.SHARES] = 1.0
        return float(highest - state[at.LOG_TOTAL])
    total = 0.0
    for k in range(count):
        below = notes[at.SHARES + k] - highest
        share = math.exp(below) if below > _NEGLIGIBLE else 0.0
        notes[at.SHARES + k] = share
        total += share
    for k in range(count):
        notes[at.SHARES + k] /= total
    return float(highest + math.log(total) - state[at.LOG_TOTAL])


@kernel
def log_density_at(state: Floats, x: Floats, notes: Floats, d: int) -> float:
    """`evaluate`, for a path that is not hot."""
    return evaluate(state, x, notes, d)


@kernel
def overlap(state: Floats, k: int) -> float:
    """Return the other components' density at this one's mean, over its own."""
    d = int(state[at.DIMENSIONS])
    own, total = state[at.component_at(d, k) : at.component_at(d, k + 1)], 0.0
    for j in range(int(state[at.COMPONENTS])):
        if j != k:
            other = state[at.component_at(d, j) : at.component_at(d, j + 1)]
            below_peak = fall(state, other[at.DOF], squared_distance(other, own[1:], d))
            total += math.exp(other[at.LOG_PEAK] - below_peak - own[at.LOG_PEAK])
    return total


@kernel
def marginalise(model: Floats, x: Floats) -> None:
    """Turn a copy of a state into the mixture over just the fields that x has."""
    d = len(x)
    for j in range(d):
        if math.isnan(x[j]) and is_active(model, j):
            model[at.column_at(j) + at.ACTIVE] = 0.0
            model[at.ACTIVE_COLUMNS] -= 1
    model[at.TABLE_STEP] = 0.0
    for k in range(int(model[at.COMPONENTS])):
        set_peak(model, model[at.component_at(d, k) : at.component_at(d, k + 1)], d)


@kernel
def impute(component: Floats, x: Floats, event: Floats, gains: Floats) -> None:
    """Fill the event's gaps with their mean and covariance under a marginalised component."""
    d = len(x)
    whitener, scale = component[at.whitener_at(d) :], component[at.scale_at(d) :]
    for m in range(d):
        if not math.isnan(x[m]):
            continue
        event[1 + m] = component[1 + m]
        for i in range(d):
            gain = whitened = 0.0
            for j in range(i + 1):
                if not math.isnan(x[j]):
                    entry = whitener[at.triangle(i) + j]
                    gain += entry * scale[at.triangle(max(j, m)) + min(j, m)]
                    whitened += entry * (x[j] - component[1 + j])
            gains[m * d + i] = gain
            event[1 + m] += gain * whitened
        event[1 + m] = event[1 + m] if abs(event[1 + m]) < 1e100 else component[1 + m]
        for j in range(m + 1):
            if math.isnan(x[j]):
                left = scale[at.triangle(m) + j]
                for i in range(d):
                    left -= gains[m * d + i] * gains[j * d + i]
                event[1 + d + at.triangle(m) + j] = max(left, 0.0) if j == m else left
