"""Run streamer through seeded faults, and compare all that it wrote with an undisturbed run."""

import json
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import numpy as np
import orjson

from testbed.kafka.helpers import Topics, wait_until
from testbed.running import COMMAND, environment

PARTITIONS = 6
SESSION_SECONDS = 3
MODELS = {"m": {"family": "normal"}}
PREDICTED = ("key", "value", "n", "predicted", "log_prob", "p_value", "alert")


def make_events(total, rng):
    """Keys named fixed-* keep to one partition, and roaming-* do not. One in 1,000 is poison."""
    events = []
    for number in range(total):
        key = rng.randrange(2000)
        name, partition = f"fixed-{key}", key % PARTITIONS
        if key % 5 == 0:
            name, partition = f"roaming-{key}", rng.randrange(PARTITIONS)
        value = "poison" if number % 1000 == 999 else round(rng.gauss(key, 5), 3)
        line = orjson.dumps({"id": number, "key": name, "value": value})
        events.append({"value": line, "partition": partition})
    return events


class Process:
    def __init__(self, folder, config, log, *flags):
        folder.mkdir(exist_ok=True)
        self.folder, self.log = folder, log
        with log.open("wb") as file:
            command = [*COMMAND, "run", "--config", config, *flags]
            self.popen = subprocess.Popen(command, cwd=folder, stderr=file, env=environment())

    def check_alive(self):
        assert self.popen.poll() is None, f"an instance ended by itself:\n{self.log.read_text()}"

    def await_start(self):
        def started():
            self.check_alive()
            return any(word in self.log.read_text() for word in ("holding shards", "reading "))

        wait_until(started, 180)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def finish(self):
        assert self.popen.wait(600) == 0, self.log.read_text()


class Chaos:
    def __init__(self, broker, folder, seed, clustered):
        self.broker, self.folder, self.clustered = broker, folder, clustered
        self.rng, self.done, self.processes, self.numbers = (
            random.Random(seed),
            Counter(),
            [],
            count(),
        )
        self.topics = topics = Topics(broker.address)
        self.input = topics.create("in", PARTITIONS)
        kafka = {
            "bootstrap_servers": [broker.address],
            "topics": [self.input],
            "group_id": topics.prefix,
            "output_topic": topics.create("out", 3),
            "dead_letter_topic": topics.create("dead"),
        }
        if clustered:
            # Events whose partition is their key's shard are learned at once, and the rest routed.
            kafka |= {"changelog_topic": topics.name("state"), "partitioned_by_key": True}
            timeouts = {
                "session_timeout_ms": SESSION_SECONDS * 1000,
                "transaction_timeout_ms": 6000,
            }
            kafka["client"] = timeouts
        self.config = folder / "config.yaml"
        config = {"kafka": kafka, "keep": ["id"], "checkpoint_every": "700ms", "models": MODELS}
        self.config.write_text(json.dumps(config))

    def close(self):
        for process in self.processes:
            process.kill()
        self.topics.close()

    def run(self, total, faults):
        events = make_events(total, self.rng)
        kinds = [self.kill, self.freeze, self.restart_broker]
        if self.clustered:
            kinds += [self.add_or_remove, self.wipe]
        plan = (kinds * faults)[:faults]
        self.rng.shuffle(plan)
        for _ in range(3 if self.clustered else 1):
            self.start()
        producer = self.topics.producer()
        with ThreadPoolExecutor(1) as feeder:
            for fault, part in zip(plan, np.array_split(np.arange(total), faults), strict=True):
                # Every fault strikes while events are arriving; most wait for the last to heal.
                if fault == self.restart_broker or self.rng.random() < 0.75:
                    self.await_recovery()
                feeding = feeder.submit(self.feed, producer, events[part[0] : part[-1] + 1])
                time.sleep(self.rng.uniform(0.2, 1.2))
                fault()
                self.done[fault.__name__] += 1
                feeding.result()
        self.await_recovery()
        for process in self.processes:
            process.popen.terminate()
        for process in self.processes:
            process.finish()
        self.start(self.processes[0].folder, "--stop-at-end").finish()
        return self.verify(events)

    def feed(self, producer, events):
        step = len(events) // 40 + 1
        for start in range(0, len(events), step):
            self.topics.fill(self.input, events[start : start + step], producer)
            time.sleep(0.04)

    def start(self, folder=None, *flags):
        number = next(self.numbers)
        folder, log = folder or self.folder / f"disk-{number}", self.folder / f"{number}.log"
        self.processes.append(Process(folder, self.config, log, *flags))
        return self.processes[-1]

    def await_recovery(self):
        for process in self.processes:
            process.await_start()

    def victim(self):
        process = self.processes.pop(self.rng.randrange(len(self.processes)))
        process.check_alive()
        process.kill()
        return process

    def kill(self):
        self.start(self.victim().folder)

    def wipe(self):
        shutil.rmtree(folder := self.victim().folder)
        self.start(folder)

    def freeze(self):
        process = self.rng.choice(self.processes)
        process.popen.send_signal(signal.SIGSTOP)
        # Past the session, and either side of the transaction's timeout: each has its own fence.
        time.sleep(SESSION_SECONDS + self.rng.uniform(1, 4) if self.clustered else 1)
        process.popen.send_signal(signal.SIGCONT)

    def add_or_remove(self):
        if len(self.processes) == 3:
            self.start()
        else:
            self.processes[0].await_start()
            self.processes[0].popen.terminate()
            self.processes[0].finish()
            del self.processes[0]

    def restart_broker(self):
        self.broker.stop(self.rng.choice([signal.SIGTERM, signal.SIGKILL]))
        self.broker.start()

    def command(self, folder, *arguments):
        options = {"cwd": folder, "env": environment(), "capture_output": True}
        done = subprocess.run([*COMMAND, *arguments], **options)
        assert done.returncode == 0, done.stderr.decode()
        return map(orjson.loads, done.stdout.splitlines())

    def verify(self, events):
        (calm := self.folder / "calm").mkdir()
        (calm / "in.jsonl").write_bytes(b"\n".join(event["value"] for event in events))
        flags = "in.jsonl", "--name", "m", "--family", "normal", "--keep", "id"
        expected = {
            it["id"]: [it[f] for f in PREDICTED] for it in self.command(calm, "run", *flags)
        }
        posteriors = {it["key"]: it for it in self.command(calm, "export", "m")}

        seen, roaming = Counter(), set()
        for message in self.topics.read(self.topics.name("out")):
            prediction = orjson.loads(message.value())
            seen[prediction["id"]] += 1
            if prediction["key"].startswith("fixed"):
                assert [prediction[f] for f in PREDICTED] == expected[prediction["id"]], prediction
            else:
                roaming.add((prediction["key"], prediction["n"]))
        assert seen.keys() == expected.keys(), f"{len(expected.keys() - seen.keys())} are missing"
        dead = Counter(
            orjson.loads(orjson.loads(message.value())["record"])["id"]
            for message in self.topics.read(self.topics.name("dead"))
        )
        assert dead.keys() == set(range(999, len(events), 1000))
        repeats = seen.total() - len(seen)
        if self.clustered:
            assert (repeats, dead.total()) == (0, len(dead))
            assert roaming == {(k, n) for k, _, n, *_ in expected.values() if k.startswith("roam")}

        # A cluster is asked from an empty disk, so that the changelog alone answers.
        folder = self.folder if self.clustered else self.processes[0].folder
        found = {
            it["key"]: it for it in self.command(folder, "export", "m", "--config", self.config)
        }
        assert found.keys() == posteriors.keys()
        for key, posterior in posteriors.items():
            if key.startswith("fixed"):
                assert found[key] == posterior
            else:
                assert found[key]["n"] == posterior["n"]
                assert abs(found[key]["mean"] - posterior["mean"]) < 1e-9

        logs = "".join(path.read_text() for path in self.folder.glob("*.log"))
        assert "Traceback" not in logs
        rollbacks = logs.count("going back to the last commit")
        return {"predictions": len(seen), "repeated": repeats, "rollbacks": rollbacks, **self.done}


def run_chaos(broker, folder, *, seed, events, faults, clustered):
    with closing(Chaos(broker, folder, seed, clustered)) as chaos:
        return chaos.run(events, faults)
