"""Average the members' forecasts, weighting each by how well it has predicted of late."""

import math

from numpy import uint64

from streamer.columns import Floats
from streamer.families.auto import layout as at
from streamer.families.auto.layout import CENTRE, DOF, LOG_DENSITY, SCALE, SHARE, TAIL, WEIGHT
from streamer.families.auto.members import LARGEST_LOG
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian, simd

_DISCOUNT = 0.5 ** (1 / 512)
_HEAVY_PRIOR = 0.05  # even a small weight on heavy tails blunts every far value
_MOST_GAIN = 5.0  # nats an event, so that no single value decides who leads
# Credits under the knee are squeezed: any member can come back, yet those far behind stay in order.
_KNEE, _SQUEEZE = -25.0, 0.9
_NEGLIGIBLE = 1e-3  # a member's weight, or its share of the density
_VOTES_KEPT = 2000.0


@kernel
def _score_exactly(forecasts: Floats, member: int, value: float, log_value: float) -> None:
    """For a value too far out for the quick way."""
    of_log, level, tail = forecasts[at.OF_LOG + member], -math.inf, 0.0
    deviation = (log_value if of_log else value) - forecasts[CENTRE + member]
    if not math.isnan(deviation):
        scale, dof = forecasts[SCALE + member], forecasts[DOF + member]
        level, tail = gaussian.density_and_tail(deviation, scale, dof)
        level -= log_value if of_log else 0.0
    forecasts[LOG_DENSITY + member], forecasts[TAIL + member] = level, tail


@inline_kernel
def _score_students(forecasts: Floats, value: float, log_value: float) -> None:
    """Score the value by all the Student-t members at once, and turn their credits into odds."""
    for member in range(at.STUDENTS):  # an index that might be negative would not vectorise
        centre, scale = forecasts[uint64(CENTRE + member)], forecasts[uint64(SCALE + member)]
        of_log, dof = forecasts[uint64(at.OF_LOG + member)], forecasts[uint64(DOF + member)]
        level, tail = simd.student_score((log_value if of_log else value) - centre, scale, dof)
        level -= log_value if of_log else 0.0
        odds = simd.exp(forecasts[uint64(at.CREDIT + member)])
        forecasts[uint64(LOG_DENSITY + member)] = level if scale > 0 else -math.inf
        forecasts[uint64(TAIL + member)] = tail
        forecasts[uint64(WEIGHT + member)] = odds if scale > 0 else 0.0


@inline_kernel
def weigh(forecasts: Floats, shared: Floats, value: float, log_value: float) -> float:
    """Fill in the weights, log densities and shares. Return the average's log density, or NaN.

    The mixture's odds and log density are there already.
    """
    _score_students(forecasts, value, log_value)
    forecasts[WEIGHT + at.HEAVY] *= _HEAVY_PRIOR
    if len(shared):
        mean_votes = (shared[at.VOTES] + shared[at.VOTES + 1]) / 2
        for member in range(at.YOUNG_MEMBERS):
            forecasts[WEIGHT + member] *= (shared[at.VOTES + member] + 1) / (mean_votes + 1)
    total, top = 0.0, -math.inf
    for member in range(at.MEMBERS):
        if math.isnan(forecasts[LOG_DENSITY + member]):
            _score_exactly(forecasts, member, value, log_value)
        total += forecasts[WEIGHT + member]
        top = max(top, forecasts[LOG_DENSITY + member])
    if top == -math.inf:
        return math.nan
    density, inverse = 0.0, 1 / total
    for member in range(at.MEMBERS):
        if forecasts[WEIGHT + member] > 0:
            forecasts[WEIGHT + member] *= inverse
            below = forecasts[LOG_DENSITY + member] - top
            forecasts[SHARE + member] = forecasts[WEIGHT + member] * math.exp(below)
            density += forecasts[SHARE + member]
    forecasts[at.SHARES_SUM] = density
    return top + math.log(density)


@inline_kernel
def matters(forecasts: Floats, member: int) -> bool:
    """Whether a member is believed enough, or explains enough of this value, to be averaged."""
    weight: float = forecasts[WEIGHT + member]
    explains = weight > 0 and forecasts[SHARE + member] > _NEGLIGIBLE * forecasts[at.SHARES_SUM]
    return bool(weight > _NEGLIGIBLE or explains)


@inline_kernel
def centre_and_tail(forecasts: Floats, value: float, log_value: float) -> tuple[float, float]:
    """Return the weighted means of the members' centres and p-values."""
    centre = centre_weight = p_value = total = 0.0
    for member in range(at.MEMBERS):
        if not matters(forecasts, member):
            continue
        if forecasts[TAIL + member] == simd.FAR:
            _score_exactly(forecasts, member, value, log_value)
        weight, own = forecasts[WEIGHT + member], forecasts[CENTRE + member]
        total += weight
        p_value += weight * forecasts[TAIL + member]
        if weight > _NEGLIGIBLE:
            own = math.exp(min(own, LARGEST_LOG)) if forecasts[at.OF_LOG + member] else own
            centre_weight += weight
            centre += (own - centre) * (weight / centre_weight)
    return centre, min(p_value / total, 1.0)


@inline_kernel
def _is_judged(forecasts: Floats, member: int, settled: bool) -> bool:
    return bool(forecasts[WEIGHT + member] > 0 and (settled or member != at.HEAVY))


@inline_kernel
def reward(row: Floats, forecasts: Floats, log_density: float, settled: bool) -> None:
    """Apply Bayes' rule to the weights. A member that made no forecast neither gains nor loses.

    Nor does the heavy one while the key is unsettled: a change of level is not a heavy tail.
    """
    best = -math.inf
    for member in range(at.MEMBERS):
        if _is_judged(forecasts, member, settled):
            gain = min(max(forecasts[LOG_DENSITY + member] - log_density, -_MOST_GAIN), _MOST_GAIN)
            row[at.CREDITS + member] = _DISCOUNT * row[at.CREDITS + member] + gain
            best = max(best, row[at.CREDITS + member])
    for member in range(at.MEMBERS):
        if _is_judged(forecasts, member, settled):
            credit = row[at.CREDITS + member] - best
            row[at.CREDITS + member] = max(credit, _KNEE + _SQUEEZE * (credit - _KNEE))


@inline_kernel
def vote(shared: Floats, forecasts: Floats) -> None:
    """Count a key's weights towards those that new keys start from: online EM across keys."""
    for member in range(at.YOUNG_MEMBERS):
        votes = shared[at.VOTES + member]
        shared[at.VOTES + member] = votes * (1 - 1 / _VOTES_KEPT) + forecasts[WEIGHT + member]
