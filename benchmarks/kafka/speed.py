"""Topic to topic, a Normal for each of 10,000 keys: streamer, Kafka Streams, Quix Streams.

Each program reads the same full topic, and is timed after a warm-up, by how its output topic
grows. The broker shares the machine, so CPU time, which is the program's own, is the steadier
figure. Needs Java, Maven and Linux; Quix Streams gets a virtual environment in the cache folder.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np
from kafka import TopicPartition

from benchmarks.processes import STREAMER
from streamer.codecs.encode import encode_lines
from streamer.columns import Texts
from streamer.jit.cache import cache_folder
from streamer.transport.kafka.clients import new_admin
from streamer.transport.kafka.sink import KafkaSink
from streamer.transport.kafka.topics import end_offsets
from testbed.kafka.broker import Broker, class_path, run
from testbed.kafka.helpers import Topics, wait_until

PEERS = Path(__file__).with_name("peers")
PARTITIONS = 4
COMPARED = 15_000
QUIX = "quixstreams==3.28.1"
NORMAL = {"family": "normal"}
DEFAULT, ROUTED = {"partitioned_by_key": None}, {"partitioned_by_key": False}
MODES = {
    "streamer, one instance": ("at least once", {}),
    "streamer, cluster": ("exactly once", DEFAULT),
    "streamer, cluster, routed": ("exactly once", ROUTED),
}


def partitions_in(topic: str) -> list[TopicPartition]:
    return [TopicPartition(topic, number) for number in range(PARTITIONS)]


def repartition_of(output: str) -> str:
    """Both streamer and Kafka Streams give it this name."""
    return f"{output}-state-repartition"


class Bench:
    def __init__(self, topics: Topics, folder: Path) -> None:
        self.topics, self.folder, self.numbers = topics, folder, count()
        self.admin = new_admin(topics.settings("any"))
        self.reference: list[list[dict]] = []

    def new_topic(self) -> str:
        return self.topics.create(str(next(self.numbers)), PARTITIONS)

    def fill(self, chosen: np.ndarray) -> str:
        """Make a topic of JSON events with these key numbers, keyed as Java's producer would."""
        topic, rng = self.new_topic(), np.random.default_rng(0)
        names = Texts.of(f"host-{number}" for number in range(chosen.max() + 1))
        with closing(KafkaSink(self.topics.settings("any", output_topic=topic))) as sink:
            for part in np.array_split(chosen, len(chosen) // 5000):  # batches of about 64 kB
                keys, values = names.take(part).packed(), rng.normal(100, 15, len(part)).round(3)
                sink.write(keys, encode_lines({"key": keys, "value": values}, len(part)))
            sink.flush()
        return topic

    def streamer(
        self, source: str, output: str, settings: dict, model: dict = NORMAL, **others: object
    ) -> list:
        kafka = {"bootstrap_servers": [self.topics.address], "topics": [source], "group_id": output}
        kafka |= {"output_topic": output, **settings}
        if settings.keys() - {"schema_registry"}:
            kafka["changelog_topic"] = f"{output}-state"
        config = self.folder / f"{output}.yaml"
        config.write_text(json.dumps({"kafka": kafka, "models": {"value": model}, **others}))
        return [
            *STREAMER,
            "run",
            "--config",
            config,
            "--state",
            self.folder / f"{next(self.numbers)}.db",
        ]

    def kafka_streams(
        self, source: str, output: str, guarantee: str, routed: bool, job: str = "StreamsJob"
    ) -> list:
        jars = class_path(PEERS / "pom.xml")
        if not (self.folder / "StreamsJob.class").exists():
            run("javac", "-cp", jars, "-d", self.folder, *PEERS.glob("*.java"))
        java = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", f"-Drouted={routed}"]
        name = "at_least_once" if guarantee == "at least once" else "exactly_once_v2"
        arguments = [self.topics.address, source, output, name, self.folder]
        return [*java, "-cp", f"{jars}:{self.folder}", job, *arguments]

    def quix(self, source: str, output: str, guarantee: str) -> list:
        home = cache_folder() / QUIX
        if not (home / "complete").exists():  # it pins a librdkafka of its own
            run(sys.executable, "-m", "venv", home)
            run(home / "bin/pip", "install", QUIX, "scipy")
            (home / "complete").touch()
        job = [self.topics.address, source, output, guarantee.replace(" ", "-"), self.folder]
        return [home / "bin/python", PEERS / "quix_job.py", *job]

    @contextmanager
    def started(self, command: list) -> Iterator[subprocess.Popen]:
        self.log = self.folder / "program.log"
        with (
            self.log.open("wb") as log,
            subprocess.Popen(command, stdout=log, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def written(self, output: str) -> int:
        return sum(end_offsets(self.admin, partitions_in(output), settled=False).values())

    def rates(
        self, command: list, output: str, warm_up: int, events: int, progress=None
    ) -> tuple[float, float]:
        """Return events per second and per CPU-second, by `progress` or else the output's size."""

        def reach(target: int) -> np.ndarray:
            deadline = time.monotonic() + 600
            while (written := (progress or self.written)(output)) < target:
                assert process.poll() is None and time.monotonic() < deadline, self.log.read_text()
                time.sleep(0.05)
            ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
            return np.array(
                [written, time.monotonic(), sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")]
            )

        os.sync()  # or this program would wait for the disk to take the last one's output
        with self.started(command) as process:
            before = reach(warm_up)
            done, seconds, cpu = reach(events) - before
        return done / seconds, done / cpu

    def first_predictions(self, output: str, partition: int) -> list[dict]:
        consumer, found = self.topics.consumer(output, partitions=[partition]), []
        wait_until(lambda: found.extend(consumer.consume(5000, 0.1)) or len(found) >= COMPARED)
        consumer.close()
        return [json.loads(message.value()) for message in found[:COMPARED]]

    def check_same_job(self, output: str) -> None:
        """Compare a program's predictions, where it has got furthest, with the first program's."""
        if not self.reference:
            self.reference = [self.first_predictions(output, n) for n in range(PARTITIONS)]
        ends = end_offsets(self.admin, partitions_in(output), settled=True)
        partition = max(ends, key=ends.get).partition
        predictions = self.first_predictions(output, partition)
        for ours, theirs in zip(self.reference[partition], predictions, strict=True):
            assert ours.keys() == theirs.keys()
            assert (ours["key"], ours["n"]) == (theirs["key"], theirs["n"])
            for name in ("log_prob", "p_value"):
                assert math.isclose(ours[name] or 0, theirs[name] or 0, rel_tol=1e-6), (
                    ours,
                    theirs,
                )

    def delays(self, settings: dict) -> np.ndarray:
        """Return the median and 99th percentile, in ms, from an event to its prediction."""
        source, output, sent, delays = self.new_topic(), self.new_topic(), {}, []
        producer = self.topics.producer(linger_ms=0, **{"socket.nagle.disable": True})
        consumer = self.topics.consumer(output, **{"fetch.wait.max.ms": 500})

        def send(numbers: range) -> None:
            for number in numbers:
                sent[number] = time.monotonic()
                event = json.dumps({"key": str(number), "value": 1})
                producer.produce(source, event, key=str(number))
                time.sleep(0.01)

        with self.started(self.streamer(source, output, settings)):
            for numbers in (range(100), range(100, 600)):  # the first are a warm-up
                Thread(target=send, args=[numbers]).start()
                delays = []
                for _ in numbers:
                    number = int(consumer.poll(120).key())
                    delays.append(time.monotonic() - sent[number])
        consumer.close()
        return np.percentile(delays, [50, 99]) * 1000

    def restore(self, keys: int) -> tuple[float, float]:
        """Return the seconds from a start on an empty disk until ready, and until saved."""
        source, output = self.fill(np.arange(keys)), self.new_topic()
        settings = {"stop_at_end": True}
        run(*self.streamer(source, output, settings), "--emit", "none")
        began = time.monotonic()
        with self.started(self.streamer(source, output, settings)) as process:
            wait_until(lambda: f"restored {keys:,} rows" in self.log.read_text(), 300)
            ready = time.monotonic() - began
            assert process.wait() == 0
        return ready, time.monotonic() - began


@contextmanager
def benching() -> Iterator[Bench]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        address = os.environ.get("STREAMER_TEST_KAFKA")
        address = (
            address or stack.enter_context(Broker(folder, ["-Xmx1g", "-XX:+UseParallelGC"])).address
        )
        yield Bench(stack.enter_context(closing(Topics(address))), folder)


def throughput(bench: Bench, events: int, peers: bool) -> None:
    source = bench.fill(np.random.default_rng(1).integers(10_000, size=events))
    print("| program | predictions | events/s | events/CPU-s |\n|---|---|--:|--:|")

    def row(name, guarantee, make_command, *options, share=1.0) -> None:
        output, total = bench.new_topic(), int(events * share)
        rates = bench.rates(make_command(source, output, *options), output, total // 3, total)
        bench.check_same_job(output)
        assert "routed" not in name or bench.written(repartition_of(output))
        bench.topics.delete(output)
        print(f"| {name} | {guarantee} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)

    # Untimed, since the broker's JVM would otherwise warm up during the first row.
    bench.rates(bench.streamer(source, spare := bench.new_topic(), ROUTED), spare, 1, events)
    bench.topics.delete(spare)
    for name, (guarantee, settings) in MODES.items():
        row(name, guarantee, bench.streamer, settings)
    for guarantee in ("at least once", "exactly once") if peers else ():
        row("Kafka Streams", guarantee, bench.kafka_streams, guarantee, False)
        if guarantee == "exactly once":
            row("Kafka Streams, routed", guarantee, bench.kafka_streams, guarantee, True)
        row("Quix Streams", guarantee, bench.quix, guarantee, share=1 / 25)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8_000_000)
    parser.add_argument("--only", choices=["throughput", "delay", "restore"])
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with benching() as bench:
        if options.only in (None, "throughput"):
            throughput(bench, options.events, not options.no_peers)
        if options.only in (None, "delay"):
            print("\n| at 100 events/s | median delay, ms | 99th percentile |\n|---|--:|--:|")
            for name, (_, settings) in MODES.items():
                print("| {} | {:.1f} | {:.1f} |".format(name, *bench.delays(settings)), flush=True)
        if options.only in (None, "restore"):
            print("\n| from an empty disk | ready, s | also on disk, s |\n|---|--:|--:|")
            print("| a million keys | {:.1f} | {:.1f} |".format(*bench.restore(1_000_000)))


if __name__ == "__main__":
    main()
