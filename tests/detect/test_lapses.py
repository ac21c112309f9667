import time

import numpy as np
import pandas as pd
import pytest

from testbed.windowed import START, Run
from tests.seeds import numpy_rng

HOUR, WEEK = 3600.0, 168  # in seconds; in hours
FAILS, LEAVES, RETURNS = 400, 410, 800


def hourly(returns_at):
    """Key `a` fails, and then leaves for over two weeks, while three others keep time."""
    hours, keys = (it.ravel() for it in np.indices((RETURNS + 10, 4)))
    means = np.select([keys > 0, hours >= RETURNS, hours >= FAILS], [100, returns_at, 900], 100)
    values = (means + numpy_rng().normal(0, 10, len(hours))).round()
    events = {"key": np.array(list("abcd"))[keys], "time": START + HOUR * hours, "value": values}
    return pd.DataFrame(events)[(keys > 0) | (hours < LEAVES) | (hours >= RETURNS)]


@pytest.mark.parametrize(
    "settings", [{}, {"family": "normal"}, {"family": "poisson"}, {"every": "1h"}], ids=str
)
@pytest.mark.parametrize("returns_at", [100, 900])
def test_a_silent_key_ends_its_incident_after_a_week_in_any_batches(settings, returns_at, tmp_path):
    events, settings = hourly(returns_at), settings | {"false_incidents": 1e-6}
    whole = Run(**settings).feed(events).incidents()
    first, *later = whole
    assert (first.ending, first.end) == ("accepted", START + HOUR * (LEAVES - 1 + WEEK))
    assert "not been heard from" in first.why
    assert [it.status for it in later] == ["open"] * (returns_at == 900)
    assert all(it.start == START + HOUR * RETURNS for it in later)

    before = Run(**settings).feed(events[events.time < first.end - HOUR])
    assert [it.status for it in before.incidents()] == ["open"]
    before.feed(events[events.time.between(first.end - HOUR, first.end + 5 * HOUR)])
    assert [it.shown() for it in before.incidents()] == [first.shown()]

    rough = Run(tmp_path / "state.db", **settings).feed_roughly(events, numpy_rng(1)).incidents()
    assert [(it.shown(), it.values) for it in rough] == [(it.shown(), it.values) for it in whole]


@pytest.mark.parametrize("family", ["auto", "normal"])
@pytest.mark.parametrize("returns_at", [100, 900])
def test_with_no_event_time_the_week_is_one_of_arrivals(family, returns_at, tmp_path, monkeypatch):
    events = hourly(returns_at)
    run = Run(tmp_path / "state.db", time=None, family=family, false_incidents=1e-6)
    hours = (events["time"] - START) // HOUR
    for hour, part in events.groupby(np.where(hours < FAILS, 0, hours // 5 * 5)):
        monkeypatch.setattr(time, "time", lambda hour=hour: START + HOUR * hour)
        run.feed(part.drop(columns="time"))
        if hour == LEAVES + 100:
            run.restart()
            assert [it.status for it in run.incidents()] == ["open"]
    first, *later = run.incidents()
    assert (first.ending, first.end) == ("accepted", START + HOUR * (LEAVES - 5 + WEEK))
    assert [it.status for it in later] == ["open"] * (returns_at == 900)
