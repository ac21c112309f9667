import signal
from pathlib import Path

import pytest

from streamer.errors import ConfigError
from streamer.store import rejects
from streamer.store.recovery import back_up, take_over
from testbed.requests import write_config
from testbed.running import ask, running, sql, streamer, until

NORMAL = ["--family", "normal"]
SECRET = "card-4929"


def files_holding(text):
    return [f.name for f in Path().glob("streamer.db*") if text.encode() in f.read_bytes()]


def test_changed_settings_are_refused_and_tuned_ones_are_not():
    event = [{"key": "a", "value": 1}]
    streamer("run", *NORMAL, "--half-life", "100", stdin=event)
    refusal = streamer("run", *NORMAL, "--half-life", "100", "--key", "host", status=2).log
    assert 'key was ["key"] and is now ["host"]' in refusal
    assert "half_life was" in streamer("run", *NORMAL, status=2).log
    assert "family was" in streamer("run", "--family", "beta", status=2).log
    tuned = streamer("run", *NORMAL, "--half-life", "7", "--alert-below", "0.1", stdin=event)
    assert tuned.lines[0]["n"] == 1


def test_reload_adds_and_tunes_models_and_survives_a_bad_config():
    def reload(text, expected):
        seen = daemon.log.count(expected)
        write_config(text)
        daemon.process.send_signal(signal.SIGHUP)
        until(lambda: daemon.log.count(expected) > seen)

    with running("run", *write_config("models: {a: {family: normal}}")) as daemon:
        daemon.predict(*({"key": "k", "value": v} for v in (1, 2, 3)))
        reload("models: {a: {famly: normal}}", "did you mean 'family'")
        reload("models: {a: {family: gmm}}", "family was")
        reload("state: other.db\nmodels: {a: {family: normal}}", "needs a restart")
        assert daemon.predict({"key": "k", "value": 5})[0]["alert"] is False
        reload(
            "models: {a: {family: normal, alert_below: 0.5}, b: {family: beta, value: ok}}",
            "reloaded",
        )
        daemon.send([{"key": "k", "value": 9, "ok": True}])
        scored = [(p["model"], p["n"], p["alert"]) for p in daemon.read(2)]
        assert scored == [("a", 4, True), ("b", 0, False)]
        reload("models: {b: {family: beta, value: ok}}", "reloaded")
        assert daemon.stop() == 0
    assert ask("query", "a", "k")["n"] == 5


def test_backup_while_running():
    with running("run", *NORMAL, "--checkpoint-every", "50ms") as daemon:
        daemon.predict({"key": "a", "value": 1})
        until(lambda: sql("streamer.db", "SELECT * FROM posterior_value"))
        streamer("backup", "copy.db")
    assert [f.name for f in Path().glob("copy*")] == ["copy.db"]
    assert Path("copy.db").stat().st_mode & 0o777 == 0o600
    assert ask("query", "value", "a", "--state", "copy.db")["n"] == 1
    assert "exists" in streamer("backup", "copy.db", status=2).log


def test_a_backup_after_a_crash_has_the_journal_and_writes_nothing_to_the_state():
    with running("run", *NORMAL, "--checkpoint-every", "1h") as daemon:
        daemon.predict({"key": "a", "value": 1})
    back_up(Path("streamer.db"), Path("copy.db"))
    assert [f.name for f in Path().glob("copy*")] == ["copy.db"]
    assert sql("copy.db", "SELECT key, n FROM posterior_value") == [("a", 1)]
    assert sql("streamer.db", "SELECT key FROM posterior_value") == []
    Path("copy.db").replace("streamer.db")
    take_over(Path("streamer.db")).close()
    assert sql("streamer.db", "SELECT key, n FROM posterior_value") == [("a", 1)]


def test_a_state_must_be_a_file():
    with pytest.raises(ConfigError, match="--no-state"):
        take_over(Path.cwd())


@pytest.mark.parametrize("daemon_is", ["running", "killed"])
def test_forget_leaves_no_trace_in_any_file(daemon_is):
    others = [{"key": f"card-{i}", "value": i} for i in range(300)]
    with running("run", *NORMAL, "--checkpoint-every", "1h") as daemon:
        daemon.send([{"key": SECRET, "value": "bad"}, {"key": "card-1", "value": "bad"}])
        daemon.predict({"key": SECRET, "value": 1}, *others)
        assert len(files_holding(SECRET)) == 2
        if daemon_is == "killed":
            daemon.stop(signal.SIGKILL)
        streamer("forget", "value", SECRET)
        assert files_holding(SECRET) == []
        assert "card-1" in Path("streamer.db.rejects.jsonl").read_text()
        assert ask("query")["models"][0]["keys"] == 300
        streamer("forget", "value", SECRET, status=1)
        if daemon_is == "running":
            assert [p["n"] for p in daemon.predict({"key": SECRET, "value": 1}, others[0])] == [
                0,
                1,
            ]
        streamer("forget", "value", "--all")
        assert files_holding("card-") == []
        if daemon_is == "running":
            assert daemon.predict(others[0])[0]["n"] == 0
            assert daemon.stop() == 0
            assert ask("query")["models"][0]["keys"] == 1


def test_keys_expire_by_a_watermark_that_wild_times_do_not_move():
    def at(time, key):
        return {"key": key, "value": 1, "ts": 1_700_000_000 + time}

    def keys():
        return [key for (key,) in sql("streamer.db", "SELECT key FROM posterior_m ORDER BY 1")]

    flags = write_config("time: ts\nmodels: {m: {family: normal, expire_after: 1h}}")
    wild = [at(10**7, "once"), at(2, "busy"), *[at(2_400_000_000, "far")] * 5]
    streamer("run", *flags, stdin=[at(0, "idle"), at(0, "back"), at(1, "busy"), *wild])
    assert keys() == ["back", "busy", "far", "idle", "once"]
    later = [at(t, "busy") for t in range(10, 5000, 100)]
    run = streamer("run", *flags, stdin=[*later, at(5000, "back")])
    assert [line["n"] for line in run.lines[-2:]] == [51, 0]
    assert keys() == ["back", "busy", "once"]
    assert ask("query")["models"][0]["keys"] == 3


def test_a_silent_key_fades_to_the_watermark():
    events = [{"key": "old", "value": True, "ts": 1_700_000_000}]
    events += [{"key": "new", "value": True, "ts": 1_700_003_600}] * 3
    streamer("run", "--family", "beta", "--time", "ts", "--half-life", "1h", stdin=events)
    assert ask("query", "value", "old")["posterior"] == {"alpha": 1.5, "beta": 1}


def test_times_in_2099_do_not_erase_a_key_s_history():
    now, wild = 1_700_000_000, 4_080_000_000
    times = [now, now, wild, now, wild, wild, wild + 3600, now, now, now + 3600]
    events = [{"key": "a", "value": True, "ts": time} for time in times]
    streamer("run", "--family", "beta", "--time", "ts", "--half-life", "1h", stdin=events)
    weight = 9 / 2 + 1  # only the last hour is known to have passed
    assert ask("query", "value", "a")["posterior"]["alpha"] == 1 + weight


def test_the_rejects_file_is_bounded(monkeypatch):
    monkeypatch.setattr(rejects, "SIZE_LIMIT", 100)
    file = rejects.RejectsFile(Path("state"))
    for count in (1, 1, 1, 1, 46):
        file.append([b"x" * 29] * count)
    assert sorted(path.stat().st_size for path in Path().iterdir()) == [60, 90]
