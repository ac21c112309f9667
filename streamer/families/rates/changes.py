"""The evidence that a rate has changed, for `beta` and `poisson`.

Six CUSUMs weigh each event under a rate shifted up or down by a little, some or a lot, against the
rate since the last change. Both sides are predictive distributions, so doubt about that rate is
counted. Their mean proves a shift, which lasts until the usual rate is back or is long gone.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.detect.episodes import ACCEPTING
from streamer.detect.evidence import RECOVERED_NOW, STILL_AWAY, Evidence, surprise_at
from streamer.families.rates.row import (
    OUTGROWN,
    QuietRow,
    Rate,
    RateRow,
    scale,
    slowly,
)
from streamer.forecast.loop import Fading
from streamer.forecast.settings import Settings
from streamer.jit import inline_kernel, kernel
from streamer.maths import simd
from streamer.maths.special import log_rising
from streamer.state.layout import length_of

# Factors on the odds or the rate. Where one event has large counts they would be far too coarse,
# so each is held to a number of that event's standard deviations. The last two only fill a vector.
_FACTORS = np.array([1.5, 4, 20, 1 / 1.5, 1 / 4, 1 / 20, 1, 1])
_LOG_FACTORS = np.log(_FACTORS)
_DEVIATIONS = np.array([0.5, 1.5, 4.0, 0.5, 1.5, 4.0, 0, 0])

_RECENT_SPAN = 200.0  # trials, or expected counts
_DISPERSION_SPAN, _DISPERSION_WARM_UP = 256.0, 5  # events
_RETURN_EVIDENCE = 10.0  # nats
_FURTHER_EVIDENCE = 100.0  # times the threshold, for a change within an episode
_SETTLED = 200.0  # events at one rate, after which a further change is a new episode


class Cusums(NamedTuple):
    """The test's settings, outputs and scratch for one batch."""

    binomial: bool  # else Poisson
    threshold: float
    keep_per_event: float
    score: Floats
    ratios: Floats  # the six CUSUMs with the present event
    shifts: Floats

    @staticmethod
    def of(settings: Settings, fading: Fading, size: int, binomial: bool) -> "Cusums":
        threshold, scratch = min(10 / settings.alert_below, 1e80), np.empty((2, len(_FACTORS)))
        return Cusums(binomial, threshold, fading.keep_per_event, np.empty(size), *scratch)


@inline_kernel
def _proves(test: Cusums, row: Floats, total: float) -> bool:
    key = RateRow(row)
    return total >= 6 * test.threshold * (_FURTHER_EVIDENCE if key.shift else 1.0)


@inline_kernel
def length_for_trial(test: Cusums, row: Floats) -> int:
    """From `room`. One trial multiplies no CUSUM by more than the largest factor."""
    total = 6.0
    if len(row) >= length_of(QuietRow):
        for cusum in QuietRow(row).cusums:
            total += cusum
    quiet = total * (_FACTORS[2] + 1) < 6 * test.threshold
    return length_of(QuietRow) if quiet else length_of(RateRow)


@inline_kernel
def _change(test: Cusums, row: Floats) -> float:
    """Return the shift that the evidence has proved, or 0."""
    total, best = 0.0, 0
    for j in range(6):
        total += test.ratios[j]
    if not _proves(test, row, total):
        return 0.0
    for j in range(6):
        if test.ratios[j] >= test.ratios[best]:
            best = j
    return float(test.shifts[best])


@inline_kernel
def evidence(
    test: Cusums, i: int, row: Floats, count: float, exposure: float, p_value: float
) -> Evidence:
    """From `predict`, after the event has been weighed. A shift is news once it is proved."""
    key = RateRow(row)
    shift, (a, b) = _change(test, row), _jeffreys(key.current, test.binomial)
    single = test.binomial and exposure <= 1
    settled = key.current.exposure > _SETTLED * (1.0 if single else exposure)
    news = shift != 0 and (key.shift == 0 or (shift * key.shift > 0 and settled))
    if not (news or key.shift):
        return Evidence(surprise_at(p_value), 0.0, 0.0, math.nan, math.nan, 0.0, 0.0)
    # One trial shows no rate, so the shift that the trials have proved stands for it.
    value = a / (a + b * math.exp(-shift)) if single else count / exposure
    if key.shift:
        a, b = _jeffreys(key.usual, test.binomial)
    usual, score = a / (a + b) if test.binomial else a / b, test.score[i] if news else 0.0
    return Evidence(surprise_at(p_value), score, np.sign(shift), value, usual, 0.0, 1.0 * news)


@inline_kernel
def calm(call: Any, i: int, row: Floats) -> float:
    key = RateRow(row)
    return STILL_AWAY if key.shift else RECOVERED_NOW


@inline_kernel
def _score(total: float) -> float:
    return math.log(total / 6) * (1 / math.log(10)) if total > 6 else 0.0


@inline_kernel
def _jeffreys(rate: Rate, binomial: bool) -> tuple[float, float]:
    """Return the parameters of the Beta or Gamma for a count and its exposure."""
    count, exposure = rate.count, rate.exposure
    return count + 0.5, max(exposure - count, 0.0) + 0.5 if binomial else exposure


@inline_kernel
def _moments(row: Floats, exposure: float, binomial: bool) -> tuple[float, float, float]:
    """Return the next count's mean and variance, and that mean's slope against a shift."""
    key = RateRow(row)
    a, b = _jeffreys(key.current, binomial)
    if binomial:
        mean = exposure * a / (a + b)
        slope = mean * b / (a + b)
        return mean, slope * (a + b + exposure) / (a + b + 1), slope
    mean = exposure * a / b
    return mean, mean * (1 + exposure / b), mean


@inline_kernel
def _burstiness(row: Floats, mean: float) -> float:
    """Return the squared relative spread of the rate itself, from one event to the next."""
    key = RateRow(row)
    return float(max(key.dispersion - 1, 0.0) / max(1.0, mean))


@kernel
def _binomial_evidence(a: float, b: float, count: float, trials: float, shift: float) -> float:
    """Return the count's log probability if the odds have shifted, less a constant."""
    root, failures = math.exp(shift / 2), max(trials - count, 0.0)
    a, b = a * root, b / root
    return log_rising(a, count) + log_rising(b, failures) - log_rising(a + b, trials)


@inline_kernel
def _poisson_evidence(a: float, b: float, count: float, exposure: float, shift: float) -> float:
    """Return how much likelier the count is, in nats, if the rate has shifted."""
    return count * shift - (a + count) * simd.log1p(simd.expm1(shift) * exposure / (b + exposure))


@inline_kernel
def weigh_trial(test: Cusums, i: int, row: Floats, success: float, trial: float) -> None:
    """From `predict`, for one success or trial or both: `weigh`, with no logarithms."""
    key = RateRow(row)
    total, expected = 0.0, trial * (key.current.count + 0.5) / (key.current.exposure + 1)
    if key.current.count > key.current.exposure:  # successes have come before their trials
        success = expected = 0.0
    for j in range(6):
        extra = _FACTORS[j] - 1
        ratio = (1 + key.cusums[j]) * (1 + extra * success) / (1 + extra * expected)
        test.ratios[j], test.shifts[j] = ratio, _LOG_FACTORS[j]
        total += ratio
    test.score[i] = _score(total)


@kernel
def weigh(test: Cusums, i: int, row: Floats, count: float, exposure: float) -> None:
    """From `predict`: write the event's score."""
    key = RateRow(row)
    a, b = _jeffreys(key.current, test.binomial)
    dispersion, total = max(key.dispersion, 1.0), 0.0
    mean, variance, slope = _moments(row, exposure, test.binomial)
    deviation = math.sqrt(variance * dispersion) / slope
    known = deviation < math.inf and key.current.exposure > 0 and key.n >= _DISPERSION_WARM_UP
    gains, shifts = test.ratios, test.shifts  # a loop of fixed length would not vectorise
    for j in range(len(shifts)):
        reach = _DEVIATIONS[j] * deviation if known else math.inf
        shifts[j], gains[j] = min(max(_LOG_FACTORS[j], -reach), reach), 0.0
    if known and test.binomial:
        unshifted = _binomial_evidence(a, b, count, exposure, 0.0)
        for j in range(6):
            gains[j] = _binomial_evidence(a, b, count, exposure, shifts[j]) - unshifted
    elif known:
        for j in range(len(shifts)):
            gains[j] = _poisson_evidence(a, b, count, exposure, shifts[j])
    # The dispersion is an estimate, and a worse one for a bursty key, so tails are as Student's.
    half_dof = 0.7 * max(key.n, 1.0) / (1 + 4 * _burstiness(row, mean))
    for j in range(len(shifts)):
        nats = min(max(gains[j] / dispersion, -699.0), 1e300)
        if nats > 0:
            nats = min(half_dof * simd.log1p(nats / half_dof), 699.0)
        gains[j] = simd.exp(nats)
    for j in range(6):
        test.ratios[j] = min((1 + key.cusums[j]) * gains[j], 1e300)
        total += test.ratios[j]
    test.score[i] = _score(total)


@inline_kernel
def _evidence_of_return(row: Floats, count: float, exposure: float, binomial: bool) -> float:
    """Return how much likelier the event is at the usual rate than at the episode's, in nats."""
    key = RateRow(row)
    a, b = _jeffreys(key.usual, binomial)
    current_a, current_b = _jeffreys(key.current, binomial)
    shift, seen = key.shift, math.log(current_a / current_b * (b / a))
    single = binomial and exposure <= 1
    if seen / shift > 0.2:  # while the change shows, its size is a better guide than the factor
        shift = math.copysign(min(abs(seen), _LOG_FACTORS[2] if single else abs(shift)), shift)
    if single:
        return float(exposure * math.log1p(math.expm1(shift) * a / (a + b)) - count * shift)
    if binomial:
        unshifted = _binomial_evidence(a, b, count, exposure, 0.0)
        return unshifted - _binomial_evidence(a, b, count, exposure, shift)
    return -_poisson_evidence(a, b, count, exposure, shift)


@kernel
def _follow_shift(row: Floats, shift: float, count: float, exposure: float, binomial: bool) -> None:
    """Leave the usual rate, stay away or return. `shift` is the change just proved, or 0."""
    key = RateRow(row)
    if key.shift == 0:
        key.usual.count, key.usual.exposure = key.current.count, key.current.exposure
        key.shift, key.returning = shift, 0.0
    elif key.usual.exposure > 0:
        gain = _evidence_of_return(row, count, exposure, binomial)
        key.returning = max(key.returning + gain / max(key.dispersion, 1.0), 0.0)
        if shift * key.shift < 0:  # a proved move back is half the case
            key.returning += _RETURN_EVIDENCE / 2
    returned = key.returning > _RETURN_EVIDENCE
    if returned:
        key.current.count, key.current.exposure = key.usual.count, key.usual.exposure
    elif shift:
        key.current.count = key.current.exposure = 0.0
    if returned or shift:
        key.cusums[:] = 0.0
    if returned or key.phase == ACCEPTING or key.current.exposure > OUTGROWN * key.usual.exposure:
        key.shift = 0.0


@inline_kernel
def _add(test: Cusums, row: Floats, count: float, exposure: float, keep_recent: float) -> None:
    key = RateRow(row)
    scale(key.recent, keep_recent)
    keep = slowly(test.keep_per_event)  # `ratios` was made before this event's fade
    for j in range(6):
        key.cusums[j] = max(test.ratios[j] - 1, 0.0) * keep
    shift = _change(test, row)
    if shift or key.shift:
        _follow_shift(row, shift, count, exposure, test.binomial)
    _count(key.total, count, exposure)
    _count(key.recent, count, exposure)
    if not shift:  # the event that proves a change is an extreme one, so it is left out
        _count(key.current, count, exposure)


@inline_kernel
def _count(rate: Rate, count: float, exposure: float) -> None:
    rate.count += count
    rate.exposure += exposure


@inline_kernel
def learn_trial(test: Cusums, row: Floats, success: float, trial: float) -> None:
    """From `learn`, after `weigh_trial`."""
    _add(test, row, success, trial, 1 - trial / _RECENT_SPAN)


@kernel
def learn(test: Cusums, row: Floats, count: float, exposure: float) -> None:
    """From `learn`, after `weigh`."""
    key = RateRow(row)
    mean, variance, _ = _moments(row, exposure, test.binomial)
    square = (count - mean) ** 2 / variance
    if key.n > 0 and key.current.exposure > 0 and square < math.inf:
        if key.n >= _DISPERSION_WARM_UP:  # an incident is not the key's usual noise
            square = min(square, 9 * max(key.dispersion, 1.0) * (1 + 2 * _burstiness(row, mean)))
        else:  # after an empty first window it would be huge; variance / mean is about the step
            square = min(square, 4 * abs(count - mean))
        key.dispersion += (square - key.dispersion) / min(key.n, _DISPERSION_SPAN)
    size = exposure if test.binomial else mean if 1 < mean < math.inf else 1.0
    _add(test, row, count, exposure, math.exp(-size / _RECENT_SPAN))
