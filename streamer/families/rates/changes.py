"""The evidence that a rate has changed, for `beta` and `poisson`.

Six CUSUMs weigh each event under a rate shifted up or down by a little, some or a lot, against the
rate since the last change. Both sides are predictive distributions, so doubt about that rate is
counted. Their mean proves a shift, which lasts until the usual rate is back or is long gone.

If the rate always wanders, each CUSUM tests against the near edge of the band that it wanders in.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.detect.evidence import Evidence, surprise_at
from streamer.families.rates import dispersion, wander
from streamer.families.rates.row import CountRow, QuietRow, RateRow, add, scale, slowly
from streamer.families.rates.shifts import (
    LARGE,
    LARGEST_FACTOR,
    binomial_evidence,
    follow,
    is_past,
    jeffreys,
    large_binomial_evidence,
    poisson_evidence,
)
from streamer.forecast.family import Family
from streamer.jit import inline_kernel, kernel
from streamer.maths import simd
from streamer.state.layout import length_of

# Factors on the odds or the rate. Where one event has large counts they would be far too coarse,
# so each is held to a number of that event's standard deviations. The last two are the edges.
_FACTORS = np.array([1.5, 4, LARGEST_FACTOR, 1 / 1.5, 1 / 4, 1 / LARGEST_FACTOR, 1, 1])
_LOG_FACTORS = np.log(_FACTORS)
_DEVIATIONS = np.array([0.5, 1.5, 4.0, 0.5, 1.5, 4.0, 0, 0])
_SIDES = np.array([1.0, 1, 1, -1, -1, -1, 1, -1])

_RECENT_SPAN = 200.0  # trials, or expected counts
_BURST_SPAN = 256.0  # successes
_BRIEF = 32  # trials; a key with no more cannot show wander, and keeps a short row
_PROOF_WORTH = 10.0  # outcomes of the rarer kind, about as many as prove a shift
_FURTHER_EVIDENCE = 100.0  # times the threshold, for a change within an episode
_SETTLED = 200.0  # events at one rate, after which a further change is a new episode


class Cusums(NamedTuple):
    """The test's settings, outputs and scratch for one batch."""

    binomial: bool  # else Poisson
    threshold: float
    keep_per_event: float
    min_change: float
    min_share: float
    totals: Floats  # of the CUSUMs, at each event
    ratios: Floats  # the six CUSUMs with the present event
    shifts: Floats

    @staticmethod
    def of(family: Family[Any], size: int, binomial: bool) -> "Cusums":
        threshold, scratch = min(10 / family.settings.alert_below, 1e80), np.empty((2, 8))
        keep, policy = family.fading.keep_per_event, family.policy
        least = policy.min_change, policy.min_share
        return Cusums(binomial, threshold, keep, *least, np.empty(size), *scratch)

    def scores(self) -> Floats:
        _to_scores(self.totals)
        return self.totals

    def with_own_scratch(self) -> "Cusums":
        return self._replace(ratios=np.empty(8), shifts=np.empty(8))


@inline_kernel
def _proves(test: Cusums, row: Floats, total: float) -> bool:
    key = RateRow(row)
    return total >= 6 * test.threshold * (_FURTHER_EVIDENCE if key.shift else 1.0)


@inline_kernel
def length_for_trial(test: Cusums, row: Floats) -> int:
    """From `room`. One trial multiplies no CUSUM by more than the largest factor."""
    if len(row) > length_of(QuietRow) or QuietRow(row).n >= _BRIEF:
        return length_of(RateRow)
    total = 6.0
    if len(row) == length_of(QuietRow):
        for cusum in QuietRow(row).cusums:
            total += cusum
    quiet = total * (LARGEST_FACTOR + 1) < 6 * test.threshold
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
    shift, (a, b) = _change(test, row), jeffreys(key.current, test.binomial)
    single = test.binomial and exposure <= 1
    settled = key.current.exposure > _SETTLED * (1.0 if single else exposure)
    news = shift != 0 and (key.shift == 0 or (shift * key.shift > 0 and settled))
    if not (news or key.shift):
        return Evidence(surprise_at(p_value), 0.0, 0.0, math.nan, math.nan, 0.0, 0.0)
    # One trial shows no rate, so the shift that the trials have proved stands for it.
    value = a / (a + b * math.exp(-shift)) if single else count / exposure
    if key.shift:
        a, b = jeffreys(key.usual, test.binomial)
        if single and not news:  # and so it does until the trials since then show their own
            proved = a / (a + b * math.exp(-key.shift))
            worth = _PROOF_WORTH / min(proved, 1 - proved)
            value = (key.current.count + worth * proved) / (key.current.exposure + worth)
    usual = a / (a + b) if test.binomial else a / b
    least = max(test.min_change, test.min_share * usual)
    if least > 0 and not (key.shift and key.announced):  # a proof says little of the size
        shift = key.shift or shift
        edge = usual + math.copysign(least, shift)
        news = is_past(test.binomial, key, count, exposure, edge, shift)
        if key.shift and not news:
            count, exposure = count + key.current.count, exposure + key.current.exposure
            news = is_past(test.binomial, key, count, exposure, edge, shift)
        if news:
            value, test.totals[i] = count / exposure, max(test.totals[i], 6 * test.threshold)
    score = _score(test.totals[i]) if news else 0.0
    return Evidence(surprise_at(p_value), score, np.sign(shift), value, usual, 0.0, 1.0 * news)


@inline_kernel
def _score(total: float) -> float:
    return simd.log(total / 6 if total > 6 else 1.0) * (1 / math.log(10))  # with no branch


@kernel
def _to_scores(totals: Floats) -> None:
    for i in range(len(totals)):
        totals[i] = _score(totals[i])


@inline_kernel
def _moments(row: Floats, exposure: float, binomial: bool) -> tuple[float, float, float]:
    """Return the next count's mean and variance, and that mean's slope against a shift."""
    key = RateRow(row)
    a, b = jeffreys(key.current, binomial)
    if binomial:
        mean = exposure * a / (a + b)
        slope = mean * b / (a + b)
        return mean, slope * (a + b + exposure) / (a + b + 1), slope
    mean = exposure * a / b
    return mean, mean * (1 + exposure / b), mean


@inline_kernel
def _is_long(row: Floats) -> bool:
    return len(row) >= length_of(RateRow)


@inline_kernel
def weigh_trial(test: Cusums, i: int, row: Floats, success: float, trial: float) -> None:
    """From `predict`, for one success or trial or both: `weigh`, with no logarithms."""
    key = RateRow(row)
    total, expected = 0.0, trial * (key.current.count + 0.5) / (key.current.exposure + 1)
    if key.current.count > key.current.exposure:  # successes have come before their trials
        success = expected = 0.0
    if _is_long(row) and (key.wander.band or key.dispersion > 1):
        total = _weigh_noisy_trial(test, key, success, expected)
    else:
        for j in range(6):
            extra = _FACTORS[j] - 1
            ratio = (1 + key.cusums[j]) * (1 + extra * success) / (1 + extra * expected)
            test.ratios[j], test.shifts[j] = ratio, _LOG_FACTORS[j]
            total += ratio
    test.totals[i] = total


@inline_kernel
def _weigh_noisy_trial(test: Cusums, key: RateRow, success: float, expected: float) -> float:
    band, total = key.wander.band, 0.0
    upper = expected * (1 + band) / (1 + band * expected)
    lower, log_band = expected / (1 + band * (1 - expected)), math.log1p(band)
    for j in range(6):
        extra = _FACTORS[j] - 1
        gain = (1 + extra * success) / (1 + extra * (upper if j < 3 else lower))
        gain = gain ** (1 / key.dispersion) if key.dispersion > 1 else gain
        test.ratios[j] = (1 + key.cusums[j]) * gain
        test.shifts[j] = _LOG_FACTORS[j] + _SIDES[j] * log_band
        total += test.ratios[j]
    return total


@kernel
def weigh(test: Cusums, i: int, row: Floats, count: float, exposure: float) -> None:
    """From `predict`: write the event's total."""
    key = RateRow(row)
    a, b = jeffreys(key.current, test.binomial)
    excess, total = max(key.dispersion, 1.0), 0.0
    band = math.log1p(key.wander.band) if key.wander.band else 0.0
    mean, variance, slope = _moments(row, exposure, test.binomial)
    deviation = math.sqrt(variance * excess) / slope
    known = deviation < math.inf and key.current.exposure > 0 and key.n >= dispersion.WARM_UP
    gains, shifts = test.ratios, test.shifts  # a loop of fixed length would not vectorise
    for j in range(len(shifts)):
        reach = _DEVIATIONS[j] * deviation if known else math.inf
        shifts[j], gains[j] = _SIDES[j] * band + min(max(_LOG_FACTORS[j], -reach), reach), 0.0
    if known and test.binomial and min(a, b) ** 2 > LARGE**2 * math.exp(shifts[2]):
        for j in range(len(shifts)):
            gains[j] = large_binomial_evidence(a, b, count, exposure, shifts[j])
    elif known and test.binomial:
        for j in range(8 if band else 7):  # with no band, the two edges are one
            gains[j] = gains[7] = binomial_evidence(a, b, count, exposure, shifts[j])
    elif known:
        for j in range(len(shifts)):
            gains[j] = poisson_evidence(a, b, count, exposure, shifts[j])
    # The dispersion is an estimate, and a worse one for a bursty key, so tails are as Student's.
    half_dof = 0.7 * max(key.n, 1.0) / (1 + 4 * dispersion.burstiness(key.dispersion, mean))
    middle, half_gap = (gains[6] + gains[7]) / 2, (gains[6] - gains[7]) / 2
    for j in range(len(shifts)):
        nats = min(max((gains[j] - middle - _SIDES[j] * half_gap) * (1 / excess), -699.0), 1e300)
        if nats > 0:
            nats = min(half_dof * simd.log1p(nats * (1 / half_dof)), 699.0)
        gains[j] = simd.exp(nats)
    for j in range(6):
        test.ratios[j] = min((1 + key.cusums[j]) * gains[j], 1e300)
        total += test.ratios[j]
    test.totals[i] = total


@inline_kernel
def _add(test: Cusums, row: Floats, count: float, exposure: float, keep_recent: float) -> None:
    key = RateRow(row)
    scale(key.recent, keep_recent)
    keep = slowly(test.keep_per_event)  # `ratios` was made before this event's fade
    for j in range(6):
        key.cusums[j] = max(test.ratios[j] - 1, 0.0) * keep
    shift = _change(test, row)
    if shift or key.shift:
        follow(row, shift, count, exposure, test.binomial)
    add(key.total, count, exposure)
    add(key.recent, count, exposure)
    if not shift:  # the event that proves a change is an extreme one, so it is left out
        add(key.current, count, exposure)


@inline_kernel
def learn_trial(test: Cusums, row: Floats, success: float, trial: float) -> None:
    """From `learn`, after `weigh_trial`."""
    key = RateRow(row)
    if _is_long(row):
        if (
            trial == 0
        ):  # a burst of n counts 1 + 3 + ... = n^2, as a compound Poisson's variance has
            key.burst += 1
            span = min(key.total.count + 1, _BURST_SPAN)
            key.dispersion += (2 * key.burst - 1 - key.dispersion) / span
        else:
            key.burst = 0.0
        rate = min((key.current.count + 0.5) / (key.current.exposure + 1), 1.0)
        slope = trial * rate * (1 - rate)
        wander.learn(key.wander, success - trial * rate, slope * max(key.dispersion, 1.0), slope)
    _add(test, row, success, trial, 1 - trial / _RECENT_SPAN)


@kernel
def learn(test: Cusums, row: Floats, count: float, exposure: float, p_value: float) -> None:
    """From `learn`, after `weigh`."""
    key = CountRow(row)
    mean, variance, slope = _moments(row, exposure, test.binomial)
    if key.current.exposure > 0 and 0 < variance < math.inf:
        if key.n >= dispersion.WARM_UP:
            wander.learn(key.wander, count - mean, variance * max(key.dispersion, 1.0), slope)
        dispersion.learn_for_test(key, count - mean, mean, variance, p_value)
    size = exposure if test.binomial else mean if 1 < mean < math.inf else 1.0
    _add(test, row, count, exposure, math.exp(-min(size / _RECENT_SPAN, 700.0)))
    if key.n <= dispersion.REVIEW_AT and exposure > 0:
        dispersion.review_opening(key, count, exposure, test.binomial)
