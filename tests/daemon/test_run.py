import csv
import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from testbed.requests import contents, requests, without_place, write_config
from testbed.running import ask, jsonl, running, sql, streamer, until

NORMAL = ["--family", "normal"]


def values(*numbers, key="a"):
    return [{"key": key, "value": number} for number in numbers]


def test_rain_from_input_to_query_and_sql():
    days = [{"rain": day == "R"} for day in "RNNNRNN"]
    run = streamer("run", "--family", "beta", "--no-key", "--value", "rain", stdin=days)
    expected = [1 / 2, 2 / 3, 1 / 2, 2 / 5, 1 / 3, 3 / 7, 3 / 8]
    assert [line["predicted"] for line in run.lines] == pytest.approx(expected)
    assert [(line["line"], line["n"]) for line in run.lines] == [(i + 1, i) for i in range(7)]
    answer = ask("query", "rain", "all", "--at", "true")
    assert answer["posterior"] == {"alpha": 3, "beta": 6}
    assert [answer[name] for name in ("mle", "map", "mean")] == pytest.approx([2 / 7, 2 / 7, 1 / 3])
    assert answer["at"]["log_prob"] == pytest.approx(-1.0986122886681098)
    stored = sql("streamer.db", "SELECT key, n, alpha, beta FROM posterior_rain")
    assert stored == [("all", 7, 3, 6)]


def test_heights_give_the_student_predictive():
    from scipy import stats

    streamer("run", *NORMAL, stdin=values(176, 177, 169, 168))
    answer = ask("query", "value", "a", "--at", "180", "--quantile", "0.9")
    student = stats.t(3, 172.5, (65 / 3 * 5 / 4) ** 0.5)
    assert answer["mle"] == {"mean": 172.5, "variance": 16.25}
    assert answer["quantile"] == pytest.approx(student.ppf(0.9))
    assert answer["at"] == pytest.approx(
        {"log_prob": student.logpdf(180), "p_value": 2 * student.sf(180), "cdf": student.cdf(180)}
    )
    assert "no key 'b'" in streamer("query", "value", "b", status=1).log
    assert "did you mean 'value'" in streamer("query", "valeu", "a", status=1).log


def test_restarts_formats_and_a_tight_memory_budget_change_nothing():
    events, flags = requests(30_000, routes=4000), write_config()
    whole = streamer("run", *flags, "--state", "whole.db", stdin=events).lines
    with Path("rest.csv").open("w") as file:
        writer = csv.DictWriter(file, events[0])
        writer.writeheader()
        writer.writerows(events[37:])
    parts = streamer("run", *flags, stdin=events[:37]).lines
    second = streamer("run", "rest.csv", *flags, "--memory", "1MB")
    assert "coldest keys" in second.log
    assert contents("streamer.db") == contents("whole.db")
    for prediction in second.lines:
        prediction["time"] = int(prediction["time"])
    assert without_place(parts + second.lines) == without_place(whole)

    stateless = streamer("run", *flags, "--no-state", "--memory", "1MB", stdin=events)
    assert "coldest keys" in stateless.log
    assert without_place(stateless.lines) == without_place(whole)


def test_where_keep_nested_keys_and_alerts_only():
    events = [
        {"user": {"id": 7}, "method": method, "ms": ms, "n": i, "id": f"r{i}"}
        for i, (method, ms) in enumerate(
            [("GET", 10 + i % 3) for i in range(30)] + [("PUT", 900), ("GET", 901)]
        )
    ]
    flags = ["--key", "user.id", "--value", "ms", "--where", "method=GET", "--keep", "id,n"]
    (alert,) = streamer("run", *NORMAL, *flags, "--emit", "alerts", stdin=events).lines
    expected = {"model": "ms", "key": "7", "line": 32, "id": "r31", "event.n": 31, "n": 30}
    assert alert.items() >= expected.items()


def test_bad_records_cost_their_neighbours_nothing():
    bad = b'\xffsecret{\n[]\nnull\n\n{"key":"a","value":"secret"}\n'
    data = b'{"key":"a","value":1}\n' + bad + b'{"key":"a","value":2}'
    run = streamer("run", *NORMAL, stdin=data)
    assert [line["line"] for line in run.lines] == [1, 7]
    rejects = list(map(json.loads, Path("streamer.db.rejects.jsonl").read_text().splitlines()))
    assert [entry["line"] for entry in rejects] == [2, 3, 4, 6]
    assert rejects[3]["record"] == '{"key":"a","value":"secret"}'
    assert "line 6" in run.log
    assert "secret" not in run.log


def test_a_flood_of_bad_records_leaves_the_log_short():
    run = streamer("run", *NORMAL, stdin=values(*[1, "x"] * 5000))
    assert len(run.log.splitlines()) < 20
    assert len(Path("streamer.db.rejects.jsonl").read_text().splitlines()) == 5000


def test_a_vector_of_another_length_is_rejected():
    run = streamer("run", "--family", "gmm", stdin=values([1, 2], [1, 2, 3], [2, 1]))
    assert [(line["line"], line["n"]) for line in run.lines] == [(1, 0), (3, 1)]
    assert "rejected line 2" in run.log


def test_strict_stops_at_a_record_and_resumes_once_it_is_mended():
    file = Path("events.jsonl")
    file.write_bytes(jsonl(values(1, 2, "x", 4)))
    run = streamer("run", file, *NORMAL, "--strict", status=1)
    assert [line["line"] for line in run.lines] == [1, 2]
    assert "--strict at line 3" in run.log
    file.write_bytes(jsonl(values(1, 2, 3, 4)))
    assert [line["line"] for line in streamer("run", file, *NORMAL, "--strict").lines] == [3, 4]


def test_a_misspelled_field_fails_and_can_simply_be_corrected():
    Path("events.jsonl").write_bytes(jsonl(values(1, 2)))
    run = streamer("run", "events.jsonl", *NORMAL, "--key", "kye", status=1)
    assert "'kye'" in run.log
    assert "they have 'key', 'value'" in run.log
    assert len(streamer("run", "events.jsonl", *NORMAL).lines) == 2
    assert streamer("run", "events.jsonl", *NORMAL).lines == []


def test_a_beta_model_that_sees_one_outcome_says_so():
    events = [{"key": "a", "value": True} if i % 9 == 0 else {"key": "a"} for i in range(1200)]
    assert "only one outcome" in streamer("run", "--family", "beta", stdin=events).log


def test_no_learn_scores_all_of_a_file_and_changes_nothing():
    Path("events.jsonl").write_bytes(jsonl(values(1, 2, 3) + values(5, key="b")))
    streamer("run", "events.jsonl", *NORMAL)
    before = Path("streamer.db").read_bytes()
    run = streamer("run", "events.jsonl", *NORMAL, "--no-learn")
    assert [line["n"] for line in run.lines] == [3, 3, 3, 1]
    assert Path("streamer.db").read_bytes() == before
    assert "no model" in streamer("run", *NORMAL, "--no-learn", "--name", "x", status=2).log


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_lone_event_is_answered_and_a_signal_saves_it(how):
    with running("run", *NORMAL, "--checkpoint-every", "1h") as daemon:
        assert daemon.predict(*values(1))[0]["n"] == 0
        assert "in use" in streamer("run", *NORMAL, status=1).log
        assert daemon.stop(how) == 0
    assert sql("streamer.db", "SELECT n FROM posterior_value") == [(1,)]
    assert not list(Path().glob("*journal*"))


def test_an_idle_daemon_checkpoints_only_what_changed():
    with running("run", *NORMAL, "--checkpoint-every", "100ms") as daemon:
        daemon.predict(*values(1), *values(1, key="b"))
        until(lambda: len(sql("streamer.db", "SELECT * FROM posterior_value")) == 2)
        with closing(sqlite3.connect("streamer.db")) as connection, connection:
            connection.execute("UPDATE state_value SET _numbers = json_array(1, -1)")
        daemon.predict(*values(3))
        expected = [("a", 2), ("b", -1)]
        until(
            lambda: (
                sql("streamer.db", "SELECT key, mean FROM posterior_value ORDER BY 1") == expected
            )
        )


def test_piping_into_head_ends_quietly_with_a_consistent_checkpoint():
    Path("events.jsonl").write_bytes(jsonl(values(*range(200_000))))
    with running("run", "events.jsonl", *NORMAL, stdin=subprocess.DEVNULL) as daemon:
        daemon.read()
        daemon.process.stdout.close()
        assert daemon.process.wait() == 0
        assert "error" not in daemon.log
    assert ask("query", "value", "a")["n"] > 0
    streamer("run", "events.jsonl", *NORMAL, "--emit", "none")
    assert ask("query", "value", "a")["n"] == 200_000


def test_hostile_keys_stay_text():
    keys = ['"q"', "a\nb", "<script>", "=1+1", "'; drop table models; --", "nul\0in", "0042"]
    events = [{"key": key, "value": 1} for key in keys]
    streamer("run", *NORMAL, stdin=events)
    assert [(p["key"], p["n"]) for p in streamer("run", *NORMAL, stdin=events).lines] == [
        (key, 1) for key in keys
    ]
    assert {key for (key,) in sql("streamer.db", "SELECT key FROM posterior_value")} == set(keys)
    assert {line["key"] for line in streamer("export", "value").lines} == set(keys)
    table = streamer("export", "value", "--format", "csv").stdout.decode()
    assert "\n'=1+1," in table
