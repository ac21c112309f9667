"""From episodes to incidents: when they open and end, and what they keep."""

import numpy as np
import pandas as pd
import pytest

from streamer.query import incidents
from streamer.time.zones import iso
from testbed.windowed import START, Run
from tests.seeds import numpy_rng

SHIFT, BACK, END = 3000, 3200, 3600  # in minutes


def minutely(values, **fields):
    times = START + 60.0 * np.arange(len(values))
    return pd.DataFrame({"key": "a", "time": times, "value": list(values), **fields})


def shifted(usual, odd, back=BACK, end=END):
    away = (np.arange(end) >= SHIFT) & (np.arange(end) < back)
    return np.where(away, odd(end), usual(end))


def level(random, back=BACK, end=END):
    return shifted(
        lambda n: random.normal(120, 5, n), lambda n: random.normal(600, 5, n), back, end
    )


def run_of(events, **settings):
    """The budget is one in ten thousand days, so that chance opens none on any seed."""
    return Run(**{"false_incidents": 1e-4} | settings).feed(events)


def minutes(time):
    return (time - START) / 60


@pytest.mark.parametrize("family", ["auto", "normal", "gmm", "beta", "poisson"])
def test_a_shift_is_one_incident_for_as_long_as_it_lasts(family):
    random = numpy_rng()
    if family == "beta":
        values = shifted(
            lambda n: random.binomial(500, 0.01, n), lambda n: random.binomial(500, 0.2, n)
        )
        run, usual = run_of(minutely(values, of=500), family=family, trials="of"), 0.01
        values = values / 500
    else:
        values = level(random).round(0 if family == "poisson" else 6)
        run, usual = run_of(minutely(values), family=family), 120
    [incident] = run.incidents()
    assert (incident.direction, incident.ending) == ("high", "recovered")
    assert SHIFT <= minutes(incident.start) <= SHIFT + 2
    assert BACK <= minutes(incident.end) <= BACK + 5
    assert incident.usual == pytest.approx(usual, rel=0.15)
    assert incident.value == pytest.approx(values.max())
    assert [it.status for it in run.news] == ["open", "resolved"]

    points = pd.DataFrame(incidents.incident(run.state, incident.id)["values"])
    before = points[points["time"] < iso(START + 60 * SHIFT)]
    during = points[len(before) :][points["time"][len(before) :] < iso(START + 60 * BACK)]
    assert len(before) >= 4 and len(during) >= 4 and points["time"].is_monotonic_increasing
    assert (during["value"] > 3 * during["usual"]).all()
    if family != "gmm":
        assert before["value"].between(before["lower"], before["upper"]).mean() >= 0.7
        assert (during["value"] > during["upper"]).all()


def test_it_ends_when_the_key_is_back_though_the_evidence_lingers():
    events = minutely(level(numpy_rng()))
    [incident] = run_of(events.assign(time=START + np.arange(END))).incidents()
    assert BACK <= incident.end - START <= BACK + 2


def test_windows_resolve_soon_after_a_large_change_is_over():
    events = minutely(level(numpy_rng(), end=BACK + 15))
    assert [it.ending for it in run_of(events, every="1m").incidents()] == ["recovered"]


def test_a_mixture_of_several_fields_stays_in_its_incident_though_it_learns_it():
    random = numpy_rng()
    events = minutely(random.normal(size=END), heat=level(random))
    [incident] = run_of(events, family="gmm", value=["value", "heat"]).incidents()
    assert incident.why.startswith("heat: ") and BACK <= minutes(incident.end) <= BACK + 5


def test_a_label_that_takes_over_is_an_incident():
    events = minutely(["a"] * 30_000 + ["b"] * 3000).assign(time=START + np.arange(33_000))
    assert [it.value for it in Run(family="categorical").feed(events).incidents()] == ["b"]


def test_a_rare_label_is_an_incident_that_names_it():
    run = run_of(
        minutely(["GET"] * 30_000 + ["TRACE"] + ["GET"] * 9),
        family="categorical",
        false_incidents=1,
    )
    [incident] = run.incidents()
    assert (incident.value, incident.usual, incident.direction) == ("TRACE", "GET", None)
    assert "'TRACE' is improbable" in incident.why and incident.ending == "recovered"


def test_an_incident_that_gets_far_worse_is_news_again():
    values = level(numpy_rng())
    values[SHIFT + 100 : BACK] *= 10
    run = run_of(minutely(values))
    assert [(it.status, it.value > 5000) for it in run.news] == [
        ("open", 0),
        ("open", 1),
        ("resolved", 1),
    ]
    assert len({it.id for it in run.news}) == 1


@pytest.mark.parametrize("history", [300, SHIFT])
@pytest.mark.parametrize("family", ["auto", "normal"])
def test_a_change_is_accepted_only_once_it_has_lasted(family, history):
    values = level(numpy_rng(), 9000, 9000)[SHIFT - history :]
    [incident] = run_of(minutely(values), family=family, false_incidents=0.01).incidents()
    assert incident.ending == "accepted" and "has not recovered" in incident.why
    assert incident.end - incident.start == 2 * 86400


def test_a_key_that_is_back_when_the_time_is_up_has_recovered():
    """About one key in 300 is in an episode already, whose time is up while it is away."""
    hours, keys = (it.ravel() for it in np.indices((1085, 60)))
    values = numpy_rng().normal(120, 5, len(keys)) + 480 * ((hours >= 1000) & (hours < 1046))
    events = pd.DataFrame({"key": keys, "time": START + 3600.0 * hours, "value": values})
    found = run_of(events, accept_after="50h", keep_lines=False).incidents()
    assert sum((it.ending, it.end) == ("recovered", START + 3600 * 1046) for it in found) >= 55
    assert sum(it.ending == "accepted" for it in found) <= 5


@pytest.mark.parametrize("family", ["auto", "normal"])
def test_min_duration_keeps_a_short_one_from_opening(family):
    for length, expected in ((8, 0), (14, 1)):
        events = minutely(level(numpy_rng(), SHIFT + length))
        found = run_of(events, family=family, min_duration="10m").incidents()
        assert [minutes(it.start) for it in found] == [SHIFT] * expected


@pytest.mark.parametrize("windows", [{}, {"every": "1m"}])
def test_maintenance_is_predicted_and_not_learned_and_what_outlasts_it_is_an_incident(windows):
    def under(until, **more):
        span = {"from": iso(START + 60 * SHIFT), "to": iso(START + 60 * until), **more}
        return run_of(
            minutely(level(numpy_rng())), maintenance=[span], expire_after="1h", **windows
        )

    covered = under(BACK)
    assert not covered.incidents() and not any(it["alert"] for it in covered.lines[SHIFT:BACK])
    assert {it["n"] for it in covered.lines[SHIFT : BACK + 1]} == {SHIFT}
    assert [minutes(it.start) for it in under(BACK - 50).incidents()] == [BACK - 50]
    assert [minutes(it.start) for it in under(BACK, keys=["b"]).incidents()] == [SHIFT]


def test_an_expired_key_s_incident_ends_as_deleted():
    events = minutely(level(numpy_rng()))
    others = [events.assign(key=key, value=1.0) for key in "bc"]
    events = pd.concat([events.drop(range(SHIFT + 10, END - 10)), *others])
    run = run_of(events.sort_values("time", kind="stable"), expire_after="1h")
    [incident] = run.incidents()
    assert (incident.ending, minutes(incident.end)) == ("deleted", SHIFT + 9 + 60)


def test_a_replay_pages_nobody_unless_it_catches_up_with_an_open_incident():
    def paged(ends_ago, back):
        events = minutely(level(numpy_rng(), back))
        events["time"] += pd.Timestamp.now("UTC").timestamp() - ends_ago - events["time"].max()
        return [it.paged for it in run_of(events).incidents()]

    assert paged(0, BACK) == paged(3600, END) == [False]
    assert paged(0, END) == [True]


def test_records_do_not_depend_on_batches_restarts_or_eviction(tmp_path):
    random = numpy_rng()
    values = random.standard_t(2, 40_000) + 60 * (np.arange(40_000) // 500 % 9 == 8)
    events = minutely(values, host=random.integers(5, size=40_000))
    events["key"] = random.integers(8, size=40_000)
    whole = Run(explain_by=["host"]).feed(events)
    rough = Run(tmp_path / "state", explain_by=["host"]).feed_roughly(events, random)
    assert len(whole.incidents()) > 8
    for found in (lambda run: run.news, Run.incidents):
        assert [(it.shown(), it.values) for it in found(whole)] == [
            (it.shown(), it.values) for it in found(rough)
        ]


def test_heavy_tails_do_not_flood_and_do_not_hide_a_real_change():
    random, size = numpy_rng(), 1_000_000
    values = random.lognormal(4, 0.5, size)
    values[-2000:] *= 6
    events = {"key": np.zeros(size, int), "time": START + np.arange(size) / 500, "value": values}
    run = Run(family="normal", keep_lines=False).feed(events)
    *false, real = run.incidents()
    assert run.shard.tally.alerts > 2000 and len(false) <= 6
    assert real.start - START > (size - 2100) / 500


def test_real_spikes_do_not_dull_a_model_that_is_calibrated():
    random = numpy_rng()
    values = random.normal(100, 5, 100_000)
    values[4000::4000] = 300
    found = Run(family="normal", false_incidents=1e-4, keep_lines=False).feed(minutely(values))
    assert [minutes(it.start) for it in found.incidents()] == list(range(4000, 100_000, 4000))
