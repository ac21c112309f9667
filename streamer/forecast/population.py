"""Fit a prior to a pool, by the moments of a random-effects model.

Each key gives a noisy estimate of its own parameter. The spread of the parameters is the spread of
the estimates less their noise, with each key weighted by how little noise it has.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.forecast.pooling import TABLE_KEYS, Pool
from streamer.maths.gaussian import REFERENCE, Nig

_FEWEST_KEYS = 3
_ROUNDS = 8
# Under this, the keys' scales are orders of magnitude apart, and any inverse gamma would swamp the
# variance of the smallest.
_LEAST_ALPHA = 0.25
_KEEP_PER_FOLD = 1 - 1 / 128  # the totals remember about 65,000 entries


class _Sums(NamedTuple):
    """Weighted moments of the estimates: weights w for their mean, and about w^2 for the spread."""

    weight: float
    mean: float
    spread_weight: float
    spread_mean: float
    scatter: float
    noise: float

    def merged(self, other: "_Sums") -> "_Sums":
        weight, spread_weight = self.weight + other.weight, self.spread_weight + other.spread_weight
        share = other.spread_weight / spread_weight if spread_weight else 0.0
        gap = other.spread_mean - self.spread_mean
        return _Sums(
            weight,
            self.mean + (other.mean - self.mean) * (other.weight / weight if weight else 0.0),
            spread_weight,
            self.spread_mean + gap * share,
            self.scatter + other.scatter + self.spread_weight * share * gap * gap,
            self.noise + other.noise,
        )


class Sample(NamedTuple):
    """What the listed keys say of one quantity."""

    estimates: Floats
    sizes: Floats  # an estimate's noise should be `unit_noise` over its size
    noises: Floats  # unbiased estimates of that noise
    informative: Floats | float = 1.0  # from 0 to 1: whether the key says anything of the spread

    def totals(self, variance: float, unit_noise: float) -> _Sums:
        weights = 1 / (1 + unit_noise / variance / self.sizes)
        squares = weights * weights * self.informative
        weight, spread_weight = float(weights.sum()), float(squares.sum())
        mean = float((weights * self.estimates).sum()) / weight if weight else 0.0
        spread_mean = float((squares * self.estimates).sum()) / (spread_weight or 1.0)
        scatter = float((squares * (self.estimates - spread_mean) ** 2).sum())
        noise = float((squares * self.noises).sum())
        return _Sums(weight, mean, spread_weight, spread_mean, scatter, noise)


class Population(NamedTuple):
    """The spread of some quantity across keys."""

    mean: float
    variance: float  # of a new key's parameter, with the doubt about the mean
    weight: float  # the number of exactly known keys that the sample is worth


def _fit(
    pool: Pool, quantity: int, sample: Sample, unit_noise: Callable[[float], float]
) -> Population | None:
    """Solve for the spread and the weights together. A full table joins the totals."""
    stored = pool.totals[quantity]
    earlier = _Sums(*stored.tolist())
    if len(sample.estimates) < _FEWEST_KEYS and earlier.weight == 0:
        return None
    totals = earlier.merged(sample.totals(1.0, 0.0))
    variance = (totals.scatter + totals.noise) / (totals.spread_weight or 1.0)
    variance = variance or unit_noise(totals.mean)
    for _ in range(_ROUNDS):
        variance = min(max(variance, 1e-300), 1e250)
        totals = earlier.merged(sample.totals(variance, unit_noise(totals.mean)))
        if totals.spread_weight < 1e-100:
            return None
        doubt = variance / totals.weight
        spread = (totals.scatter - totals.noise) / totals.spread_weight + doubt
        error = variance * math.sqrt(2 / totals.spread_weight)
        # Keys that look alike may differ by what the sample cannot resolve, so stay above zero.
        variance = (spread + math.hypot(spread, error)) / 2
    if pool.listed == TABLE_KEYS:
        stored[:] = totals
        stored[[0, 2, 4, 5]] *= _KEEP_PER_FOLD
    return Population(totals.mean, max(variance + doubt, 1e-300), totals.weight)


def _table(pool: Pool) -> Floats:
    return pool.table[: int(pool.listed)].T.copy()


def _empty_if_full(pool: Pool) -> None:
    if pool.listed == TABLE_KEYS:
        pool.folded += TABLE_KEYS
        pool.listed = 0


def _fenced(values: Floats, reach: float, slack: Floats | float) -> Floats:
    """Pull in values far outside the middle 80%, so that one wild key does not set the prior."""
    if len(values) <= _FEWEST_KEYS:
        return values
    ordered, outer = np.sort(values), math.ceil(len(values) / 10)
    low, high = ordered[outer], ordered[-1 - outer]
    margin = reach * (high - low + slack)
    fenced: Floats = np.clip(values, low - margin, high + margin)
    return fenced


def refit_beta(shared: Floats) -> None:
    """Entries are (successes, trials, 0), and the prior is (alpha, beta)."""
    pool = Pool(shared)
    table = _table(pool)
    successes, trials, _ = table[:, table[1] >= 1]
    rates = np.minimum(successes / trials, 1)
    noises = rates * (1 - rates) / np.maximum(trials - 1, 1e-9)
    floor = 0.5 / (trials.sum() + pool.folded + 1)  # for when every outcome has been the same

    def unit_noise(mean: float) -> float:
        return float(max(mean * (1 - mean), floor))

    if found := _fit(pool, 0, Sample(rates, trials, noises, 1 - 1 / trials), unit_noise):
        noise = unit_noise(found.mean)
        worth = found.weight * max(noise / found.variance, 1)  # in trials
        mean = min((found.mean * worth + 0.5) / (worth + 1), 1 - 1e-15)
        strength = min(max(noise / found.variance - 1, 1), 1e15)
        pool.prior[:2] = mean * strength, (1 - mean) * strength
    _empty_if_full(pool)


def refit_gamma(shared: Floats) -> None:
    """Entries are (count, exposure, 0), and the prior is (shape, rate)."""
    pool = Pool(shared)
    table = _table(pool)
    counts, exposures, _ = table[:, table[1] >= 1e-100]
    rates = _fenced(counts / exposures, 100, 1 / exposures)
    found = _fit(pool, 0, Sample(rates, exposures, rates / exposures), lambda mean: mean)
    if found and found.mean > 0:
        shape = min(max(found.mean**2 / found.variance, 0.05), 1e15)
        pool.prior[:2] = shape, shape / found.mean
    _empty_if_full(pool)


def refit_normal(shared: Floats) -> None:
    """Entries are (weight, mean, scatter), and the prior is a `Nig`.

    The variances are pooled on the log scale, where their noise is known exactly.
    """
    pool = Pool(shared)
    from scipy.special import digamma, zeta  # a run without pooling does not wait for scipy

    weights, means, scatters = _table(pool)
    varied = (weights >= 1.5) & (scatters > 1e-300)
    halves = (weights[varied] - 1) / 2
    logs = _fenced(np.log(scatters[varied] / 2) - digamma(halves), 3, 1.0)
    noises = zeta(2, halves)
    if variances := _fit(pool, 0, Sample(logs, 1 / noises, noises), lambda _: 1.0):
        alpha = 0.5 + 1 / variances.variance  # Newton's method on 1 / trigamma, which is convex
        for _ in range(_ROUNDS):
            trigamma = zeta(2, alpha)
            alpha -= trigamma * (1 - trigamma / variances.variance) / (2 * zeta(3, alpha))
        typical = max(math.exp(variances.mean + digamma(alpha)) / alpha, 1e-300)
        sample = Sample(_fenced(means, 3, math.sqrt(typical)), weights, typical / weights)
        if centres := _fit(pool, 1, sample, lambda _: typical):
            kappa = max(typical / centres.variance, 1e-100)
            fitted = Nig(centres.mean, kappa, alpha, alpha * typical)
            pool.prior[:4] = fitted if alpha >= _LEAST_ALPHA else REFERENCE
    _empty_if_full(pool)
