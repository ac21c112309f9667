"""Alerts scored against labelled incidents."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from streamer.cli.evaluate import _print_tables, evaluate
from streamer.errors import StreamerError
from streamer.evaluation.incidents import Truth
from streamer.evaluation.replay import Run
from testbed.driving import Driver
from testbed.running import jsonl
from tests.seeds import numpy_rng


def run(events, *flags, family="normal"):
    Path("sample.jsonl").write_bytes(jsonl(events))
    arguments = ["sample.jsonl", "--no-key", "--family", family, "--truth", "bad", *flags]
    result = CliRunner().invoke(evaluate, arguments, catch_exceptions=False)
    (comparison,) = json.loads(result.stdout)["comparisons"]
    return next(model for model in comparison["models"] if model["model"] == family)["truth"]


def by_the_manual(events):
    """Score one key's (time, label, alert) events."""
    spans = []
    for place in (place for place, (_, label, _) in enumerate(events) if label > 0):
        if spans and place - 2 <= spans[-1][1] + 1:
            spans[-1][1] = place + 5
        else:
            spans.append([place - 2, place + 5])
    caught, false = set(), []
    for place, (time, label, alert) in enumerate(events):
        within = {first for first, last in spans if first <= place <= last}
        caught |= within if alert else set()
        rested = not false or (place - false[-1][0] > 2 and time - false[-1][1] >= 1800)
        if alert and label == 0 and not within and rested:
            false.append((place, time))
    return len(spans), len(caught), len(false)


@given(st.integers(0, 2**32), st.sampled_from([1, 400, 4000]), st.sampled_from([0.02, 0.3]))
def test_the_score_of_interleaved_keys_follows_the_manual(seed, step, share):
    random = np.random.default_rng(seed)
    keys, times = random.integers(3, size=200), step * random.random(200).cumsum()
    labels, alerts = random.choice([1, 0, -1], 200, p=[0.06, 0.84, 0.1]), random.random(200) < share
    events = np.c_[times, labels, alerts]
    expected = np.sum([by_the_manual(events[keys == key]) for key in range(3)], axis=0)
    assert Truth(keys, times, labels > 0, labels >= 0).score(alerts) == tuple(expected)


def test_always_alerting_scores_near_nothing():
    labelled, every = np.arange(10_000) % 2000 >= 1500, np.ones(10_000, bool)
    truth = Truth(np.zeros(10_000, int), np.full(10_000, np.nan), labelled, every)
    summary = truth.score(every).summary()
    assert summary["recall"] == 1 and summary["f1"] < 0.005
    assert math.isnan(truth.score(~every).summary()["precision"])


def wave(marks):
    """A steady wave with a large spike at 300, and ones of about 4 sigma at 100 and 200."""
    values = np.sin(np.arange(400.0))
    values[[100, 200, 300]] = 3, 3.2, 100
    return [{"value": x} | marks.get(place, {}) for place, x in enumerate(values.tolist())]


@pytest.mark.parametrize("yes", [True, 1, "yes", "TRUE", 2.5])
def test_each_threshold_is_scored_and_the_best_is_named(yes):
    marks = {299: {"bad": yes}, 300: {"bad": yes}, 350: {"bad": yes}, 20: {"bad": "no"}}
    truth = run(wave(marks), "--alert-below", "0.002")
    assert (truth["alert_below"], truth["incidents"], truth["caught"]) == (0.002, 2, 1)
    assert (truth["false"], truth["recall"], truth["f1"]) == (2, 0.5, 0.4)
    assert [row["false"] for row in truth["thresholds"]] == [2, 2, 2, 2, 0, 0, 0, 0]
    assert truth["best_alert_below"] == 1e-8


def test_unlabelled_events_are_not_scored_and_a_missing_value_is_still_an_incident():
    marks = {100: {"bad": -1}, 300: {"bad": 1}, 350: {"bad": 1, "value": None}}
    truth = run(wave(marks))
    assert (truth["incidents"], truth["caught"], truth["false"]) == (2, 1, 1)


def test_the_alerts_are_those_of_a_run_at_that_threshold():
    labelled = np.arange(6000) % 1000 >= 950
    failed = numpy_rng().random(6000) < np.where(labelled, 0.15, 0.02)
    events = [{"value": x, "bad": y} for x, y in np.c_[failed, labelled].tolist()]
    for row in run(events, family="beta")["thresholds"]:
        alerts = Driver("beta", alert_below=row["alert_below"]).feed(failed)["alert"]
        expected = by_the_manual(np.c_[1800 * np.arange(6000), labelled, alerts])
        assert (row["incidents"], row["caught"], row["false"]) == expected


def test_a_terminal_gets_a_table(capsys):
    model = {"model": "m", "mean_log_prob": 0, "calibration": {}, "alerts": 3, "plug_in": False}
    model |= {"truth": run(wave({300: {"bad": 1}})), "incidents": None}
    counts = {"events": 400, "compared": 398, "rejected": 0, "unit": "events"}
    _print_tables({"comparisons": [{"subject": "value", "models": [model], **counts}]})
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "0.0001 1 2 1.00 0.33 0.50 as set" in lines and "1e-08 1 0 1.00 1.00 1.00 best" in lines


def test_a_field_that_marks_nothing_is_named_before_any_replay(monkeypatch):
    with pytest.raises(StreamerError, match="'bad' of record 8 is not true/false"):
        run(wave({7: {"bad": "anomaly"}}))
    with pytest.raises(StreamerError, match="'bad' is never true in a record that the model reads"):
        run(wave({7: {"bad": 1, "value": 9}}), "--where", "value<5")
    monkeypatch.delattr(Run, "take")
    with pytest.raises(StreamerError, match=r"'bad' is never true.*fields: value, Bad"):
        run(wave({7: {"Bad": 1}}))


def test_the_first_mark_may_come_after_many_batches():
    events = [event | {"note": "x" * 20_000} for event in wave({300: {"bad": 1}})]
    assert run(events) == run(wave({300: {"bad": 1}}))
