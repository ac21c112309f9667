"""A key's usual self: the scale that suits it, its level, and its spread around level and season.

Values are modelled as asinh(value / knee) (Burbidge, Magee and Robb 1988), which is a logarithm
that survives zero. The level is a robust moving average (Gelper, Fried and Croux 2010).
"""

import math

from streamer.families.auto import constants as c
from streamer.jit import inline_kernel
from streamer.maths.gaussian import Moments
from streamer.state.layout import Float, Layout
from streamer.time.zones import DAY

FINEST = 1e-15  # the least spread that a float can tell on this scale
ROUNDING_ERROR = 1e-14  # of a value
_LARGEST = 1e100  # of the values that are learned
_LINEAR = 1e3  # a knee so far out leaves the values on their own scale


class Usual(Layout):
    """The level and spread learn nothing during an episode."""

    knee = Float()
    weight = Float()
    level = Float()
    spread = Float()  # of the gaps between values and what was usual for them
    interval = Float()  # the mean seconds between events
    last_time = Float()


class Facts(Layout):
    """One event, as forecasting leaves it. From `modelled` on, it is on the key's scale."""

    value = Float()
    move = Float()  # the size of its change from the last
    step = Float()  # to which values are rounded
    stretch = Float()  # of one unit of the key's scale, at this value
    miss = Float()  # of the forecast
    modelled = Float()
    floor = Float()  # the least spread that rounding leaves
    effect = Float()  # of the season
    gap = Float()  # from the usual value
    gap_spread = Float()
    error = Float()  # of the forecast
    error_spread = Float()
    usual_error = Float()  # the same, but for an episode that has settled
    volatility = Float()  # of errors at this time of day, as a multiple of the key's


@inline_kernel
def clip(x: float, bound: float) -> float:
    return min(max(x, -bound), bound)


@inline_kernel
def minmod(a: float, b: float) -> float:
    """Return the smaller of two numbers that have one sign, and otherwise 0."""
    return max(min(a, b), 0.0) + min(max(a, b), 0.0)


@inline_kernel
def rate(weight: float, memory: float) -> float:
    """Return an event's share of an average that favours late events, and so outgrows its start."""
    return max(2 / (weight + c.SHORT), 1 / memory)


@inline_kernel
def scaled(usual: Usual, value: float) -> tuple[float, float]:
    """Return the value on the key's scale, and how many of its own units one of those is there."""
    stretch = math.sqrt(value * value + usual.knee * usual.knee)
    return math.copysign(math.log((abs(value) + stretch) / usual.knee), value), stretch


@inline_kernel
def _power(modelled: float) -> float:
    return math.exp(clip(modelled, 2 * math.log(_LARGEST)))


@inline_kernel
def _from_power(usual: Usual, power: float) -> float:
    return clip(usual.knee * (power - 1 / power) / 2, _LARGEST)


@inline_kernel
def unscaled(usual: Usual, modelled: float) -> float:
    return _from_power(usual, _power(modelled))


@inline_kernel
def band(usual: Usual, centre: float, reach: float, lowest: float) -> tuple[float, float, float]:
    """Return the unscaled centre and what lies `reach` below and above it, none under `lowest`."""
    power, factor = _power(centre), _power(reach)
    lower, upper = _from_power(usual, power / factor), _from_power(usual, power * factor)
    return max(_from_power(usual, power), lowest), max(lower, lowest), max(upper, lowest)


@inline_kernel
def start(usual: Usual, values: Moments, logs: Moments, signed: bool) -> None:
    """Begin from a young key's statistics, which a glitch may have thrown."""
    centre, deviation = values.mean, math.sqrt(values.scatter / values.weight)
    if deviation > values.weight**4 * values.step:  # steps are never so small by chance
        centre, deviation = values.last, values.weight * values.step
    typical = math.exp(logs.mean)
    # Values that differ only in their last digits would lose them under a knee far beyond them.
    knee = max(_LINEAR * min(abs(centre) + deviation, _LINEAR * deviation), abs(centre))
    if not signed:
        knee = max(c.KNEE * typical, min(values.step, typical))
    usual.knee, usual.weight = max(knee, 1 / _LARGEST), 1.0
    usual.level, stretch = scaled(usual, typical if logs.weight == values.weight else centre)
    usual.spread = max(min(deviation / stretch, 1.0), FINEST)


@inline_kernel
def learn(usual: Usual, gap: float) -> float:
    """Learn a clipped gap, and return how far the level has moved."""
    usual.weight += 1
    a_day = DAY / usual.interval if usual.interval > 0 else c.SPREAD_MEMORY
    move = gap / min(usual.weight + c.SHORT, max(c.LEVEL_DAYS * a_day, c.MEDIUM))
    usual.level += move
    share = rate(usual.weight, max(c.SPREAD_MEMORY, a_day))
    usual.spread += share * (abs(gap) + FINEST - usual.spread)
    return move
