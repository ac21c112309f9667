import locale
import math
import re
import struct
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from streamer.forecast.inputs import Comparison, Flag, Label, Match, Number, Vector
from tests.codecs.helpers import decode, key_of, read, wanted
from tests.seeds import python_rng
from tests.tools import unavailable


def values(items, read_as, show=None, **settings):
    events = [{"key": "k", "value": item} for item in items]
    return read(events, wanted(read_as), show, **settings)


def test_numbers_are_rounded_as_python_rounds_them():
    rng = python_rng()
    texts = [
        "0",
        "-0.0",
        "1e100",
        "5e-324",
        "1e-999",
        "0." + "0" * 400 + "1e400",
        "1e00000005",
        "1e-" + "9" * 30,
    ]
    for _ in range(10_000):
        digits = str(rng.getrandbits(rng.randrange(1, 80)))
        cut = rng.randrange(1, len(digits) + 1)
        texts += [digits, f"-{digits[:cut]}.{digits[cut:]}5", f"{digits}e{rng.randrange(-40, 40)}"]
        texts += [repr(rng.gauss() * 10 ** rng.randrange(-8, 8))]
        low = rng.uniform(1, 2) * 2.0 ** rng.randrange(45, 56)
        texts += [str((Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2)]
    got = read([b'{"key":1,"value":%b}' % text.encode() for text in texts], wanted())
    assert [struct.pack("d", x) for x in got] == [struct.pack("d", float(t)) for t in texts]


def test_the_locale_s_decimal_mark_changes_nothing(tmp_path, monkeypatch):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        unavailable("a German locale is made from Debian's package `locales`")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de"], check=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    texts = ["3.25e-30", "0.12345678901234567890123", "-1.5e000000000000000000000000030"]
    locale.setlocale(locale.LC_NUMERIC, "de")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        assert values(texts, Number("value")) == list(map(float, texts))
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


def test_huge_numbers():
    texts = [b"10", b"18446744073709551615", b"1e308", b"NaN", b"1e999", b"-1e101", b"10"]
    got = read([b'{"key":1,"value":%b}' % text for text in texts], wanted())
    assert got == [10, 2.0**64, "limit", "not_finite", "limit", "limit", 10]


@pytest.mark.parametrize(
    ("expected", "items"),
    [
        (12.5, ["12.5", " 12.5 ", "+1.25E1", "12,5"]),
        (1234.5, ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "1\u202f234,5"]),
        (-1.5, ["\u22121.5", "\uff0d\uff11\uff0e\uff15", "-1.5\xa0"]),
        (1.234, ["1.234"]),
        ("ambiguous", ["1,234", "-12,345"]),
        ("skipped", [None, "", "  ", "NA", "n/a", "NULL", "-"]),
        ("not_finite", ["NaN", "-inf", "Infinity"]),
        ("type", [True, [1], {}, "abc", "1.2.3", "1,23,4", "0x10", "1_0", "+", ".", "1e", "5%"]),
    ],
)
def test_numbers_as_text(expected, items):
    assert values(items, Number("value")) == [expected] * len(items)


def test_thousands_may_be_set_apart_only_in_threes():
    rng = python_rng()
    pieces = ["1", "23", "456", "456", "0", ",", ",", " ", "'", "."]
    texts = [rng.choice(["", "-"]) + "".join(rng.choices(pieces, k=5)) for _ in range(5000)]
    texts = [text.strip() if text.strip(" -") else "1" for text in texts]
    valid = re.compile(r"-?(([1-9]\d{0,2}([,' ]\d{3})+|\d+)(\.\d*)?|\.\d+)")
    expected = [float(re.sub("[,' ]", "", t)) if valid.fullmatch(t) else "type" for t in texts]
    assert values(texts, Number("value"), decimal=".") == expected
    swapped = [text.translate(str.maketrans(".,1", ",.\uff11")) for text in texts]
    assert values(swapped, Number("value"), decimal=",") == expected


def test_the_decimal_setting_settles_text_and_leaves_json_numbers_alone():
    items = ["1,234", "1.234", 1.234, "12.5"]
    assert values(items, Number("value"), decimal=",") == [1.234, 1234, 1.234, "type"]
    assert values(items, Number("value"), decimal=".") == [1234, 1.234, 1.234, 12.5]


def test_flags():
    assert set(values([True, 1, 1.0, "1", "TRUE", " Yes "], Flag("value"))) == {1}
    assert set(values([False, 0, "0.0", "False", "NO"], Flag("value"))) == {0}
    assert set(values([None, "", "N/A"], Flag("value"))) == {"skipped"}
    assert set(values([2, -1, 0.5, "maybe", [1], "truest"], Flag("value"))) == {"type"}


def test_vectors():
    def row(extract, i):
        return str(extract.observations.numbers[i].tolist())

    items = [[1, 2, 3], 4, ["5", None], "[6, 7]", [], [None], [[1]], [1, "x"], [1e101], [0] * 33]
    assert values(items, Vector("value"), row) == [
        *("[1.0, 2.0, 3.0]", "[4.0, inf, inf]", "[5.0, nan, inf]", "[6.0, 7.0, inf]"),
        *("skipped", "skipped", "type", "type", "limit", "limit"),
    ]
    assert values([[2] * 32], Vector("value")) == [2]


@pytest.mark.parametrize(
    ("operator", "literal", "items", "expected"),
    [
        (">=", "500", [500, "503", 499.5, "NA", "oops"], [1, 1, 0, "skipped", "type"]),
        ("!=", "200", [200, "200.0", "timeout", None, []], [0, 0, 1, "skipped", "type"]),
        ("==", "R", ["R", "r", "RR", "NA", 1, ""], [1, 0, 0, 0, 0, "skipped"]),
        ("==", "true", [True, "TRUE", False, "x", "NA"], [1, 1, 0, 0, "skipped"]),
        ("==", "007", ["007", "7", 7], [1, 0, 0]),
        ("<", "b", ["a", "b", "ba"], [1, 0, 0]),
        ("==", "9007199254740993", [2**53, 2**53 + 1], [0, 1]),
    ],
)
def test_comparisons(operator, literal, items, expected):
    assert values(items, Comparison("value", operator, literal)) == expected


def test_where_ignores_other_records_whatever_is_wrong_with_them():
    model = wanted(where={"status": ["200", "ok"], "method": ["GET"]})
    good = {"key": "k", "value": 1, "method": "GET"}
    events = [good | {"status": status} for status in (200, "200", "ok", 404, None, [200])]
    events += [{"status": 200, "method": "PUT", "value": "x"}, {"status": 200, "method": "GET"}]
    assert read(events, model) == [1, 1, 1, *["ignored"] * 4, "skipped"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({">=": ["500"]}, ["ignored", 1, 1, "ignored", "type"]),
        ({">": ["200"], "<": ["503"]}, ["ignored", 1, "ignored", "ignored", "type"]),
        ({"!=": ["200", "503"]}, ["ignored", 1, "ignored", "ignored", 1]),
        ({"==": ["200", "500"], "!=": ["200"]}, ["ignored", 1, "ignored", "ignored", "ignored"]),
    ],
)
def test_where_compares(condition, expected):
    events = [{"key": 1, "value": 1, "s": s, "m": "GET"} for s in (200, "500", 503, None, "x")]
    model = wanted(where={"s": condition, "m": ["GET"]})
    assert read([*events, events[-1] | {"m": "PUT"}], model) == [*expected, "ignored"]


def test_an_event_is_skipped_when_every_optional_input_is_absent():
    model = wanted(Match({"type": ["view"]}), Match({"type": ["click"]}))
    events = [{"key": "k", "type": kind} for kind in ("view", "click", "other")]
    got = read(events, model, lambda extract, i: str(extract.observations.numbers[i].tolist()))
    assert got == ["[1.0, nan]", "[nan, 1.0]", "skipped"]


def test_labels_are_text_even_when_they_say_na():
    model = wanted(Number("x"), Label("label", required=False))
    events = [{"key": 1, "x": 1, "label": label} for label in ("NA", 7, True, None)]
    extract = decode(events, model.fields).extract(model)
    assert extract.observations.labels[0].to_strings() == ["NA", "7", "true", ""]
    assert np.all(extract.usable)


def test_keys():
    plain = ["0", "NA", " a", 'q"\n\\', "<script>", "=1+1", "'; drop", "é😀", "x" * 1024]
    keys = [0, 2**53 + 1, "", None, [1], "x" * 1025, *plain]
    got = read([{"key": key, "value": 1} for key in keys], wanted(), key_of)
    assert got == ["0", "9007199254740993", "skipped", "skipped", "type", "limit", *plain]


def test_joined_keys_never_merge():
    pairs = [("a|b", "c"), ("a", "b|c"), ("a\\", "b"), (1, 2), ("a", None), ("x" * 512, "x" * 512)]
    got = read([{"a": a, "b": b, "value": 1} for a, b in pairs], wanted(key="ab"), key_of)
    assert got == ["a\\|b|c", "a|b\\|c", "a\\\\|b", "1|2", "skipped", "limit"]


def test_with_no_key_the_stream_is_one_key():
    assert read([{"value": 1}], wanted(key=[]), key_of) == ["all"]
