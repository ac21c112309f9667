"""The highest-density p-value: the predictive mass where the density is no higher than here.

Each component's mass is integrated along rays from its mean, in shells of known mass. The shells
start where that component alone falls to the level in question, so the relative error is the same
however far out the event is. Common levels are read from a table made in the same way.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import layout as at
from streamer.families.gmm.components import FARTHEST, squared_distance
from streamer.families.gmm.density import fall, log_density_at
from streamer.forecast.inputs import MAX_DIMENSIONS
from streamer.jit import inline_kernel, kernel
from streamer.maths.special import mahalanobis_tail

SHELLS = 14
_AXES = 16  # each gives two opposite rays
_DEEPEST_TABLE = 150.0  # nats below the top
_GLITCH_EVENTS = 2.75  # in all; with more, wild values are a habit of the key
_GLITCH_SHARE = 1 / 16  # of a key's weight, at most
_SWAY = 4.0  # a p-value over this many times their share owes them little
_MOST_IF_LARGE = 0.01
_LOG_LARGE = math.log(_SWAY * _GLITCH_EVENTS / _MOST_IF_LARGE)


def _axes() -> Floats:
    """Return Gaussian vectors whose first two coordinates go evenly round a half circle."""
    axes = np.random.RandomState(0).standard_normal((_AXES, MAX_DIMENSIONS))
    angles = np.pi * (np.arange(_AXES) + 0.5) / _AXES
    axes[:, :2] = np.hypot(axes[:, :1], axes[:, 1:2]) * np.c_[np.cos(angles), np.sin(angles)]
    return axes


_DIRECTIONS = _axes()


@kernel
def _aim(state: Floats, k: int, axis: int, direction: Floats, terms: Floats) -> None:
    """For each component, write a, b and c: its squared distance at radius r is a + 2br + cr^2."""
    d = int(state[at.DIMENSIONS])
    source = state[at.component_at(d, k) :]
    whitener, used, norm = source[at.whitener_at(d) :], 0, 0.0
    for i in range(d):
        row = at.triangle(i)
        direction[i] = 0.0
        if whitener[row + i] > 0:
            left = _DIRECTIONS[axis, used]
            norm += left * left
            used += 1
            for j in range(i):
                left -= whitener[row + j] * direction[j]
            direction[i] = left / whitener[row + i]
    for other in range(int(state[at.COMPONENTS])):
        component = state[at.component_at(d, other) :]
        a = b = c = 0.0
        for i in range(d):
            start = pace = 0.0
            for j in range(i + 1):
                entry = component[at.whitener_at(d) + at.triangle(i) + j]
                start += entry * (source[1 + j] - component[1 + j])
                pace += entry * direction[j]
            a, b, c = a + start * start, b + start * pace, c + pace * pace
        terms[3 * other], terms[3 * other + 1] = a, b / math.sqrt(norm)
        terms[3 * other + 2] = c / norm


@inline_kernel
def _level_on_ray(
    state: Floats, k: int, own: float, terms: Floats, radius: float, lightest: float
) -> float:
    """Return the log density, before normalising, where component k's own is `own`."""
    d = int(state[at.DIMENSIONS])
    highest, total = own, 1.0
    for other in range(int(state[at.COMPONENTS])):
        end = at.component_at(d, other + 1)
        square = terms[3 * other] + radius * (
            2 * terms[3 * other + 1] + radius * terms[3 * other + 2]
        )
        if other != k and square < FARTHEST and state[end + at.COUNTED] >= lightest:
            level = state[end + at.LOG_PEAK] - fall(state, state[end + at.DOF], max(square, 0.0))
            above = level - highest
            if above > 0:
                highest, total = highest + above, 1 + total * math.exp(-above)
            elif above > -8:
                total += math.exp(above)
    return highest + math.log(total) if total > 1 else highest


@kernel
def _add_mass(
    state: Floats, top: float, step: float, masses: Floats, spare: Floats, lightest: float
) -> None:
    """Set masses[i] to the mass where the log density is at most top - (i * step)^2.

    Components that weigh less than `lightest` count for neither.
    """
    d, active = int(state[at.DIMENSIONS]), state[at.ACTIVE_COLUMNS]
    knots, axes = len(masses), _AXES if active > 1 else 1
    if axes > 1 and state[at.FITTED_WEIGHT] < 500.5:  # the fit is too rough to deserve them all
        axes //= 2
    top += state[at.LOG_TOTAL]
    depths, radii, tails = spare, spare[SHELLS + 1 :], spare[2 * SHELLS + 2 :]
    slopes = spare[3 * SHELLS + 3 :]  # of ln tail against depth, across each shell
    whole = spare[4 * SHELLS + 4 :]  # whole[i]: shells wholly below knot i and no lower knot
    direction, terms = whole[knots:], whole[knots + d :]
    for i in range(knots):
        masses[i] = whole[i] = 0.0
    for k in range(int(state[at.COMPONENTS])):
        end = at.component_at(d, k + 1)
        if state[end + at.COUNTED] < lightest:
            continue
        dof, peak = state[end + at.DOF], state[end + at.LOG_PEAK]
        weight = state[end + at.COUNTED] * math.exp(-state[at.LOG_TOTAL]) / (2 * axes)
        # A depth z has a tail like a Gaussian radius z, and lies rate * z^2 below the peak.
        rate = 0.5 * (dof + active) / dof
        first = math.sqrt(max(peak - top, 0.0) / rate)
        last = math.sqrt(max(first * first, active) + 16 + 7 * math.sqrt(active))
        for shell in range(SHELLS + 1):
            depths[shell] = first + (last - first) * shell / SHELLS
            square = min(dof * math.expm1(depths[shell] ** 2 / dof), FARTHEST)
            radii[shell], tails[shell] = math.sqrt(square), mahalanobis_tail(square, dof, active)
            if shell > 0:
                ratio = tails[shell] / tails[shell - 1] if tails[shell] > 0 else 1e-9
                slopes[shell] = math.log(ratio) * SHELLS / (last - first)
        if tails[0] == 0:
            continue
        for ray in range(2 * axes):
            if ray % 2 == 0:
                _aim(state, k, ray // 2 * (_AXES // axes), direction, terms)
            outer, outer_knot = 0.0, 0
            for shell in range(SHELLS + 1):
                inner, inner_knot = outer, outer_knot
                own, radius = peak - rate * depths[shell] ** 2, radii[shell] * (1 - 2 * (ray % 2))
                outer = top - _level_on_ray(state, k, own, terms, radius, lightest)
                outer_knot = int(min(math.sqrt(outer) / step, knots - 1.0)) if outer >= 0 else -1
                if shell == 0:
                    continue
                inside, outside = tails[shell - 1], tails[shell]
                lowest = min(inner_knot, outer_knot)
                if lowest >= 0:
                    whole[lowest] += weight * (inside - outside)
                near, far = depths[shell - 1], depths[shell]
                for i in range(lowest + 1, max(inner_knot, outer_knot) + 1):
                    along = ((i * step) ** 2 - inner) / (outer - inner)
                    depth = math.sqrt(near * near + max(along, 0.0) * (far * far - near * near))
                    tail = inside * math.exp(slopes[shell] * (depth - near))
                    masses[i] += weight * (tail - outside if outer > inner else inside - tail)
            if outer_knot >= 0:
                whole[outer_knot] += weight * tails[SHELLS]
    below = 0.0
    for i in range(knots - 1, -1, -1):
        below += whole[i]
        masses[i] += below


@kernel
def tabulate(state: Floats, notes: Floats, spare: Floats) -> None:
    """Make the table of ln p, against the square root of the fall from the highest density."""
    d, active = int(state[at.DIMENSIONS]), state[at.ACTIVE_COLUMNS]
    top, bottom = -math.inf, math.inf
    for k in range(int(state[at.COMPONENTS])):
        component = state[at.component_at(d, k) : at.component_at(d, k + 1)]
        top = max(top, log_density_at(state, component[1:], notes, d))
        rarity = state[at.LOG_TOTAL] - math.log(component[at.COUNTED])
        if rarity < 8:
            dof = component[at.DOF]
            reach = 0.5 * (dof + active) / dof * ((math.sqrt(active) + 3) ** 2 - 2 * rarity)
            bottom = min(bottom, component[at.LOG_PEAK] - state[at.LOG_TOTAL] - reach)
    step = math.sqrt(min(top - bottom, _DEEPEST_TABLE)) / (at.KNOTS - 1)
    table = state[at.column_at(d) : at.column_at(d) + at.KNOTS]
    _add_mass(state, top, step, table, spare, 0.0)
    table[0] = 0.0
    for i in range(1, at.KNOTS):
        table[i] = min(math.log(max(table[i], 1e-300)), 0.0)
    state[at.TABLE_TOP], state[at.TABLE_STEP] = top, step


@kernel
def _untabulated(state: Floats, log_density: float, notes: Floats, spare: Floats) -> float:
    if state[at.COMPONENTS] == 1:
        dof = state[at.component_at(int(state[at.DIMENSIONS]), 1) + at.DOF]
        return mahalanobis_tail(notes[at.SQUARE], dof, state[at.ACTIVE_COLUMNS])
    _add_mass(state, log_density, 1.0, spare[:1], spare[1:], 0.0)
    return min(float(spare[0]), 1.0)


@inline_kernel
def mass_below(state: Floats, log_density: float, notes: Floats, spare: Floats, d: int) -> float:
    """Return the p-value of the event that has just been evaluated."""
    if state[at.TABLE_STEP] > 0:
        place = math.sqrt(max(state[at.TABLE_TOP] - log_density, 0.0)) / state[at.TABLE_STEP]
        if place < at.KNOTS - 1:
            knot = at.column_at(d) + int(place)
            log_p = state[knot] + (place - int(place)) * (state[knot + 1] - state[knot])
            if log_p > -8:
                return math.exp(log_p)
    return _untabulated(state, log_density, notes, spare)


@inline_kernel
def may_rest_on_glitches(state: Floats, p_value: float) -> bool:
    """A quick test, which rules out most events."""
    most = _SWAY * _GLITCH_SHARE if state[at.LOG_TOTAL] < _LOG_LARGE else _MOST_IF_LARGE
    return p_value < most


@kernel
def without_glitches(state: Floats, x: Floats, p_value: float, spare: Floats) -> float:
    """Work a p-value out again without the components of one or two wild values, if they set it.

    Such a component knows nothing of its spread, so its tails reach everywhere, and would keep
    every later p-value near its weight.
    """
    d, count, total = len(x), int(state[at.COMPONENTS]), math.exp(state[at.LOG_TOTAL])
    glitches = 0.0
    for k in range(count):
        weight = state[at.component_at(d, k + 1) + at.COUNTED]
        glitches += weight if weight < _GLITCH_EVENTS else 0.0
    if not p_value * total / _SWAY < glitches < min(_GLITCH_EVENTS, _GLITCH_SHARE * total):
        return p_value
    level = -math.inf
    for k in range(count):
        component = state[at.component_at(d, k) : at.component_at(d, k + 1)]
        if component[at.COUNTED] >= _GLITCH_EVENTS:
            below_peak = fall(state, component[at.DOF], squared_distance(component, x, d))
            level = np.logaddexp(level, component[at.LOG_PEAK] - below_peak)
    _add_mass(state, level - state[at.LOG_TOTAL], 1.0, spare[:1], spare[1:], _GLITCH_EVENTS)
    return min(float(spare[0]), p_value)
