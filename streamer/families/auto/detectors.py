"""The evidence that a key is not its usual self: the strongest of a few tests, in nats.

spike     the forecast's error, by its tails (tails.py)
extreme   the value's distance from the key's centre, likewise
fall      Page's (1954) test that the key has dropped to a small part of its recent level
charts    averages of values, gaps and errors, and runs of repeats (records.py)
"""

import math

import numpy as np

from streamer.families.auto import constants as c
from streamer.families.auto import records, tails
from streamer.families.auto.records import ERRORS, LONG_GAP, LONG_VALUE, REPEATS, SHORT_GAP, VALUE
from streamer.families.auto.regression import Regression
from streamer.families.auto.usual import (
    FINEST,
    ROUNDING_ERROR,
    Facts,
    Usual,
    clip,
    minmod,
    rate,
    unscaled,
)
from streamer.jit import inline_kernel, kernel
from streamer.jit.lanes import lanes
from streamer.state.layout import Float, Layout, Part

IMPROBABLE, SPIKE, EXTREME, FALL, CHART = range(5)  # reasons; each chart has its own, from CHART
RARE = -math.log(1e-4)  # the evidence at which a chart's margins are set
_MARGINS = lanes(*[c.RECORD_MARGIN] * REPEATS, *[c.SHIFT_MARGIN] * (records.CHARTS - REPEATS))
NORMAL_SPREADS = math.sqrt(math.pi / 2)  # in a standard deviation


class Detectors(Layout):
    """The tests' state. An episode teaches them only the centre and range of plain values."""

    errors = Part(tails.Tails)
    values = Part(tails.Tails)
    misses = Part(tails.Tails)  # the errors again, in the value's own units
    miss_spread = Float()
    centre = Float()  # of the values, in their own units
    spread = Float()
    recent_gap = Float()  # a fall is measured from here, as a whole day may run high or low
    fall_spread = Float()
    fall = Float()  # the sum of log likelihood ratios
    worst_fall = Float()
    repeats = Float()  # of the last value
    records = Part(records.Records)


class Findings(Layout):
    """What the tests make of one event."""

    jump = Float()  # its error and its distance, in spreads
    distance = Float()
    miss = Float()
    fall = Float()
    spike = Float()
    sudden = Float()  # the evidence in this event alone
    charts = Part(records.Step)


@inline_kernel
def centre_on(tests: Detectors, usual: Usual) -> None:
    tests.centre = unscaled(usual, usual.level)
    tests.fall_spread, tests.recent_gap = usual.spread, 0.0
    tests.spread = tests.miss_spread = usual.spread * math.hypot(tests.centre, usual.knee)


@inline_kernel
def _spread(tests: Detectors, it: Facts) -> float:
    return max(tests.spread, it.step / math.sqrt(12))


@inline_kernel
def _routine(it: Facts) -> float:
    """How much wider errors are at this time, in own units: large ones outgrow their logs."""
    peak = math.exp(it.effect) if it.effect > 1 else 1.0  # errors grow with a tall one
    return max(peak, it.volatility, it.volatility**2 / 2)


@inline_kernel
def measure(tests: Detectors, it: Facts, found: Findings) -> None:
    past, charts, spread = tests.records, found.charts, _spread(tests, it)
    found.jump = it.error / it.error_spread
    found.miss = it.miss / max(tests.miss_spread * _routine(it), it.step / math.sqrt(12))
    found.distance = (it.value - tests.centre) / spread
    deviation = NORMAL_SPREADS * max(tests.fall_spread * it.volatility, it.floor)
    ratio = c.FALL * (tests.recent_gap - it.gap - c.FALL / 2) / deviation**2
    found.fall = max(tests.fall + min(ratio, c.FALL_CAP), 0.0)

    # No single value may make a record of an average.
    seen = min(max(it.value, past.lowest[VALUE]), past.highest[VALUE]) if past.weight else it.value
    gap = clip(it.gap / it.gap_spread, 2 * c.CLIP)
    kept = tests.centre + clip(seen - tests.centre, 2 * c.CLIP * spread)
    repeats = math.sqrt(tests.repeats + 1) if it.move == 0 else 0.0
    size = min(abs(it.error), 2 * abs(it.gap))  # a forecast that lags a recovery is no wider spread
    error, unit = math.sqrt(min(size / it.usual_error, c.CLIP)), max(tests.spread, it.step)
    charts.inputs = lanes(it.value, kept, repeats, gap, gap, gap, error)
    charts.units = lanes(unit, unit, 1.0, 1.0, 1.0, 1.0, 0.5)
    records.measure(past, charts)


@kernel
def _confirmed(
    tests: Detectors, it: Facts, found: Findings, k: int, novelty: float
) -> tuple[float, float]:
    """Return a chart's evidence and direction. It has none once the key is on its way back."""
    past, charts = tests.records, found.charts
    average = charts.averages[k]
    side = math.copysign(1.0, 2 * average - past.low_edge[k] - past.high_edge[k])
    slack = 1e-9 * charts.units[k] + ROUNDING_ERROR * abs(average)  # for an input that is steady
    lasts = side * (charts.inputs[k] - average) >= -slack
    if k <= LONG_VALUE:
        lasts = lasts and side * it.gap > 0
    elif k == REPEATS:
        lasts = side > 0
    elif k <= LONG_GAP:
        lasts = lasts and side * charts.averages[SHORT_GAP] >= side * average / 2
    if lasts and k == VALUE:  # heavy tails set large records: take a power law (Weissman 1978)
        edge = past.high_edge[k] if side > 0 else past.low_edge[k]
        record = max(abs(edge - tests.centre) / _spread(tests, it), 2.0)
        index = math.log(min(past.weight, c.RECORD_MEMORY)) / math.log(record)
        novelty = min(novelty, index * math.log(max(abs(found.distance), 1.0)) + c.SHARING)
    return novelty if lasts else 0.0, math.copysign(1.0, it.gap) if k in (REPEATS, ERRORS) else side


@inline_kernel
def _with_hurdle(fit: Regression, surprise: float) -> float:
    """The tails know only values that were no repeat, so add the surprise that this is one."""
    return surprise + math.log((fit.weight + 1) / (fit.moves + 1)) if surprise > 0 else 0.0


@inline_kernel
def assess(
    tests: Detectors, it: Facts, found: Findings, fit: Regression, improbable: float
) -> tuple[float, float, int]:
    """Return the strongest evidence, its direction and reason. `improbable` is the p-value's."""
    # A surprise that brings the key back towards its usual is a recovery.
    outward = it.gap * it.error > it.error**2 / 2
    best, side, reason = 0.0, math.copysign(1.0, it.gap), IMPROBABLE
    spike, habit = tails.surprise(tests.errors, found.jump)
    # Logs understate a rise, most of all at busy times.
    spike = max(spike, tails.surprise(tests.misses, max(found.miss, 0.0))[0])
    spike = _with_hurdle(fit, spike if outward else 0.0)
    fine = it.move > c.CLIP * it.step  # a density says little of one step more on a coarse scale
    if fine and abs(it.gap) >= abs(it.gap - it.error):
        best = max(min(improbable, habit), 0.0)
    if spike > best:
        best, reason = spike, SPIKE
    found.spike = best
    # The season may account for a far value, or for wide errors at this time.
    unexpected = minmod(found.distance, 2 * it.gap * it.stretch / _spread(tests, it))
    unexpected /= _routine(it)
    extreme = _with_hurdle(fit, tails.surprise(tests.values, unexpected)[0])
    if extreme > best:
        best, reason = extreme, EXTREME
    found.sudden = best - c.SHARING
    fall = found.fall - max(tests.worst_fall - RARE, 0.0)
    if fall > best and found.fall > tests.fall and it.gap < -c.FALL / 4:
        best, reason = fall, FALL
    youth = (c.YOUTH + records.WINDOWS) / (tests.records.weight + FINEST)  # a young range grows
    novelties = RARE + c.SHARING + c.RECORD_SLOPE * (found.charts.excess - _MARGINS - youth * youth)
    for k in range(records.CHARTS if np.any(novelties > c.SHARING) else 0):
        if novelties[k] > max(best, c.SHARING):
            novelty, direction = _confirmed(tests, it, found, k, novelties[k])
            if novelty > best:
                best, side, reason = novelty, direction, CHART + k
    return max(best - c.SHARING, 0.0), side, reason


@inline_kernel
def learn(tests: Detectors, it: Facts, found: Findings, fit: Regression, held: bool) -> None:
    weight, moves = fit.weight, fit.moves
    tests.repeats, tests.fall = tests.repeats + 1 if it.move == 0 else 0.0, found.fall
    records.learn(tests.records, found.charts, held)
    share = rate(weight, c.SHAPE_MEMORY)
    kept = clip(found.distance, c.CLIP) * _spread(tests, it)
    tests.centre += share * kept
    if it.move:
        tests.spread += rate(moves, c.SHAPE_MEMORY) * (abs(kept) + 1e-200 - tests.spread)
    if held:
        return
    if it.move:  # as in a hurdle model: the zeros of an idle key say nothing of its sizes
        tails.learn(tests.errors, found.jump)
        tails.learn(tests.values, found.distance)
        tails.learn(tests.misses, found.miss)
        size = min(abs(it.miss), c.CLIP * max(tests.miss_spread * it.volatility, it.step))
        tests.miss_spread += (size + 1e-200 - tests.miss_spread) * rate(moves, c.SPREAD_MEMORY)
    reach = c.CLIP * max(tests.fall_spread * it.volatility, it.floor)
    change = clip(it.gap - tests.recent_gap, reach)
    tests.recent_gap += change / c.MEDIUM + 1e-300
    tests.fall_spread += (abs(change) + FINEST - tests.fall_spread) * rate(weight, c.SPREAD_MEMORY)
    tests.worst_fall = max(tests.worst_fall * (1 - 1 / c.SPREAD_MEMORY), found.fall, FINEST)


@inline_kernel
def end_episode(tests: Detectors) -> None:
    tests.fall = 0.0
    records.end_episode(tests.records)
