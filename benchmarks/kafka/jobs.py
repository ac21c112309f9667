"""Topic to topic in one instance: each family, and Avro, beside Kafka Streams' single Normal."""

import argparse
import io
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import fastavro
import polars as pl

from benchmarks import streams
from benchmarks.kafka.speed import Bench, benching
from streamer.columns import Texts
from streamer.transport.kafka.sink import KafkaSink

MODELS = [
    {"family": "normal"},
    {"family": "beta", "true_when": "> 130"},
    {"family": "gmm"},
    {"family": "auto"},
    {"family": "poisson", "value": "count"},
    {"family": "categorical", "value": "label"},
    {"family": "classifier", "value": ["value", "count"], "label": "label"},
    {"family": "network", "nodes": {"label": [], "count": ["label"]}},
]
KINDS = {"key": "string", "value": "double", "count": "long", "label": "string"}
SCHEMA = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": name, "type": kind} for name, kind in KINDS.items()],
}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"schema": json.dumps(SCHEMA)}).encode())

    def log_message(self, *arguments: object) -> None:
        pass


@contextmanager
def registry() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"


def as_json(frame: pl.DataFrame) -> Iterator[bytes]:
    return iter(frame.write_ndjson().encode().splitlines())


def as_avro(frame: pl.DataFrame) -> Iterator[bytes]:
    schema = fastavro.parse_schema(SCHEMA)
    for event in frame.iter_rows(named=True):
        fastavro.schemaless_writer(body := io.BytesIO(), schema, event)
        yield b"\0\0\0\0\1" + body.getvalue()


def fill(bench: Bench, frame: pl.DataFrame, encode) -> str:
    topic = bench.new_topic()
    with closing(KafkaSink(bench.topics.settings("any", output_topic=topic))) as sink:
        for part in frame.iter_slices(4000):
            sink.write(Texts.of(part["key"]), Texts.of(encode(part)))
        sink.flush()
    return topic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=6_000_000)
    events = parser.parse_args().events
    frame = streams.events(events, 10_000).select(list(KINDS))
    with benching() as bench, registry() as url:
        text, binary = fill(bench, frame, as_json), fill(bench, frame, as_avro)
        print("| job | events/s | events/CPU-s |\n|---|--:|--:|")

        def row(name: str, make_command, source: str, *options: object) -> None:
            output = bench.new_topic()
            rates = bench.rates(make_command(source, output, *options), output, events // 3, events)
            bench.topics.delete(output)
            print(f"| {name} | {rates[0]:,.0f} | {rates[1]:,.0f} |", flush=True)

        row("Kafka Streams, a Normal", bench.kafka_streams, text, "at least once", False)
        for model in MODELS:
            row(f"`{model['family']}`", bench.streamer, text, {}, model)
        row("`normal`, Avro", bench.streamer, binary, {"schema_registry": {"url": url}})


if __name__ == "__main__":
    main()
