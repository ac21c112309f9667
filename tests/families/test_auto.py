"""`auto` as a forecaster: calibration, hard values, seasons, pooling and queries."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate, stats

from streamer.families.auto import AutoSettings, constants
from streamer.state.rows import own_length
from testbed.auto_streams import DAY, STREAMS, Model, clock, sample
from testbed.driving import Driver, observations
from tests.seeds import FALSE_ALARM, likely_counts, numpy_rng, seed_of

SURE = stats.norm.isf(FALSE_ALARM / 2)  # standard errors


def trained(values, times=None, **settings):
    model = Driver("auto", **settings)
    model.feed(values, times=times)
    return model


def fleet(values, times=None, **settings):
    """Return a model that has learned a row of values for each key."""
    model, (keys, count) = Driver("auto", **settings), values.shape
    times = None if times is None else np.tile(times, keys)
    model.feed(values.ravel(), np.arange(keys).repeat(count), times)
    return model


def within(count, trials, least, most):
    """Whether a binomial count is likely under some chance in this range."""
    return likely_counts(trials, least).start <= count < likely_counts(trials, most).stop


def test_there_are_at_most_thirty_tuned_constants():
    assert sum(name.isupper() for name in vars(constants)) <= 30


@pytest.mark.parametrize("name", STREAMS)
def test_p_values_are_calibrated(name):
    times = clock(5000)
    p_values = Model().feed(sample(name, seed_of(1), 12, times), times)["p_value"][:, 500:]
    for level in (0.1, 0.01):
        assert within(np.sum(p_values < level), p_values.size, 0.8 * level, 1.25 * level)
    assert within(np.sum(p_values < 1e-3), p_values.size, 0, 2e-3)


@pytest.mark.parametrize(
    ("name", "entropy"),
    [
        ("Normal", stats.norm(0, 5).entropy()),
        ("log-Normal", stats.lognorm(1, scale=np.exp(3)).entropy()),
        ("Student-t, 3 dof", stats.t(3).entropy()),
        ("two modes", stats.bernoulli(0.7).entropy() + stats.norm(0, 2**0.7 * 6**0.3).entropy()),
        ("autoregressive", stats.norm().entropy()),
        ("daily", stats.norm(0, 3).entropy()),
    ],
)
def test_the_density_is_within_a_tenth_of_a_nat_of_the_truth(name, entropy):
    times = clock(5000)
    log_probs = Model().feed(sample(name, seed_of(2), 8, times), times)["log_prob"][:, 2000:]
    noise = SURE * log_probs.std() / np.sqrt(log_probs.size)
    assert -entropy - 0.1 - noise < log_probs.mean() < -entropy + noise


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
    assert model.describe()["predictive_interval"] == [constant, constant]
    predictions = model.feed([constant, constant + 1])
    assert predictions["p_value"].tolist() == [1, 1 / 1002]
    assert np.isnan(predictions["log_prob"]).all()


def test_rounding_error_is_no_change():
    predictions = trained(np.full(500, 0.3)).feed([0.1 + 0.2, 0.3])
    assert predictions["p_value"].tolist() == [1, 1] and not predictions["alert"].any()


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
    random, times = numpy_rng(3), clock(5000)
    predictions = Model().feed(np.array([draw(random, 5000) for _ in range(10)], float), times)
    settled = {name: column[:, 2500:] for name, column in predictions.items()}
    assert np.isfinite(settled["log_prob"]).all() and (settled["predicted"] >= 0).all()
    assert within(np.sum(settled["p_value"] < 0.01), 25_000, 0, 0.0125)
    assert within(settled["alert"].sum(), 25_000, 0, 3e-4)


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
def test_the_units_do_not_matter(factor):
    times = clock(700)
    values = sample("daily, heavy-tailed", seed_of(4), 1, times)[0]
    plain, scaled = (Driver("auto").feed(values * f, times=times) for f in (1, factor))
    np.testing.assert_allclose(scaled["p_value"], plain["p_value"], rtol=1e-4)
    np.testing.assert_allclose(scaled["score"], plain["score"], atol=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_values_near_a_billion_lose_nothing_to_rounding(sign):
    """Both offsets are so large that a logarithm is a straight line over the values."""
    values, times = numpy_rng(18).normal(0.5, 0.1, 1000), clock(1000)
    near, far = (Driver("auto").feed(values + sign * it, times=times) for it in (1e6, 1e9))
    misses = abs(np.log(far["p_value"] / near["p_value"]))[2:]
    assert misses[:40].max() < 0.01 and np.median(misses) < 1e-3
    assert np.nanmean(abs(far["score"] - near["score"])) < 1e-3


@pytest.mark.parametrize("case", range(20))
def test_any_mix_of_magnitudes_stays_finite(case):
    random = numpy_rng(100 + case)
    pool = np.array([0, 1, 10, 10.5, 1e-300, 1e-100, 2.0**64, 1e100, -1e100, -1][: 4 + case % 7])
    values = np.repeat(random.choice(pool, 60), random.geometric(0.08, 60))
    values *= np.where(random.random(len(values)) < case % 2 / 2, random.random(len(values)), 1)
    model = Driver("auto", prior="pooled" if case % 3 == 0 else None)
    predictions = model.feed(values, times=clock(len(values), 1800))
    assert ((predictions["p_value"][2:] >= 0) & (predictions["p_value"][2:] <= 1)).all()
    assert np.isfinite(predictions["score"][2:]).all()
    assert np.isfinite(predictions["predicted"][1:]).all()
    assert not np.isinf(predictions["log_prob"]).any()
    assert np.isfinite(model.describe()["predictive_interval"]).all()


def test_far_values_have_distinct_p_values():
    ten, thirty = trained(numpy_rng(5).normal(100, 5, 3000)).peek([150.0, 250.0])["p_value"]
    assert 0 < thirty < ten < 1e-4


def test_a_value_between_two_modes_is_improbable():
    times = clock(3000)
    model = fleet(sample("two modes", seed_of(6), 9, times), times)
    assert np.median(model.peek(np.full(9, 42.0), np.arange(9))["p_value"]) < 0.01


def test_transform_log_is_the_model_of_the_logs():
    logs = numpy_rng(7).normal(-8, 1, 400)
    plain, logged = Driver("auto"), Driver("auto", transform="log")
    expected, found = plain.feed(logs), logged.feed(np.exp(logs))
    np.testing.assert_allclose(found["p_value"], expected["p_value"], rtol=1e-5)
    np.testing.assert_allclose(found["log_prob"], expected["log_prob"] - logs, rtol=1e-5)
    np.testing.assert_allclose(found["predicted"], np.exp(expected["predicted"]), rtol=1e-5)
    assert [reason is None for reason in logged.rejects([1.0, 0.0, -1.0])] == [True, False, False]


def test_a_long_silence_under_a_half_life_leaves_little_known():
    values, times = numpy_rng(8).normal(100, 5, 2000), clock(2000, 1)
    model = trained(values, times, half_life="10m")
    assert model.peek([200.0], times=times[-1:])["p_value"] < 1e-4
    assert not model.peek([200.0], times=times[-1:] + DAY)["p_value"] < 0.01


@pytest.mark.parametrize("name", ["log-Normal", "three modes", "daily, skewed"])
@pytest.mark.parametrize("count", [8, 700])
def test_cdf_and_quantiles_agree_with_the_density(name, count):
    times = clock(count)
    model = trained(sample(name, seed_of(9), 1, times)[0], times)
    family, row, shared = model.family, model.row(), model.arena.shared
    low, high = (family.quantile(row, shared, q) for q in (0.1, 0.8))
    assert family.cdf(row, shared, np.array([low])) == pytest.approx(0.1)
    grid = np.linspace(low, high, 20_001)
    mass = integrate.simpson(np.exp(model.peek(grid)["log_prob"]), x=grid)
    assert mass == pytest.approx(0.7, abs=2e-3)
    assert sum(model.describe()["members"].values()) == pytest.approx(1)


def working_week(times):
    hour = times % DAY / 3600
    return 50 + 400 * (times // DAY % 7 < 5) * np.maximum(np.sin(np.pi * (hour - 6) / 14), 0)


def forecast_of(model, times, level=0.95):
    return model.family.forecast(model.row(), model.arena.shared, times, level)


def test_a_forecast_follows_the_week_and_its_band_holds():
    times = clock(8 * 7 * 48, 1800)
    truth, past, ahead = working_week(times), slice(-7 * 48), slice(-7 * 48, None)
    values = truth * numpy_rng(10).lognormal(0, 0.1, (25, len(times)))
    values[:, [500, 501, 1500]] = 0
    bands = [forecast_of(trained(key[past], times[past]), times[ahead]) for key in values]
    predicted, lower, upper = np.stack(bands, axis=1)
    misses = abs(np.log(predicted / truth[ahead])).mean(axis=1)
    assert np.median(misses) < 0.07  # last week's value misses by 0.08
    outside = (values[:, ahead] < lower) | (values[:, ahead] > upper)
    assert np.median(outside.mean(axis=1)) < 0.1
    assert np.median(upper / lower) < np.exp(2 * 4 * 0.1)  # twice the width that the noise needs


@pytest.mark.parametrize("idle", [0.5, 0.8])
def test_the_band_of_a_key_that_is_idle_at_random_ends_among_its_other_values(idle):
    times, rng, uppers = clock(4000, 3600), numpy_rng(12), []
    for _ in range(7):  # about one key in fifty has a daily shape by chance
        values = np.where(rng.random(len(times)) < idle, 0, rng.normal(100, 5, len(times)))
        uppers.append(np.median(forecast_of(trained(values, times), times[-24:] + DAY)[2]))
    assert 100 < np.median(uppers) < 115


@pytest.mark.parametrize(
    ("season", "daily", "weekly"),
    [("auto", True, True), ("day", True, False), ("week", True, True), ("none", False, False)],
)
def test_season_chooses_the_cycles(season, daily, weekly):
    times = clock(5 * 7 * 24, 3600)
    values = working_week(times) * numpy_rng(11).lognormal(0, 0.05, len(times))
    busy_noon = (times[-1] // (7 * DAY) + 2) * 7 * DAY + DAY / 2
    asked = busy_noon + np.array([0, DAY / 2, 5 * DAY])
    noon, night, weekend = forecast_of(trained(values, times, season=season), asked)[0]
    assert (noon > 2 * night, noon > 2 * weekend) == (daily, weekly)
    assert AutoSettings(season="day").needs_time and not AutoSettings().needs_time


def test_a_new_time_zone_relearns_the_seasons_alone():
    times = clock(3000, 1800)
    values = sample("daily", seed_of(12), 1, times)[0]
    model = trained(values[:1500], times[:1500])
    model.family = Driver("auto", timezone="Asia/Tokyo").family
    later = model.feed(values[1500:], times=times[1500:])
    assert later["n"][0] == 1500 and later["alert"].sum() <= 4
    predicted = forecast_of(model, times[-48:] + DAY)[0]
    assert np.mean(abs(predicted - 100 - 30 * np.sin(2 * np.pi * times[-48:] / DAY))) < 3


def test_the_mean_is_of_all_values_and_the_level_of_the_latest():
    values = numpy_rng(13).normal(10, 1, 1000) + 90 * (np.arange(1000) >= 500)
    answer = trained(values).describe()
    assert answer["mean"] == pytest.approx(values.mean())
    assert answer["mle"]["variance"] == pytest.approx(values.var())
    assert answer["level"] == pytest.approx(100, abs=SURE / np.sqrt(47))
    assert answer["predictive_interval"] == pytest.approx([98, 102], abs=3)


@pytest.mark.parametrize(
    ("name", "truth", "widest"),
    [("Normal", 100, 0.6), ("autoregressive", 0, 1), ("daily", 100, 20)],
)
def test_the_interval_of_the_mean_allows_for_autocorrelation(name, truth, widest):
    times = clock(2950)
    _, lower, upper = fleet(sample(name, seed_of(14), 200, times), times).estimates()
    assert within(np.sum((truth < lower) | (upper < truth)), 200, 0, 0.07)
    assert np.median(upper - lower) < widest


def test_a_large_batch_of_counters_is_answered_in_its_own_order():
    random = numpy_rng(17)
    keys, readings = random.integers(20, size=3000), random.poisson(9, 3000).cumsum()

    def fed(size):
        model, batch = Driver("auto"), observations(readings)._replace(cumulative=True)
        parts = [slice(start, start + size) for start in range(0, len(keys), size)]
        feed = partial(model.family.feed, model.arena, learn=True)
        p_values = [feed(keys[part], batch.take(part))["p_value"] for part in parts]
        rises = batch.numbers[:, 0]
        return np.where(np.isnan(rises), 0, np.concatenate(p_values)), rises

    np.testing.assert_array_equal(fed(3000), fed(1000))


def test_a_row_grows_as_its_key_earns_it():
    values = numpy_rng(15).normal(size=200)
    for count, times, most in ((40, clock(40), 168), (200, None, 2800), (200, clock(200), 8900)):
        row = trained(values[:count], times, alert_below=1e-100).row()
        assert 8 * own_length(row) <= most and row.nbytes <= most + 640  # with its trace


def test_a_pooled_prior_judges_a_new_card_by_its_siblings():
    random, cards = numpy_rng(16), 6000
    usual, spread = random.normal(3.5, 1, (cards, 1)), random.uniform(0.3, 0.8, (cards, 1))
    charges, keys = np.exp(usual + spread * random.normal(size=(cards, 4))), np.arange(cards)
    pooled, alone = (fleet(charges[:, :3], prior=prior) for prior in ("pooled", None))
    honest, stolen = (pooled.peek(x, keys) for x in (charges[:, 3], 100 * np.exp(usual[:, 0])))
    assert within(np.sum(honest["p_value"] < 0.01), cards, 0.008, 0.0125)
    assert np.mean(stolen["p_value"] < 0.01) > 0.97
    assert honest["log_prob"].mean() > alone.peek(charges[:, 3], keys)["log_prob"].mean() + 0.1
