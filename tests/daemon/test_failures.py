import os
import resource
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from testbed.running import ask, jsonl, running, sql, streamer, until

NORMAL = ["--family", "normal"]
MANY_KEYS = [{"key": f"k{i}", "value": i} for i in range(60_000)]


@pytest.fixture(autouse=True)
def _a_good_checkpoint(_in_scratch_folder):
    streamer("run", *NORMAL, stdin=[{"key": "a", "value": 1}])


def events_learned():
    assert sql("streamer.db", "PRAGMA integrity_check") == [("ok",)]
    return ask("query")["models"][0]["events"]


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))


def test_a_checkpoint_that_cannot_be_written_leaves_the_last_one():
    Path("events.jsonl").write_bytes(jsonl(MANY_KEYS))
    run = streamer("run", "events.jsonl", *NORMAL, status=1, preexec_fn=limit_file_size)
    assert "disk" in run.log
    assert events_learned() == 1
    streamer("run", "events.jsonl", *NORMAL)
    assert events_learned() == 60_001


def test_a_journal_that_cannot_be_written_stops_predictions():
    run = streamer("run", *NORMAL, stdin=MANY_KEYS, status=1, preexec_fn=limit_file_size)
    assert "cannot write" in run.log
    assert 1 + len(run.lines) <= events_learned() < 60_001


def test_a_full_stdout_leaves_a_file_to_be_read_again():
    Path("events.jsonl").write_bytes(jsonl(MANY_KEYS[:5]))
    with (
        Path("/dev/full").open("wb") as full,
        running("run", "events.jsonl", *NORMAL, stdout=full) as daemon,
    ):
        assert daemon.process.wait() == 1
        assert "No space" in daemon.log
    assert len(streamer("run", "events.jsonl", *NORMAL).lines) == 5


def test_a_stalled_stdout_does_not_outlast_sigterm():
    Path("events.jsonl").write_bytes(jsonl(MANY_KEYS))
    with Path("events.jsonl").open("rb") as events, running("run", *NORMAL, stdin=events) as daemon:
        daemon.read()
        assert daemon.stop() == 1
        assert "nothing is reading" in daemon.log
        written = daemon.process.stdout.read().count(b"\n")
    assert events_learned() > written + 1


def test_a_read_only_folder_is_refused_for_writing_and_can_be_queried(tmp_path):
    # Root ignores permissions unless it gives up this capability.
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for path in (*tmp_path.iterdir(), tmp_path):
        path.chmod(0o500)
    try:
        assert "Permission denied" in streamer("run", *NORMAL, status=1, prefix=drop).log
        assert streamer("query", "value", "a", prefix=drop).lines[0]["n"] == 1
    finally:
        tmp_path.chmod(0o700)


@pytest.mark.parametrize("damage", ["header", "cut", "row", "foreign"])
def test_a_damaged_state_is_refused_and_left_as_it_is(damage):
    state = Path("streamer.db")
    if damage in ("header", "cut"):
        data = state.read_bytes()
        state.write_bytes(b"x" * 100 + data[100:] if damage == "header" else data[:6000])
    else:
        with closing(sqlite3.connect(state)) as connection, connection:
            change = {
                "row": "UPDATE state_value SET _row = zeroblob(length(_row))",
                "foreign": "PRAGMA application_id = 0",
            }
            connection.execute(change[damage])
    before = state.read_bytes()
    event = [{"key": "a", "value": 2}]
    assert "restore a backup" in streamer("run", *NORMAL, stdin=event, status=1).log
    assert "restore a backup" in streamer("query", "value", "a", status=1).log
    assert state.read_bytes() == before


def test_a_newer_format_is_refused():
    sql("streamer.db", "PRAGMA user_version = 999")
    assert "upgrade streamer" in streamer("run", *NORMAL, status=1).log
    assert "upgrade streamer" in streamer("query", status=1).log


def test_a_long_reader_is_reported_when_it_pins_a_full_wal():
    script = (
        "import streamer.daemon.checkpointer as c, streamer.cli as cli;c.WAL_LIMIT = 1; cli.main()"
    )
    command = [sys.executable, "-c", script]
    with running("run", *NORMAL, "--checkpoint-every", "50ms", command=command) as daemon:
        daemon.predict({"key": "a", "value": 2})
        with closing(sqlite3.connect("streamer.db")) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM posterior_value").fetchall()
            until(lambda: daemon.predict({"key": "a", "value": 2}) and "WAL is full" in daemon.log)
        (last,) = daemon.predict({"key": "a", "value": 2})
        until(lambda: sql("streamer.db", "SELECT n FROM posterior_value") == [(last["n"] + 1,)])


def test_a_closed_stdout_is_refused():
    run = streamer("run", *NORMAL, stdin=MANY_KEYS[:1], status=1, preexec_fn=lambda: os.close(1))
    assert "stdout is closed" in run.log
    assert sql("streamer.db", "SELECT key FROM posterior_value") == [("a",)]


def test_a_state_that_is_deleted_under_the_daemon_is_reported():
    with running("run", *NORMAL, "--checkpoint-every", "1h") as daemon:
        daemon.predict({"key": "a", "value": 2})
        Path("streamer.db").unlink()
        assert daemon.stop() == 1
        assert "deleted or moved" in daemon.log


def test_sigterm_ends_a_daemon_that_waits_for_a_long_reader():
    script = (
        "import streamer.daemon.checkpointer as c, streamer.store.writer as w, streamer.cli as cli;"
        "c.WAL_LIMIT = c.JOURNAL_LIMIT = -1; w.CheckpointWriter.empty_wal = lambda _: False;"
        "cli.main()"
    )
    with running("run", *NORMAL, command=[sys.executable, "-c", script]) as daemon:
        daemon.predict({"key": "a", "value": 2})
        until(lambda: "journal is full" in daemon.log)
        assert daemon.stop() == 0
    assert sql("streamer.db", "SELECT n FROM posterior_value") == [(2,)]
