"""Kill the daemon at random instants, and compare its final state with an undisturbed run's."""

import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from streamer.query.overview import lifetime_tally
from streamer.query.state import State
from testbed.requests import contents, requests, write_config
from testbed.running import jsonl, running, streamer, until

EVENTS_PER_LIFE = 3000


def survive_kills(kills, source, seed):
    """Run in the current folder. Return how many kills fell in each phase."""
    rng = random.Random(seed)
    lines = jsonl(requests((kills + 1) * EVENTS_PER_LIFE, 2000, seed)).splitlines(keepends=True)
    flags = [*write_config(), "--checkpoint-every", "20ms"]
    streamer("run", *flags, "--state", "calm.db", "--emit", "none", stdin=b"".join(lines))
    streamer("run", *flags)
    file = Path("events.jsonl")
    file.touch()
    inputs = {"stdin": [], "file": [file], "follow": [file, "--follow"]}[source]

    phases, start_up, given = Counter(), 1.0, 0
    for life in range(1, kills + 1):
        first, last = _learned(), life * EVENTS_PER_LIFE
        fresh, given = lines[first if source == "stdin" else given : last], last
        if source != "stdin":
            with file.open("ab") as growing:
                growing.writelines(fresh)
        began, seen = time.monotonic(), []
        with running("run", *inputs, *flags) as daemon:
            threads = [threading.Thread(target=_collect, args=(daemon, seen))]
            if source == "stdin":
                threads.append(threading.Thread(target=_feed, args=(daemon, fresh, rng.random())))
            for thread in threads:
                thread.start()
            if life > 1 and rng.random() < 0.2:
                time.sleep(rng.uniform(0.5, 1) * start_up)
            else:
                until(lambda seen=seen: seen)
                start_up = time.monotonic() - began
                time.sleep(rng.uniform(0, 0.15 if source == "stdin" else 0.03))
            daemon.process.send_signal(signal.SIGSTOP)
            phases["in a checkpoint" if _is_writing() else "running" if seen else "starting"] += 1
            daemon.stop(signal.SIGKILL)
            for thread in threads:
                thread.join()
        if source != "file":  # a file's own bytes are its journal
            assert _learned() >= first + len(seen), "a prediction outlived its event"

    if source == "stdin":
        streamer("run", *flags, "--emit", "none", stdin=b"".join(lines[_learned() :]))
    else:
        file.write_bytes(b"".join(lines))
        streamer("run", file, *flags, "--emit", "none")
    assert contents("streamer.db") == contents("calm.db")
    return phases


def _learned():
    with closing(State.open(Path("streamer.db"))) as state:
        return lifetime_tally(state, "latency").observations


def _is_writing():
    with closing(sqlite3.connect("streamer.db", timeout=0)) as connection:
        try:
            connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def _feed(daemon, lines, seed):
    rng, data = random.Random(seed), b"".join(lines)
    with suppress(BrokenPipeError):
        while data:
            size = rng.randrange(1, 12_000)
            daemon.send(data[:size])
            data = data[size:]
            time.sleep(0.003)


def _collect(daemon, seen):
    for line in daemon.process.stdout:
        if line.startswith(b'{"model":"latency"'):
            seen.append(line)
