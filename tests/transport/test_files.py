import gzip
import json
import os
import threading
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest

from streamer.codecs.settings import InputSettings
from streamer.errors import StreamerError
from streamer.transport.files import FileSource
from tests.codecs.helpers import Reader, time_of, wanted

EVENTS = [{"key": "é", "value": 1.5}, {"key": "b", "value": 2}]
CLEAN = [("é", 1.5), ("b", 2)]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\r\n" for event in EVENTS)


@pytest.fixture
def read(tmp_path):
    def read(name, content, reader=None, **settings):
        (tmp_path / name).write_bytes(content)
        source = FileSource([tmp_path / name], InputSettings(**settings), {})
        return (reader or Reader()).drain(source)["m"]

    return read


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("a.log", LINES.encode("utf-8-sig"), {}),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0), {}),
        ("a.CSV.1.gz", gzip.compress("key,value\né,1.5\nb,2".encode(), mtime=0), {}),
        (
            "a.txt",
            "key\tvalue\né\t1.5\nb\t2".encode("utf-16"),
            {"format": "csv", "encoding": "utf-16"},
        ),
        ("a.jsonl", LINES.encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_formats_and_encodings(read, name, content, settings):
    assert read(name, content, **settings) == CLEAN


def test_a_byte_that_the_encoding_lacks_costs_only_its_record(read):
    got = read("a.csv", b"key,value\n\x81,1\n\xe9,2\n", encoding="cp1252")
    assert got == ["encoding", ("é", 2)]


@pytest.mark.parametrize(
    ("name", "content", "mend"),
    [
        ("a.jsonl", LINES.encode("utf-16"), "--encoding utf-16"),
        ("a.jsonl", LINES.encode("utf-16-le"), "--encoding utf-16-le"),
        ("a.jsonl", (LINES * 2).encode("cp1252"), "--encoding"),
        ("a.json", json.dumps(EVENTS, indent=2).encode(), "jq -c"),
        ("a.json", json.dumps(EVENTS[0], indent=2).encode(), "jq -c"),
        ("a.json", b'[{"key":1,"value":1},\n{"key":1,"value":1}\n]', "jq -c"),
        ("a.jsonl", gzip.compress(b"{}", mtime=0), "gunzip"),
        ("a.jsonl.gz", b"{}\n", "Not a gzipped file"),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-9], "ended before"),
        ("a.xlsx", b"PK\x03\x04...", "save it as CSV"),
        ("a.avro", b"{}\n", "not an Avro container"),
        ("a.csv", b"key;value\na;1.234\nb;2.345\nc;7\n", "--decimal"),
        ("a.csv", b"key,value\n" + b"a,980\n" * 99 + b"a,1.02 K\n", "has a unit"),
        ("a.csv", b"key,value\na,5\na,(12)\na,(7.50)\n", "has a unit"),
        ("a.csv", b"key,value\na,0\na,$12\na,$15\n", "has a unit"),
    ],
)
def test_a_file_that_would_be_misread_is_refused_with_the_mend(read, name, content, mend):
    with pytest.raises(StreamerError, match=mend):
        read(name, content)


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        (b"key;value\na;1.234\na;0.5\n", 1.234),
        (b"key;value\na;1.234\na;0,5\n", 1234),
        (b"key\tvalue\na\t1,234\na\t0,5\n", 1.234),
        (b'key,value\na,"1,234"\na,0.5\n', 1234),
        (b"key,value\n" + b"a,1.234\n" * 50 + b'a,"0,5"\n', 1.234),
    ],
)
def test_other_numbers_in_the_file_settle_the_decimal_mark(read, rows, first):
    assert read("a.csv", rows)[0] == ("a", first)


def test_other_dates_in_the_file_settle_how_they_are_written(read):
    def first_day(*dates, **settings):
        rows = "key,value,ts\n" + "".join(f"a,1,{date}\n" for date in dates)
        reader = Reader({"m": wanted(time="ts")}, show=time_of)
        time = read("a.csv", rows.encode(), reader, **settings)[0]
        return str(datetime.fromtimestamp(time, UTC).date())

    assert first_day("01/02/2024", "13/02/2024") == "2024-02-01"
    assert first_day("01/02/2024", "01/13/2024") == "2024-01-02"
    assert first_day("20240201", "20240202") == "2024-02-01"
    assert first_day("20240201", "20243801") == "1970-08-23"
    with pytest.raises(StreamerError, match="--time-format"):
        first_day("01/01/2024", "01/02/2024", "01/03/2024")
    with pytest.raises(StreamerError, match="--time-format excel"):
        first_day(45323.5, 45324)
    assert first_day(45323.5, 45324, time_format="excel") == "2024-02-01"
    assert first_day(45323.5, 45324, time_format="%s") == "1970-01-01"


@pytest.mark.parametrize("name", ["a.avro", "a.avro.gz"])
def test_avro(read, tmp_path, name):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = {
        "key": "bytes",
        "value": ["null", "double", money],
        "ts": {"type": "long", "logicalType": "timestamp-millis"},
    }
    schema = {
        "type": "record",
        "name": "e",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }
    values = [1.5, Decimal("2.25"), None, float("nan")]
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wb") as file:
        fastavro.writer(file, schema, [{"key": b"k", "value": v, "ts": 1500} for v in values])
    content = (tmp_path / name).read_bytes()
    assert read(name, content) == [("k", 1.5), ("k", 2.25), "skipped", "not_finite"]
    assert read(name, content, Reader({"m": wanted(time="ts")}, show=time_of))[0] == 1.5


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_empty_file_has_no_records(read, name):
    assert read(name, b"") == read(name, b"\xef\xbb\xbf\n") == []


def test_a_missing_file_or_a_folder_is_refused_before_anything_is_read(tmp_path):
    for path, message in ((tmp_path / "gone", "No such file"), (tmp_path, "is a folder")):
        with pytest.raises(StreamerError, match=message):
            FileSource([path], InputSettings(), {})


def test_several_files_are_named_and_a_fifo_cannot_be_replayed(tmp_path):
    file, fifo = tmp_path / "a.jsonl", tmp_path / "b.csv"
    file.write_text(LINES)
    os.mkfifo(fifo)
    source = FileSource([file, fifo], InputSettings(), {})
    assert not source.replayable
    threading.Thread(target=fifo.write_text, args=["key,value\nc,3\n"]).start()
    reader, places = Reader().start(source), set()
    while not source.finished:
        if batch := reader.step(1):
            places.add(batch.place["file"])
    assert reader.seen["m"] == [*CLEAN, ("c", 3)]
    assert places == {str(file), str(fifo)}
