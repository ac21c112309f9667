"""Decoding a file ahead changes nothing that is learned, whatever comes between two batches."""

import signal
import time
from pathlib import Path

from testbed.running import jsonl, running, sql, streamer, until

EVENTS = 450_000  # several batches
CONFIG = "threads: 3\ntime: ts\nmodels:\n  a: {family: normal}\n"


def write_events():
    events = ({"key": i % 7, "value": i % 13, "other": i % 5, "ts": i} for i in range(EVENTS))
    Path("events.jsonl").write_bytes(jsonl(events))


def test_the_lines_are_the_same():
    write_events()
    flags = "run", "events.jsonl", "--family", "normal", "--no-state", "--threads"
    assert streamer(*flags, "3").lines == streamer(*flags, "1").lines


def test_a_reload_in_mid_file_gives_each_model_every_event_once():
    write_events()
    Path("models.yaml").write_text(CONFIG)
    with running("run", "events.jsonl", "--config", "models.yaml") as daemon:
        daemon.read()  # it then waits for its output to be read
        Path("models.yaml").write_text(CONFIG + "  b: {family: normal, value: other}\n")
        daemon.process.send_signal(signal.SIGHUP)
        time.sleep(0.3)  # a reload is looked for ten times a second, and the rest takes less
        daemon.process.stdout.read()
        until(lambda: daemon.process.poll() == 0)
        assert "reloaded" in daemon.log
    for model in "ab":
        assert sql("streamer.db", f"SELECT sum(n) FROM posterior_{model}") == [(EVENTS,)]
