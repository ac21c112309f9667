"""Starting and ending: other systems, early signals, read-only mounts, and kills."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import pytest

from streamer.errors import StreamerError
from streamer.query.state import State
from streamer.store import database
from testbed.running import COMMAND, environment, running, streamer, terminal_output, until
from tests.serve.helpers import feed, served

NORMAL = "run", "--family", "normal"
EVENT = {"key": "a", "value": 1}

# What Python has on Linux and lacks on macOS, by the "Availability" notes in its manual.
WITHOUT_LINUX = """
import ctypes, fcntl, os, select, selectors, signal, socket, sys

for module, names in {
    os: "O_TMPFILE O_DIRECT O_NOATIME splice pipe2 eventfd memfd_create fdatasync posix_fadvise"
    " posix_fallocate copy_file_range sched_getaffinity sched_setaffinity getrandom pidfd_open",
    fcntl: "F_SETPIPE_SZ F_GETPIPE_SZ F_SETLEASE F_GETLEASE F_SETSIG F_NOTIFY",
    select: "epoll",
    socket: "TCP_KEEPIDLE TCP_QUICKACK TCP_USER_TIMEOUT TCP_CORK SOCK_NONBLOCK SOCK_CLOEXEC",
    signal: "sigwaitinfo sigtimedwait pidfd_send_signal SIGRTMIN SIGPWR",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
selectors.DefaultSelector = selectors.PollSelector
find = ctypes.CDLL.__getitem__
ctypes.CDLL.__getitem__ = lambda self, name: find(self, "absent" if "mall" in name else name)


def hide_proc(event, arguments):
    if event in ("open", "os.listdir") and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(arguments[0])


sys.addaudithook(hide_proc)
from streamer.cli import main

main()
"""


def test_it_needs_nothing_that_only_linux_has():
    elsewhere = {"command": [sys.executable, "-c", WITHOUT_LINUX]}
    with served(*NORMAL, **elsewhere) as client:
        feed(client, [EVENT] * 3)
        assert client.get("/v1/models/value/posterior", key="a")["n"] == 3
        assert client.daemon.stop() == 0
    Path("in.csv").write_text("key,value\na,2")
    for command in (*NORMAL, "in.csv"), ("backup", "copy.db"), ("forget", "value", "a"):
        with running(*command, **elsewhere) as run:
            assert run.process.wait() == 0, run.log
    assert streamer("query", "value", "a", "--state", "copy.db").lines[0]["n"] == 4


def test_a_terminal_gets_escapes_for_letters_that_its_encoding_lacks():
    Path("in.csv").write_text("key,value\n日本,1\n", encoding="utf-8")
    streamer(*NORMAL, "in.csv")
    for command in ("top", "value"), ("check", "in.csv"):
        assert r"\u65e5\u672c" in terminal_output([*COMMAND, *command], PYTHONIOENCODING="latin-1")


def test_no_thread_but_the_main_one_starts_an_import_of_scipy():
    """Two threads that enter scipy's circular imports at different places can deadlock."""
    watching = """
import sys, threading
def watch(event, arguments):
    if event == "import" and arguments[0].startswith("scipy"):
        print("imports scipy:", threading.current_thread().name, file=sys.stderr)
sys.addaudithook(watch)
from streamer.cli import main
main()
"""
    with served(*NORMAL, command=[sys.executable, "-c", watching]) as client:
        feed(client, [{"key": i % 2, "value": i} for i in range(20)])
        client.get("/v1/models/value/compare", key=["0", "1"])
        client.get("/v1/models/value/picture", key="0")
        lines = client.daemon.log.splitlines()
    assert {line for line in lines if "scipy" in line} == {"imports scipy: MainThread"}


def test_a_reload_during_start_up_waits_for_it():
    os.mkfifo("config.yaml")  # so that the daemon is held while it reads its config
    with running("run", "--config", "config.yaml") as daemon:
        with Path("config.yaml").open("w") as config:
            daemon.process.send_signal(signal.SIGHUP)
            Path("config.yaml").unlink()
            Path("config.yaml").write_text("models: {new: {family: normal}}")
            config.write("models: {old: {family: normal}}")
        until(lambda: "reloaded" in daemon.log or daemon.process.poll() is not None)
        assert daemon.predict(EVENT)[0]["model"] == "new"


@pytest.mark.parametrize("command", [("backup",), ("export", "value", "-o")])
def test_a_killed_copy_leaves_nothing(command):
    streamer(*NORMAL, stdin=[EVENT])
    stalled = """
import time
from streamer.cli import main
from streamer.query.catalogue import Export
from streamer.store.reader import CheckpointReader
def stalled(write):
    return lambda *given: (write(*given), print("{}", flush=True), time.sleep(600))
CheckpointReader.copy_to, Export.write = stalled(CheckpointReader.copy_to), stalled(Export.write)
main()
"""
    (folder := Path("backups")).mkdir()
    with running(*command, folder / "monday", command=[sys.executable, "-c", stalled]) as copy:
        copy.read()
        assert any(folder.iterdir())
        copy.stop(signal.SIGKILL)
    until(lambda: not any(folder.iterdir()), patience=20)


def test_a_killed_run_with_no_state_leaves_no_keys():
    (folder := Path("temporary").resolve()).mkdir()
    flags = "--no-state", "--memory", "1MB", "--emit", "none"
    with running(*NORMAL, *flags, env=environment(TMPDIR=str(folder))) as daemon:
        daemon.send([{"key": i, "value": 1} for i in range(20_000)])
        until(lambda: any(folder.rglob("*.db")))
        daemon.stop(signal.SIGKILL)
    until(lambda: not any(folder.iterdir()), patience=20)


def test_a_reader_on_a_read_only_mount_keeps_up_with_writers_that_come_later(monkeypatch):
    def count():
        state.refresh()
        return sum(chunk.keys.size for chunk in state.scan("value"))

    def events(start):
        return [{"key": i, "value": 1} for i in range(start, start + 1000)]

    streamer(*NORMAL, stdin=events(0))
    monkeypatch.setattr(database, "_is_writable", lambda _: False)
    with closing(State.open(Path("streamer.db"))) as state:
        assert count() == 1000
        scan = state.scan("value")
        next(scan)
        streamer(*NORMAL, stdin=events(1000))  # it comes and goes
        with pytest.raises(StreamerError, match="ask again"):
            list(scan)
        assert count() == 2000
        with running(*NORMAL, "--checkpoint-every", "100ms", "--emit", "none") as daemon:
            until(Path("streamer.db-shm").exists)
            for total in (3000, 4000):
                daemon.send(events(total))
                until(lambda: count() == total)  # noqa: B023
