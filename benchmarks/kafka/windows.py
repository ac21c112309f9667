"""Each of 10,000 keys' mean for each minute, exactly once: streamer and Kafka Streams.

Each program is timed after a warm-up, by the offsets that it commits. Its windows must equal a
group-by. streamer also predicts and learns each one.
"""

import argparse
from contextlib import closing

import numpy as np
import polars as pl

from benchmarks.kafka.speed import DEFAULT, ROUTED, Bench, benching
from streamer.columns import Texts
from streamer.transport.kafka.sink import KafkaSink

KEYS, EVENTS_A_MINUTE = 10_000, 500_000
FIRST_MS = 1_700_000_040_000  # a whole minute
MODEL = {"family": "normal", "every": "1m"}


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
    parser.add_argument("--events", type=int, default=15_000_000)
    parser.add_argument("--only", choices=["streamer", "peers"])
    options = parser.parse_args()
    events = make_events(options.events)
    minute = pl.from_epoch("time", "ms").dt.truncate("1m").dt.strftime("%FT%TZ")
    expected = events.group_by("key", window=minute).agg(pl.col("value").mean(), events=pl.len())

    with benching() as bench:
        source = fill(bench, events)
        print("| program | events/s | events/CPU-s |\n|---|--:|--:|")

        def committed(group: str) -> int:
            found = bench.admin.list_group_offsets(group)[group]
            return sum(it.offset for name, it in found.items() if name.topic == source)

        def row(name: str, make_command, *arguments: object, **settings: object) -> None:
            output, total = bench.new_topic(), len(events)
            command = make_command(source, output, *arguments, **settings)
            rates = bench.rates(command, output, total // 3, total, committed)
            check_windows(bench, output, expected)
            print(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)

        if options.only != "streamer":
            for name, job in [("DSL", "WindowedAggregate"), ("Processor API", "WindowedByHand")]:
                row(f"Kafka Streams, {name}", bench.kafka_streams, "exactly once", 2, job)
        if options.only != "peers":
            for name, settings in [("streamer", DEFAULT), ("streamer, routed", ROUTED)]:
                row(name, bench.streamer, settings, MODEL, time="time")


if __name__ == "__main__":
    main()
