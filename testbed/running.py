"""Running the command line as users do."""

import json
import os
import pty
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "streamer"]
PATIENCE = 180  # long enough to compile kernels on a busy machine


def environment(**extra):
    return os.environ | {"PYTHONPATH": str(ROOT)} | extra


def jsonl(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def streamer(*arguments, stdin=b"", status=0, prefix=(), **options):
    """Run a command to its end. The result has `.lines` (parsed stdout) and `.log`."""
    result = subprocess.run(
        [*prefix, *COMMAND, *map(str, arguments)],
        input=stdin if isinstance(stdin, bytes) else jsonl(stdin),
        capture_output=True,
        timeout=PATIENCE,
        **{"env": environment()} | options,
    )
    result.log = result.stderr.decode()
    assert "Traceback" not in result.log, result.log
    assert result.returncode == status, result.log
    if result.stdout[:1] in (b"{", b""):
        result.lines = [json.loads(line) for line in result.stdout.splitlines()]
    return result


def ask(*arguments):
    return streamer(*arguments).lines[0]


def terminal_output(command, **extra):
    """Return what a command shows when its stdout is a terminal, without the colours."""
    screen, terminal = pty.openpty()
    shown, settings = b"", environment(COLUMNS="140", TERM="xterm") | extra
    with subprocess.Popen(command, stdout=terminal, env=settings) as process:
        os.close(terminal)
        with suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert process.returncode == 0, shown
    return re.sub(r"\x1b\[[0-9;]*m", "", shown.decode())


def sql(state, query, *values):
    with closing(sqlite3.connect(state)) as connection:
        return connection.execute(query, values).fetchall()


def until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Running:
    def __init__(self, process, log_path):
        self.process, self._log_path = process, log_path

    @property
    def log(self):
        return self._log_path.read_text()

    def send(self, events):
        self.process.stdin.write(events if isinstance(events, bytes) else jsonl(events))
        self.process.stdin.flush()

    def read(self, count=1):
        lines = [self.process.stdout.readline() for _ in range(count)]
        assert all(lines), self.log
        return [json.loads(line) for line in lines]

    def predict(self, *events):
        self.send(events)
        return self.read(len(events))

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)


@contextmanager
def running(*arguments, command=COMMAND, **options):
    """Start a command with pipes for stdin and stdout, and kill it afterwards if need be."""
    log_path = Path(f"daemon-{time.monotonic_ns()}.log").resolve()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment()}
    with log_path.open("wb") as log:
        process = subprocess.Popen([*command, *map(str, arguments)], stderr=log, **pipes | options)
    try:
        yield Running(process, log_path)
    finally:
        process.kill()
        process.wait()
    assert "Traceback" not in log_path.read_text(), log_path.read_text()
