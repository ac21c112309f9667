"""Alerts on a change of rate."""

import math

import numpy as np
import pytest
from pytest import approx

from testbed.driving import Driver
from tests.families.cases.beta import SEPARATE

ROUTES = 50


@pytest.fixture
def random():
    return np.random.default_rng(11)


def phases(*parts, routes=ROUTES):
    """Return a rate for each route and event, from (events, rate) pairs."""
    return np.tile(np.concatenate([np.full(count, rate) for count, rate in parts]), (routes, 1))


def alerts(model, events):
    """Feed routes x events (x inputs), and return which alerted."""
    routes, count = events.shape[:2]
    keys = np.repeat(np.arange(routes), count)
    return model.feed(events.reshape(routes * count, -1), keys)["alert"].reshape(routes, count)


def requests(random, *parts, **options):
    return random.binomial(1, phases(*parts, **options))


@pytest.mark.parametrize("half_life", [None, 500])
@pytest.mark.parametrize("history", [2000, 10_000])
def test_a_jump_in_errors_alerts_once_and_soon(random, history, half_life):
    model = Driver("beta", half_life=half_life)
    fired = alerts(model, requests(random, (history, 0.001), (3000, 0.05)))
    assert not fired[:, :history].any()
    assert (fired.sum(axis=1) == 1).mean() >= 0.95
    assert np.median(fired[:, history:].argmax(axis=1)) < 200


@pytest.mark.parametrize("half_life", [None, 50])
@pytest.mark.parametrize("rate", [0, 0.001, 0.05, 0.5, 0.999, 1])
def test_steady_routes_are_quiet(random, rate, half_life):
    events = requests(random, (50_000, rate), routes=20)
    assert alerts(Driver("beta", half_life=half_life), events).sum() < events.size / 100_000


@pytest.mark.parametrize("prior", ["pooled", {"mean": 0.001, "strength": 2000}])
def test_a_prior_stands_in_for_a_young_route_s_history(random, prior):
    model = Driver("beta", prior=prior)
    assert not alerts(model, requests(random, (5000, 0.001))).any()
    young = model.feed(requests(random, (100, 0.001), (500, 0.05), routes=1)[0], ROUTES)
    assert young["alert"].sum() == 1


def test_steady_routes_of_many_rates_are_quiet_when_pooled(random):
    rates, keys = 10 ** random.uniform(-4, -0.5, 2000), random.integers(2000, size=1_000_000)
    assert (
        Driver("beta", prior="pooled").feed(random.binomial(1, rates[keys]), keys)["alert"].sum()
        < 10
    )


def test_an_episode_lasts_until_the_rate_is_back_and_the_next_is_news(random):
    model = Driver("beta")
    alerts(model, requests(random, (10_000, 0.001)))
    for _ in range(2):
        assert not model.parameters()["alerting"].any()
        assert (alerts(model, requests(random, (2000, 0.05))).sum(axis=1) == 1).all()
        assert model.parameters()["alerting"].all() and model.describe()["alerting"] is True
        assert model.parameters()["recent_rate"].mean() == approx(0.05, rel=0.1)
        assert model.describe()["mean"] < 0.02
        assert not alerts(model, requests(random, (3000, 0.001))).any()


def test_a_lasting_change_becomes_the_usual_rate(random):
    model = Driver("beta", half_life=300)
    fired = alerts(model, requests(random, (3000, 0.001), (5000, 0.2)))
    assert (fired.sum(axis=1) == 1).all() and not model.parameters()["alerting"].any()


def test_getting_worse_is_news_and_getting_better_is_not(random):
    events = requests(random, (9000, 0.001), (1000, 0.05), (1000, 0.6), (1000, 0.05))
    fired = alerts(Driver("beta"), events)[:, 9000:].reshape(ROUTES, 3, 1000)
    assert (fired.sum(axis=2) == [1, 1, 0]).all()


def test_a_long_silence_ends_an_episode():
    model = Driver("beta", half_life="1h")
    model.feed([0] * 1000 + [1] * 20, times=1e9 + np.arange(1020))
    for silence, alerting in ((3600, 1), (86400, 0)):
        rows = model.rows()
        model.family.age(rows, 1e9 + silence)
        assert model.family.parameters(rows, model.arena.shared)["alerting"] == [alerting]


@pytest.mark.parametrize(
    ("side", "expected"), [("both", [1, 1]), ("high", [1, 0]), ("low", [0, 1])]
)
def test_alert_on(random, side, expected):
    model = Driver("poisson", alert_on=side)
    rates = np.vstack([phases((100, 50), (20, later), routes=1) for later in (150, 5)])
    assert alerts(model, random.poisson(rates)).sum(axis=1).tolist() == expected
    assert model.parameters()["alerting"].tolist() == expected
    assert not alerts(model, random.poisson(50, (2, 100))).any()


def test_the_score_crosses_a_threshold_that_alert_below_sets():
    for alert_below in (1e-2, 1e-4, 1e-7):
        predictions = Driver("beta", alert_below=alert_below).feed([0] * 5000 + [1] * 30)
        crossing = np.argmax(predictions["score"] >= math.log10(10 / alert_below))
        assert np.flatnonzero(predictions["alert"]).tolist() == [crossing]


@pytest.mark.parametrize("trials", [10, 10_000, 10**9])
def test_tallies_alert_once(random, trials):
    failures = random.binomial(trials, phases((300, 0.001), (100, 0.05), (100, 0.001), routes=10))
    events = np.stack([failures, np.full_like(failures, trials)], axis=-1)
    fired = alerts(Driver("beta", trials="n"), events)
    assert (fired[:, 300:400].sum(axis=1) == 1).all() and fired.sum() == 10


def test_separate_clicks_alert_once(random):
    clicked = requests(random, (5000, 0.01), (1000, 0.1), routes=1)[0]
    events = [e for click in clicked for e in [[math.nan, 1]] + [[1, math.nan]] * click]
    (position,) = np.flatnonzero(Driver("beta", **SEPARATE).feed(events)["alert"])
    assert 5000 < position < 5400


@pytest.mark.parametrize(("usual", "changed"), [(5, 10), (5, 0), (1000, 1100), (1e6, 1.01e6)])
def test_counts_alert_once_and_recover(random, usual, changed):
    model = Driver("poisson")
    fired = alerts(model, random.poisson(phases((200, usual), (100, changed), (200, usual))))
    assert (fired[:, 200:250].sum(axis=1) == 1).all() and fired.sum() <= ROUTES + 1
    assert not model.parameters()["alerting"].any()
    assert model.parameters()["recent_rate"].mean() == approx(usual, rel=0.05)


def test_a_glitch_does_not_hide_a_later_change(random):
    counts = random.poisson(phases((200, 10), (1, 1e12), (50, 10), (30, 30)))
    fired = alerts(Driver("poisson"), counts)
    assert fired[:, 200].all() and (fired[:, 251:].sum(axis=1) == 1).all()


def test_counts_noisier_than_poisson_raise_no_storm(random):
    rates = phases((2000, 1000), (20, 3000)) * random.gamma(25, 1 / 25, (ROUTES, 2020))
    fired = alerts(Driver("poisson"), random.poisson(rates))
    assert fired[:, :2000].mean() < 1e-4 and fired[:, 2000:].any(axis=1).mean() > 0.95


@pytest.mark.parametrize(("mean", "dispersion"), [(5, 3), (100, 10), (1e5, 1e4)])
def test_young_noisy_counts_alert_no_more_often_than_alert_below(random, mean, dispersion):
    rates = random.gamma(mean / (dispersion - 1), dispersion - 1, (5000, 30))
    assert alerts(Driver("poisson"), random.poisson(rates)).mean() < 1e-4


def test_bursts_that_are_usual_alert_no_more_often_than_alert_below(random):
    rates = random.gamma(0.25, 20, (1000, 300))  # half are near 0, and one in a hundred is 50
    assert alerts(Driver("poisson"), random.poisson(rates))[:, 50:].mean() < 1e-4


@pytest.mark.parametrize("start", [(1, 0), (2, 0), (1, 300)])
def test_an_empty_or_partial_first_window_does_not_hide_a_later_change(random, start):
    fired = alerts(Driver("poisson"), random.poisson(phases(start, (60, 1000), (10, 2000))))
    assert (fired[:, -10:].sum(axis=1) == 1).all()
