"""`auto` as a forecaster: calibration, weights, hard values, pooling and queries."""

import numpy as np
import pytest
from scipy import integrate, stats

from streamer.families.auto import AutoSettings, calibration, line
from testbed.auto_streams import DAY, STREAMS, Model, clock, sample, shortfall
from testbed.driving import Driver

# Its first working day and first weekend are news, so it has a test of its own.
STEADY = [name for name in STREAMS if name != "office hours"]


def trained(values, times=None, **settings):
    model = Driver("auto", **settings)
    model.feed(values, times=times)
    return model


def belief_in(model, *members):
    weights = model.describe()["members"]
    return sum(weights.get(member, 0) for member in members)


@pytest.mark.parametrize("name", STEADY)
def test_p_values_are_calibrated_after_300_events(name):
    times = clock(2000)
    p_values = Model().feed(sample(name, 11, 30, times), times)["p_value"][:, 300:]
    assert np.mean(p_values < 0.01) == pytest.approx(0.01, rel=0.3)
    assert np.mean(p_values < 0.1) == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("name", ["exponential", "Student-t, 3 dof", "Pareto, index 1.5"])
def test_a_tail_is_not_taken_to_end_where_the_data_do(name):
    times = clock(5000)
    p_values = Model().feed(sample(name, 27, 40, times), times)["p_value"][:, 300:]
    assert np.mean(p_values < 1e-3) == pytest.approx(1e-3, rel=0.5)
    assert np.sum(p_values < 1e-4) <= stats.poisson.isf(1e-3, 1e-4 * p_values.size)


def test_a_weekly_pattern_raises_no_extra_alarms_once_it_has_been_seen():
    times = clock(3000, 1800)
    p_values = Model().feed(sample("office hours", 11, 20, times), times)["p_value"][:, 700:]
    assert 0.002 < np.mean(p_values < 0.01) < 0.013  # an edge within a slot makes it cautious


@pytest.mark.parametrize("name", ["log-Normal", "Student-t, 3 dof", "three modes", "daily, skewed"])
def test_the_average_keeps_up_with_its_best_member(name):
    times = clock(1800)
    assert shortfall(sample(name, 12, 1, times)[0], times, 300)[1] < 0.02


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("two modes", ["mixture"]),
        ("autoregressive", ["step"]),
        ("daily", ["day", "season_step"]),
        ("office hours", ["week"]),
    ],
)
def test_it_believes_the_member_that_fits(name, members):
    times = clock(3000, 1800)
    assert belief_in(trained(sample(name, 13, 1, times)[0], times), *members) > 0.8


def test_season_chooses_the_members_that_take_part():
    times = clock(1000, 1800)
    values = sample("daily", 14, 1, times)[0]
    for season, expected in [("auto", "day week"), ("day", "day"), ("week", "week"), ("none", "")]:
        members = trained(values, times, season=season).describe()["members"]
        assert members.keys() & {"day", "week"} == set(expected.split())
    assert "day" not in trained(values).describe()["members"]
    assert AutoSettings(season="day").needs_time and not AutoSettings().needs_time


def test_scores_start_at_the_third_event():
    predictions = Driver("auto").feed([3.0, 4.0, 5.0])
    for name in ("p_value", "log_prob", "score"):
        assert np.isnan(predictions[name]).tolist() == [True, True, False]


def test_a_young_key_below_zero_is_the_textbook_student():
    predictions = Driver("auto").feed([-176.0, -177.0, -169.0, -168.0, -180.0])
    student = stats.t(3, -172.5, np.sqrt(65 / 3 * 5 / 4))
    assert predictions["log_prob"][-1] == pytest.approx(student.logpdf(-180))
    assert predictions["p_value"][-1] == pytest.approx(2 * student.cdf(-180))


@pytest.mark.parametrize("constant", [0.0, 7.0, -3.0])
def test_a_constant_key_has_no_density(constant):
    model = trained(np.full(1000, constant), clock(1000)).restarted()
    predictions = model.feed([constant, constant + 1])
    assert predictions["p_value"].tolist() == [1, 1 / 1002]
    assert np.isnan(predictions["log_prob"]).all()
    assert model.describe()["predictive_interval"] == [constant, constant]


def test_a_glitch_does_not_give_a_constant_key_its_scale():
    model = trained([*[7.0] * 1000, 1e9, *[7.0] * 100])
    assert model.feed([8.0])["p_value"] < 0.002


@pytest.mark.parametrize(
    "draw",
    [
        lambda r, n: np.round(r.normal(50, 0.4, n)),
        lambda r, n: r.poisson(0.3, n),
        lambda r, n: r.choice([0, 9999], n),
        lambda r, n: r.lognormal(2, 1, n) * (r.random(n) < 0.2),
        lambda r, n: r.lognormal(2, 1, n) * (r.random(n) < 0.995),
    ],
    ids=["rounded", "sparse counts", "two values", "mostly zero", "rarely zero"],
)
def test_ties_and_zeros_raise_few_alarms(draw):
    random, times = np.random.default_rng(15), clock(3000)
    values = np.array([draw(random, len(times)) for _ in range(10)], float)
    predictions = Model().feed(values, times)
    assert np.isfinite(predictions["log_prob"][:, 300:]).mean() > 0.999
    assert np.mean(predictions["p_value"][:, 300:] < 0.01) < 0.016
    settled = 300 if np.mean(values == 0) > 0.01 or values.all() else 1500  # a rare zero is news
    assert predictions["alert"][:, settled:].mean() < 1e-3


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_units_do_not_matter(factor):
    times = clock(700)
    values = sample("daily, heavy-tailed", 16, 1, times)[0]
    plain, scaled = (Driver("auto").feed(values * f, times=times) for f in (1, factor))
    np.testing.assert_allclose(scaled["p_value"], plain["p_value"], rtol=1e-4)
    np.testing.assert_allclose(scaled["score"], plain["score"], atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_magnitudes_stays_finite(seed):
    random = np.random.default_rng(seed)
    pool = np.array([0, 1, 10, 10.5, 1e-300, 1e-100, 2.0**64, 1e100, -1e100, -1][: 4 + seed % 7])
    values = np.repeat(random.choice(pool, 60), random.geometric(0.08, 60))
    values *= np.where(random.random(len(values)) < seed % 2 / 2, random.random(len(values)), 1)
    model = Driver("auto", prior="pooled" if seed % 3 == 0 else None)
    predictions = model.feed(values, times=clock(len(values), 1800))
    assert ((predictions["p_value"][2:] >= 0) & (predictions["p_value"][2:] <= 1)).all()
    assert np.isfinite(predictions["score"][2:]).all()
    assert np.isfinite(predictions["predicted"][1:]).all()
    assert not np.isinf(predictions["log_prob"]).any()
    assert np.isfinite(model.describe()["predictive_interval"]).all()


def test_far_values_have_distinct_p_values():
    model = trained(np.random.default_rng(17).normal(100, 5, 3000))
    ten, thirty = model.peek([150.0, 250.0])["p_value"]
    assert 0 < thirty < ten < 1e-6


def test_transform_log_is_the_model_of_the_logs():
    logs = np.random.default_rng(18).normal(-8, 1, 400)
    plain, logged = Driver("auto"), Driver("auto", transform="log")
    expected, found = plain.feed(logs), logged.feed(np.exp(logs))
    np.testing.assert_allclose(found["p_value"], expected["p_value"], rtol=1e-6)
    np.testing.assert_allclose(found["log_prob"], expected["log_prob"] - logs, rtol=1e-6)
    np.testing.assert_allclose(found["predicted"], np.exp(expected["predicted"]))
    assert [reason is None for reason in logged.rejects([1.0, 0.0, -1.0])] == [True, False, False]


def test_a_long_silence_under_a_half_life_leaves_little_known():
    values, times = np.random.default_rng(19).normal(100, 5, 2000), clock(2000, 1)
    model = trained(values, times, half_life="10m")
    assert model.peek([140.0], times=times[-1:])["p_value"] < 1e-5
    assert not model.peek([140.0], times=times[-1:] + DAY)["p_value"] < 0.01


@pytest.mark.parametrize("name", ["log-Normal", "three modes", "daily, skewed"])
@pytest.mark.parametrize("count", [8, 700])
def test_cdf_and_quantiles_agree_with_the_density(name, count):
    times = clock(count)
    model = trained(sample(name, 20, 1, times)[0], times)
    family, row, shared = model.family, model.row(), model.arena.shared
    low, high = (family.quantile(row, shared, q) for q in (0.1, 0.8))
    assert family.cdf(row, shared, np.array([low])) == pytest.approx(0.1)
    grid = np.linspace(low, high, 4001)
    mass = integrate.simpson(np.exp(model.peek(grid)["log_prob"]), x=grid)
    assert mass == pytest.approx(0.7, abs=2e-3)


def test_the_mean_is_the_level_since_the_last_shift():
    random = np.random.default_rng(21)
    model = trained(np.concatenate([random.normal(10, 1, 500), random.normal(100, 1, 500)]))
    mean, lower, upper = model.estimates()
    assert 99.7 < lower < mean < upper < 100.3
    assert model.describe()["predictive_interval"] == pytest.approx([98, 102], abs=0.6)


@pytest.mark.parametrize("shift", [0.5, -1, 2, 5])
def test_the_mean_follows_a_small_shift(shift):
    values = np.random.default_rng(25).normal(10, 1, (100, 2500))
    values[:, 2000:] += shift
    model = Driver("auto")
    model.feed(values.ravel(), np.arange(100).repeat(2500))
    mean, lower, upper = model.estimates()
    assert abs(mean - 10 - shift).max() < 0.25
    assert np.mean((lower < 10 + shift) & (10 + shift < upper)) >= 0.88  # 95%, less 3 errors


@pytest.mark.parametrize("name", ["Normal", "log-Normal", "Student-t, 3 dof", "two modes"])
def test_the_mean_of_a_steady_key_rests_on_all_its_values(name):
    model = Driver("auto")
    model.feed(sample(name, 26, 20, clock(3000)).ravel(), np.arange(20).repeat(3000))
    assert np.mean(model.parameters()["kappa"] >= 2999) >= 0.9  # one may be set aside as a glitch


def means_of(values):
    model = Driver("auto")
    model.feed(values.ravel(), np.arange(len(values)).repeat(values.shape[1]))
    return model.estimates()


@pytest.mark.parametrize("height", [20, 90, 1e6])
@pytest.mark.parametrize("length", [3, 7, 10, 15, 30])
def test_the_mean_comes_back_after_a_spike(length, height):
    values = np.random.default_rng(27).normal(10, 1, (50, 1100 + length))
    values[:, 1000 : 1000 + length] += height
    assert np.mean(abs(means_of(values).mean - 10) < 0.5) >= 0.9


def test_the_mean_comes_back_after_a_long_and_noisy_incident():
    random = np.random.default_rng(29)
    values = random.normal(100, 5, (100, 1500))
    values[:, 1000:1200] = random.normal(5000, 2000, (100, 200))
    assert (abs(means_of(values).mean - 100) < 5).all()


@pytest.mark.parametrize("name", ["mostly zeros", "a rare slow mode", "a long tail"])
def test_the_mean_counts_far_values_that_are_usual(name):
    random, shape = np.random.default_rng(28), (30, 10_000)
    values, truth = {
        "mostly zeros": ((random.random(shape) < 0.01) * random.exponential(50, shape), 0.5),
        "a rare slow mode": (random.normal(10, 1, shape) + 100 * (random.random(shape) < 0.02), 12),
        "a long tail": (random.lognormal(0, 2, shape), np.exp(2)),
    }[name]
    _, lower, upper = means_of(values)
    assert np.mean((lower < truth) & (truth < upper)) >= 0.8  # 95%, less 3 errors and the skew


def test_a_row_grows_as_its_key_earns_it():
    values = np.random.default_rng(22).normal(size=200)
    assert trained(values[:10], clock(10)).row().nbytes <= 224
    assert trained(values[:40], clock(40)).row().nbytes <= 728
    assert trained(values).row().nbytes < trained(values, clock(200)).row().nbytes / 3


def test_a_pooled_prior_judges_a_new_card_by_its_siblings():
    random, cards = np.random.default_rng(23), 6000
    usual, spread = random.normal(3.5, 1, (cards, 1)), random.uniform(0.3, 0.8, (cards, 1))
    charges = np.exp(usual + spread * random.normal(size=(cards, 4)))
    keys, found = np.arange(cards), {}
    for prior in ("pooled", None):
        model = Driver("auto", prior=prior)
        model.feed(charges[:, :3].ravel(), keys.repeat(3))
        found[prior] = [model.peek(x, keys) for x in (charges[:, 3], 100 * np.exp(usual[:, 0]))]
    honest, stolen = found["pooled"]
    assert np.mean(honest["p_value"] < 0.01) == pytest.approx(0.01, rel=0.35)
    assert np.mean(stolen["p_value"] < 0.01) > 0.97 > np.mean(found[None][1]["p_value"] < 0.01)
    assert honest["log_prob"].mean() > found[None][0]["log_prob"].mean() + 0.1


def test_a_line_is_least_squares():
    random, row = np.random.default_rng(24), np.zeros(line.LENGTH)
    x = random.normal(size=12)
    y = 3 * x + random.normal(size=12)
    for pair in zip(x, y, strict=True):
        line.learn.py_func(row, 0, *pair)
    coefficients, covariance = np.polyfit(x, y, 1, cov=True)
    noise, at = np.sum((np.polyval(coefficients, x) - y) ** 2) / 10, np.array([2.0, 1.0])
    expected = coefficients @ at, noise + at @ covariance @ at, 10
    assert line.predictive.py_func(row, 0, 2.0, 1e-300, 0, 0) == pytest.approx(expected)


def test_calibration_leaves_honest_p_values_and_mends_overconfident_ones():
    for power in (1, 2):
        counts = np.zeros(calibration.LENGTH)
        for chance in (np.arange(20_000) + 0.5) / 20_000:
            calibration.learn.py_func(counts, chance**power)
        for chance in (1, 0.5, 0.02, 1e-3, 1e-8):
            corrected = calibration.correct.py_func(counts, chance**power, False)
            assert corrected == pytest.approx(chance, rel=0.05)
