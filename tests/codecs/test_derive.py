import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamer as api
from streamer.config.daemon import load
from streamer.errors import ConfigError
from streamer.forecast.inputs import Label
from testbed.running import ROOT, environment, streamer
from tests.codecs.helpers import decode, outcomes, seeded, wanted

UUID = "3f2504e0-4f89-11d3-9a0c-0305e82c3301"


def derived(expression, events, **settings):
    table = decode(events, ["f"], fields={"f": expression}, **settings)
    texts = table.echo("f").texts.to_bytes()
    return outcomes(table, wanted(Label("f"), key=[]), lambda _, i: json.loads(texts[i]))


@pytest.mark.parametrize(
    ("expression", "items", "expected"),
    [
        (
            "a * 1000",
            [1.5, "2", "1,234.5", None, "-", "x"],
            [1500, 2000, 1234500, *["skipped"] * 2, "type"],
        ),
        ("a / 2", [3, 3.0, "1,234", [1]], [1.5, 1.5, "ambiguous", "type"]),
        ("1 / a", [0, 2], ["type", 0.5]),
        ("a >= 500", [503, "200"], [True, False]),
        ("a = '007'", ["007", 7], [True, False]),
        ("a in (1, 2)", ["1", 3], [True, False]),
        ("not a", [True, "no", 1], [False, True, False]),
        ("lower(a)", ["Web", 7, True, "\ud800"], ["web", "7", "true", "type"]),
        ("a || '!'", ["007", 2**60 + 1, 200], ["007!", f"{2**60 + 1}!", "200!"]),
        ("coalesce(a, 'none')", ["007", None], ["007", "none"]),
        ("least(a, 95)", [9, "100"], [9, 95]),
        ("floor(a / 100)", [503], [5]),
        ("cast(a as int)", [7.5, "8", 1e30, 9], [7, 8, "type", 9]),
        ("cast(replace(a, 'ms', '') as int)", ["5ms", "1s", "7ms"], [5, "type", 7]),
        (r"regexp_extract(a, 'u=(\w+)', 1)", ["x u=ann", "x"], ["ann", "skipped"]),
        ("case when a > 5 then 'now()' else 'a.b' end", [6, 1], ["now()", "a.b"]),
        ("extract(hour from a)", ["2024-02-13T15:04:05Z", 1707836645], [0, 0]),
        ("'all'", [1, 2], ["all", "all"]),
        ("upper(ROUTE(concat('/', a, ')/', route(a))))", ["1"], ["/1)/:ID"]),
    ],
)
def test_the_expression_decides_the_types_and_a_batch_changes_nothing(expression, items, expected):
    events = [{"a": item} for item in items]
    assert derived(expression, events, timezone="Asia/Tokyo") == expected
    assert [derived(expression, [e], timezone="Asia/Tokyo")[0] for e in events] == expected


@pytest.mark.parametrize(
    ("expression", "pairs", "expected"),
    [
        ("a + b", [("1", 2), ("1", "x"), ("1,234", "1,234")], [3, "type", "ambiguous"]),
        ("a > b", [("10", "9"), ("b", "a"), ("5", "x")], [True, True, "type"]),
        ("a = b", [(1, "1.0"), ("x", "x"), ("x", "y")], [True, True, False]),
        ("b - a", [(1, 3), ("2024-02-13 10:00Z", "2024-02-13 12:01+02:00")], [2, 60]),
        ("greatest(a, b)", [(9, "10")], [10]),
        ("a || '-' || (b * 2)", [("01", "2.25")], ["01-4.5"]),
    ],
)
def test_two_fields(expression, pairs, expected):
    assert derived(expression, [{"a": a, "b": b} for a, b in pairs]) == expected


@seeded
@given(
    st.lists(st.sampled_from(["", "1", "27", "v2", "2fa", "é", "cafe", UUID, "0123456789ab"])),
    st.sampled_from(["", "?", "?a=/1/"]),
)
def test_route(segments, query):
    plain = [":id" if s in ("1", "27", UUID, "0123456789ab") else s for s in segments]
    path = "/" + "/".join(segments) + query
    assert derived("route(a)", [{"a": path}]) == ["/" + "/".join(plain)]


def test_a_difference_of_times_holds_across_a_change_of_the_clocks():
    event = {"a": "2024-03-10 01:30", "b": "2024-03-10 03:30"}
    assert derived("b - a", [event], timezone="America/New_York") == [3600]


def test_paths_and_earlier_fields():
    fields = {"user": "lower(user)", "x": 'a.b[1].c + "d e"', "y": "user || (x * 1.5)"}
    table = decode([{"user": "Ann", "a": {"b": [0, {"c": 1}]}, "d e": 2}], ["y"], fields=fields)
    assert table.echo("y").texts.to_strings() == ['"ann4.5"']


def test_a_failure_rejects_the_record_only_for_the_models_that_read_the_field():
    events = [{"key": 1, "value": 1, "a": a} for a in (1, "x", 9)]
    fields = {"f": "a * 2", "g": "f + 1"}
    table = decode(events, ["key", "value", "g"], fields=fields)
    assert outcomes(table, wanted()) == [1, 1, 1]
    assert outcomes(table, wanted(where={"g": ["3"]})) == [1, "type", "ignored"]


@pytest.mark.parametrize(
    "expression",
    [
        *("sum(a)", "a - avg(a)", "lag(a) over (order by a)", "random()", "now()", "current_date"),
        *("a in (select * from read_csv('models.csv'))", "unnest(string_to_array(a, ','))"),
        *("route(max(a))", "nonsense(a)", "a +", "route(a", "lower(a) * 2", "*", "a; b"),
    ],
)
def test_what_is_not_an_expression_over_one_record_is_refused(expression):
    with pytest.raises(ConfigError, match="the expression of field 'f' cannot be used"):
        load(None, {"fields": {"f": expression}}, {})


def test_the_manual_s_expressions_are_valid():
    rows = re.findall(r"^\| .*? \| (`.*`) \|$", (ROOT / "docs/fields.md").read_text(), re.M)
    expressions = [text.replace("\\|", "|") for row in rows for text in re.findall("`(.*?)`", row)]
    fields = {f"f{number}": text for number, text in enumerate(expressions)}
    assert len(load(None, {"fields": fields}, {}).fields) > 10


def test_a_run_derives_from_csv_and_holds_the_model_to_its_expressions():
    Path("a.csv").write_text(
        "Title\nday;clock;s;Host\n13.02.2024;15:04;1,5;A\n13.02.2024;15:05;9;B\n"
    )
    flags = "run", "a.csv", "--key", "host", "--value", "ms", "--time", "t", "--family", "normal"
    flags += "--field", "t=day || ' ' || clock", "--field", "host=lower(host)", "--where", "ms<2000"
    (line,) = streamer(*flags, "--field", "ms=s * 1000").lines
    assert (line["key"], line["value"], line["time"]) == ("a", 1500, "13.02.2024 15:04")
    assert streamer(*flags, "--field", "ms=s * 1000", "--field", "unused=s").lines == []
    assert "s * 100" in streamer(*flags, "--field", "ms=s * 100", status=2).log
    model = api.Model.load("streamer.db", "ms")
    model.update({"day": ["2024-02-14"], "clock": ["10:00"], "s": [0.5], "host": ["A"]})
    assert model["a"].mean == 1000


def test_other_inputs_do_not_load_polars():
    code = "import sys, atexit; from streamer.cli import main;"
    code += "atexit.register(lambda: print('polars' in sys.modules)); main()"
    command = [sys.executable, "-c", code, "run", "--no-state", "--family", "normal", "--emit=none"]
    event = b'{"key": 1, "value": 1}'
    assert subprocess.check_output(command, input=event, env=environment()) == b"False\n"
