"""One component: its statistics, and the Student-t predictive that follows from them."""

import math

from streamer.columns import Floats, copy
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import is_active, rounding_variance
from streamer.families.gmm.layout import Cluster, Mixture, triangle
from streamer.families.gmm.tuning import FARTHEST, THINNEST
from streamer.jit import inline_kernel
from streamer.maths.special import student_log_peak


@inline_kernel
def absorb(cluster: Cluster, other: Cluster, weight: float, d: int) -> None:
    """Add to a cluster the mean and covariance of another, at this weight (Chan's update)."""
    total = cluster.weight + weight
    new, old = weight / total, cluster.weight / total
    cluster.weight = total
    own, theirs, entry = at.covariance(cluster, d), at.covariance(other, d), 0
    for i in range(d):
        offset = old * (other.mean[i] - cluster.mean[i])
        for j in range(i + 1):
            spread = theirs[entry] + offset * (other.mean[j] - cluster.mean[j])
            own[entry] = old * own[entry] + new * spread
            entry += 1
    for i in range(d):
        if new < 0.5:  # step from the heavier side, which keeps its precision
            cluster.mean[i] += new * (other.mean[i] - cluster.mean[i])
        else:
            cluster.mean[i] = other.mean[i] + old * (cluster.mean[i] - other.mean[i])


@at.unrolling_kernel
def merge(cluster: Cluster, other: Cluster, d: int) -> None:
    absorb(cluster, other, other.weight, d)


@inline_kernel
def assign(cluster: Cluster, other: Cluster, d: int) -> None:
    cluster.weight = other.weight
    copy(other.mean, 0, d + triangle(d), cluster.mean, 0)


@inline_kernel
def variance(cluster: Cluster, j: int, d: int) -> float:
    return float(at.covariance(cluster, d)[triangle(j) + j])


@at.unrolling_kernel
def cholesky(mixture: Mixture, matrix: Floats, factor: Floats, d: int) -> float:
    """Factor the active columns of a matrix, leaving reciprocals on the diagonal.

    Return the least share of a column's variance that those before it leave unexplained.
    """
    thinnest = 1.0
    for i in range(d):
        row = triangle(i)
        whole = left = matrix[row + i]
        usable = is_active(mixture, i) and whole > 0
        for j in range(i):
            entry = matrix[row + j]
            for m in range(j):
                entry -= factor[row + m] * factor[triangle(j) + m]
            factor[row + j] = entry = entry * factor[triangle(j) + j] if usable else 0.0
            left -= entry * entry
        factor[row + i] = 0.0
        if usable:
            share = left / whole
            thinnest = min(thinnest, max(share, THINNEST))
            if share < 100 * THINNEST:  # the same in every component, so that none gains by it
                whole = max(whole, 100 * at.column(mixture, i).typical)
                factor[row + i] = 1 / (math.sqrt(max(share, THINNEST)) * math.sqrt(whole))
            else:
                factor[row + i] = 1 / math.sqrt(left)
    return thinnest


@at.unrolling_kernel
def _invert(mixture: Mixture, component: Cluster, weight: float, d: int) -> float:
    whitener, logs, product = at.whitener(component, d), 0.0, weight
    cholesky(mixture, at.scale(component, d), whitener, d)
    for i in range(d):
        row = triangle(i)
        for j in range(i):
            entry = 0.0
            for m in range(j, i):
                entry += whitener[row + m] * whitener[triangle(m) + j]
            whitener[row + j] = -entry * whitener[row + i]
        if whitener[row + i] > 0:
            product *= whitener[row + i]
            if not 1e-100 < product < 1e100:
                logs, product = logs + math.log(product), 1.0
    return logs + math.log(product)


@inline_kernel
def whiten(mixture: Mixture, component: Cluster, weight: float, d: int) -> float:
    """Set a component's whitener from its scale matrix. Return ln(weight times its determinant)."""
    if d > 1 or not is_active(mixture, 0):
        return _invert(mixture, component, weight, d)
    at.whitener(component, 1)[0] = whitener = 1 / math.sqrt(at.scale(component, 1)[0])
    return math.log(weight * whitener)


@inline_kernel
def _neighbour(mixture: Mixture, component: Cluster, d: int) -> int:
    """Return the nearest established component, or -1 if there is none."""
    nearest, least = -1, math.inf
    for k in range(int(mixture.components)):
        other, square = at.component(mixture, k, d), 0.0
        for j in range(d):
            if is_active(mixture, j):
                square += (component.mean[j] - other.mean[j]) ** 2 / variance(other, j, d)
        if other.weight > tuning.ESTABLISHED + 1 and square < least:
            nearest, least = k, square
    return nearest


@at.unrolling_kernel
def regularise(mixture: Mixture, component: Cluster, d: int) -> None:
    """Set a component's scale matrix and degrees of freedom, under a Normal-Inverse-Wishart prior.

    The prior is flat on the mean, which costs one event, and worth (d + 1) / 2 events on the
    covariance. A fixed scale would make results depend on the units, so it is empirical Bayes:

    - Its variances are the component's own, with half an event of a `typical` variance mixed in so
      that one point, or ties, cannot collapse it. That is its neighbour's while it is new, and then
      the key's; but never much above its own, or a narrow mode would stay as wide as the others.
    - Its correlations are zero, which shrinks those that few events show by chance. It gives way
      to a tight one, where shrinking would hide a break in the relation.
    """
    active, events = max(mixture.active_columns, 1.0), max(component.weight - 1, 0.0)
    scale, covariance = at.scale(component, d), at.covariance(component, d)
    for entry in range(triangle(d)):
        scale[entry] = component.weight * covariance[entry]
    for j in range(d):
        entry, rounding = triangle(j) + j, events * rounding_variance(mixture, j)
        # Adding rounding to exactly collinear columns would hide a break in their relation.
        scale[entry] = max(scale[entry], rounding) if mixture.collinear else scale[entry] + rounding

    shrinkage = 1.0  # any d + 1 points lie in a plane, so a tight relation needs more to show it
    if active > 1 and events > (active + 1.5 if mixture.collinear else 2 * active + 3.5):
        unexplained = cholesky(mixture, scale, at.whitener(component, d), d)
        shrinkage = min(1.0, tuning.SHRINKAGE * unexplained)

    strength = (active + 1) / 2
    # The predictive loses d - 1 degrees of freedom. They go gradually, so that some are left.
    dof = events + strength - (active - 1) * events / (events + 2 * active)
    widen, prior = (1 + 1 / (events + 1)) / dof, strength / (events + 0.5)
    neighbour = _neighbour(mixture, component, d) if events < tuning.ESTABLISHED else -1
    for i in range(d):
        row = triangle(i)
        scatter, typical = scale[row + i], at.column(mixture, i).typical
        if neighbour >= 0:
            typical = variance(at.component(mixture, neighbour, d), i, d)
        typical = max(typical, rounding_variance(mixture, i))
        if events > 1.5 and scatter > 0:
            own = scatter / events * (1 + tuning.VARIANCE_SLACK / events**3)
            typical = shrinkage * min(typical, own)
        for j in range(i):
            scale[row + j] *= widen * (1 + prior * (1 - shrinkage))
        scale[row + i] = max(widen * (scatter + prior * (scatter + typical / 2)), 1e-300)
    student = at.student(component, d)
    student.counted, student.dof = component.weight, dof


@inline_kernel
def set_peak(mixture: Mixture, component: Cluster, d: int) -> None:
    """Finish a component's predictive over the mixture's active columns, from its scale matrix."""
    student, active = at.student(component, d), int(mixture.active_columns)
    dof, weight, odd = student.dof, student.counted, active & 1
    for columns in range(odd, active, 2):  # Gamma's recurrence, from no column or from one
        weight *= (1 + columns / dof) / (2 * math.pi)
    first = student_log_peak(dof) if odd else 0.0
    student.log_peak = first + whiten(mixture, component, weight, d)


@inline_kernel
def squared_distance(component: Cluster, x: Cluster, d: int) -> float:
    """Return the squared Mahalanobis distance to a cluster's mean."""
    whitener, square, entry = at.whitener(component, d), 0.0, 0
    for i in range(d):
        whitened = 0.0
        for j in range(i + 1):
            whitened += whitener[entry] * (x.mean[j] - component.mean[j])
            entry += 1
        square += whitened * whitened
    return square if square < FARTHEST else FARTHEST
