"""Avro values, with a small registry that answers as Confluent's does."""

import base64
import json
import threading
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from streamer.codecs.batch import Wanted
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.settings import InputSettings
from streamer.columns import Texts
from streamer.config.kafka import RegistrySettings
from streamer.errors import StreamerError
from streamer.forecast.inputs import Number
from streamer.transport.kafka.avro import AvroDecoder
from streamer.transport.kafka.registry import Registry
from tests.codecs.avro_cases import datum, record
from tests.kafka.test_source import read_all

STAMP = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
HOST = record("Host", name="string")
FIRST = record("Event", host=HOST, value=["null", "double"], at=STAMP)
SECOND = record("Event", blob="bytes", value=MONEY, host=HOST, at=STAMP)
PAGES = {
    "/schemas/types": ["AVRO", "PROTOBUF"],
    "/schemas/ids/1": {"schema": json.dumps(FIRST)},
    "/schemas/ids/2": {
        "schema": json.dumps(record("Event", blob="bytes", value=MONEY, host="Host", at=STAMP)),
        "references": [{"name": "Host", "subject": "common/host", "version": 1}],
    },
    "/subjects/common%2Fhost/versions/1": {"schema": json.dumps(HOST)},
    "/schemas/ids/3": {"schemaType": "PROTOBUF", "schema": "message Event {}"},
}
WANTED = Wanted(["host.name"], [Number("value")], {}, "at", True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'me:secret').decode()}":
            status, body = 401, {"error_code": 401}
        elif self.path == "/schemas/ids/1" and self.server.asked.count(self.path) == 1:
            status, body = 503, {"error_code": 50003}
        elif self.path in PAGES:
            status, body = 200, PAGES[self.path]
        else:
            status, body = 404, {"error_code": 40403 if "/ids/" in self.path else 404}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def framed(number, schema, value):
    event = {"host": {"name": "a"}, "value": value, "blob": b"\xff", "at": datetime.now(UTC)}
    return b"\0" + number.to_bytes(4) + datum(schema, event)


def test_each_value_is_read_by_its_writer_s_schema(topics, registry):
    topic, good = topics.create("in"), framed(1, FIRST, 1.5)
    bad = [good[:-3], good + b"!", b"\0", framed(3, FIRST, 1), b'{"host":{"name":"a"},"value":1}']
    bad += [framed(9, FIRST, 1)] * 2 + [framed(1, FIRST, float("nan"))]
    skipped = [{"key": "tombstone"}, framed(1, FIRST, None)]
    topics.fill(topic, [good, *bad, *skipped, framed(2, SECOND, Decimal("12.25")), good])
    settings = RegistrySettings(url=registry.url, username="me", password="secret")
    run = read_all(topics, topic, wanted=WANTED, schema_registry=settings)
    assert (run.values, run.keys, run.skipped) == ([1.5, 12.25, 1.5], ["a"] * 3, 2)
    assert sum(problem.records.sum() for problem in run.problems) == len(bad)
    assert registry.asked.count("/schemas/ids/9") == registry.asked.count("/schemas/ids/2") == 1


def test_megabytes_of_interleaved_schemas_keep_their_order(registry):
    settings = RegistrySettings(url=registry.url, username="me", password="secret")
    numbers = range(24_000)
    values = [framed(1, FIRST, n) if n % 3 else framed(2, SECOND, Decimal(n)) for n in numbers]
    decoder = AvroDecoder(Registry(settings), JsonDecoder(WANTED.fields, InputSettings()))
    absent = np.zeros(len(values), bool)
    table = decoder.decode(Texts.of(values), extra={}, timestamps=None, absent=absent)
    assert table.extract(WANTED).observations.numbers.ravel().tolist() == list(numbers)


@pytest.mark.parametrize(
    ("path", "password", "status"), [("", "wrong", 401), ("/x", "secret", 404)]
)
def test_a_wrong_login_or_address_fails_at_the_start(topics, registry, path, password, status):
    settings = RegistrySettings(url=registry.url + path, username="me", password=password)
    with pytest.raises(StreamerError, match=f"schema registry.*{status}") as raised:
        read_all(topics, "in", schema_registry=settings)
    assert password not in f"{raised.value}{settings!r}"
