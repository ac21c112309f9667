"""Alerts on a change of rate, once for each episode, for `beta` and `poisson`.

Six CUSUMs weigh each event under a rate shifted up or down by a little, some or a lot, against the
rate since the last change. Both sides are predictive distributions, so doubt about that rate is
counted. Their mean opens an episode, which ends when the usual rate is back or is long gone.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Bools, Floats
from streamer.families.rates.row import (
    COUNT,
    CURRENT,
    DISPERSION,
    EVIDENCE,
    LENGTH,
    OUTGROWN,
    QUIET_LENGTH,
    RECENT,
    RETURN,
    SHIFT,
    USUAL,
    slowly,
)
from streamer.forecast.loop import Forgetting
from streamer.forecast.numeric import on_side, side_of
from streamer.forecast.settings import Settings
from streamer.jit import inline_kernel, kernel
from streamer.maths import simd
from streamer.maths.special import log_rising
from streamer.state.rows import N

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


class Watch(NamedTuple):
    """The alert settings, outputs and scratch of one batch."""

    binomial: bool  # else Poisson
    threshold: float
    side: float
    keep_per_event: float
    alert: Bools
    score: Floats
    ratios: Floats  # the six CUSUMs with the present event
    shifts: Floats

    @staticmethod
    def of(settings: Settings, forgetting: Forgetting, size: int, binomial: bool) -> "Watch":
        keep, side = forgetting.keep_per_event, side_of(settings)
        threshold = min(10 / settings.alert_below, 1e80)
        alert, score = np.empty(size, np.bool_), np.empty(size)
        return Watch(binomial, threshold, side, keep, alert, score, *np.empty((2, len(_FACTORS))))


@inline_kernel
def _proves(watch: Watch, row: Floats, total: float) -> bool:
    return total >= 6 * watch.threshold * (_FURTHER_EVIDENCE if row[SHIFT] else 1.0)


@inline_kernel
def length_for_trial(watch: Watch, row: Floats) -> int:
    """From `room`. One trial multiplies no CUSUM by more than the largest factor."""
    total = 6.0
    if len(row) >= QUIET_LENGTH:
        for field in range(EVIDENCE, SHIFT):
            total += row[field]
    return QUIET_LENGTH if total * (_FACTORS[2] + 1) < 6 * watch.threshold else LENGTH


@inline_kernel
def _change(watch: Watch, row: Floats) -> float:
    """Return the shift that the evidence has proved, or 0."""
    total, best = 0.0, 0
    for j in range(6):
        total += watch.ratios[j]
    if not _proves(watch, row, total):
        return 0.0
    for j in range(6):
        if watch.ratios[j] >= watch.ratios[best]:
            best = j
    return float(watch.shifts[best])


@inline_kernel
def _opens(row: Floats, shift: float, exposure: float) -> bool:
    settled = row[CURRENT + 1] > _SETTLED * exposure
    return bool(row[SHIFT] == 0 or (shift * row[SHIFT] > 0 and settled))


@inline_kernel
def _write(watch: Watch, i: int, row: Floats, total: float, exposure: float) -> None:
    watch.score[i] = math.log(total / 6) * (1 / math.log(10)) if total > 6 else 0.0
    watch.alert[i] = False
    if _proves(watch, row, total):
        shift = _change(watch, row)
        watch.alert[i] = _opens(row, shift, exposure) and on_side(watch.side, shift)


@inline_kernel
def _jeffreys(row: Floats, at: int, binomial: bool) -> tuple[float, float]:
    """Return the parameters of the Beta or Gamma for the count and exposure at this place."""
    count, exposure = row[at], row[at + 1]
    return count + 0.5, max(exposure - count, 0.0) + 0.5 if binomial else exposure


@inline_kernel
def _moments(row: Floats, exposure: float, binomial: bool) -> tuple[float, float, float]:
    """Return the next count's mean and variance, and that mean's slope against a shift."""
    a, b = _jeffreys(row, CURRENT, binomial)
    if binomial:
        mean = exposure * a / (a + b)
        slope = mean * b / (a + b)
        return mean, slope * (a + b + exposure) / (a + b + 1), slope
    mean = exposure * a / b
    return mean, mean * (1 + exposure / b), mean


@inline_kernel
def _burstiness(row: Floats, mean: float) -> float:
    """Return the squared relative spread of the rate itself, from one event to the next."""
    return float(max(row[DISPERSION] - 1, 0.0) / max(1.0, mean))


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
def weigh_trial(watch: Watch, i: int, row: Floats, success: float, trial: float) -> None:
    """From `predict`, for one success or trial or both: `weigh`, with no logarithms."""
    total, expected = 0.0, trial * (row[CURRENT] + 0.5) / (row[CURRENT + 1] + 1)
    if row[CURRENT] > row[CURRENT + 1]:  # successes have come before their trials
        success = expected = 0.0
    for j in range(6):
        extra = _FACTORS[j] - 1
        ratio = (1 + row[EVIDENCE + j]) * (1 + extra * success) / (1 + extra * expected)
        watch.ratios[j], watch.shifts[j] = ratio, _LOG_FACTORS[j]
        total += ratio
    _write(watch, i, row, total, 1.0)


@kernel
def weigh(watch: Watch, i: int, row: Floats, count: float, exposure: float) -> None:
    """From `predict`: write the event's score and alert."""
    a, b = _jeffreys(row, CURRENT, watch.binomial)
    dispersion, total = max(row[DISPERSION], 1.0), 0.0
    mean, variance, slope = _moments(row, exposure, watch.binomial)
    deviation = math.sqrt(variance * dispersion) / slope
    known = deviation < math.inf and row[CURRENT + 1] > 0 and row[N] >= _DISPERSION_WARM_UP
    evidence, shifts = watch.ratios, watch.shifts  # a loop of fixed length would not vectorise
    for j in range(len(shifts)):
        reach = _DEVIATIONS[j] * deviation if known else math.inf
        shifts[j], evidence[j] = min(max(_LOG_FACTORS[j], -reach), reach), 0.0
    if known and watch.binomial:
        unshifted = _binomial_evidence(a, b, count, exposure, 0.0)
        for j in range(6):
            evidence[j] = _binomial_evidence(a, b, count, exposure, shifts[j]) - unshifted
    elif known:
        for j in range(len(shifts)):
            evidence[j] = _poisson_evidence(a, b, count, exposure, shifts[j])
    # The dispersion is an estimate, and a worse one for a bursty key, so tails are as Student's.
    half_dof = 0.7 * max(row[N], 1.0) / (1 + 4 * _burstiness(row, mean))
    for j in range(len(shifts)):
        nats = min(max(evidence[j] / dispersion, -699.0), 1e300)
        if nats > 0:
            nats = min(half_dof * simd.log1p(nats / half_dof), 699.0)
        evidence[j] = simd.exp(nats)
    for j in range(6):
        watch.ratios[j] = min((1 + row[EVIDENCE + j]) * evidence[j], 1e300)
        total += watch.ratios[j]
    _write(watch, i, row, total, exposure)


@inline_kernel
def _evidence_of_return(row: Floats, count: float, exposure: float, binomial: bool) -> float:
    """Return how much likelier the event is at the usual rate than at the episode's, in nats."""
    a, b = _jeffreys(row, USUAL, binomial)
    current_a, current_b = _jeffreys(row, CURRENT, binomial)
    shift, seen = row[SHIFT], math.log(current_a / current_b * (b / a))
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
def _follow_episode(
    row: Floats, shift: float, count: float, exposure: float, binomial: bool
) -> None:
    """Open, carry on or end an episode. `shift` is the change just proved, or 0."""
    if row[SHIFT] == 0:
        row[USUAL], row[USUAL + 1] = row[CURRENT], row[CURRENT + 1]
        row[SHIFT], row[RETURN] = shift, 0.0
    elif row[USUAL + 1] > 0:
        evidence = _evidence_of_return(row, count, exposure, binomial)
        row[RETURN] = max(row[RETURN] + evidence / max(row[DISPERSION], 1.0), 0.0)
        if shift * row[SHIFT] < 0:  # a proved move back is half the case
            row[RETURN] += _RETURN_EVIDENCE / 2
    returned = row[RETURN] > _RETURN_EVIDENCE
    if returned:
        row[CURRENT], row[CURRENT + 1] = row[USUAL], row[USUAL + 1]
    elif shift:
        row[CURRENT] = row[CURRENT + 1] = 0.0
    if returned or shift:
        for field in range(EVIDENCE, SHIFT):
            row[field] = 0.0
    if returned or row[CURRENT + 1] > OUTGROWN * row[USUAL + 1]:
        row[SHIFT] = 0.0


@inline_kernel
def _add(watch: Watch, row: Floats, count: float, exposure: float, keep_recent: float) -> None:
    row[RECENT] *= keep_recent
    row[RECENT + 1] *= keep_recent
    keep = slowly(watch.keep_per_event)  # `ratios` was made before this event's fade
    for j in range(6):
        row[EVIDENCE + j] = max(watch.ratios[j] - 1, 0.0) * keep
    shift = _change(watch, row)
    if shift or row[SHIFT]:
        _follow_episode(row, shift, count, exposure, watch.binomial)
    # The event that proves a change is an extreme one, so the new rate is learned without it.
    for field in range(COUNT, CURRENT if shift else EVIDENCE, 2):
        row[field] += count
        row[field + 1] += exposure


@inline_kernel
def learn_trial(watch: Watch, row: Floats, success: float, trial: float) -> None:
    """From `learn`, after `weigh_trial`."""
    _add(watch, row, success, trial, 1 - trial / _RECENT_SPAN)


@kernel
def learn(watch: Watch, row: Floats, count: float, exposure: float) -> None:
    """From `learn`, after `weigh`."""
    mean, variance, _ = _moments(row, exposure, watch.binomial)
    square = (count - mean) ** 2 / variance
    if row[N] > 0 and row[CURRENT + 1] > 0 and square < math.inf:
        if row[N] >= _DISPERSION_WARM_UP:  # an incident is not the key's usual noise
            square = min(square, 9 * max(row[DISPERSION], 1.0) * (1 + 2 * _burstiness(row, mean)))
        else:  # after an empty first window it would be huge; variance / mean is about the step
            square = min(square, 4 * abs(count - mean))
        row[DISPERSION] += (square - row[DISPERSION]) / min(row[N], _DISPERSION_SPAN)
    size = exposure if watch.binomial else mean if 1 < mean < math.inf else 1.0
    _add(watch, row, count, exposure, math.exp(-size / _RECENT_SPAN))
