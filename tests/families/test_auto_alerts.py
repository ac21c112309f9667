"""`auto` as an alarm: what alerts, how often, and what it says of why."""

import numpy as np
import pytest
from scipy import stats

from testbed.auto_streams import DAY, STREAMS, Model, clock, sample
from testbed.driving import Driver

KEYS = 40
TIMED = pytest.mark.parametrize("timed", [False, True], ids=["untimed", "timed"])


def noise(count, seed=1):
    return np.random.default_rng(seed).normal(10, 1, (KEYS, count))


def alerts(values, timed=False, **settings):
    times = clock(values.shape[1]) if timed else np.full(values.shape[1], np.nan)
    return Model(**settings).feed(values, times)["alert"]


@TIMED
@pytest.mark.parametrize("place", [0, 1, 3, 20, 40, 500])
def test_one_glitch_does_not_blind_it(place, timed):
    values = noise(700)
    values[:, place], values[:, -1] = 1e9, 16
    alerted = alerts(values, timed)
    assert alerted[:, -1].mean() >= 0.9
    assert place < 3 or alerted[:, place].all()
    assert alerted[:, place + 1 : -1].sum() <= KEYS / 3


@TIMED
@pytest.mark.parametrize("shift", [8, 90, -90, 1e6])
@pytest.mark.parametrize("later", [6, -6])
def test_a_level_shift_alerts_once_and_is_learned(shift, later, timed):
    values = noise(1001)
    values[:, -1] = 10 + later
    values[:, 500:] += shift
    alerted = alerts(values, timed)
    assert alerted[:, 500:503].any(axis=1).all()
    assert alerted[:, 500:-1].sum() <= KEYS * 1.25
    assert alerted[:, -1].mean() >= 0.9


@TIMED
def test_a_run_of_mildly_odd_values_alerts(timed):
    values = noise(1060)
    values[:, 1000:] += 1.5
    counts = alerts(values, timed)[:, 1000:].sum(axis=1)
    assert np.mean(counts == 1) >= 0.9


@TIMED
def test_one_incident_is_one_alert_and_the_next_is_another(timed):
    values, random = noise(2000), np.random.default_rng(2)
    for start in (800, 1600):
        values[:, start : start + 40] += random.uniform(8, 30, (KEYS, 40))
    alerted = alerts(values, timed)
    for start in (800, 1600):
        assert np.mean(alerted[:, start : start + 400].sum(axis=1) == 1) >= 0.9


@pytest.mark.parametrize(
    ("interval", "minutes", "timed"),
    [
        (3600, 60, True),
        (300, 5, True),
        (300, 30, False),
        (60, 1, True),
        (60, 10, True),
        (5, 10, True),
    ],
)
def test_a_new_nightly_job_alerts_for_a_few_nights(interval, minutes, timed):
    times = clock(int(12 * DAY / interval), interval)
    values = np.random.default_rng(6).normal(10, 1, (3, len(times)))
    running = (times - 7200) % DAY < 60 * minutes
    values += 40 * (running & (times > times[0] + 2 * DAY))
    alerted = Model().feed(values, times if timed else times * np.nan)["alert"]
    by_night = alerted[:, running].reshape(3, 12, -1).any(axis=2)
    assert by_night[:, 2].all()
    assert not by_night[:, 5 if timed else 6 :].any()


@pytest.mark.parametrize(("interval", "minutes"), [(3600, 60), (300, 60), (300, 30), (60, 20)])
def test_the_nightly_load_at_noon_alerts(interval, minutes):
    times = clock(int(10.6 * DAY / interval), interval)
    at_noon = (times - times[0] - 10.5 * DAY) // (60 * minutes) == 0
    values = noise(len(times)) + 40 * (at_noon | ((times - 7200) % DAY < 60 * minutes))
    assert Model().feed(values, times)["alert"][:, at_noon].any(axis=1).mean() >= 0.9


def test_a_day_without_its_usual_rise_alerts():
    times = clock(9 * 288)
    values = sample("daily", 3, KEYS, times)
    values[:, -288:] = np.random.default_rng(3).normal(100, 3, (KEYS, 288))
    assert Model().feed(values, times)["alert"][:, -288:-240].any(axis=1).mean() >= 0.9


@pytest.mark.parametrize(
    ("name", "value"),
    [("two modes", 128), ("three modes", 14), ("exponential", 500), ("Student-t, 3 dof", 300)],
)
def test_a_value_far_beyond_any_shape_alerts(name, value):
    values = sample(name, 7, KEYS, clock(700))
    values[:, -1] = value
    assert alerts(values)[:, -1].mean() >= 0.9


def most_by_chance(expected):
    return stats.poisson.isf(1e-3, expected)


# Office hours have three things that are news to a young key: work starts, ends and rests.
@pytest.mark.parametrize("name", [name for name in STREAMS if name != "office hours"])
def test_steady_streams_alert_no_more_often_than_promised(name):
    times = clock(6000)
    alerted = Model().feed(sample(name, 4, 30, times), times)["alert"][:, 300:]
    assert alerted.sum() <= most_by_chance(1e-4 * alerted.size)


@pytest.mark.parametrize("name", ["Normal", "log-Normal", "two modes", "daily"])
@pytest.mark.parametrize("promise", [1e-3, 1e-6])
def test_alert_below_sets_the_rate(name, promise):
    times = clock(20_000)
    alerted = Model(alert_below=promise).feed(sample(name, 4, 8, times), times)["alert"]
    expected = promise * alerted.size
    assert expected / 4 - 1 < alerted.sum() <= most_by_chance(expected)


@pytest.mark.parametrize(
    ("constant", "count", "value", "transform", "alert"),
    [
        (7, 2, 1e9, None, True),
        (7, 10, 700, None, True),
        (7, 10, 700, "log", True),
        (-7e-9, 30, 7e-7, None, True),
        (0, 20, 1e6, None, True),
        (7, 400, 8, None, True),
        (7, 10, 14, None, False),
        (7, 10, 14, "log", False),
        (7e9, 30, 8e9, None, False),
        (0, 30, 3, None, False),
    ],
)
def test_a_constant_keys_first_change_alerts_if_it_is_huge_or_long_awaited(
    constant, count, value, transform, alert
):
    predictions = Driver("auto", transform=transform).feed([constant] * count + [value])
    assert predictions["alert"].tolist() == [False] * count + [alert]
    assert predictions["p_value"][-1] == pytest.approx(1 / (count + 1))


@pytest.mark.parametrize(("side", "sign"), [("high", 1), ("low", -1)])
@pytest.mark.parametrize("length", [1, 300])
def test_alert_on_takes_one_side(side, sign, length):
    values = noise(1200)
    values[:, 500 : 500 + length] -= 9 * sign
    assert alerts(values, alert_on=side)[:, 500:790].sum() <= 3
    values[:, 500 : 500 + length] += 18 * sign
    assert alerts(values, alert_on=side)[:, 500].all()


def test_alert_settings_change_no_forecast():
    times = clock(1500)
    values = sample("Student-t, 3 dof", 5, 3, times)
    usual = Model().feed(values, times)
    other = Model(alert_on="low", alert_below=0.01).feed(values, times)
    np.testing.assert_array_equal(other["p_value"], usual["p_value"])
    np.testing.assert_array_equal(other["alert"], other["score"] > -np.log10(0.01))


def test_a_key_says_whether_it_is_alerting_and_why():
    model, values, times = Driver("auto"), noise(700)[0], clock(700)
    model.feed(values[:500], times=times[:500])
    assert model.describe()["last_alert"] is None
    score = model.feed([-5.0], times=times[500:501])["score"].item()
    assert model.parameters()["alerting"] == 1 and model.describe()["alerting"] is True
    assert list(model.describe()["posterior"]) == ["mean", "kappa", "alpha", "beta"]
    model.feed(values[501:], times=times[501:])
    assert model.parameters()["alerting"] == 0
    alert = model.describe()["last_alert"]
    assert (alert["n"], alert["time"], alert["value"]) == (500, times[500], -5)
    assert alert["score"] == score
    assert alert["expected"] == pytest.approx(10, abs=0.5)
    assert "low" in alert["why"]


def test_an_old_episode_does_not_hide_a_quiet_keys_next_incident():
    model = Driver("auto")
    model.feed(noise(14)[0], times=clock(14))
    times = clock(15)[-1] + np.array([0, 30 * DAY])
    assert model.feed([1e3, 1e5], times=times)["alert"].all()
