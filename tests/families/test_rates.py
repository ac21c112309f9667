"""Alerts on a change of rate."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy.signal import lfilter
from scipy.special import betaln, expit

from streamer.families.rates.shifts import LARGE, large_binomial_evidence
from testbed.driving import Driver
from tests.families.cases.beta import SEPARATE
from tests.seeds import likely_counts, numpy_rng

ROUTES = 50


@pytest.fixture
def random():
    return numpy_rng(11)


def phases(*parts, routes=ROUTES):
    """Return a rate for each route and event, from (events, rate) pairs."""
    return np.tile(np.concatenate([np.full(count, rate) for count, rate in parts]), (routes, 1))


def alerts(model, events):
    """Feed routes x events (x inputs), and return which alerted."""
    routes, count = events.shape[:2]
    keys = np.repeat(np.arange(routes), count)
    return model.feed(events.reshape(routes * count, -1), keys)["alert"].reshape(routes, count)


def nearly_all(holds, chance=0.98):
    """Whether it holds on as many routes as it must, if it does on each with this chance."""
    return holds.sum() >= likely_counts(holds.size, chance).start


def quiet(fired, chance=1e-5):
    """The threshold allows one false alert in 100,000 events, by the Shiryaev-Roberts bound."""
    return fired.sum() < likely_counts(fired.size, chance).stop


def delays(fired):
    return np.where(fired.any(axis=1), fired.argmax(axis=1), np.inf)


def wandering(random, events, memory, routes=ROUTES):
    """Return autoregressions of variance 1."""
    keep, noise = 1 - 1 / memory, random.normal(size=(routes, events + 3 * memory))
    return lfilter([math.sqrt(1 - keep**2)], [1, -keep], noise)[:, -events:]


def requests(random, *parts, **options):
    return random.binomial(1, phases(*parts, **options))


@pytest.mark.parametrize("half_life", [None, 500])
@pytest.mark.parametrize("history", [2000, 10_000])
def test_a_jump_in_errors_alerts_once_and_soon(random, history, half_life):
    model = Driver("beta", half_life=half_life)
    fired = alerts(model, requests(random, (history, 0.001), (3000, 0.05)))
    assert quiet(fired[:, :history]) and nearly_all(fired[:, history:].sum(axis=1) == 1)
    assert nearly_all(delays(fired[:, history:]) < 250, chance=0.85)


@pytest.mark.parametrize("half_life", [None, 50])
@pytest.mark.parametrize("rate", [0, 0.001, 0.05, 0.5, 0.999, 1])
def test_steady_routes_are_quiet(random, rate, half_life):
    events = requests(random, (50_000, rate), routes=20)
    assert quiet(alerts(Driver("beta", half_life=half_life), events))


@pytest.mark.parametrize("prior", ["pooled", {"mean": 0.001, "strength": 2000}])
def test_a_prior_stands_in_for_a_young_route_s_history(random, prior):
    model = Driver("beta", prior=prior)
    assert quiet(alerts(model, requests(random, (5000, 0.001))))
    young = model.feed(requests(random, (100, 0.001), (900, 0.05), routes=1)[0], ROUTES)
    assert young["alert"].any()


def test_steady_routes_of_many_rates_are_quiet_when_pooled(random):
    rates, keys = 10 ** random.uniform(-4, -0.5, 2000), random.integers(2000, size=1_000_000)
    assert quiet(
        Driver("beta", prior="pooled").feed(random.binomial(1, rates[keys]), keys)["alert"]
    )


def test_an_episode_lasts_until_the_rate_is_back_and_the_next_is_news(random):
    model = Driver("beta")
    alerts(model, requests(random, (10_000, 0.001)))
    for _ in range(2):
        assert nearly_all(model.parameters()["alerting"] == 0)
        assert nearly_all(alerts(model, requests(random, (2000, 0.05))).sum(axis=1) == 1)
        alerting = model.parameters()["alerting"]
        assert nearly_all(alerting == 1) and model.describe(alerting.argmax())["alerting"] is True
        assert model.parameters()["recent_rate"].mean() == approx(0.05, rel=0.16)  # 5 sigma
        assert model.describe()["mean"] < 0.02
        assert quiet(alerts(model, requests(random, (3000, 0.001))))


def test_a_lasting_change_becomes_the_usual_rate(random):
    model = Driver("beta", half_life=300)
    fired = alerts(model, requests(random, (3000, 0.001), (5000, 0.2)))
    assert nearly_all((fired.sum(axis=1) == 1) & (model.parameters()["alerting"] == 0))


def test_getting_worse_is_news_and_getting_better_is_not(random):
    events = requests(random, (9000, 0.001), (1000, 0.05), (1000, 0.6), (1000, 0.05))
    fired = alerts(Driver("beta"), events)[:, 9000:].reshape(ROUTES, 3, 1000)
    assert nearly_all((fired.sum(axis=2) == [1, 1, 0]).all(axis=1))


@pytest.mark.parametrize("min_change", [None, "20%"])
def test_a_change_that_was_accepted_alerts_neither_again_nor_when_it_ends(min_change):
    counts = np.repeat([100, 200, 100], 200)
    model = Driver("poisson", accept_after="1h", min_change=min_change)
    alerted = model.feed(counts[:400], times=1e9 + 60 * np.arange(400))["alert"]
    assert alerted.sum() == 1 and not model.describe()["alerting"]
    assert not model.feed(counts[400:], times=1e9 + 60 * np.arange(400, 600))["alert"].any()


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
def test_alert_on(side, expected):
    model = Driver("poisson", alert_on=side)
    counts = np.vstack([phases((100, 50), (20, later), routes=1) for later in (150, 5)])
    assert alerts(model, counts).sum(axis=1).tolist() == expected
    assert model.parameters()["alerting"].tolist() == expected
    assert not alerts(model, np.full((2, 100), 50)).any()


def test_the_score_crosses_a_threshold_that_alert_below_sets():
    for alert_below in (1e-2, 1e-4, 1e-7):
        predictions = Driver("beta", alert_below=alert_below).feed([0] * 5000 + [1] * 30)
        crossing = np.argmax(predictions["score"] >= math.log10(10 / alert_below))
        assert np.flatnonzero(predictions["alert"]).tolist() == [crossing]


@pytest.mark.parametrize("trials", [10, 10_000, 10**9])
def test_tallies_alert_once(random, trials):
    failures = random.binomial(trials, phases((300, 0.001), (100, 0.05), (100, 0.001), routes=20))
    events = np.stack([failures, np.full_like(failures, trials)], axis=-1)
    fired = alerts(Driver("beta", trials="n"), events)
    assert nearly_all((fired[:, 300:400].sum(axis=1) == 1) & (fired.sum(axis=1) == 1))


def test_separate_clicks_alert_once(random):
    def alerts_once(clicked):
        events = [e for click in clicked for e in [[math.nan, 1]] + [[1, math.nan]] * click]
        fired = Driver("beta", **SEPARATE).feed(events)["alert"]
        return fired.sum() == fired[5000:5800].sum() == 1

    routes = requests(random, (5000, 0.01), (1000, 0.1), routes=20)
    assert nearly_all(np.array([alerts_once(clicked) for clicked in routes]))


def test_clicks_that_arrive_in_bursts_are_no_change_until_there_are_more_of_them(random):
    def bursts(count, rate):
        sizes = random.binomial(1000, rate, count)
        return [e for size in sizes for e in [[math.nan, 1]] * 1000 + [[1, math.nan]] * size]

    model = Driver("beta", **SEPARATE)
    model.feed(bursts(5, 0.05))
    assert not model.feed(bursts(60, 0.05))["alert"].any()
    assert model.feed(bursts(40, 0.3))["alert"].any()


@pytest.mark.parametrize(("usual", "changed"), [(5, 10), (5, 0), (1000, 1100), (1e6, 1.01e6)])
def test_counts_alert_once_and_recover(random, usual, changed):
    model = Driver("poisson")
    fired = alerts(model, random.poisson(phases((200, usual), (100, changed), (200, usual))))
    assert nearly_all((fired[:, 200:250].sum(axis=1) == 1) & (fired.sum(axis=1) == 1))
    assert nearly_all(model.parameters()["alerting"] == 0)
    assert model.parameters()["recent_rate"].mean() == approx(usual, rel=0.05)


def test_a_glitch_does_not_hide_a_later_change(random):
    counts = random.poisson(phases((200, 10), (1, 1e12), (50, 10), (30, 30)))
    fired = alerts(Driver("poisson"), counts)
    assert fired[:, 200].all() and nearly_all(fired[:, 251:].sum(axis=1) == 1)


def test_counts_noisier_than_poisson_raise_no_storm(random):
    rates = phases((2000, 1000), (20, 3000)) * random.gamma(25, 1 / 25, (ROUTES, 2020))
    fired = alerts(Driver("poisson"), random.poisson(rates))
    assert quiet(fired[:, :2000], 1e-4) and nearly_all(fired[:, 2000:].any(axis=1))


@pytest.mark.parametrize(("mean", "dispersion"), [(5, 3), (100, 10), (1e5, 1e4)])
def test_young_noisy_counts_alert_no_more_often_than_alert_below(random, mean, dispersion):
    rates = random.gamma(mean / (dispersion - 1), dispersion - 1, (5000, 30))
    assert quiet(alerts(Driver("poisson"), random.poisson(rates)), 1e-4)


def test_bursts_that_are_usual_alert_no_more_often_than_alert_below(random):
    rates = random.gamma(0.25, 20, (1000, 300))  # half are near 0, and one in a hundred is 50
    assert quiet(alerts(Driver("poisson"), random.poisson(rates))[:, 50:], 1e-4)


@pytest.mark.parametrize("start", [[0], [0, 0], [300], [1e5], [1000, 1000, 1e9], [1000, 5000]])
def test_an_odd_first_window_does_not_hide_a_later_change(random, start):
    rates = phases(*((1, rate) for rate in start), (60, 1000), (10, 2000))
    assert nearly_all(alerts(Driver("poisson"), random.poisson(rates))[:, -10:].sum(axis=1) == 1)


@pytest.mark.parametrize("memory", [100, 1000])
def test_a_rate_that_always_wanders_alerts_only_when_it_leaves_its_range(random, memory):
    rates = expit(-2.5 + 0.6 * wandering(random, 40_000, memory, routes=20))
    fired = alerts(Driver("beta"), random.binomial(1, np.c_[rates, phases((300, 0.8), routes=20)]))
    assert quiet(fired[:, 20_000:40_000], 1e-4)
    assert nearly_all(fired[:, 40_000:].any(axis=1))


def test_counts_with_a_daily_cycle_alert_on_an_outage_alone(random):
    rates = phases((2880, 300), (30, 0)) * (1 + 0.5 * np.sin(np.arange(2910) * 2 * np.pi / 288))
    fired = alerts(Driver("poisson"), random.poisson(rates))
    assert quiet(fired[:, 576:2880], 1e-4) and nearly_all(fired[:, 2880:].any(axis=1))


def test_the_tenth_incident_is_not_taken_for_wandering(random):
    fired = alerts(Driver("beta"), requests(random, *[(4000, 0.02), (400, 0.15)] * 10))
    assert nearly_all(delays(fired[:, -400:]) < 250, chance=0.95)


@pytest.mark.parametrize("min_change", ["150%", 0.075])
def test_min_change_holds_for_trials(random, min_change):
    def fired(rate):
        events = requests(random, (5000, 0.05), (3000, rate))
        return alerts(Driver("beta", min_change=min_change), events).any(axis=1)

    assert nearly_all(~fired(0.11)) and nearly_all(fired(0.2))


def test_min_change_holds_for_counts_and_one_large_one_alerts_at_once(random):
    def fired(rate):
        counts = random.poisson(phases((300, 100), (200, rate)))
        return alerts(Driver("poisson", min_change="20%"), counts)[:, 300:]

    assert nearly_all(~fired(116).any(axis=1)) and nearly_all(~fired(84).any(axis=1))
    assert nearly_all(fired(128).sum(axis=1) == 1) and nearly_all(fired(300)[:, 0])


def test_an_alert_says_what_was_usual():
    counts = Driver("poisson").feed([100] * 500 + [400])
    assert counts["usual"][-1] == approx(100, abs=0.01)
    assert counts["why"][-1] == "400 is 4 times the usual 100"
    trials = Driver("beta").feed(([0] * 99 + [1]) * 100 + [1] * 10)
    (usual,), (why,) = (trials[name][trials["alert"]] for name in ("usual", "why"))
    assert usual == approx(0.01, rel=0.06) and why.startswith("a rate of 17")


@pytest.mark.parametrize(("a", "b"), [(2 * LARGE, 2 * LARGE), (12.5, 4000.5), (3e4, 90.5)])
@pytest.mark.parametrize("count", [0.0, 3.0, 100.0])
def test_the_series_for_a_shift_in_large_counts_is_the_beta_binomial(a, b, count):
    for root in (0.5, 1.0, 2.0):
        exact = betaln(a * root + count, b / root + 100 - count) - betaln(a * root, b / root)
        series = large_binomial_evidence(a, b, count, 100.0, 2 * math.log(root))
        assert series == approx(exact, abs=2e-7)
