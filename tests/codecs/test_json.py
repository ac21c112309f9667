import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.settings import InputSettings
from streamer.columns import Texts
from tests.codecs.helpers import decode, event_of, outcomes, read, seeded, wanted
from tests.seeds import python_rng

FIELDS = ["a", "é", "a rather long name, of two blocks"]
names = st.sampled_from([*FIELDS, "a rather long name, of two blockz", ""]) | st.text(max_size=3)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


def echoed(table, name):
    return [json.loads(text or b"null") for text in table.echo(name).texts.to_bytes()]


def refuse(constant):
    raise ValueError(constant)


def is_object(record):
    try:
        return isinstance(json.loads(record.decode(), parse_constant=refuse), dict)
    except ValueError:
        return False


@seeded
@given(
    st.lists(st.dictionaries(names, values, max_size=4), max_size=3),
    st.booleans(),
    st.sampled_from([None, 1]),
)
def test_fields_are_those_that_the_standard_library_finds(events, ascii_only, indent):
    records = [json.dumps(e, ensure_ascii=ascii_only, indent=indent).encode() for e in events]
    table = decode(records, FIELDS)
    assert not table.problems
    for name in FIELDS:
        assert echoed(table, name) == [event.get(name) for event in events]
        assert not any(b"\n" in text for text in table.echo(name).texts.to_bytes())


def test_damaged_records_are_refused_exactly_when_the_standard_library_refuses_them():
    whole = (
        '{"a": [1, -0.5e+10, {"b": null}, [], {}], "é€😀": "x\\n\\u00e9\\ud83d\\ude00 and a '
        'longer tail","t":true,"f":false,"n":0,"digits":12345678901234567890.5E-2}'
    ).encode()
    alphabet = (
        b'{}[]":,\\/ \t\n0123456789.-+eEutrfalsn\x00\x1f\x7f\x80\xbf\xc0\xc2\xe0\xed\xf0\xf4\xff'
    )
    rng = python_rng()
    records = [whole[:n] for n in range(1, len(whole))]
    for _ in range(30_000):
        record = bytearray(whole)
        for _ in range(rng.choice([1, 1, 2])):
            at = rng.randrange(len(record))
            record[at : at + rng.randrange(3)] = rng.choices(alphabet, k=rng.randrange(3))
        records.append(bytes(record))
    accepted = decode(records, ["a", "a.b", "é€😀", "n"]).faults == 0
    assert 1000 < accepted.sum() < 29_000
    assert [r for r, ok in zip(records, accepted, strict=True) if ok != is_object(r)] == []


def test_a_record_is_read_the_same_whatever_record_came_before():
    shapes = [
        b'{"a":%b,"x":[%b,{"y":%b}],"b":{"c":%b}}',
        b' { "b.c" : %b , "b" : { "c" : %b } , "a" : %b , "\\u0061" : %b } ',
        b'{"l":[%b,%b],"x":%b,"b":{"x":%b}}',
        b'{"x":[' + b"0," * 253 + b'%b,%b],"b.c":%b,"a":%b}',
    ]
    numbers = [b"1", b"-0.5e3", b"true", b"null", b"01", b"1.", b"NaN", b"", b"tru", b"[1]"]
    texts = [b'"x"', b'""', '"é"'.encode(), b'"\\n"', b'"\\"', b'"\xff"', b'"\\ud83d"', b'"x" ']
    fields, rng, records = ["a", "b.c", "l", "x[0]"], python_rng(), []
    for _ in range(1000):
        shape, kinds = rng.choice(shapes), rng.choices([numbers, texts], k=4)
        for odd in (0, 0, 0.3, 0):
            record = shape % tuple(rng.choice(it if rng.random() < odd else it[:3]) for it in kinds)
            records.append(record if rng.random() > odd else record[: rng.randrange(99)] + b"}")

    def cells(table):
        found = [(it.texts.to_bytes(), it.kinds) for it in table.cells.values()]
        return list(zip(table.faults, *(part for it in found for part in it), strict=True))

    # No shape is kept across a bad record.
    apart = [each for record in records for each in (record, b"x")]
    assert cells(decode(records, fields)) == cells(decode(apart, fields))[::2]


def test_utf8_is_checked_as_python_checks_it():
    edges = [0x41, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0]
    records = [
        b'{"a":"%b"}' % bytes([lead, second, *tail])
        for lead in range(0x80, 0x100)
        for second in edges
        for tail in ([], [0x80], [0x80, 0xBF], [0xC0, 0x80], [0x80, 0x41])
    ]
    assert (decode(records, []).faults == 0).tolist() == list(map(is_object, records))


def test_a_record_cannot_borrow_from_the_bytes_after_it():
    whole = b'{"key":"a\\u00e9","value":true} '
    ends = np.arange(1, len(whole))
    records = Texts(Texts.of([whole]).data, np.zeros_like(ends), ends)
    table = JsonDecoder(["key"], InputSettings()).decode(records)
    assert (table.faults == 0).tolist() == [False] * (len(ends) - 1) + [True]


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"a": {"b": {"c": 1}}}, 1),
        ({"a": {"b.c": 1}}, 1),
        ({"a.b.c": 1, "a": {"b": {"c": 2}}}, 1),
        ({"a": {"b": {"c": 2}}, "a.b.c": 1}, 1),
        ({"a": [{"b": {"c": 2}}]}, None),
        ({"x": {"a.b.c": 2}}, None),
        ({"a": 2}, None),
        (b'{"a.b.c": 2, "a.b.c": 1}', 1),
    ],
)
def test_a_dotted_name_is_a_field_of_that_name_or_else_a_nested_one(event, expected):
    assert echoed(decode([event], ["a.b.c"]), "a.b.c") == [expected]


@pytest.mark.parametrize(
    ("name", "event", "expected"),
    [
        ("a[1]", {"a": [[5, 6], 7, 8]}, 7),
        ("a[0][1]", {"z": [1, 2], "a": [[5, 6], [7, 8]]}, 6),
        ("a[1].b.c", {"a": [{"b.c": 1}, {"b": {"c": [2]}}, {"b.c": 3}]}, [2]),
        ("x.a[2]", {"x": {"a": [0, 1]}}, None),
        ("a[0]", {"a": {"": 1, "0": 2, "[0]": 3}}, None),
        ("a[0]", {"a": [2], "a[0]": 1}, 1),
        ("size[kg]", {"size[kg]": 1}, 1),
        ("[0]", {"[0]": 1}, 1),
    ],
)
def test_a_path_may_lead_into_an_array(name, event, expected):
    assert echoed(decode([event], [name]), name) == [expected]


def test_a_bare_nan_spoils_only_the_field_that_holds_it():
    nan, event = float("nan"), {"key": "a", "value": 1}
    events = [event | {"x": nan, "y": [{"z": -float("inf")}]}, event | {"kept": nan}]
    table = decode([*events, event | {"kept": [nan]}], ["key", "value", "kept"])
    assert outcomes(table, wanted()) == [1, 1, "not_finite"]
    assert echoed(table, "kept") == [None] * 3


def test_an_object_and_its_member_can_both_be_wanted():
    table = decode([{"a": {"b": [1], "c": 2}}], ["a", "a.b"])
    assert (echoed(table, "a"), echoed(table, "a.b")) == ([{"b": [1], "c": 2}], [[1]])


def test_limits_of_a_record():
    def nested(depth):
        return b'{"key":1,"value":1,"x":%b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))

    def sized(size):
        return b'{"key":1,"value":1}'.ljust(size)

    records = [nested(64), nested(65), nested(100_000), sized(2**20), sized(2**20 + 1)]
    assert read(records, wanted()) == [1, "limit", "limit", 1, "limit"]


def test_each_kind_of_bad_record_has_its_reason():
    records = [
        b"[]",
        b"null",
        b"{",
        b"a,1",
        b'{"key":"\xe9"}',
        b'{"key":1,"value":NaN}',
        b'{"key":-Infinity,"value":1}',
    ]
    reasons = ["type", "type", "syntax", "syntax", "encoding", "not_finite", "not_finite"]
    assert read(records, wanted()) == reasons


def test_half_a_surrogate_pair_spoils_only_the_field_that_holds_it():
    events = [{"key": "\ud800", "value": 1}, {"key": "a", "value": 2, "note": "\ud83d"}]
    assert read(events, wanted()) == ["encoding", 2]


def test_kafka_keys_timestamps_and_tombstones():
    model = wanted(key=["$topic", "$key"], needs_time=True)
    table = JsonDecoder(model.fields, InputSettings()).decode(
        Texts.of(['{"value":1}', "junk", '{"value":3}', '{"value":4}']),
        extra={"$key": Texts.of([b"k", b"k", b"\xff", b""]), "$topic": "t"},
        absent=np.array([False, True, False, False]),
    )
    table.timestamps = np.array([10.0, 20, 30, 40])
    assert outcomes(table, model, event_of) == [("t|k", 1), "skipped", "encoding", "skipped"]
    assert table.extract(model).observations.times[0] == 10


def test_field_names_include_those_that_are_not_wanted():
    assert decode([b"{", {"a": {"b": 1}, "c": 2}], ["z"]).field_names() == ["a.b", "c"]
