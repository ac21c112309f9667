"""Each of 10,000 keys' mean for each minute, exactly once: streamer and Kafka Streams.

Each program is timed after a warm-up, by the offsets that it commits. Its windows must equal a
group-by. streamer also predicts and learns each one.
"""

import argparse
from contextlib import closing
from functools import partial

import numpy as np
import polars as pl

from benchmarks.kafka.speed import DEFAULT, ROUTED, Bench, benching, repartition_of
from streamer.columns import Texts
from streamer.transport.kafka.sink import KafkaSink

KEYS, EVENTS_A_MINUTE = 10_000, 500_000
FIRST_MS = 1_700_000_040_000  # a whole minute
MODEL = {"family": "normal", "every": "1m"}
JOBS = {"DSL": "WindowedAggregate", "Processor API": "WindowedByHand"}
TIMED = 0.25, 0.85  # of the events; a last commit may have waited for its turn with nothing to do


def make_events(count: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "key": rng.integers(KEYS, size=count),
            "time": FIRST_MS + np.arange(count) * 60_000 // EVENTS_A_MINUTE,
            "value": rng.normal(100, 15, count).round(3),
        }
    ).with_columns(key=pl.format("host-{}", "key"))


def fill(bench: Bench, events: pl.DataFrame) -> str:
    topic = bench.new_topic()
    with closing(KafkaSink(bench.topics.settings("any", output_topic=topic))) as sink:
        for part in events.iter_slices(4000):  # batches of about 64 kB
            sink.write(Texts.of(part["key"]), Texts.of(part.write_ndjson().encode().splitlines()))
        sink.flush()
    return topic


def check_windows(bench: Bench, output: str, expected: pl.DataFrame) -> None:
    lines = b"\n".join(message.value() for message in bench.topics.read(output))
    found = pl.read_ndjson(lines, schema=expected.schema)
    both = found.join(expected, on=["key", "window"], validate="1:1")
    assert len(found) == len(both) >= KEYS
    assert (both["events"] == both["events_right"]).all()
    assert np.allclose(both["value"], both["value_right"], rtol=1e-9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=20_000_000)
    parser.add_argument("--only", choices=["streamer", "peers"])
    options = parser.parse_args()
    events = make_events(options.events)
    minute = pl.from_epoch("time", "ms").dt.truncate("1m").dt.strftime("%FT%TZ")
    expected = events.group_by("key", window=minute).agg(pl.col("value").mean(), events=pl.len())

    with benching() as bench:
        source = fill(bench, events)
        print("| program | events/s | events/CPU-s |\n|---|--:|--:|")

        def committed(topic: str, group: str) -> int:
            found = bench.admin.list_group_offsets(group)[group]
            return sum(it.offset for name, it in found.items() if name.topic == topic)

        def row(name: str, command: list, output: str, counted: str) -> None:
            first, last = (int(share * len(events)) for share in TIMED)
            rates = bench.rates(command, output, first, last, partial(committed, counted))
            check_windows(bench, output, expected)
            assert "routed" not in name or bench.written(repartition_of(output))
            print(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)

        for routed, suffix in [(False, ""), (True, ", routed")]:
            for name, job in JOBS.items() if options.only != "streamer" else ():
                output = bench.new_topic()
                command = bench.kafka_streams(source, output, "exactly once", routed, job)
                # Its first stage may run ahead of its second, where streamer's waits.
                counted = repartition_of(output) if routed else source
                row(f"Kafka Streams, {name}{suffix}", command, output, counted)
            if options.only != "peers":
                output, settings = bench.new_topic(), ROUTED if routed else DEFAULT
                command = bench.streamer(source, output, settings, MODEL, time="time")
                row(f"streamer{suffix}", command, output, source)


if __name__ == "__main__":
    main()
