"""The model behind `measure: count`, on windows that are already counted."""

import math

import numpy as np
import pytest
from scipy import stats

import streamer
from streamer.detect import wording
from streamer.detect.transitions import ACCEPTED, RECOVERED, latest_episode
from streamer.families.traffic.rows import Flat, Seasonal
from streamer.state.layout import length_of
from streamer.state.rows import Header
from testbed.driving import Driver, joined
from testbed.traffic import DAY, HOUR, MONDAY, as_windows, healthy_key
from tests.seeds import FALSE_ALARM, numpy_rng

FLEET_BAR = 7.5  # 10,000 keys each minute need 7.2


def counter(every="1m", **settings):
    return Driver("auto", every=every, measure="count", **settings)


def minutes(days, start=MONDAY):
    return start + 60.0 * np.arange(round(days * 1440))


def daily(times, peak=400.0):
    return peak * (0.6 - 0.4 * np.cos(2 * np.pi * times / DAY))


def moves(model, kind):
    return model.transitions[model.transitions["kind"] == kind]


def own_length(model):
    return len(model.row()) - Header(model.row()).tail


def test_a_healthy_fleet_is_quiet_from_its_first_day():
    random, passed, windows = numpy_rng(1), [], 0
    for _ in range(40):
        times, model = minutes(10, MONDAY + DAY * random.integers(7)), counter()
        windows += len(times)
        times, counts, spans = as_windows(times, healthy_key(random, times).counts(random))
        model.feed(counts, times=times, spans=spans)
        passed += moves(model, RECOVERED)["score"].tolist()
    for score in (4, 5, FLEET_BAR):
        assert sum(it > score for it in passed) <= stats.poisson.isf(
            FALSE_ALARM, windows / 10**score
        )


@pytest.mark.parametrize("days, factor", [(3.5, 0), (3.5, 0.5), (9.5, 0), (9.5, 0.5), (9.5, 3)])
def test_a_busy_seasonal_key_that_changes_is_an_incident_in_five_windows(factor, days):
    times, model = minutes(days), counter()
    rates = daily(times)
    rates[-5:] *= factor
    model.feed(numpy_rng(2).poisson(rates), times=times)
    episode = latest_episode(model.row())
    assert episode.score > FLEET_BAR and episode.direction == np.sign(factor - 1)
    assert episode.usual == pytest.approx(400, rel=0.1)


@pytest.mark.parametrize("factor", [0, 0.5])
@pytest.mark.parametrize("hours", [1, 2])
def test_so_is_a_flat_key_with_an_hour_or_two_of_history(factor, hours):
    rates, model = np.repeat([150, 150 * factor], [60 * hours, 5]), counter()
    model.feed(numpy_rng(3).poisson(rates), times=minutes(1)[: len(rates)])
    assert latest_episode(model.row()).score > FLEET_BAR


@pytest.mark.parametrize("factor", [0, 0.2])
def test_a_key_first_seen_during_a_job_may_slow_down_but_not_stop(factor):
    rates, model = np.repeat([2000, 2000 * factor], [40, 5]), counter()
    model.feed(numpy_rng(16).poisson(rates), times=minutes(1, MONDAY + 2.5 * DAY)[: len(rates)])
    score = latest_episode(model.row()).score
    assert score > 5.2 and (score > FLEET_BAR) == (factor == 0)


def test_a_drift_that_is_in_doubt_at_midnight_is_no_slide():
    times, model = minutes(19)[:-1435], counter()
    counts = np.where(times % HOUR // 120 == 25, 40, 5)  # the job puts midnight's step in doubt
    counts = numpy_rng(17).poisson(counts)
    counts[-5:] = 0, 1, 5, 5, 5
    assert not model.feed(counts, times=times)["alert"][-5:].any()


@pytest.mark.parametrize("factor", [0.5, 1])
def test_a_step_that_the_profile_has_by_accident_is_no_incident_but_a_halving_is(factor):
    times, model = minutes(16)[:-1435], counter()
    rates = np.interp((times - MONDAY) / DAY, (7, 8, 9, 10), (5000, 3500, 3500, 5000))
    rates[-5:] *= factor
    model.feed(numpy_rng(18).poisson(rates), times=times)
    episode = latest_episode(model.row())
    assert (episode.start > times[-30] and episode.score > FLEET_BAR) == (factor < 1)


def test_a_first_morning_is_news_for_a_hundred_keys_but_not_among_thousands():
    times, model = minutes(3), counter()
    rates = np.where(abs(times % DAY / HOUR - 12.999) < 4, 500, 50)
    alerts = model.feed(numpy_rng(4).poisson(rates), times=times)["alert"]
    assert alerts[540:545].any() and 5.2 < model.transitions["score"].max() < 7
    assert not alerts[1440 + 540 : 1440 + 560].any()


@pytest.mark.parametrize("every, rate", [("1s", 3000), ("10s", 50), ("1h", 200), ("1d", 5000)])
def test_windows_of_any_length(every, rate):
    model = counter(every)
    times = MONDAY + model.family.policy.window * np.arange(1000)
    counts = numpy_rng(5).poisson(np.repeat([rate, rate / 5], [997, 3]))
    got = model.feed(counts, times=times)
    assert got["alert"][997:].sum() == 1 and got["alert"][:997].sum() <= 2
    assert got["predicted"][-1] == pytest.approx(rate, rel=0.1)
    assert 0.01 < np.mean(got["p_value"][200:997] < 0.1) < 0.15 or rate > 1000  # the 1% floor


def test_a_sparse_key_alerts_once_its_whole_silence_is_improbable():
    times, model = minutes(28), counter()
    counts = numpy_rng(6).poisson(1 / 60, len(times))
    counts[-1] = 1
    times, counts, spans = as_windows(times, counts)
    model.feed(counts, times=times, spans=spans)

    def silent(hours):
        spans = np.array([60.0 * hours])
        return model.feed([0], times=[times[-1] + hours * HOUR], spans=spans, learn=False)

    assert not silent(7)["alert"][0]  # a known Poisson rate would need 9.2 hours
    assert silent(30)["why"][0].startswith("no events for 30 hours, usually ")


def test_a_run_of_empty_windows_teaches_much_what_they_would_one_by_one():
    times = minutes(10)
    counts = numpy_rng(7).poisson(daily(times, 0.1))
    counts[0] = 1
    singly, in_runs = counter(), counter()
    singly.feed(counts, times=times)
    times, counts, spans = as_windows(times, counts)
    in_runs.feed(counts, times=times, spans=spans)
    assert Header(in_runs.row()).n == Header(singly.row()).n == 14400
    assert in_runs.describe()["mle"] == singly.describe()["mle"] == counts.sum() / 14400
    ahead = times[-1] + HOUR * np.arange(1, 25)
    ours, theirs = (it.family.forecast(it.row(), None, ahead, 0.9)[0] for it in (in_runs, singly))
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.15)


def test_a_key_that_came_once_stays_small_and_never_alerts():
    model = counter()
    got = model.feed([3, 0], times=[MONDAY, MONDAY + 6e8], spans=np.array([1, 1e7]))
    assert not got["alert"].any() and own_length(model) == length_of(Flat) < 80
    assert 8 * (length_of(Seasonal) - length_of(Flat)) < 2500


@pytest.mark.parametrize("factor", [0, 0.5])
def test_an_outage_is_one_episode_through_the_night_and_ends_promptly(factor):
    times, model, start, end = minutes(18), counter(), 15 * 1440 + 600, 16 * 1440 + 900
    rates = daily(times, 300) - 55
    rates[start:end] *= factor
    got = model.feed(numpy_rng(8).poisson(rates), times=times)
    ends = moves(model, RECOVERED)["event"]
    assert end + 2 <= ends[ends >= start][0] <= end + 4
    assert got["predicted"][end] == pytest.approx(rates[end], rel=0.15)
    assert got["predicted"][end + 1380] == pytest.approx(rates[end + 1380], rel=0.15)


def test_a_lasting_change_is_accepted_with_its_seasons():
    times, model = minutes(14), counter(accept_after="1d")
    rates = daily(times) * np.where(times < MONDAY + 9.5 * DAY, 1, 0.4)
    got = model.feed(numpy_rng(9).poisson(rates), times=times)
    (accepted,) = moves(model, ACCEPTED)["event"].astype(int)
    assert got["predicted"][accepted + 1 :] == pytest.approx(rates[accepted + 1 :], rel=0.25)
    assert model.transitions["score"][model.transitions["event"] > accepted].max(initial=0) < 7


def test_a_new_job_becomes_a_routine_but_one_outage_does_not():
    times, model = minutes(16), counter()
    days, minute = np.divmod(np.arange(len(times)), 1440)
    rates = np.where((days >= 9) & (abs(minute - 140) < 5), 2000, 200)
    rates[np.isin(days, (13, 14)) & (abs(minute - 800) < 20)] = 0
    model.feed(numpy_rng(10).poisson(rates), times=times)
    ended = moves(model, RECOVERED)
    assert list(ended["n"][ended["score"] > FLEET_BAR] // 1440) == [9, 10, 13, 14]


def test_batching_and_restarts_change_nothing():
    times = minutes(9)
    counts = numpy_rng(11).poisson(daily(times) * (abs(times - MONDAY - 8 * DAY) > HOUR))
    whole, model, parts = counter(), counter(), []
    expected = whole.feed(counts, times=times)
    for part in np.array_split(np.arange(len(times)), 37):
        model.peek([1e6], times=times[part[:1]])
        parts.append(model.feed(counts[part], times=times[part]))
        model = model.restarted()
    np.testing.assert_equal(joined(parts), expected)


def test_queries_describe_all_windows_and_forecast_the_seasons():
    times, model = minutes(15), counter()
    counts = numpy_rng(12).poisson(daily(times))
    model.feed(counts, times=times)
    facts, family, row = model.describe(), model.family, model.row()
    assert facts["mle"] == counts.mean() and facts["interval"][0] < 240 < facts["interval"][1]
    assert facts["level"] == pytest.approx(80, rel=0.1)
    masses = np.exp(model.peek(np.arange(400))["log_prob"])
    assert masses.sum() == pytest.approx(1)
    assert family.cdf(row, None, [80.0]) == pytest.approx(masses[:81].sum())
    assert family.predictive(row, None, 1).ppf(0.9) == family.quantile(row, None, 0.9)
    ahead = times[-1] + HOUR * np.arange(1, 49)
    predicted, lower, upper = family.forecast(row, None, ahead, 0.95)
    assert predicted == pytest.approx(daily(ahead), rel=0.2)  # the day spans a factor of 5
    assert (lower < daily(ahead)).all() and (upper > daily(ahead)).all()
    assert math.isnan(family.describe(family.new_row(), None, 0.95)["mean"])


def test_seasons_follow_the_local_clock_across_summer_time():
    times = 1707955200.0 + HOUR * np.arange(24 * 28)  # New York's clocks change on the 25th day
    local = times / HOUR - np.where(times < 1710054000, 5, 4)
    rates = np.where(abs(local % 24 - 13) < 4.5, 5000, 100)
    got = counter("1h", timezone="America/New_York").feed(numpy_rng(13).poisson(rates), times=times)
    assert got["predicted"][-96:] == pytest.approx(rates[-96:], rel=0.25)


def test_any_counts_leave_a_finite_row():
    random = numpy_rng(14)
    for season in ("auto", "day", "week", "none"):
        model = counter("10m", season=season, accept_after="1h", half_life=50)
        counts = np.repeat(
            random.choice([0, 0, 1, 100, 1e6, 2.0**53], 300), random.integers(1, 50, 300)
        )
        spans = np.where(counts == 0, random.choice([1.0, 1, 1, 500], len(counts)), 1)
        got = model.feed(counts, times=MONDAY - 1e9 + 600 * spans.cumsum(), spans=spans)
        assert np.isfinite([got[name][1:] for name in ("predicted", "p_value", "score")]).all()
        assert np.isfinite(model.row()[length_of(Header) : length_of(Flat)]).all()


@pytest.mark.parametrize("setting", [{"prior": "pooled"}, {"transform": "log"}])
def test_settings_that_do_not_apply_are_refused(setting):
    with pytest.raises(ValueError, match=f"remove `{next(iter(setting))}`"):
        counter(**setting)


@pytest.mark.parametrize(
    "facts, words",
    [
        ((139, 371.2, 60, 0), "139 events a minute, usually 371"),
        ((0, 371.2, 60, 1320), "no events for 22 minutes, usually 371 a minute"),
        ((0, 0.05, 60, 4 * HOUR), "no events for 4 hours, usually 3 an hour"),
        ((1, 8.44, 300, 0), "1 event in 5 minutes, usually 8.4"),
        ((0, 18, HOUR, HOUR), "no events for 1 hour, usually 18 an hour"),
    ],
)
def test_wording(facts, words):
    assert wording.traffic(*facts) == words


def test_events_become_an_incident_that_says_how_long_the_silence_was():
    counts = numpy_rng(15).poisson(40, 300)
    counts[200:222] = 0
    times = np.repeat(minutes(1)[:300], counts) + 30
    model = streamer.Model(time="time", key=[], every="1m", measure="count")
    model.update({"time": times})
    worst = max(model.incidents(), key=lambda it: it["score"])
    assert worst["why"].startswith("no events for 22 minutes, usually ")
    assert (worst["start"], worst["end"]) == ("2024-01-01T03:20:00Z", "2024-01-01T03:42:00Z")
    assert worst["ending"] == "recovered" and worst["usual"] == pytest.approx(40, rel=0.25)


def test_a_steady_heartbeat_that_stops_stays_an_episode():
    counts, model = np.repeat([5, 0], [600, 1000]), counter("5m")
    got = model.feed(counts, times=MONDAY + 300.0 * np.arange(len(counts)))
    assert np.flatnonzero(got["alert"]).tolist() in ([601], [602], [603])
    assert model.describe()["alerting"]


def test_a_key_that_is_on_its_way_back_is_not_accepted():
    counts, model = np.repeat([10, 0, 10], [500, 46, 30]), counter("1h")
    model.feed(counts, times=MONDAY + HOUR * np.arange(len(counts)))
    assert len(moves(model, RECOVERED)) == 1 and len(moves(model, ACCEPTED)) == 0


@pytest.mark.parametrize("every, windows", [("1d", 1), ("1h", 24)])
def test_a_key_with_two_events_a_day_is_missed_within_three_weeks(every, windows):
    counts, model = np.zeros(81 * windows), counter(every)
    counts[: 60 * windows : max(windows // 2, 1)] = 2 if windows == 1 else 1
    got = model.feed(counts, times=MONDAY + DAY / windows * np.arange(len(counts)))
    assert got["alert"][64 * windows :].any() and not got["alert"][: 64 * windows].any()
