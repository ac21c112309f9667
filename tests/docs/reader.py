"""Someone who types a page's commands, in order, in one folder."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path

from testbed.running import (
    COMMAND,
    PATIENCE,
    environment,
    free_port,
    running,
    terminal_output,
    until,
)
from tests.tools import tool

SHELL = ["bash", "-euo", "pipefail", "-c"]
PROGRAMS = f"""
streamer() {{ {shlex.join(COMMAND)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
curl() {{ command curl --fail-with-body --silent --show-error --noproxy '*' "$@"; }}
"""
BROKER, PORT = "kafka-1:9092", "9712"
SERVES = re.compile(r"streamer (serve|run .*--listen)")
READS_KAFKA = re.compile(r"streamer run .*(--kafka|cluster\.yaml)")


class Reader:
    def __init__(self, get_topics):
        self._get_topics, self._topics = get_topics, None
        self._port = str(free_port())
        self._stack, self._server = ExitStack(), None
        self._printed = ""

    def close(self):
        with self._stack:
            if self._server:
                assert self._server.stop() == 0, self._server.log
        self._server = None

    def run(self, block):
        self._printed = ""
        for command in self._localised(block).replace("\\\n", "").splitlines():
            if SERVES.match(command):
                self._serve(shlex.split(command.removesuffix("&"), comments=True)[1:])
            elif READS_KAFKA.match(command):
                self._execute(command.replace(" run ", " run --stop-at-end ", 1))
            else:
                self._execute(command)

    def expect(self, block):
        """The last commands must have printed each of these objects."""
        printed = list(map(json.loads, self._printed.splitlines()))
        for text in filter(str.strip, re.split(r"\n(?=\{)", block)):
            shown = json.loads(text, parse_float=Decimal)
            assert any(shows(shown, line) for line in printed), (text, self._printed[-3000:])

    def replay(self, session):
        """Each command after a $ must show on a terminal just what follows it."""
        for step in re.split(r"^\$ ", session, flags=re.M)[1:]:
            command, shown = re.match(r"(?s)(.*?[^|\\])\n(.*)", step).groups()
            screen = terminal_output([*SHELL, PROGRAMS + self._localised(command)])
            assert [line.rstrip() for line in screen.splitlines()] == shown.splitlines()

    def save(self, name, text):
        Path(name).write_text(self._localised(text))

    def _execute(self, command):
        for name in re.findall(r"\b(?:curl|jq|sqlite3)\b", command):
            tool(name)
        done = subprocess.run(
            [*SHELL, PROGRAMS + command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=environment(),
            timeout=PATIENCE,
        )
        assert done.returncode == 0, (command, done.stderr, done.stdout[-500:])
        assert "warning" not in done.stderr, (command, done.stderr)
        self._printed += done.stdout

    def _serve(self, arguments):
        """It runs until the next server starts, or the page ends."""
        self.close()
        listen = [] if "--listen" in arguments else ["--listen", self._port]
        server = self._server = self._stack.enter_context(running(*arguments, *listen))
        until(lambda: "serving on" in server.log or server.process.poll() is not None)

    def _localised(self, text):
        """Put in a free port, the test's broker, and topics and a group of this test's own."""
        text = text.replace(PORT, self._port)
        if BROKER in text:
            if not self._topics:
                self._topics = topics = self._get_topics()
                topics.create("predictions")
                topics.fill(
                    topics.create("requests", 2), Path("requests.jsonl").read_text().splitlines()
                )
            names = r"\b(requests|predictions|latency-state|latency-cluster)\b(?!\.)"
            text = re.sub(names, lambda name: self._topics.name(name[0]), text)
            text = text.replace(BROKER, self._topics.address)
        return text


def shows(shown, printed):
    """A page may leave fields out, and round numbers."""
    match shown:
        case dict():
            return all(name in printed and shows(v, printed[name]) for name, v in shown.items())
        case list():
            return len(shown) == len(printed) and all(map(shows, shown, printed))
        case Decimal():
            return printed is not None and Decimal(printed).quantize(shown) == shown
    return shown == printed
