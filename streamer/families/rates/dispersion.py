"""Counts that vary more than a Poisson's or a binomial's: the quasi-likelihood treatment.

The dispersion is the mean squared Pearson residual. The test for changes keeps a moving one, about
the rate since the last change. The predictive's is about the posterior's mean, over the last two of
a series of epochs that double in length, so that a bad start is soon forgotten altogether.
"""

import math

from streamer.columns import Floats
from streamer.families.rates.row import CountRow, add
from streamer.jit import inline_kernel, kernel
from streamer.maths import counts, recalibration
from streamer.maths.counts import Counts

WARM_UP = 5  # events, which are not clipped, as there is nothing yet to clip them by

_SPAN = 256.0  # events
_FIRST_EPOCH, _LONGEST_EPOCH = 4.0, 1024.0  # events; the longest holds several rare bursts
_CLIP = 9.0  # an incident is not the key's usual noise, so no event counts for more than 3 sigma
_FORESEEN, _FORESEEN_CLIP = 1e-3, 10.0  # but a burst with such a p-value is, and counts for more
_SIGNIFICANT = 3.0  # sigma: so Poisson counts get the exact law, but for 1 event in 700
REVIEW_AT = 16  # events, enough to tell whether one of the warm-up's was a spike
_FEWEST_COUNTS = 2.0  # a law that rests on fewer is too skewed for its residuals to be tested
_LARGEST_SQUARE = 1e100  # so that sums and products of them stay finite
_SPIKE = 4.0  # times the clip: 6 sigma


@inline_kernel
def burstiness(dispersion: float, mean: float) -> float:
    """Return the squared relative spread of the rate itself, from one event to the next."""
    return max(dispersion - 1, 0.0) / max(1.0, mean)


@inline_kernel
def _limit(dispersion: float, mean: float) -> float:
    return _CLIP * max(dispersion, 1.0) * (1 + 2 * burstiness(dispersion, mean))


@inline_kernel
def learn_for_test(
    key: CountRow, residual: float, mean: float, variance: float, p_value: float
) -> None:
    limit = _limit(key.dispersion, mean) * (_FORESEEN_CLIP if p_value > _FORESEEN else 1.0)
    # After an empty first window it would be huge; variance / mean is about the step.
    limit = limit if key.n >= WARM_UP else 4 * abs(residual)
    if key.n > 0:
        key.dispersion += (min(residual**2 / variance, limit) - key.dispersion) / min(key.n, _SPAN)


@kernel
def review_opening(key: CountRow, count: float, exposure: float, binomial: bool) -> None:
    """Take a spike in the warm-up back out of the test's rate and dispersion, once that shows."""
    opening, peak, rest = key.opening, key.opening.peak, key.opening.rest
    if key.n < WARM_UP and count * peak.exposure >= peak.count * exposure:
        peak.count, peak.exposure, count, exposure = count, exposure, peak.count, peak.exposure
    if exposure > 0:
        add(rest, count, exposure)
        opening.squares += count * count / exposure
    if key.n == REVIEW_AT and not key.shift and rest.exposure > 0:
        rate = (rest.count + 0.5) / (rest.exposure + binomial)
        variance = rate * (1 - rate * binomial)
        dispersion = (opening.squares - rest.count**2 / rest.exposure) / variance / (key.n - 1)
        square = (peak.count - rate * peak.exposure) ** 2 / (variance * peak.exposure)
        if square > _SPIKE * _limit(dispersion, rate * rest.exposure / key.n):
            key.current.count, key.current.exposure = rest.count, rest.exposure
            key.dispersion, key.cusums[:] = dispersion, 0.0


@inline_kernel
def _moments(law: Counts) -> tuple[float, float]:
    a, b, n = law
    if n == math.inf:
        return a / b, a / b * (1 + 1 / b)
    mean = n * a / (a + b)
    return mean, mean * b / (a + b) * (a + b + n) / (a + b + 1)


@inline_kernel
def widened(key: CountRow, law: Counts) -> Counts:
    """Return the law of the same kind and mean that has the key's measured variance.

    That is the law itself, unless a chi-squared test (Wilson and Hilferty's form) rejects it.
    """
    a, b, n = law
    squares, events = key.older.count + key.newer.count, key.older.exposure + key.newer.exposure
    if squares <= events + _SIGNIFICANT * math.sqrt(events) or n <= 1:  # a quick first test
        return law
    mean, misfit = _moments(law)[0], squares / events
    rarer = mean if n == math.inf else min(mean, n - mean)  # whose squares are the noisier
    spread = (2 + 1 / rarer) / (9 * events)
    if not misfit > (1 + _SIGNIFICANT * math.sqrt(spread) - min(spread, 0.25)) ** 3:
        return law
    # More for doubt about the estimate, as a Student-t's quantile at 0.001 is to a Normal's.
    factor = misfit * (1 + 6 / events)
    if n == math.inf:
        rate = 1 / (factor * (1 + 1 / b) - 1)
        return Counts(mean * rate, rate, n) if min(rate, mean * rate) > 1e-100 else law
    ratio = factor * (a + b + n) / (a + b + 1)  # to a binomial's variance, which cannot reach n
    strength = max((n - ratio) / (ratio - 1), min(a + b, 1.0))
    return Counts(a / (a + b) * strength, b / (a + b) * strength, n)


@inline_kernel
def score(row: Floats, law: Counts, count: float) -> tuple[float, float, float]:
    """Return a count's log mass, its p-value, and the law's own p-value, which `learn` takes."""
    key = CountRow(row)
    wide = widened(key, law)
    log_mass, own = counts.score(wide, count)
    guessed = 1.0 * (wide.b != law.b)  # its variance was measured, but its tail only assumed
    return log_mass, recalibration.recalibrated(key.unforeseen, own, key.n, guessed), own


@inline_kernel
def learn(row: Floats, law: Counts, count: float, own_p_value: float) -> None:
    key, (mean, variance) = CountRow(row), _moments(law)
    square, older, newer = (count - mean) ** 2 / variance, key.older, key.newer
    if older.exposure:
        recalibration.learn(key.unforeseen, own_p_value, key.n)
        if square > _CLIP and not recalibration.is_habit(key.unforeseen):
            misfit = (older.count + newer.count) / (older.exposure + newer.exposure)
            square = min(square, _limit(misfit, mean))
    known = law.a if law.n == math.inf else min(law.a, law.b)
    if key.n > 0 and known > _FEWEST_COUNTS and square < _LARGEST_SQUARE:
        add(newer, square, 1.0)
    if newer.exposure >= min(max(2 * older.exposure, _FIRST_EPOCH), _LONGEST_EPOCH):
        older.count, older.exposure = newer.count, newer.exposure
        newer.count = newer.exposure = 0.0


@kernel
def predictive(row: Floats, law: Counts) -> Counts:
    """`widened`, for queries."""
    return widened(CountRow(row), law)
