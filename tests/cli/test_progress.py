import json
import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

import pyte
import pytest

from testbed import running

EVENTS = [{"key": "a", "value": True}] * 3


class Terminal:
    def __init__(self, master, width):
        self.master, self.received = master, b""
        self.screen = pyte.Screen(width, 50)
        self._stream = pyte.ByteStream(self.screen)

    def lines(self):
        with suppress(OSError):  # the other end has closed
            while select.select([self.master], [], [], 0.05)[0]:
                self.received += (data := os.read(self.master, 1 << 16))
                self._stream.feed(data)
        return [line.rstrip() for line in self.screen.display if line.strip()]

    def wait_for(self, text):
        running.until(lambda: text in "".join(self.lines() and self.screen.display))
        return self.lines()


@contextmanager
def on_terminal(*arguments, stdout=None, width=200):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (50, width))
    with subprocess.Popen(
        [*running.COMMAND, "run", "--family", "beta", "--no-state", *arguments],
        stdin=subprocess.PIPE,
        stdout=slave if stdout is None else stdout,
        stderr=slave,
        env=running.environment(TERM="xterm", COLUMNS=str(width), LANG="C.UTF-8"),
        bufsize=0,
    ) as process:
        os.close(slave)
        try:
            yield process, Terminal(master, width)
        finally:
            process.kill()
            os.close(master)


@pytest.mark.parametrize("width", [200, 30])
def test_a_stream_has_one_line_of_status_below_the_log(width):
    with on_terminal(stdout=subprocess.DEVNULL, width=width) as (process, terminal):
        process.stdin.write(running.jsonl(EVENTS) + b"{\n")
        terminal.wait_for("not valid JSON")
        assert terminal.wait_for("4 records")[-1].startswith("4 records")
        assert not terminal.screen.cursor.hidden
        process.stdin.close()
        left = "".join(terminal.wait_for("mean"))
        assert "warning: rejected" in left
        assert "/s " not in left


def test_a_file_has_a_bar():
    Path("events.jsonl").write_bytes(running.jsonl(EVENTS))
    with on_terminal("events.jsonl", "--emit", "none") as (_, terminal):
        lines = terminal.wait_for("3 events")
    assert "━" in terminal.received.decode()
    assert b"100%" in terminal.received
    assert all(line.startswith("streamer: ") for line in lines)


@pytest.mark.parametrize("stdout", [None, subprocess.PIPE])
def test_predictions_that_may_reach_the_terminal_are_left_alone(stdout):
    with on_terminal(stdout=stdout) as (process, terminal):
        process.stdin.write(running.jsonl(EVENTS))
        process.stdin.close()
        lines = terminal.wait_for("3 events")
        lines += process.stdout.read().decode().splitlines() if stdout else []
    assert [json.loads(line)["n"] for line in lines if "streamer: " not in line] == [0, 1, 2]
    assert b"\x1b" not in terminal.received


def test_a_log_file_gets_no_status_even_when_colour_is_forced():
    environment = running.environment(FORCE_COLOR="1", TERM="xterm")
    done = running.streamer(
        "run", "--family", "beta", "--emit", "none", stdin=EVENTS, env=environment
    )
    assert all(line.startswith("streamer: ") for line in done.log.splitlines())
