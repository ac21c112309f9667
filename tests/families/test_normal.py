import math

import msgspec
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from streamer.state.rows import Header
from testbed.driving import Driver
from tests.seeds import likely_counts, numpy_rng

HEIGHTS = [176, 177, 169, 168]
EITHER = pytest.mark.parametrize("robust", [False, True])


def bell(count, seed=0):
    return numpy_rng(seed).normal(100, 5, count)


def textbook(values, weights, mean=0.0, kappa=0.0, alpha=-0.5, beta=0.0):
    """The predictive distribution, from all the data at once."""
    n, centre = weights.sum(), np.average(values, weights=weights)
    beta += (weights @ (values - centre) ** 2 + kappa * n / (kappa + n) * (centre - mean) ** 2) / 2
    mean, kappa, alpha = (kappa * mean + n * centre) / (kappa + n), kappa + n, alpha + n / 2
    return stats.t(2 * alpha, mean, math.sqrt(beta * (kappa + 1) / (alpha * kappa)))


def test_worked_heights():
    model = Driver("normal")
    predictions = model.feed(HEIGHTS)
    assert np.isnan(predictions["p_value"]).tolist() == [True, True, False, False]
    assert np.isnan(predictions["log_prob"]).tolist() == [True, True, False, False]
    answer, following = model.describe(), stats.t(3, 172.5, math.sqrt(65 / 3 * 5 / 4))
    assert answer["mle"] == approx({"mean": 172.5, "variance": 16.25})
    assert answer["map"] == approx({"mean": 172.5, "variance": 65 / 6})
    assert answer["posterior"] == approx({"mean": 172.5, "kappa": 4, "alpha": 1.5, "beta": 32.5})
    assert answer["interval"] == approx(stats.ttest_1samp(HEIGHTS, 0).confidence_interval())
    assert answer["predictive_interval"] == approx(following.interval(0.95))
    row, shared = model.row(), model.arena.shared
    assert model.family.cdf(row, shared, np.array([180.0])) == approx(following.cdf(180))
    assert model.family.quantile(row, shared, 0.3) == approx(following.ppf(0.3))


@pytest.mark.parametrize("half_life", [None, 5])
@pytest.mark.parametrize("prior", [None, {"mean": 90, "kappa": 2.5, "alpha": 0.7, "beta": 11}])
def test_predictions_are_the_textbook_ones(prior, half_life):
    values = bell(150)
    predictions = Driver("normal", prior=prior, half_life=half_life).feed(values)
    for i in range(2, len(values), 3):
        weights = 0.5 ** (np.arange(i)[::-1] / (half_life or math.inf))
        oracle = textbook(values[:i], weights, **prior or {})
        assert predictions["predicted"][i] == approx(oracle.median())
        assert predictions["log_prob"][i] == approx(oracle.logpdf(values[i]))
        tail = min(oracle.cdf(values[i]), oracle.sf(values[i]))
        assert predictions["p_value"][i] == approx(2 * tail)


def test_a_duration_halves_the_weight_and_returns_to_the_prior():
    model = Driver("normal", half_life="1h", prior={"mean": 7, "sd": 2, "strength": 10})
    model.feed([100, 110], times=[1e9, 1e9 + 3600])
    assert model.describe()["mle"]["mean"] == approx((50 + 110) / 1.5)
    assert model.describe()["posterior"]["kappa"] == approx(11.5)
    later = model.feed([8], times=[1.1e9])
    assert later["log_prob"] == approx(stats.t.logpdf(8, 10, 7, 2 * math.sqrt(1.1)))


def test_a_key_that_has_forgotten_everything_says_so():
    predictions = Driver("normal", half_life="1m").feed(bell(9), times=1e9 + 3600 * np.arange(9))
    assert np.isnan(predictions["p_value"]).all() and not predictions["alert"].any()


@EITHER
def test_calibrated_from_the_third_event(robust):
    keys, events = 100_000, 20
    values = bell(keys * events)
    p_values = Driver("normal", robust=robust).feed(values, np.arange(len(values)) % keys)[
        "p_value"
    ]
    counts = (p_values.reshape(events, keys)[2:] < 0.01).sum(axis=1).tolist()
    assert set(counts) <= set(likely_counts(keys, 0.01, among=len(counts)))
    assert sum(counts) in likely_counts(keys * len(counts), 0.01)


@EITHER
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e90, 0), (-1, 0), (1, 1e9)])
def test_scale_and_shift_leave_p_values_alone(scale, shift, robust):
    for values in (bell(200), np.arange(1, 50) / 10, np.round(bell(200) / 15)):
        expected = Driver("normal", robust=robust).feed(values)["p_value"]
        moved = Driver("normal", robust=robust).feed(values * scale + shift)["p_value"]
        assert moved == approx(expected, rel=1e-4, nan_ok=True)


@EITHER
def test_a_constant_key(robust):
    model = Driver("normal", robust=robust)
    model.feed(np.zeros(1000))
    assert model.describe()["predictive_interval"] == [0, 0]
    predictions = model.restarted().feed([0, 1])
    assert predictions["p_value"].tolist() == [1, 1 / 1002]
    assert np.isnan(predictions["log_prob"]).all()


def test_a_prior_gives_a_constant_key_its_scale():
    prior = {"mean": 7, "kappa": 1, "alpha": 1, "beta": 1}
    predictions = Driver("normal", prior=prior).feed([7, 7, 7, 8])
    expected = textbook(np.full(3, 7.0), np.ones(3), **prior).logpdf(8)
    assert predictions["log_prob"][3] == approx(expected)


def test_ties_put_a_floor_under_the_scale():
    model = Driver("normal")
    model.feed([5, 7] + [5] * 998)
    assert model.peek([7])["log_prob"] == approx(stats.t.logpdf(7, 999, 5.002, 2 / math.sqrt(12)))


def test_far_tails_differ_and_are_not_zero():
    model = Driver("normal")
    model.feed(values := bell(100_000))
    expected = 2 * textbook(values, np.ones(len(values))).sf([150, 250])
    assert expected.all() and model.peek([150, 250])["p_value"] == approx(expected, abs=0, rel=1e-6)


@EITHER
@pytest.mark.parametrize("prior", [None, "pooled", {"mean": 1e100, "sd": 1e-90, "strength": 1e-9}])
def test_huge_and_tiny_values_leave_everything_finite(prior, robust):
    random = numpy_rng()
    values = random.choice([10, 10.5, 2.0**64, 1e100, -1e100, 1e-300, 5e-324, 0], 3000)
    model = Driver("normal", robust=robust, prior=prior)
    predictions = model.feed(values, random.integers(100, size=3000))
    assert not np.isinf(predictions["log_prob"]).any()
    assert (predictions["p_value"][predictions["n"] >= 2] >= 0).all()
    assert np.isfinite(model.rows().data).all() and np.isfinite(model.estimates()).all()


@pytest.mark.parametrize(
    ("side", "expected"), [("both", [True, True]), ("high", [False, True]), ("low", [True, False])]
)
def test_alert_on(side, expected):
    model = Driver("normal", alert_on=side)
    model.feed(bell(100))
    assert model.peek([50, 150, 101])["alert"].tolist() == [*expected, False]


def test_log_transform():
    logs = bell(50) / 20
    logged, plain = Driver("normal", transform="log"), Driver("normal")
    found, expected = logged.feed(np.exp(logs)), plain.feed(logs)
    assert found["value"] == approx(np.exp(logs))
    assert found["p_value"][2:] == approx(expected["p_value"][2:])
    assert found["log_prob"][2:] == approx((expected["log_prob"] - logs)[2:])
    assert found["predicted"][1:] == approx(np.exp(expected["predicted"][1:]))
    for name in ("mean", "interval", "predictive_interval"):
        assert logged.describe()[name] == approx(np.exp(plain.describe()[name]))
    assert [bool(reason) for reason in logged.rejects([0, -1, 1e-9])] == [True, True, False]
    frozen = logged.family.belief(logged.row(), logged.arena.shared).scipy()
    lower, upper = logged.describe()["interval"]
    assert frozen.interval(0.95) == approx((lower, upper))
    assert frozen.expect(np.ones_like, lb=lower, ub=upper) == approx(0.95)


@pytest.mark.parametrize("prior", [{"mean": 1}, {"mean": 1, "sd": 1, "strength": 1, "kappa": 1}])
def test_a_partial_or_mixed_prior_is_refused(prior):
    with pytest.raises(msgspec.ValidationError, match="mean, sd, strength"):
        Driver("normal", prior=prior)


def test_robust_is_exact_on_clean_data():
    keys, robust = np.arange(100).repeat(1000), Driver("normal", robust=True)
    found, exact = (it.feed(bell(len(keys)), keys)["p_value"] for it in (robust, Driver("normal")))
    clean = np.array([robust.describe(key)["guarded"] == 0 for key in range(100)])
    assert (~clean).sum() in likely_counts(len(keys), 1e-6)  # the chance of a wild value
    np.testing.assert_array_equal(found[clean[keys]], exact[clean[keys]])


@pytest.mark.parametrize("half_life", [None, 200])
@pytest.mark.parametrize("glitch", [1e9, -1e100])
@pytest.mark.parametrize("position", [0, 3, 15, 16, 1000])
def test_robust_is_not_blinded_by_a_glitch(position, glitch, half_life):
    values = bell(position + 200)
    values[position] = glitch
    model = Driver("normal", robust=True, half_life=half_life)
    assert model.feed(values)["alert"][position] == (position > 1)
    assert model.peek([130])["alert"] and model.describe()["guarded"] - 1 in likely_counts(
        len(values), 1e-6
    )


@pytest.mark.parametrize("shift", [50, -90, 1e6])
def test_robust_alerts_on_a_new_level_then_settles(shift):
    model = Driver("normal", robust=True)
    model.feed(bell(500))
    alerts = model.feed(bell(500, seed=1) + shift)["alert"]
    assert alerts[:8].all() and alerts[8:].sum() in likely_counts(492, 1e-4)
    assert model.peek([130 + shift, 105 + shift])["alert"].tolist() == [True, False]


@pytest.mark.parametrize("position", [2, 500])
def test_robust_keeps_a_constant_through_a_glitch(position):
    model = Driver("normal", robust=True)
    model.feed(np.insert(np.full(1000, 7.0), position, 1e9))
    assert model.peek([7, 8])["p_value"] == approx([1, 2 / 1002])
    model.feed([8, 7, 6, 7] * 4)
    assert 0 < model.describe()["mle"]["variance"] < 1


def test_robust_follows_a_constant_to_a_new_constant():
    model = Driver("normal", robust=True)
    model.feed([7] * 100 + [9] * 100)
    assert model.peek([9, 7])["p_value"] == approx([1, 1 / 101])


@pytest.mark.parametrize("robust", [False, True])
def test_surprise_averages_the_p_values_since_the_key_last_expired(robust):
    model = Driver("normal", robust=robust, expire_after="1h")
    values = numpy_rng(3).normal(size=20)
    values[9] = 1e6
    keys, times = np.repeat([0, 1, 0], [10, 4, 6]), np.repeat([1e9, 1.1e9], 10)
    predictions = model.feed(values, keys, times)
    assert predictions["n"][14] == 0
    expected = 0.0
    for p_value in predictions["p_value"][16:]:
        expected += 0.25 * (-math.log(p_value) - expected)
    assert model.row(0)[Header.surprise] == pytest.approx(expected, rel=1e-14)
