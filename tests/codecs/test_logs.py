import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.codecs import open_codec
from streamer.codecs.settings import InputSettings
from streamer.codecs.stream import RecordStream
from streamer.columns import Texts
from streamer.config.daemon import load
from streamer.errors import ConfigError
from tests.codecs.helpers import seeded, wanted

ACCESS = ["client", "user", "time", "method", "path", "status", "bytes", "referer", "agent"]
COMMON = '10.0.0.1 - ann [13/Feb/2024:15:04:05 +0000] "GET /a?b=1 HTTP/1.1" 200 512'
READ = ["10.0.0.1", "ann", "13/Feb/2024:15:04:05 +0000", "GET", "/a?b=1", 200, 512]


def rows(table, fields):
    """Return each record's fields as `keep` would copy them, or why it is rejected."""
    columns = [table.echo(name).texts.to_bytes() for name in fields]
    found = [[json.loads(cell or b"null") for cell in row] for row in zip(*columns, strict=True)]
    for problem in table.problems:
        for record in problem.records.nonzero()[0]:
            found[record] = problem.reason
    return found


def numbered(text, fields, piece=1 << 20, **settings):
    stream = RecordStream("in.log", InputSettings(**settings))
    stream.want({"m": wanted()}, fields)
    text = text.encode(errors="surrogateescape")
    fed = [stream.feed(text[at : at + piece]) for at in range(0, len(text), piece)]
    return [
        pair
        for records in filter(None, [*fed, stream.finish()])
        for pair in zip(records.lines.tolist(), rows(records.table, fields), strict=True)
    ]


def read(text, fields, **settings):
    return [row for _, row in numbered(text, fields, **settings)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (COMMON, [*READ, None, None]),
        (f"\ufeff{COMMON} 0.031\r", [*READ, None, None]),
        (COMMON + ' "-" "curl/8"', [*READ, None, "curl/8"]),
        (COMMON + r' "http://a/" "a \"b\" c\\" "1.2.3.4"', [*READ, "http://a/", r"a \"b\" c\\"]),
        (COMMON.replace("512", "-"), [*READ[:6], 0, None, None]),
        (COMMON.replace("ann", "a b"), [READ[0], "a b", *READ[2:], None, None]),
        (COMMON.replace("/a?b=1", r"/a\" b"), [*READ[:4], r"/a\" b", 200, 512, None, None]),
        (r'::1 - - [t] "\x16\x03" 400 0 "" ""', ["::1", None, "t", None, None, 400, 0, None, None]),
        (COMMON + ' "-" "cur', "syntax"),
        (COMMON[:-4], "syntax"),
        (COMMON.replace("200", "2x0"), "syntax"),
        ("example.com:80 " + COMMON, "syntax"),
        ("2024/02/13 15:04:05 [error] 7#7: open() failed", "syntax"),
        (COMMON.replace("ann", "\udcff"), "encoding"),
        (COMMON + " " * 2**20, "limit"),
    ],
    ids=lambda each: str(each)[-30:],
)
def test_an_access_log_s_line_is_read_or_rejected_alone(line, expected):
    good = [*READ, None, None]
    got = read(f"{COMMON}\n{line}\n\n{COMMON}", ACCESS, format="combined")
    assert got == [good, expected, good]


@seeded
@given(st.lists(st.tuples(st.integers(0, 90), st.text('" \\[]-0a', max_size=2)), max_size=3))
def test_a_damaged_line_that_a_strict_expression_accepts_is_read_as_it_reads_it(changes):
    line, quoted = COMMON + ' "r" "agent x"', r'((?:[^"\\]|\\.)*)'
    for at, text in changes:
        line = line[:at] + text + line[at + 1 :]
    strict = r'(\S+) - \w+ \[[\w/: +]+\] "\w+ [\w/?=]+ HTTP/1.1" ([1-9]\d\d) ([1-9]\d*) '
    strict += f'"{quoted}" "{quoted}"'
    (got,) = read(line, ["client", "status", "bytes", "referer", "agent"], format="combined")
    if match := re.fullmatch(strict, line):
        texts = [text if text not in ("", "-") else None for text in match.groups()]
        assert got == [texts[0], int(texts[1]), int(texts[2]), *texts[3:]]


@seeded
@given(
    st.lists(
        st.dictionaries(st.sampled_from(["a", "ab", "b.c"]), st.text('ab= "\\\né'), min_size=1)
    )
)
def test_logfmt_is_read_back(events):
    def written(text):
        return text if re.fullmatch("[ab=é]*", text) else json.dumps(text)

    text = "\n".join(" ".join(f"{k}={written(v)}" for k, v in e.items()) for e in events)
    names = ["a", "ab", "b.c"]
    assert read(text, names, format="logfmt") == [[e.get(n) or None for n in names] for e in events]


def test_logfmt_as_it_is_found():
    lines = ['app[web.1]: a=1 flag m="a=2" a=3', r'a="C:\x"', "panic: oh", 'a="x', '"a=1"', "b=1"]
    expected = [["3"], [r"C:\x"], "syntax", "syntax", "syntax", [None]]
    assert read("\n".join(lines), ["a"], format="logfmt") == expected


def test_a_pattern_s_groups_are_fields():
    pattern = r"(?:(?P<level>[A-Z]+) )?(took) (?<ms>\d+)ms"
    got = read("x WARN took 5ms\ntook 7ms\nslow\n", ["level", "ms"], pattern=pattern)
    assert got == [["WARN", "5"], [None, "7"], "syntax"]


def test_a_pattern_that_would_backtrack_for_ever_does_not():
    assert read("a" * 10**5 + "!", ["x"], pattern=r"^(?P<x>(a+)+)$") == ["syntax"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pattern": "(?P<a>"}, "unclosed group"),
        ({"pattern": r"(?P<a>x)(?=y)"}, "look-around"),
        ({"pattern": "(x)"}, "named group"),
        ({"pattern": "x"}, "named group"),
        ({"pattern": "(?P<a>x)", "format": "csv"}, "in place of"),
        ({"container": True, "format": "csv"}, "not for csv"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        load(None, settings, {})


def docker(stream, text, goes_on):
    return json.dumps({"log": text + "\n" * (not goes_on), "stream": stream, "time": "T"})


def cri(stream, text, goes_on):
    return f"T {stream} {'P' if goes_on else 'F'} {text}"


@seeded
@given(st.sampled_from([docker, cri]), st.integers(1, 400), st.randoms())
def test_split_lines_are_joined_however_the_streams_interleave(wrap, piece, rng):
    queues, expected, lines = {"stdout": [], "stderr": []}, [], []
    for number in range(6):
        stream, text = rng.choice(list(queues)), json.dumps({"n": number, "text": "é x"})
        cuts = [0, *sorted(rng.sample(range(1, len(text)), rng.randrange(3))), len(text)]
        parts = [(text[a:b], b < len(text), a == 0) for a, b in pairwise(cuts)]
        queues[stream] += [(*part, number) for part in parts]
    while waiting := [stream for stream in queues if queues[stream]]:
        stream = rng.choice(waiting)
        text, goes_on, is_first, number = queues[stream].pop(0)
        lines.append(wrap(stream, text, goes_on))
        expected += [(len(lines), [number, "é x", stream, "T"])] * is_first
    fields = ["n", "text", "$stream", "$time"]
    assert numbered("\n".join(lines), fields, piece, container=True) == expected


@pytest.mark.parametrize("wrap", [docker, cri])
def test_what_is_wrong_in_a_container_s_log_costs_only_itself(wrap):
    good, long = wrap("stdout", "a=1", False), [wrap("stdout", "a=2 " * 4096, True)] * 400
    lines = [good, "a=3", wrap("stdout", "", False), *long, wrap("stdout", "a=4", False), good]
    text = "\n".join([*lines, wrap("stderr", "a=5", True)])
    got = read(text, ["a"], format="logfmt", container=True)
    assert got == [["1"], "syntax", "limit", "limit", ["1"], "syntax"]


def test_messages_are_lines_too():
    codec = open_codec(["status", "$key"], InputSettings(format="combined", container=True))
    values = [docker("stdout", COMMON, True), cri("stdout", COMMON + "\n", False), "", COMMON]
    values = Texts.of([*values, cri("stdout", COMMON, True)])
    table = codec.decode(values, extra={"$key": "k"}, absent=values.lengths == 0)
    assert rows(table, codec.fields) == [[200, "k"], [200, "k"], [None, "k"], "syntax", "syntax"]
