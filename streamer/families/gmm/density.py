"""The predictive density of a whole mixture, also when an event lacks some fields."""

import math

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.columns import is_active
from streamer.families.gmm.components import regularise, set_peak, squared_distance
from streamer.families.gmm.layout import Cluster, Mixture, Scratch, Student
from streamer.jit import inline_kernel, kernel


@at.unrolling_kernel
def refresh(mixture: Mixture, growth: float, d: int) -> None:
    """Work out again the predictive of each component whose weight has grown by this factor."""
    total = 0.0
    for k in range(int(mixture.components)):
        component = at.component(mixture, k, d)
        if component.weight >= growth * at.student(component, d).counted:
            regularise(mixture, component, d)
            set_peak(mixture, component, d)
        total += at.student(component, d).counted
    mixture.log_total = math.log(total)
    if mixture.until_refit > 0 and _has_drifted(mixture, d):
        mixture.until_refit = 0.0

    # The prediction leaves out components of a lone outlier, or of about 1% of the weight.
    lightest = min(max(0.01 * total, 1.5), total / 64 + 1.5, total / 8)
    for j in range(d):
        if is_active(mixture, j):
            counted = centre = 0.0
            for k in range(int(mixture.components)):
                component = at.component(mixture, k, d)
                if component.weight >= lightest:
                    counted += component.weight
                    centre += component.weight / counted * (component.mean[j] - centre)
            at.column(mixture, j).centre = centre


@kernel
def mean_peak(mixture: Mixture, d: int) -> float:
    """Return the mean of the components' log peak densities, which rises as they narrow."""
    peaks = total = 0.0
    for k in range(int(mixture.components)):
        student = at.student(at.component(mixture, k, d), d)
        peaks += student.counted * (student.log_peak - math.log(student.counted))
        total += student.counted
    return peaks / total


@inline_kernel
def _has_drifted(mixture: Mixture, d: int) -> bool:
    """Test each component's share, each column's mean and the spread against the last refit's.

    Each limit is about 3 sigma, plus a part that does not shrink, so trifles never cost a refit.
    """
    count, total = int(mixture.components), 0.0
    for k in range(count):
        total += at.component(mixture, k, d).weight
    for k in range(count):
        component = at.component(mixture, k, d)
        foreseen = at.student(component, d).fitted_share * total
        if component.weight > 1.25 * foreseen + 3 * math.sqrt(foreseen) + 3:
            return True
    for j in range(d):
        column, shift = at.column(mixture, j), 0.0
        for k in range(count):
            component = at.component(mixture, k, d)
            shift += component.weight / total * (component.mean[j] - column.fitted_mean)
        if column.active and shift**2 > (5 / total + 1e-4) * column.fitted_variance:
            return True
    limit = math.sqrt(3 * d / total) + count * d * d / total + 0.02
    return abs(mean_peak(mixture, d) - mixture.fitted_peak) > limit


@inline_kernel
def fall(mixture: Mixture, student: Student, square: float) -> float:
    """Return how far a component's log density is below its peak, at this squared distance."""
    return 0.5 * (student.dof + mixture.active_columns) * math.log(1 + square / student.dof)


@kernel
def level_at(mixture: Mixture, component: Cluster, x: Cluster, d: int) -> float:
    """Return ln of one component's weight times its density at x."""
    student = at.student(component, d)
    return student.log_peak - fall(mixture, student, squared_distance(component, x, d))


@inline_kernel
def evaluate(mixture: Mixture, x: Cluster, scratch: Scratch, d: int) -> float:
    """The E-step. Return the log density at x, which holds no NaN, and note who explains it."""
    count, shares = int(mixture.components), scratch.shares
    highest, nearest, best = -math.inf, math.inf, 0
    for k in range(count):
        component = at.component(mixture, k, d)
        scratch.square = squared_distance(component, x, d)
        below_peak = fall(mixture, at.student(component, d), scratch.square)
        shares[k] = level = at.student(component, d).log_peak - below_peak
        best = k if level > highest else best
        highest, nearest = max(highest, level), min(nearest, below_peak)
    scratch.best, scratch.nearest = best, nearest
    if count == 1:
        shares[0] = 1.0
        return highest - mixture.log_total
    total = 0.0
    for k in range(count):
        below = shares[k] - highest
        shares[k] = math.exp(below) if below > tuning.NEGLIGIBLE else 0.0
        total += shares[k]
    for k in range(count):
        shares[k] /= total
    return highest + math.log(total) - mixture.log_total


@kernel
def marginalise(model: Mixture, x: Floats) -> None:
    """Turn a copy of a mixture into that of just the fields that x has."""
    for j in range(len(x)):
        if math.isnan(x[j]) and is_active(model, j):
            at.column(model, j).active = 0.0
            model.active_columns -= 1
    model.table_step = 0.0
    for k in range(int(model.components)):
        set_peak(model, at.component(model, k, len(x)), len(x))


@kernel
def impute(scratch: Scratch, k: int, x: Floats) -> None:
    """Fill the event's gaps with their conditional mean and covariance under a component."""
    d, event, gains = len(x), Cluster(scratch.event), scratch.gains
    component = at.component(Mixture(scratch.model), k, d)
    whitener, scale = at.whitener(component, d), at.scale(component, d)
    for m in range(d):
        if not math.isnan(x[m]):
            continue
        mean = component.mean[m]
        for i in range(d):
            gains[m, i] = whitened = 0.0
            for j in range(i + 1):
                if not math.isnan(x[j]):
                    gains[m, i] += whitener[at.entry(i, j)] * scale[at.entry(j, m)]
                    whitened += whitener[at.entry(i, j)] * (x[j] - component.mean[j])
            mean += gains[m, i] * whitened
        event.mean[m] = mean if abs(mean) < 1e100 else component.mean[m]
        for j in range(m + 1):
            if math.isnan(x[j]):
                left = scale[at.entry(m, j)]
                for i in range(d):
                    left -= gains[m, i] * gains[j, i]
                at.covariance(event, d)[at.entry(m, j)] = max(left, 0.0) if j == m else left
