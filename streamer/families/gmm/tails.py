"""The highest-density p-value: the predictive mass where the density is no higher than here.

Each component's mass is integrated along rays from its mean, in shells of known mass. The shells
start where that component alone falls to the level in question, so the relative error is the same
however far out the event is. Common levels are read from a table made in the same way.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm import tuning
from streamer.families.gmm.density import evaluate, level_at
from streamer.families.gmm.em import normalise, rough_exp
from streamer.families.gmm.layout import (
    KNOTS,
    LANE,
    SHELLS,
    VECTOR,
    Block,
    Cluster,
    Mixture,
    Scratch,
    Student,
)
from streamer.families.gmm.sketch import likeliest, score_slots
from streamer.families.gmm.tuning import FARTHEST, OUTLIER_EVENTS, OUTLIER_SHARE, OUTLIER_SWAY
from streamer.forecast.inputs import MAX_DIMENSIONS
from streamer.jit import inline_kernel, kernel
from streamer.maths.simd import FAR, expm1, log, student_score
from streamer.maths.special import mahalanobis_tail

_AXES = 16  # each gives two opposite rays
_SLIGHT = 8  # nats: a share this small is under the integral's own error
_UNLIFTED = 0.04  # nats over a shell's two faces, and so is what this does to a p-value
_DEEPEST_TABLE = 150.0  # nats below the top


def _axes() -> Floats:
    """Return Gaussian vectors whose first two coordinates go evenly round a half circle."""
    axes = np.random.RandomState(0).standard_normal((_AXES, MAX_DIMENSIONS))
    angles = np.pi * (np.arange(_AXES) + 0.5) / _AXES
    axes[:, :2] = np.hypot(axes[:, :1], axes[:, 1:2]) * np.c_[np.cos(angles), np.sin(angles)]
    return axes


_DIRECTIONS = _axes()


@kernel
def _aim(mixture: Mixture, scratch: Scratch, source: Cluster, axis: int, ray: int, d: int) -> None:
    """Write each component's squared distance from each shell, along two opposite rays."""
    whitener, direction, used, norm = at.whitener(source, d), scratch.direction, 0, 0.0
    for i in range(d):
        row, direction[i] = at.triangle(i), 0.0
        if whitener[row + i] > 0:
            left = _DIRECTIONS[axis, used]
            norm, used = norm + left * left, used + 1
            for j in range(i):
                left -= whitener[row + j] * direction[j]
            direction[i] = left / whitener[row + i]
    radii = Block(scratch.shells[1]).each / math.sqrt(norm)
    for k in range(int(mixture.components)):
        component, a, b, c = at.component(mixture, k, d), 0.0, 0.0, 0.0
        whitener = at.whitener(component, d)
        for i in range(d):
            start = pace = 0.0
            for j in range(i + 1):
                start += whitener[at.triangle(i) + j] * (source.mean[j] - component.mean[j])
                pace += whitener[at.triangle(i) + j] * direction[j]
            a, b, c = a + start * start, b + start * pace, c + pace * pace
        for side in range(2):
            square = a + radii * ((2 - 4 * side) * b + radii * c)
            square = np.where(square < FARTHEST, np.maximum(square, 0.0), FARTHEST)
            Block(scratch.working[k], (ray + side) * VECTOR).each = square


@kernel
def _lift(mixture: Mixture, scratch: Scratch, k: int, axes: int, lightest: float) -> None:
    """Set scratch.local to what the others add to component k's log density, along its rays."""
    d, count, width = int(mixture.dimensions), int(mixture.components), 2 * axes * VECTOR
    for axis in range(axes):
        _aim(mixture, scratch, at.component(mixture, k, d), axis * (_AXES // axes), 2 * axis, d)
    for other in range(count):
        student, levels = at.student(at.component(mixture, other, d), d), scratch.working[other]
        if other == k or student.counted < lightest:
            levels[:width] = 0.0 if other == k else -FARTHEST
            continue
        peak, inverse = student.log_peak, 1 / student.dof
        power = 0.5 * (student.dof + mixture.active_columns)
        for s in range(width):
            levels[s] = peak - power * log(1 + levels[s] * inverse)
        for s in range(0, width, VECTOR):
            Block(levels, s).each -= Block(scratch.shells[4]).each
    normalise(scratch, scratch.working[:count], width)
    for s in range(width):
        scratch.local[s] = scratch.highest[s] + log(scratch.total[s])


@kernel
def _cut_shells(student: Student, active: float, top: float, scratch: Scratch, count: int) -> None:
    """Lay a component's shells outwards from where its own log density falls to `top`."""
    depths, radii, tails, slopes, levels = scratch.shells  # slopes are of ln tail against depth
    dof, peak = student.dof, student.log_peak
    # A depth z has a tail like a Gaussian radius z, and lies rate * z^2 below the peak.
    rate = 0.5 * (dof + active) / dof
    first = math.sqrt(max(peak - top, 0.0) / rate)
    last = math.sqrt(max(first * first, active) + 2 * _SLIGHT + 7 * math.sqrt(active))
    Block(depths).each = depth = first + (last - first) / SHELLS * LANE
    Block(levels).each = peak - rate * depth * depth
    for shell in range(count):
        square = min(dof * expm1(min(depths[shell] ** 2 / dof, 699.0)), FARTHEST)
        radii[shell], tails[shell] = math.sqrt(square), FAR
    for shell in range(count if active == 1 else 0):
        tails[shell] = student_score(radii[shell], 1.0, dof)[1]
    for shell in range(count):
        if tails[shell] == FAR:
            tails[shell] = mahalanobis_tail(radii[shell] ** 2, dof, active)
    for shell in range(count):
        ratio = tails[shell] / tails[max(shell - 1, 0)] if tails[shell] > 0 else 1e-9
        slopes[shell] = log(max(ratio, 1e-300)) * SHELLS / (last - first)


@inline_kernel
def _knot(below_top: float, step: float, knots: int) -> int:
    return int(min(math.sqrt(below_top) / step, knots - 1.0)) if below_top >= 0 else -1


@inline_kernel
def _spread(
    scratch: Scratch, shell: int, inner: float, outer: float, weight: float, step: float, knots: int
) -> None:
    """Share out a shell's mass along a ray, on which its two faces lie so far below the top."""
    depths, _, tails, slopes, _ = scratch.shells
    inside, outside, near = tails[shell - 1], tails[shell], depths[shell - 1]
    lowest, highest = _knot(min(inner, outer), step, knots), _knot(max(inner, outer), step, knots)
    if lowest >= 0:
        scratch.whole[lowest] += weight * (inside - outside)
    if shell == SHELLS and outer >= 0:
        scratch.whole[_knot(outer, step, knots)] += weight * outside
    pace = (depths[shell] ** 2 - near**2) / (outer - inner)
    for i in range((lowest + 1) & -VECTOR, highest + 1 if highest > lowest else 0, VECTOR):
        knot = i + LANE
        along = np.maximum((knot * knot * step**2 - inner) * pace, 0.0)
        tail = inside * rough_exp(slopes[shell] * (np.sqrt(near**2 + along) - near))
        mass = weight * (tail - outside if outer > inner else inside - tail)
        Block(scratch.masses, i).each += np.where((knot > lowest) & (knot <= highest), mass, 0)


@kernel
def _integrate(
    mixture: Mixture, scratch: Scratch, top: float, step: float, knots: int, lightest: float
) -> None:
    """Set scratch.masses[i] to the mass where the log density is at most top - (i * step)^2.

    Components that weigh less than `lightest` count for neither.
    """
    d, active, top = int(mixture.dimensions), mixture.active_columns, top + mixture.log_total
    axes = _AXES // (1 + (mixture.fitted_weight < tuning.ROUGH)) if active > 1 else 1
    masses, whole = scratch.masses, scratch.whole  # whole[i]: below knot i, and no lower knot
    masses[:] = whole[:knots] = 0.0
    for k in range(int(mixture.components)):
        student = at.student(at.component(mixture, k, d), d)
        if student.counted < lightest:
            continue
        _cut_shells(student, active, top, scratch, SHELLS + 1)
        if scratch.shells[2, 0] == 0:
            continue
        _lift(mixture, scratch, k, axes, lightest)
        weight = student.counted * math.exp(-mixture.log_total) / (2 * axes)
        for shell in range(1, SHELLS + 1):
            inner, outer = top - scratch.shells[4, shell - 1], top - scratch.shells[4, shell]
            alone = 0  # rays on which the others add nothing are all alike
            for s in range(shell, 2 * axes * VECTOR, VECTOR):
                within, without = scratch.local[s - 1], scratch.local[s]
                if within + without < _UNLIFTED:
                    alone += 1
                else:
                    _spread(scratch, shell, inner - within, outer - without, weight, step, knots)
            if alone:
                _spread(scratch, shell, inner, outer, alone * weight, step, knots)
    below = 0.0
    for i in range(knots - 1, -1, -1):
        below += whole[i]
        masses[i] += below


@kernel
def tabulate(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Make the table of ln p, against the square root of the fall from the highest density.

    It reaches about 3 sigma past the usual radius of each component that matters.
    """
    active, top, bottom = mixture.active_columns, -math.inf, math.inf
    for k in range(int(mixture.components)):
        component = at.component(mixture, k, d)
        top, student = max(top, evaluate(mixture, component, scratch, d)), at.student(component, d)
        dof, rarity = student.dof, mixture.log_total - math.log(student.counted)
        if rarity < _SLIGHT:
            reach = 0.5 * (dof + active) / dof * ((math.sqrt(active) + 3) ** 2 - 2 * rarity)
            bottom = min(bottom, student.log_peak - mixture.log_total - reach)
    step = math.sqrt(min(top - bottom, _DEEPEST_TABLE)) / (KNOTS - 1)
    _integrate(mixture, scratch, top, step, KNOTS, 0.0)
    table, scratch.masses[0] = at.table(mixture, d), 1.0
    for i in range(len(table)):
        table[i] = min(log(max(scratch.masses[i], 1e-300)), 0.0)
    mixture.table_top, mixture.table_step = top, step


@inline_kernel
def mass_below(mixture: Mixture, scratch: Scratch, log_density: float, d: int) -> float:
    """Return the p-value of the event that has just been evaluated."""
    if mixture.table_step > 0:
        place = math.sqrt(max(mixture.table_top - log_density, 0.0)) / mixture.table_step
        if place < KNOTS - 1:
            table, knot = at.table(mixture, d), int(place)
            log_p = table[knot] + (place - knot) * (table[knot + 1] - table[knot])
            if log_p > -_SLIGHT:
                return math.exp(log_p)
    if mixture.components == 1:
        dof = at.student(at.component(mixture, 0, d), d).dof
        return mahalanobis_tail(scratch.square, dof, mixture.active_columns)
    _integrate(mixture, scratch, log_density, 1.0, 1, 0.0)
    return min(float(scratch.masses[0]), 1.0)


@at.unrolling_kernel
def survey(mixture: Mixture, scratch: Scratch, d: int) -> None:
    """Note which components are of outliers, and whether the others overlap.

    An outlier's component borrows weight from its neighbours' tails, so it is known by how few
    events it is the likeliest for.
    """
    count, owned = int(mixture.components), scratch.shares
    score_slots(mixture, scratch, d)
    owned[:count] = 0.0
    for s in range(int(mixture.slots)):
        owned[likeliest(scratch, count, s)] += at.slot(mixture, s, d).weight
    mixture.lightest, mixture.overlapping = OUTLIER_EVENTS, 0.0
    for k in range(count):
        weight = at.component(mixture, k, d).weight * tuning.OUTLIER_GROWTH
        if owned[k] < OUTLIER_EVENTS and weight < OUTLIER_SHARE * math.exp(mixture.log_total):
            mixture.lightest = max(mixture.lightest, weight)
    for k in range(count):
        own, overlap = at.component(mixture, k, d), 0.0
        for j in range(count):
            other = at.component(mixture, j, d)
            if j != k and min(own.weight, other.weight) >= mixture.lightest:
                overlap += math.exp(level_at(mixture, other, own, d) - at.student(own, d).log_peak)
        mixture.overlapping = mixture.overlapping or overlap > tuning.OVERLAPPING


@kernel
def without_outliers(mixture: Mixture, scratch: Scratch, p_value: float, d: int) -> float:
    """Work a p-value out again without the components of one or two outliers, if they set it.

    They would keep every later p-value near their weight.
    """
    outliers, total, level = 0.0, math.exp(mixture.log_total), -math.inf
    lightest = max(mixture.lightest, OUTLIER_EVENTS)
    for k in range(int(mixture.components)):
        weight = at.student(at.component(mixture, k, d), d).counted
        outliers += weight if weight < lightest else 0.0
    if not p_value * total / OUTLIER_SWAY < outliers < min(lightest, OUTLIER_SHARE * total):
        return p_value
    for k in range(int(mixture.components)):
        component = at.component(mixture, k, d)
        if at.student(component, d).counted >= lightest:
            level = np.logaddexp(level, level_at(mixture, component, Cluster(scratch.event), d))
    _integrate(mixture, scratch, level - mixture.log_total, 1.0, 1, lightest)
    return min(float(scratch.masses[0]), p_value)
