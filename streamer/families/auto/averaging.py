"""Average the members' forecasts, weighting each by how well it has predicted of late."""

import math

from streamer.columns import Floats
from streamer.families.auto import layout as at
from streamer.families.auto.layout import CENTRE, DOF, LOG_DENSITY, SCALE, WEIGHT
from streamer.families.auto.members import LARGEST_LOG
from streamer.families.special import student_log_density, student_tail
from streamer.jit import inline_kernel, kernel

_DISCOUNT = 0.5 ** (1 / 512)
_HEAVY_PRIOR = 0.05  # even a small weight on heavy tails blunts every far value
_MOST_GAIN = 5.0  # nats an event, so that no single value decides who leads
# Credits under the knee are squeezed: any member can come back, yet those far behind stay in order.
_KNEE, _SQUEEZE = -25.0, 0.9
_NEGLIGIBLE = 1e-3  # a member's share of the density
_VOTES_KEPT = 2000.0


@inline_kernel
def present(row: Floats) -> int:
    """Return the number of members that the row has room for."""
    return at.MEMBERS if len(row) >= at.GROWN_LENGTH else 2


@kernel
def weigh(row: Floats, forecasts: Floats, shared: Floats, value: float, log_value: float) -> float:
    """Fill in the weights and log densities. Return the log density of the average, or NaN.

    The mixture's log density is there already, on its own scale.
    """
    total, top = 0.0, -math.inf
    for member in range(at.MEMBERS):
        forecast = forecasts[member]
        forecast[WEIGHT] = 0.0
        if not forecast[SCALE] > 0:
            continue
        logs = forecast[at.OF_LOG] > 0
        if member != at.MIXTURE:
            t = ((log_value if logs else value) - forecast[CENTRE]) / forecast[SCALE]
            forecast[LOG_DENSITY] = student_log_density(t, forecast[DOF]) - math.log(
                forecast[SCALE]
            )
        if logs:
            forecast[LOG_DENSITY] = forecast[LOG_DENSITY] - log_value if value > 0 else -math.inf
        forecast[WEIGHT] = math.exp(row[at.CREDITS + member])
        if member == at.HEAVY:
            forecast[WEIGHT] *= _HEAVY_PRIOR
        elif len(shared) and member <= at.LOG_NORMAL:
            votes = shared[at.VOTES + member] + 1
            forecast[WEIGHT] *= 2 * votes / (shared[at.VOTES] + shared[at.VOTES + 1] + 2)
        total += forecast[WEIGHT]
        top = max(top, forecast[LOG_DENSITY])
    if top == -math.inf:
        return math.nan
    density = 0.0
    for member in range(at.MEMBERS):
        if forecasts[member, WEIGHT] > 0:
            forecasts[member, WEIGHT] /= total
            density += forecasts[member, WEIGHT] * math.exp(forecasts[member, LOG_DENSITY] - top)
    return top + math.log(density)


@inline_kernel
def matters(forecast: Floats, log_density: float) -> bool:
    """Whether a member explains enough of this value for its tail to be worth working out."""
    weight: float = forecast[WEIGHT]
    if weight > _NEGLIGIBLE:
        return True
    return weight > 0 and weight * math.exp(forecast[LOG_DENSITY] - log_density) > _NEGLIGIBLE


@kernel
def centre_and_tail(
    forecasts: Floats, value: float, log_value: float, log_density: float, tail: float
) -> tuple[float, float]:
    """Return the weighted means of the members' centres and p-values. `tail` is the mixture's."""
    centre = centre_weight = p_value = weight = 0.0
    for member in range(at.MEMBERS):
        forecast = forecasts[member]
        if not matters(forecast, log_density):
            continue
        logs = forecast[at.OF_LOG] > 0
        weight += forecast[WEIGHT]
        if member == at.MIXTURE:
            p_value += forecast[WEIGHT] * tail
        elif forecast[LOG_DENSITY] > -math.inf:
            t = ((log_value if logs else value) - forecast[CENTRE]) / forecast[SCALE]
            p_value += forecast[WEIGHT] * student_tail(t, forecast[DOF])
        if forecast[WEIGHT] > _NEGLIGIBLE:
            own = math.exp(min(forecast[CENTRE], LARGEST_LOG)) if logs else forecast[CENTRE]
            centre_weight += forecast[WEIGHT]
            centre += (own - centre) * (forecast[WEIGHT] / centre_weight)
    return centre, min(p_value / weight, 1.0)


@kernel
def reward(row: Floats, forecasts: Floats, log_density: float, settled: bool) -> None:
    """Apply Bayes' rule to the weights. A member that made no forecast neither gains nor loses.

    Nor does the heavy one while the key is unsettled: a change of level is not a heavy tail.
    """
    count = min(present(row), at.MEMBERS if settled else at.HEAVY)
    best = -math.inf
    for member in range(count):
        if forecasts[member, WEIGHT] > 0:
            gain = min(max(forecasts[member, LOG_DENSITY] - log_density, -_MOST_GAIN), _MOST_GAIN)
            row[at.CREDITS + member] = _DISCOUNT * row[at.CREDITS + member] + gain
            best = max(best, row[at.CREDITS + member])
    for member in range(count):
        if forecasts[member, WEIGHT] > 0:
            credit = row[at.CREDITS + member] - best
            row[at.CREDITS + member] = max(credit, _KNEE + _SQUEEZE * (credit - _KNEE))


@inline_kernel
def vote(shared: Floats, forecasts: Floats) -> None:
    """Count a key's weights towards those that new keys start from: online EM across keys."""
    for member in range(2):
        votes = shared[at.VOTES + member]
        shared[at.VOTES + member] = votes * (1 - 1 / _VOTES_KEPT) + forecasts[member, WEIGHT]
