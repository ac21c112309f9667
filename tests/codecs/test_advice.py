"""Messages name the real cause, and their mends work."""

import json
import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamer.cli.check import check
from tests.codecs.helpers import decode, wanted

ACCESS = '10.0.0.1 - - [13/Feb/2024:15:04:05 +0000] "GET /a HTTP/1.1" 200 512'
PAIRS = "status=200 bytes=512"


def failure(name, text, *flags):
    """Return why `check` fails, or None."""
    Path(name).write_text(text)
    error = CliRunner().invoke(check, [name, "--family", "normal", *flags]).exception
    return error and str(error)


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        (ACCESS, "--format combined"),
        (PAIRS, "--format logfmt"),
        ("status,bytes\n200,512", "--format csv"),
        (f"2024-02-13T15:04:05Z stdout F {ACCESS}", "--format combined --container"),
        ('2024-02-13T15:04:05Z stdout F {"status": 200, "bytes": 1}', "--format jsonl --container"),
        (json.dumps({"log": '{"status": 200, "bytes": 1}\n', "stream": "stdout"}), "--container"),
    ],
)
def test_a_log_is_told_the_flags_that_read_it(line, mend):
    model = "--key", "status", "--value", "bytes"
    assert failure("a.log", line + "\n", *model).endswith(f"pass {mend}")
    assert failure("a.log", line + "\n", *model, *mend.split()) is None


@pytest.mark.parametrize(
    "line", ["[2024-02-13 15:04:05] INFO took 5", "2024-02-13 15:04:05,123 INFO a, b"]
)
def test_any_other_log_is_told_to_use_a_pattern(line):
    assert "pass --pattern" in failure("a.log", line + "\n")


@pytest.mark.parametrize("time", ["02-11-2021 18:59:54.000", "2/11/21 6:59 PM", "02/11/2021"])
def test_both_formats_that_are_suggested_for_a_date_read_it(time):
    text = "key,value,t\n" + f"a,1,{time}\n" * 3
    formats = re.findall(r"'%.*?'", failure("a.csv", text, "--time", "t"))
    assert len(formats) == 2
    for each in formats:
        assert failure("a.csv", text, "--time", "t", "--time-format", *shlex.split(each)) is None


def test_a_where_that_matches_nothing_is_named():
    text = "key,value,Method\na,1,GET\n"
    assert "none has method=get,put" in failure("a.csv", text, "--where", "method=get,put")
    assert "none has value>=5" in failure("a.csv", text, "--where", "value>=5")


@pytest.mark.parametrize(
    ("value", "cause"), [("NaN", "is NaN or infinite"), ("null", "empty or NA")]
)
def test_values_that_are_missing_are_not_blamed_on_the_names(value, cause):
    assert failure("a.jsonl", f'{{"key": "a", "value": {value}}}\n' * 3).endswith(cause)


@pytest.mark.parametrize(
    ("values", "ending"),
    [
        (
            ["MDk=", "AeJA", "Bw==", {"scale": 2, "value": "MDk="}],
            "decimal.handling.mode to string",
        ),
        (["12ms", "5 %"], "replace(took, 'ms', '')\""),
        (["oops", "None", "FAIL", "timeout"], "is not a number"),
    ],
)
def test_what_a_number_is_written_as_is_named(values, ending):
    for value in values:
        (problem,) = (
            decode([{"key": 1, "value": value}], ["key", "value"]).extract(wanted()).problems
        )
        assert problem.message.endswith(ending)


@pytest.mark.parametrize(("times", "warned"), [([9, 8, 8, 7], True), ([7, 9, 8, 10, 9], False)])
def test_a_file_that_is_newest_first_gets_a_warning(caplog, times, warned):
    assert not failure(
        "a.csv", "key,value,t\n" + "".join(f"a,1,{t}\n" for t in times), "--time", "t"
    )
    assert ("newest first" in caplog.text) == warned
