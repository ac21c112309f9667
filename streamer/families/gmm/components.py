"""One component: its statistics, and the Student-t predictive that follows from them."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.columns import SMALLEST_VARIANCE, is_active, rounding_variance
from streamer.jit import inline_kernel, kernel

LIGHTEST = 1e-30  # no weight falls below this
FARTHEST = 1e300  # nor does a squared distance pass this
THINNEST = 1e-10  # the least share of a column's variance that other columns leave unexplained

_ESTABLISHED = 4.5  # events beyond the first


@inline_kernel
def absorb(cluster: Floats, other: Floats, weight: float, d: int) -> None:
    """Add to a cluster the mean and covariance of another, at this weight."""
    total = cluster[at.WEIGHT] + weight
    new, old = weight / total, cluster[at.WEIGHT] / total
    cluster[at.WEIGHT] = total
    entry = 1 + d
    for i in range(1, 1 + d):
        offset = old * (other[i] - cluster[i])
        for j in range(1, 1 + i):
            spread = other[entry] + offset * (other[j] - cluster[j])
            cluster[entry] = old * cluster[entry] + new * spread
            entry += 1
    for i in range(1, 1 + d):
        if new < 0.5:  # step from the heavier side, which keeps its precision
            cluster[i] += new * (other[i] - cluster[i])
        else:
            cluster[i] = other[i] + old * (cluster[i] - other[i])


@kernel
def merge(cluster: Floats, other: Floats, d: int) -> None:
    absorb(cluster, other, other[at.WEIGHT], d)


@kernel
def cholesky(state: Floats, matrix: Floats, factor: Floats, d: int) -> float:
    """Factor the active columns of a matrix, leaving reciprocals on the diagonal.

    Return the least share of a column's variance that those before it leave unexplained.
    """
    thinnest = 1.0
    for i in range(d):
        row = at.triangle(i)
        variance = left = matrix[row + i]
        usable = is_active(state, i) and variance > 0
        for j in range(i):
            above = at.triangle(j)
            entry = matrix[row + j]
            for m in range(j):
                entry -= factor[row + m] * factor[above + m]
            entry = entry * factor[above + j] if usable else 0.0
            factor[row + j] = entry
            left -= entry * entry
        factor[row + i] = 0.0
        if usable:
            share = max(left / variance, THINNEST)
            thinnest = min(thinnest, share)
            if share < 100 * THINNEST:  # the same in every component, so that none gains by it
                variance = max(variance, 100 * state[at.column_at(i) + at.TYPICAL])
            factor[row + i] = 1 / (math.sqrt(share) * math.sqrt(variance))
    return thinnest


@kernel
def whiten(state: Floats, component: Floats, d: int) -> float:
    """Set a component's whitener from its scale matrix, and return ln of its determinant."""
    whitener = component[at.whitener_at(d) :]
    if d == 1 and is_active(state, 0):
        whitener[0] = 1 / math.sqrt(component[at.scale_at(1)])
        return math.log(whitener[0])
    cholesky(state, component[at.scale_at(d) :], whitener, d)
    log_determinant = 0.0
    for i in range(d):
        row = at.triangle(i)
        for j in range(i):
            entry = 0.0
            for m in range(j, i):
                entry += whitener[row + m] * whitener[at.triangle(m) + j]
            whitener[row + j] = -entry * whitener[row + i]
        if whitener[row + i] > 0:
            log_determinant += math.log(whitener[row + i])
    return log_determinant


@kernel
def _neighbour(state: Floats, component: Floats, d: int) -> int:
    """Return where the nearest established component starts, or -1 if there is none."""
    nearest, least = -1, math.inf
    for k in range(int(state[at.COMPONENTS])):
        other, square = state[at.component_at(d, k) :], 0.0
        for j in range(d):
            if is_active(state, j):
                square += (component[1 + j] - other[1 + j]) ** 2 / other[1 + d + at.triangle(j) + j]
        if other[at.WEIGHT] > _ESTABLISHED + 1 and square < least:
            nearest, least = at.component_at(d, k), square
    return nearest


@kernel
def regularise(state: Floats, component: Floats, d: int) -> None:
    """Set a component's scale matrix and degrees of freedom from its statistics and the prior.

    The prior is worth (d + 1) / 2 events. It has no scale of its own: it takes the component's
    variances or, while that has seen too little, its neighbour's or the key's typical ones.
    """
    weight, active = component[at.WEIGHT], max(state[at.ACTIVE_COLUMNS], 1.0)
    events = max(weight - 1, 0.0)
    scale = component[at.scale_at(d) :]
    for entry in range(at.triangle(d)):
        scale[entry] = weight * component[1 + d + entry]
    for j in range(d):
        entry, rounding = at.triangle(j) + j, events * rounding_variance(state, j)
        # Adding rounding to exactly collinear columns would hide a break in their relation.
        exact = state[at.COLLINEAR] != 0
        scale[entry] = max(scale[entry], rounding) if exact else scale[entry] + rounding

    # The prior doubts correlations, but yields once the data show a tight one.
    doubt = 1.0
    if active > 1 and events > (active + 1.5 if state[at.COLLINEAR] else 2 * active + 3.5):
        doubt = min(1.0, 3 * cholesky(state, scale, component[at.whitener_at(d) :], d))

    strength = (active + 1) / 2
    dof = events + strength - (active - 1) * events / (events + 2 * active)
    widen = (1 + 1 / (events + 1)) / dof
    prior = strength / (events + 0.5)
    neighbour = _neighbour(state, component, d) if events < _ESTABLISHED else -1
    for i in range(d):
        row = at.triangle(i)
        scatter = scale[row + i]
        source = neighbour + 1 + d + row + i if neighbour >= 0 else at.column_at(i) + at.TYPICAL
        typical = max(state[source], rounding_variance(state, i))
        if events > 1.5 and scatter > 0:
            typical = doubt * min(typical, scatter / events * (1 + 300 / events**3))
        for j in range(i):
            scale[row + j] *= widen * (1 + prior * (1 - doubt))
        variance = widen * (scatter + prior * (scatter + typical / 2))
        scale[row + i] = max(variance, SMALLEST_VARIANCE)
    component[at.COUNTED], component[at.DOF] = weight, dof


@kernel
def set_peak(state: Floats, component: Floats, d: int) -> None:
    """Finish a component's predictive over the state's active columns, from its scale matrix."""
    dof, half = component[at.DOF], state[at.ACTIVE_COLUMNS] / 2
    if dof < 1e6:
        gammas = math.lgamma(dof / 2 + half) - math.lgamma(dof / 2) - half * math.log(dof / 2)
    else:
        gammas = half * (half - 1) / dof
    log_weight = math.log(component[at.COUNTED])
    component[at.LOG_PEAK] = (
        log_weight + gammas - half * math.log(2 * math.pi) + whiten(state, component, d)
    )


@inline_kernel
def squared_distance(component: Floats, x: Floats, d: int) -> float:
    square, entry = 0.0, at.whitener_at(d)
    for i in range(d):
        whitened = 0.0
        for j in range(i + 1):
            whitened += component[entry] * (x[j] - component[1 + j])
            entry += 1
        square += whitened * whitened
    return square if square < FARTHEST else FARTHEST
