"""Several `value` fields, and counters."""

import math
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamer import Model
from streamer.errors import ConfigError
from testbed.running import ask, jsonl, running, streamer
from tests.seeds import numpy_rng

START = 1_700_000_000
RATE = "--family", "normal", "--transform", "rate", "--time", "t"


@pytest.mark.parametrize(
    ("flags", "keys"),
    [
        (["--key", "host"], ["a\\|b|cpu", "a\\|b|disk", "c|disk"]),
        (["--no-key"], ["cpu", "disk", "disk"]),
    ],
)
def test_each_field_is_a_key_of_its_own(flags, keys):
    events = [{"host": "a|b", "cpu": 1, "disk": 2}, {"host": "c", "disk": 3}, {"host": "c"}]
    run = streamer("run", "--family", "normal", "--value", "cpu,disk", *flags, stdin=events)
    assert [(it["key"], it["line"], it["value"]) for it in run.lines] == list(
        zip(keys, [1, 1, 2], [1, 2, 3], strict=True)
    )
    assert "3 events, 1 skipped" in run.log


@pytest.mark.parametrize("family", ["normal", "poisson", "beta", "categorical"])
def test_fields_learn_as_models_of_their_own_would(family):
    random = numpy_rng()
    frame = pd.DataFrame(random.integers(2, size=(200, 3)), columns=["key", "a", "b"])
    together = Model(family, value=["a", "b"]).update(frame)
    for column, field in enumerate("ab"):
        alone = Model(family, value=field).update(frame)
        np.testing.assert_array_equal(together.p_value[:, column], alone.p_value)


def test_a_counter_gives_its_rise_per_second():
    readings = [(0, 100), (10, 150), (5, 120), (10, 151), (30, 190), (40, 30), (50, 30)]
    events = [{"key": "a", "t": START + t, "value": value} for t, value in readings]
    lines = streamer("run", *RATE, stdin=events).lines
    assert [it["value"] for it in lines] == [None, 5, None, None, 2, 3, 0]
    assert [it["n"] for it in lines] == [0, 0, 1, 1, 1, 2, 3]
    assert {it["p_value"] for it in lines if it["value"] is None} == {None}
    assert ask("query", "value", "a")["mean"] == 2.5


@pytest.mark.parametrize("error", [3 * 86400, -3 * 86400, 3e9])
def test_a_wrong_time_costs_a_counter_only_a_few_readings(error):
    seconds = np.arange(100.0)
    times = START + seconds + error * (seconds == 10)
    rises = Model("normal", transform="rate", time="t").update(["a"] * 100, 7 * seconds, t=times)
    assert (rises["value"][14:] == 7).all()


def test_check_and_forget_know_each_field():
    events = jsonl([{"key": "a", "cpu": 1, "disk": 2}, {"key": "a", "cpu": "x", "disk": "y"}])
    Path("in.jsonl").write_bytes(events)
    flags = "in.jsonl", "--family", "normal", "--name", "m", "--value", "cpu,disk"
    [model] = ask("check", *flags)["models"]
    assert [it["values"] for it in model["events"]] == [{"cpu": 1}, {"disk": 2}]
    assert (model["usable"], model["rejected"], model["ignored"]) == (1, 1, 0)
    streamer("run", *flags)
    [rejects] = Path().glob("*reject*")
    streamer("forget", "m", "--all")
    assert not rejects.exists() or not rejects.read_text()


def test_with_no_time_it_gives_its_rise():
    model = Model("normal", transform="rate")
    values = model.update(["a", "b", "a", "b"], [10, 5, 14, 6])["value"]
    np.testing.assert_array_equal(values, [math.nan, math.nan, 4, 1])
    assert model.score(["a", "a"], [20, 21])["value"].tolist() == [6, 7]
    assert len(model) == 2


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL])
def test_a_first_reading_survives_a_restart(end):
    with running("run", *RATE) as daemon:
        daemon.predict({"key": "a", "t": START, "value": 100})
        daemon.stop(end)
    [line] = streamer("run", *RATE, stdin=[{"key": "a", "t": START + 2, "value": 106}]).lines
    assert line["value"] == 3
    assert "transform" in streamer("run", "--family", "normal", "--time", "t", status=2).log


def test_only_families_of_one_number_take_a_counter():
    with pytest.raises(ConfigError, match="gmm cannot learn a rate"):
        Model("gmm", transform="rate")
