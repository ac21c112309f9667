import math

import mpmath
import numpy as np
import pytest
from scipy import stats

from streamer.maths import counts
from streamer.maths.counts import Counts
from tests.seeds import numpy_rng


def brute_p_value(log_masses, k):
    return np.exp(log_masses[log_masses <= log_masses[k] + 1e-10]).sum()


def probes(random, masses):
    """Likely counts, unlikely ones and both ends."""
    likely = random.choice(len(masses), 3, p=masses / masses.sum())
    return [0, len(masses) - 1, *likely, *random.integers(len(masses), size=3)]


def test_beta_binomial_equals_enumeration():
    random = numpy_rng(1)
    for _ in range(300):
        a, b = 10 ** random.uniform(-1.5, random.choice([0.3, 2, 5]), 2)
        n = int(10 ** random.uniform(0, 4.5))
        law = Counts(a, b, float(n))
        log_masses = stats.betabinom.logpmf(np.arange(n + 1), n, a, b)
        for k in probes(random, np.exp(log_masses)):
            log_mass, p_value = counts.score(law, float(k))
            assert log_mass == pytest.approx(log_masses[k], rel=1e-9, abs=1e-8)
            assert p_value == pytest.approx(brute_p_value(log_masses, k), rel=1e-7, abs=1e-300)
            below = np.exp(log_masses[: k + 1]).sum()
            assert counts.cdf(law, float(k)) == pytest.approx(below, abs=1e-7)


def test_negative_binomial_equals_enumeration():
    random = numpy_rng(2)
    for _ in range(200):
        a = 10 ** random.uniform(-1, 5)
        b = max(a / 10 ** random.uniform(-3, 4), 0.02)
        law, oracle = Counts(a, b, math.inf), stats.nbinom(a, b / (b + 1))
        log_masses = oracle.logpmf(np.arange(int(oracle.mean() + 60 * oracle.std() + 200 / b + 99)))
        for k in probes(random, np.exp(log_masses[: len(log_masses) // 2])):
            log_mass, p_value = counts.score(law, float(k))
            assert log_mass == pytest.approx(log_masses[k], rel=1e-7, abs=1e-8)
            assert p_value == pytest.approx(brute_p_value(log_masses, k), rel=1e-6, abs=1e-300)
            assert counts.cdf(law, float(k)) == pytest.approx(oracle.cdf(k), abs=1e-7)
        assert counts.quantile(law, 0.9) == oracle.ppf(0.9)


def test_counts_near_a_million_equal_enumeration():
    law, near = Counts(3e7 + 0.5, 30.0, math.inf), np.arange(980_000, 1_020_000)
    log_masses = np.log(stats.nbinom.pmf(near, law.a, law.b / (law.b + 1)))
    for offset in (-9000, -2500, -150, -26, -3, 2, 26, 150, 2500, 9000):
        expected = brute_p_value(log_masses, 20_000 + offset)
        assert counts.score(law, 1e6 + offset)[1] == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("n", [1.0, 50.0, 1e4, 1e9])
def test_every_count_is_as_likely_under_a_flat_prior(n):
    for k in {0.0, 1.0, n // 3, n}:
        assert counts.score(Counts(1.0, 1.0, n), k) == pytest.approx((-math.log1p(n), 1.0))


def test_a_mirrored_count_is_a_tie():
    for n, k in [(10, 3), (11, 5), (5000, 2300)]:
        expected = 2 * stats.betabinom.cdf(k, n, 600, 600)
        assert counts.score(Counts(600.0, 600.0, float(n)), float(k))[1] == pytest.approx(expected)


@mpmath.workdps(50)
def test_a_billion_trials():
    a, b, n = 3e8, 7e8, 1e9
    spread = math.sqrt(2 * n * 0.21)
    for z in [-20, -3, 0.5, 6]:
        k = float(round(3e8 + z * spread))
        exact = mpmath.binomial(n, k) * mpmath.beta(a + k, b + n - k) / mpmath.beta(a, b)
        log_mass, p_value = counts.score(Counts(a, b, n), k)
        assert log_mass == pytest.approx(float(mpmath.log(exact)), abs=1e-9)
        near = np.arange(3e8 - 30 * int(spread), 3e8 + 30 * int(spread))
        steps = np.log((a + near) * (n - near) / ((near + 1) * (b + n - near - 1)))
        log_masses = np.concatenate([[0], np.cumsum(steps)])
        log_masses += float(mpmath.log(exact)) - log_masses[int(k - near[0])]
        assert p_value == pytest.approx(
            brute_p_value(log_masses, int(k - near[0])), rel=1e-6, abs=0
        )


def test_extreme_laws_give_a_probability():
    random = numpy_rng(3)
    for _ in range(4000):
        a, b = 10 ** random.uniform(*random.choice([(-100, 100), (-2, 17)]), 2)
        n = random.choice([np.floor(10 ** random.uniform(0, 15.9)), math.inf])
        mean = a / b if n == math.inf else n * a / (a + b)
        k = np.floor(min(mean * random.choice([0, 0.5, 1, 1 + 1e-7, 1e9]), n, counts.LARGEST_COUNT))
        log_mass, p_value = counts.score(Counts(a, b, n), k)
        assert -math.inf < log_mass <= 0, (a, b, n, k)
        assert math.exp(log_mass) * 0.999 <= p_value <= 1, (a, b, n, k)
