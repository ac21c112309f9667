"""Windows against pandas, and what happens at their edges."""

import time

import numpy as np
import pandas as pd
import pytest

from streamer.errors import ConfigError
from testbed.windowed import START, Run, traffic
from tests.seeds import numpy_rng

ORACLES = {
    "count": "size",
    "sum": "sum",
    "mean": "mean",
    "min": "min",
    "max": "max",
    "distinct": "nunique",
    "p50": lambda values: values.quantile(0.5),
    "p99.9": lambda values: values.quantile(0.999),
}


def ragged(random, every=60.0, start=START, windows=200):
    """Busy and sparse keys, with a gap in the whole stream, out of order by half the lateness."""
    rates = np.geomspace(0.02, 40, 12)[:, None] * np.ones(windows)
    rates[:, 90:110] = rates[-1, 150:170] = 0
    events = traffic(random, rates, every, start)
    events["value"] = (events["value"] - 40).round(1)
    return events.iloc[np.argsort(events["time"] + random.uniform(0, 30, len(events)))]


def ended(events, every=60.0):
    """Three later events from each key close all of its windows."""
    keys = np.tile(events["key"].unique(), 3)
    end = pd.DataFrame({"key": keys, "time": events["time"].max() + 3 * every, "value": 1.0})
    return pd.concat([events, end.reindex(columns=events.columns)], ignore_index=True)


def grouped(events, every=60.0):
    return events.groupby(["key", (events["time"] // every * every).rename("window")])


@pytest.mark.parametrize("measure", ORACLES)
def test_windows_equal_a_group_by_whatever_the_batches_restarts_and_evictions(measure, tmp_path):
    random = numpy_rng()
    events, settings = ragged(random), {"every": "1m", "measure": measure}
    whole = Run(**settings).feed(ended(events))
    rough = Run(tmp_path / "state", **settings).feed_roughly(ended(events), random)
    assert not whole.rejected and not rough.rejected
    pd.testing.assert_frame_equal(whole.windows(), rough.windows(), check_like=True)
    assert [it.shown() for it in whole.incidents()] == [it.shown() for it in rough.incidents()]

    found, groups = rough.windows(), grouped(events)["value"]
    full, empty = found[found["events"] > 0], found[found["events"] == 0]
    assert full["events"].to_dict() == groups.size().to_dict()
    slack = 0.008 * groups.agg(lambda it: it.abs().max()) if measure[0] == "p" else 1e-9
    assert (abs(full["value"] - groups.agg(ORACLES[measure])) <= slack).all()
    assert found.index.is_unique and (empty["value"] == 0).all()
    if measure in ("count", "sum", "distinct"):
        assert set(START + 60 * np.arange(150, 170)) <= set(empty.loc["11"].index)
        for _, own in full.groupby("key"):  # every zero is learned, with a line or without
            assert (own["n"].diff() == own.reset_index()["window"].diff().values / 60)[2:].all()
    else:
        assert empty.empty


@pytest.mark.parametrize("every", ["1d", "1w"])
@pytest.mark.parametrize("zone", ["America/New_York", "America/Havana", "Australia/Lord_Howe"])
def test_long_windows_start_at_local_midnight_through_summer_time(every, zone, tmp_path):
    random = numpy_rng()
    events = traffic(random, np.full((3, 300), 30), 86400.0, START - 40 * 86400)
    run = Run(tmp_path / "state", zone, every=every, measure="sum")
    found = run.feed_roughly(ended(events, 7 * 86400), random).windows().query("events > 0")
    wall = (
        pd.to_datetime(events["time"], unit="s", utc=True).dt.tz_convert(zone).dt.tz_localize(None)
    )
    first = wall.dt.to_period("D" if every == "1d" else "W").dt.start_time
    starts = first.dt.tz_localize(zone, np.ones(len(first), bool), "shift_forward")
    expected = events.groupby(["key", starts.map(pd.Timestamp.timestamp)]).size()
    assert found["events"].to_dict() == expected.to_dict()


def test_a_model_s_totals_do_not_depend_on_which_key_closed_its_window_first():
    events = traffic(numpy_rng(), np.full((8, 25), 4))
    whole, singly = Run(every="1m", measure="max").feed(events), Run(every="1m", measure="max")
    for i in range(len(events)):
        singly.feed(events[i : i + 1])
    assert whole.shard.tally.totals.tolist() == singly.shard.tally.totals.tolist()
    mean = whole.windows()["log_prob"].mean()
    assert whole.shard.tally.mean_log_prob == pytest.approx(mean, abs=1e-7)


def test_sketches_hold_their_error_in_bounded_room():
    random, size = numpy_rng(), 300_000
    times, values = np.linspace(START, START + 59, size), random.lognormal(0, 4, size)
    events = pd.DataFrame({"key": "a", "time": times, "value": values})
    for measure, truth in (("p99", np.quantile(values, 0.99)), ("distinct", size)):
        run = Run(every="1m", measure=measure).feed(ended(events))
        assert run.windows()["value"].iloc[0] == pytest.approx(truth, rel=0.02)
        assert 8 * run.shard.longest_row < 64_000


def test_rates_and_mixtures_take_their_own_measures():
    events = ragged(numpy_rng()).assign(other=lambda it: it["value"] ** 2)
    groups = grouped(events)

    def windows(**settings):
        return Run(every="1m", **settings).feed(ended(events)).windows().query("events > 0")

    beta = windows(family="beta", true_when="> 20")
    assert beta["trials"].to_dict() == groups.size().to_dict()
    assert beta["value"].to_dict() == groups["value"].agg(lambda it: (it > 20).sum()).to_dict()
    assert windows(family="poisson")["value"].to_dict() == groups.size().to_dict()
    mixed = windows(family="gmm", value=["value", "other"], measure="max")
    assert mixed["value"].tolist() == groups[["value", "other"]].max().values.tolist()
    with pytest.raises(ConfigError, match="remove `every`"):
        Run(family="categorical", every="1m")


def test_a_late_event_is_rejected_with_the_lateness_that_lets_it_in():
    events = traffic(numpy_rng(), np.full((4, 30), 20))
    late = pd.concat([events, events.tail(1).assign(time=START + 20 * 60 + 5)])
    [problem] = Run(every="1m").feed(late).rejected
    assert problem.reason == "late" and np.flatnonzero(problem.records).tolist() == [len(events)]
    assert "a lateness of 9m " in problem.message
    assert not Run(every="1m", lateness="9m").feed(late).rejected


def test_keys_that_are_behind_or_sorted_or_once_wrong_lose_nothing():
    events = traffic(numpy_rng(), np.full((6, 120), 10))
    events.loc[0, "key"] = "1"
    behind = events.assign(time=events["time"] - 3600 * (events["key"] == "0"))
    wild = events.copy()
    wild.loc[len(events) // 2, "time"] += 86400
    for stream in (behind, events.sort_values(["key", "time"]), wild):
        run = Run(every="1m", measure="count").feed(stream)
        assert not run.rejected
        found, expected = run.windows().query("events > 0")["events"], grouped(stream).size()
        assert len(found) >= 6 * 117 and found.to_dict().items() <= expected.to_dict().items()
        assert run.shard.open_windows == len(expected) - len(found)


def test_a_key_that_came_once_sets_no_timer_and_one_on_disk_is_woken(tmp_path):
    random, rates = numpy_rng(), np.full((40, 400), 2)
    rates[0] = 200 * (np.arange(400) < 300)
    events = traffic(random, rates)
    once = pd.DataFrame({"key": [f"once{i}" for i in range(50)], "time": START, "value": 1.0})
    run = Run(tmp_path / "state", every="1m", measure="count")
    run.feed(pd.concat([once, events[events["time"] < START + 300 * 60]])).evict(1.0)
    run.feed(events[events["time"] >= START + 300 * 60])
    assert run.shard.resident == 40
    [incident] = [it for it in run.incidents() if it.ending is None]
    assert (incident.key, incident.direction, incident.value) == ("0", "low", 0)
    assert 300 * 60 <= incident.start - START <= 304 * 60


def test_the_part_of_a_window_before_the_stream_began_is_not_learned():
    events = traffic(numpy_rng(), np.full(20, 600))
    found = Run(every="1m", family="poisson").feed(events[events["time"] > START + 50]).windows()
    assert found["n"].tolist()[:3] == [0, 0, 1] and not found["alert"].any()


def test_a_thin_window_is_trusted_less():
    def last(size):
        events = traffic(numpy_rng(), np.append(np.full(150, 1000), 0))
        odd = pd.DataFrame({"key": "0", "time": np.full(size, START + 150 * 60), "value": 80.0})
        return Run(every="1m").feed(ended(pd.concat([events, odd]))).windows().iloc[-1]

    thin, thick = last(3), last(1000)
    assert thin["value"] == thick["value"] == 80
    assert thick["alert"] and thin["p_value"] > 0.01


def test_a_silent_key_expires_and_starts_again():
    rates = np.full((4, 200), 20)
    rates[0, 50:150] = rates[1, 50:] = 0
    run = Run(every="1m", measure="count", expire_after="30m").feed(traffic(numpy_rng(), rates))
    found = run.windows()
    assert found.loc["1"].index.max() == START + 79 * 60
    assert found.loc[("0", START + 150 * 60), "n"] == 0
    assert run.shard.totals.key_count == 3


def test_a_counter_gives_the_mean_of_its_rates_also_after_it_has_expired():
    seconds = np.delete(np.arange(0, 7200, 10), range(100, 500))
    events = pd.DataFrame({"key": "a", "time": START + seconds, "value": 3.0 * seconds})
    found = Run(every="1m", transform="rate", expire_after="10m").feed(events).windows()
    assert (found["value"] == 3).all() and (found["n"] == 0).sum() == 2


@pytest.mark.parametrize("live", [False, True])
def test_a_silence_is_found_though_most_keys_share_it(live):
    rates = np.full((100, 80), 30.0)
    rates[2:, 60:], rates[:2] = 0, 5 if live else 100
    start = (time.time() // 60 - 80) * 60 if live else START
    run = Run(every="1m", measure="count", false_incidents=100).feed(
        traffic(numpy_rng(), rates, start=start)
    )
    stopped = {it.key for it in run.incidents() if it.ending is None and it.value == 0}
    assert stopped == set(map(str, range(2, 100))) and not run.rejected


def test_one_key_s_burst_with_a_wrong_clock_closes_no_other_s_windows():
    events = traffic(numpy_rng(), np.full((5, 40), 20))
    burst = pd.DataFrame({"key": "wrong", "time": np.full(5000, time.time()), "value": 1.0})
    assert not Run(every="1m").feed(pd.concat([events[:2000], burst, events[2000:]])).rejected


@pytest.mark.parametrize(("behind", "strays"), [(0, [86400, 86401]), (3600, [0])])
def test_fewer_than_three_stray_times_move_no_clock(behind, strays):
    events = traffic(numpy_rng(), np.full((5, 200), 20))
    events.loc[0, "key"] = "1"
    middle = len(events) // 2
    stray = pd.DataFrame(
        {"key": "0", "time": events["time"][middle] + np.array(strays), "value": 1.0}
    )
    events.loc[events["key"] == "0", "time"] -= behind
    run = Run(every="1m").feed(pd.concat([events[:middle], stray, events[middle:]]))
    assert not run.rejected


def test_one_ancient_first_event_is_not_a_busy_key_s_history():
    events = traffic(numpy_rng(), np.full((5, 100), 50))
    run = Run(every="1m", measure="count").feed(
        pd.concat([events[:1].assign(key="0", time=1e6), events])
    )
    assert run.windows().loc["0", "n"].max() < 100


def test_a_sparse_key_s_long_silence_is_given_in_whole_windows():
    rates = np.full((4, 1800), 3.0)
    rates[0], rates[0, 800:] = 0.2, 0
    run = Run(every="1h", measure="count").feed(traffic(numpy_rng(), rates, 3600.0))
    assert (run.windows().reset_index()["window"] % 3600 == 0).all()


def test_a_silence_is_found_among_a_few_slow_keys_and_some_that_came_once():
    rates = np.zeros((14, 300))
    rates[:4], rates[0, :150], rates[0, 150:], rates[4:, 5] = 2, 30, 0, 2
    run = Run(every="1m", measure="count").feed(traffic(numpy_rng(), rates))
    assert "0" in [it.key for it in run.incidents() if it.ending is None]


def test_explain_by_may_be_removed_while_windows_are_open(tmp_path):
    events = traffic(numpy_rng(), np.full((3, 10), 100)).assign(host=lambda it: it.index % 50)
    before = Run(tmp_path / "state", every="1m", explain_by=["host"]).feed(events[:1500])
    before.definition = Run(every="1m").definition
    before.restart()
    found = before.feed(ended(events[1500:])).windows()
    assert found["events"].to_dict() == grouped(events).size().to_dict()


def test_an_array_of_another_length_is_rejected_alone():
    arrays = [[1.0 + i % 7, 2.0, 3.0][: 2 + (i == 3)] for i in range(600)]
    events = pd.DataFrame({"key": "a", "time": START + 5 * np.arange(600), "value": arrays})
    run = Run(every="1m", family="gmm").feed(events)
    assert [np.flatnonzero(it.records).tolist() for it in run.rejected] == [[3]]
    assert run.windows()["n"].tolist() == list(range(len(run.lines)))


@pytest.mark.parametrize("first", ["0111", "000001112223", "0" * 90 + "1", "00044041"])
def test_keys_that_are_behind_and_open_the_stream_lose_nothing(first):
    events = traffic(numpy_rng(), np.full((5, 20), 50))
    events.loc[: len(first) - 1, "key"] = list(first)
    events.loc[events["key"].isin(["0", "4"]), "time"] -= 3600
    whole, singly = Run(every="1m").feed(ended(events)), Run(every="1m")
    for i in range(100):
        singly.feed(events[i : i + 1])
    singly.feed(ended(events)[100:])
    for run in (whole, singly):
        assert not run.rejected
        assert run.windows()["events"].to_dict() == grouped(events).size().to_dict()
