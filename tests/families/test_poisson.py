import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from testbed.driving import Driver
from tests.seeds import likely_counts, numpy_rng


def test_posterior_and_predictive():
    model = Driver("poisson", exposure="hours", prior={"shape": 2, "rate": 1})
    predictions = model.feed([[3, 2], [0, 0.5], [11, 4]])
    assert predictions["predicted"] == approx([4, 5 / 6, 20 / 3.5])
    assert predictions["log_prob"][2] == approx(stats.nbinom.logpmf(11, 5, 3.5 / 7.5))
    answer = model.describe()
    assert answer["posterior"] == {"shape": 16, "rate": 7.5}
    assert (answer["mle"], answer["map"], answer["mean"]) == approx((14 / 6.5, 2, 16 / 7.5))
    assert answer["interval"] == approx(stats.gamma.interval(0.95, 16, scale=1 / 7.5))
    assert answer["predictive_interval"] == list(stats.nbinom.interval(0.95, 16, 7.5 / 8.5))
    below = model.family.cdf(model.row(), model.arena.shared, np.array([4.0, 3]))
    assert below == approx(stats.nbinom.cdf(4, 16, 7.5 / 10.5))


def test_the_default_prior_has_no_unit():
    counts = numpy_rng().poisson(4, 50)
    seconds, years = (
        Driver("poisson", exposure="e").feed([[count, unit] for count in counts])["p_value"]
        for unit in (1, 3e-8)
    )
    assert math.isnan(seconds[0]) and seconds[1:] == approx(years[1:])


def test_a_key_that_has_forgotten_everything_says_so():
    predictions = Driver("poisson", half_life="1m").feed([4] * 9, times=1e9 + 3600 * np.arange(9))
    assert np.isnan(predictions["predicted"]).all() and not predictions["alert"].any()


def test_p_values_are_calibrated():
    counts = numpy_rng().poisson(5000, 40_000)
    p_values = Driver("poisson").feed(counts, np.arange(40_000) % 4000)["p_value"][4000:]
    assert (p_values < 0.05).sum() in likely_counts(len(p_values), 0.05)


@pytest.mark.parametrize("mean", [0.2, 5, 1e4])
def test_poisson_counts_keep_the_exact_law(mean):
    counts = numpy_rng().poisson(mean, (500, 300))
    seen = Driver("poisson").feed(counts.ravel(), np.repeat(np.arange(500), 300))["log_prob"]
    exact = stats.nbinom.logpmf(counts[:, -1], counts[:, :-1].sum(axis=1) + 0.5, 299 / 300)
    # A 3-sigma test rejects one key in 700, or a few times as many where counts are rare.
    assert (~np.isclose(seen[299::300], exact)).sum() < likely_counts(500, 0.005).stop


NOISY_RATES = {
    "a little": (lambda random, size: random.gamma(200, 0.5, size), 1.3),
    "a lot": (lambda random, size: random.gamma(10, 100, size), 1.3),
    "mostly idle": (lambda random, size: random.gamma(0.25, 20, size), 1.3),
    "log-normal": (lambda random, size: 10 * random.lognormal(size=size), 4),
    "bursts": (lambda random, size: np.where(random.random(size) < 0.02, 50, 2), 4),
}


@pytest.mark.parametrize("name", NOISY_RATES)
def test_p_values_allow_for_overdispersion(name):
    """A rate that is Gamma makes the widened law the true one. Others it only resembles."""
    random, (rates, excess) = numpy_rng(), NOISY_RATES[name]
    seen = Driver("poisson").feed(random.poisson(rates(random, 150_000)), np.arange(150_000) % 50)
    p_values = seen["p_value"][seen["n"] >= 500]
    for level in (0.01, 0.001):
        assert (p_values < level).sum() < likely_counts(len(p_values), excess * level).stop
    assert (p_values < 0.05).mean() > 0.015


@pytest.mark.parametrize("family", ["poisson", "beta"])
def test_the_widened_law_has_the_counts_variance_in_every_answer(family):
    random = numpy_rng()
    counts = random.binomial(1000, random.beta(10, 90, 1000))
    model = Driver(family, **{"exposure" if family == "poisson" else "trials": "n"})
    model.feed(np.c_[counts, np.full(1000, 1000)])
    masses = np.exp(model.peek([[k, 1000] for k in range(1001)])["log_prob"])
    measured = np.mean((counts[253:] - counts.mean()) ** 2)  # the last two epochs
    assert masses @ (np.arange(1001) - counts.mean()) ** 2 == approx(measured, rel=0.06)
    below = model.family.cdf(model.row(), model.arena.shared, np.array([130.0, 1000]))
    assert below == approx(masses[:131].sum())


@pytest.mark.parametrize(("place", "odd"), [(0, 0), (1, 1000), (1000, 1000)])
def test_one_odd_count_puts_no_floor_under_later_p_values(place, odd):
    model = Driver("poisson")
    model.feed(np.insert([91, 109] * 550, place, odd))
    assert model.peek([200])["p_value"][0] < 1e-12


def test_impossible_counts_and_exposures_are_rejected():
    events = [[-1, 1], [0.5, 1], [2.0**64, 1], [1, 0], [0, -1], [0, 0], [1e15, 1e-9]]
    reasons = Driver("poisson", exposure="e").rejects(events)
    assert [bool(reason) for reason in reasons] == [True] * 5 + [False] * 2


def test_extremes_leave_everything_finite():
    random = numpy_rng()
    events = np.column_stack(
        [random.choice([0, 1, 10, 9e15], 3000), random.choice([1e-100, 1, 1e100], 3000)]
    )
    for prior in (None, "pooled"):
        model = Driver("poisson", exposure="e", prior=prior)
        predictions = model.feed(events, random.integers(200, size=3000))
        for name in ("predicted", "log_prob", "p_value", "score"):
            assert np.isfinite(predictions[name][predictions["n"] > 0]).all(), name
        assert np.isfinite(model.rows().data).all() and np.isfinite(model.arena.shared).all()
