import math

import numpy as np
from pytest import approx
from scipy import stats

from testbed.driving import Driver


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
    counts = np.random.default_rng(0).poisson(4, 50)
    seconds, years = (
        Driver("poisson", exposure="e").feed([[count, unit] for count in counts])["p_value"]
        for unit in (1, 3e-8)
    )
    assert math.isnan(seconds[0]) and seconds[1:] == approx(years[1:])


def test_a_key_that_has_forgotten_everything_says_so():
    predictions = Driver("poisson", half_life="1m").feed([4] * 9, times=1e9 + 3600 * np.arange(9))
    assert np.isnan(predictions["predicted"]).all() and not predictions["alert"].any()


def test_p_values_are_calibrated():
    counts = np.random.default_rng(0).poisson(5000, 40_000)
    p_values = Driver("poisson").feed(counts, np.arange(40_000) % 4000)["p_value"][4000:]
    assert (p_values < 0.05).mean() == approx(0.05, rel=0.1)


def test_impossible_counts_and_exposures_are_rejected():
    events = [[-1, 1], [0.5, 1], [2.0**64, 1], [1, 0], [0, -1], [0, 0], [1e15, 1e-9]]
    reasons = Driver("poisson", exposure="e").rejects(events)
    assert [bool(reason) for reason in reasons] == [True] * 5 + [False] * 2


def test_extremes_leave_everything_finite():
    random = np.random.default_rng(0)
    events = np.column_stack(
        [random.choice([0, 1, 10, 9e15], 3000), random.choice([1e-100, 1, 1e100], 3000)]
    )
    for prior in (None, "pooled"):
        model = Driver("poisson", exposure="e", prior=prior)
        predictions = model.feed(events, random.integers(200, size=3000))
        for name in ("predicted", "log_prob", "p_value", "score"):
            assert np.isfinite(predictions[name][predictions["n"] > 0]).all(), name
        assert np.isfinite(model.rows().data).all() and np.isfinite(model.arena.shared).all()
