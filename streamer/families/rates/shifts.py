"""A shift of the rate: how well one explains a count, and following one that has been proved."""

import math
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.detect.evidence import RECOVERED_NOW, SCORE_PER_NAT, STILL_AWAY
from streamer.detect.trace import BAND
from streamer.detect.tracing import Glimpse
from streamer.detect.transitions import QUIET
from streamer.families.rates import wander
from streamer.families.rates.row import OUTGROWN, Rate, RateRow
from streamer.jit import inline_kernel, kernel
from streamer.maths import simd
from streamer.maths.special import log_rising
from streamer.state.layout import length_of

LARGEST_FACTOR = 20.0  # that a CUSUM tries

LARGE = 4.0  # from here on, three terms of Stirling's series are good to 1e-7
_RETURN_EVIDENCE = 10.0  # nats
_SURE = 4.0  # sigma, by which a departure must pass `min_change`, as it is tested at every event


@inline_kernel
def jeffreys(rate: Rate, binomial: bool) -> tuple[float, float]:
    """Return the parameters of the Beta or Gamma for a count and its exposure."""
    count, exposure = rate.count, rate.exposure
    return count + 0.5, max(exposure - count, 0.0) + 0.5 if binomial else exposure


@kernel
def binomial_evidence(a: float, b: float, count: float, trials: float, shift: float) -> float:
    """Return the count's log probability if the odds have shifted, less a constant."""
    root, failures = math.exp(shift / 2), max(trials - count, 0.0)
    a, b = a * root, b / root
    return log_rising(a, count) + log_rising(b, failures) - log_rising(a + b, trials)


@inline_kernel
def _large_rising(a: float, k: float) -> float:
    """`log_rising` plus k, for a LARGE a."""
    before, after = 1 / a, 1 / (a + k)
    errors = after * (1 / 12 - after**2 * (1 / 360 - after**2 * (1 / 1260)))
    errors -= before * (1 / 12 - before**2 * (1 / 360 - before**2 * (1 / 1260)))
    return (a - 0.5) * simd.log1p(k * before) + k * simd.log(a + k) + errors


@inline_kernel
def large_binomial_evidence(a: float, b: float, count: float, trials: float, shift: float) -> float:
    """`binomial_evidence` in plain arithmetic, which vectorises, if a and b stay LARGE."""
    root, failures = simd.exp(shift / 2), max(trials - count, 0.0)
    a, b = a * root, b / root
    return _large_rising(a, count) + _large_rising(b, failures) - _large_rising(a + b, trials)


@inline_kernel
def poisson_evidence(a: float, b: float, count: float, exposure: float, shift: float) -> float:
    """Return how much likelier the count is, in nats, if the rate has shifted."""
    return count * shift - (a + count) * simd.log1p(simd.expm1(shift) * exposure / (b + exposure))


@kernel
def is_past(
    binomial: bool, key: RateRow, count: float, exposure: float, edge: float, side: float
) -> bool:
    """Whether a count is surely past a rate, on the scale that makes its variance 1."""
    if not (exposure > 0 and 0 <= edge <= (1.0 if binomial else math.inf)):
        return False
    seen, limit = math.sqrt(count / exposure), math.sqrt(edge)
    gap = math.asin(min(seen, 1.0)) - math.asin(limit) if binomial else seen - limit
    return bool(2 * gap * np.sign(side) * math.sqrt(exposure / max(key.dispersion, 1.0)) > _SURE)


@inline_kernel
def _evidence_of_return(row: Floats, count: float, exposure: float, binomial: bool) -> float:
    """Return how much likelier the event is at the usual rate than at the episode's, in nats."""
    key = RateRow(row)
    a, b = jeffreys(key.usual, binomial)
    current_a, current_b = jeffreys(key.current, binomial)
    shift, seen = key.shift, math.log(current_a / current_b * (b / a))
    single = binomial and exposure <= 1
    if seen / shift > 0.2:  # while the change shows, its size is a better guide than the factor
        largest = max(abs(shift), math.log(LARGEST_FACTOR) * single)
        shift = math.copysign(min(abs(seen), largest), shift)
    if single:
        return float(exposure * math.log1p(math.expm1(shift) * a / (a + b)) - count * shift)
    if binomial:
        unshifted = binomial_evidence(a, b, count, exposure, 0.0)
        return unshifted - binomial_evidence(a, b, count, exposure, shift)
    return -poisson_evidence(a, b, count, exposure, shift)


@kernel
def follow(row: Floats, shift: float, count: float, exposure: float, binomial: bool) -> None:
    """Leave the usual rate, stay away or return. `shift` is the change just proved, or 0."""
    key = RateRow(row)
    if key.shift == 0:
        key.usual.count, key.usual.exposure = key.current.count, key.current.exposure
        key.shift, key.returning, key.announced = shift, 0.0, 0.0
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
        wander.restart(key.wander)
    key.announced = key.announced or key.phase != QUIET
    # A shift outlives an episode that is accepted, so that a late recovery does not alert either.
    if returned or key.current.exposure > OUTGROWN * key.usual.exposure:
        key.shift = 0.0


@inline_kernel
def calm(call: Any, i: int, row: Floats) -> float:
    key = RateRow(row)
    return STILL_AWAY if key.shift else RECOVERED_NOW


@inline_kernel
def support(row: Floats, count: float, exposure: float, binomial: bool) -> tuple[float, float]:
    """For `backing`. The CUSUMs start again at a proof, so the evidence goes on growing here."""
    key = RateRow(row)
    if key.shift == 0 or not key.usual.exposure > 0:
        return 0.0, 0.0
    nats = -_evidence_of_return(row, count, exposure, binomial) / max(key.dispersion, 1.0)
    return nats * SCORE_PER_NAT if math.isfinite(nats) else 0.0, 0.0


@inline_kernel
def seen(row: Floats, count: float, exposure: float, binomial: bool) -> Glimpse:
    """For `glimpse`. One trial shows no rate, so the recent ones stand for it."""
    key = RateRow(row)
    if binomial and exposure <= 1:
        count, exposure = key.recent.count + count, key.recent.exposure + exposure
    a, b = jeffreys(key.usual if key.shift else key.current, binomial)
    usual = a / (a + b) if binomial else a / b if b > 0 else math.nan
    excess = max(key.dispersion, 1.0) if len(row) >= length_of(RateRow) else 1.0
    # On the scale of square roots the variance is the same at any rate.
    root, reach = math.sqrt(usual), BAND / 2 * math.sqrt(excess * (1 - usual * binomial) / exposure)
    upper = min((root + reach) ** 2, 1.0 if binomial else math.inf)
    return count / exposure, usual, max(root - reach, 0.0) ** 2, upper
