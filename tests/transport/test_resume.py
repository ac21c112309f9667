import gzip
import logging
import sys

import pytest

from streamer.codecs.settings import InputSettings
from streamer.codecs.table import CellTable
from streamer.errors import StreamerError
from streamer.transport import bookmarks, content
from streamer.transport.files import FileSource
from tests.codecs.helpers import Reader, wanted
from tests.seeds import python_rng


def rows(start, stop):
    return "".join(f'{{"key":"a","value":{n}}}\n' for n in range(start, stop))


def value_of(extract, i):
    return extract.observations.numbers[i, 0]


@pytest.fixture
def reader():
    return Reader(show=value_of)


@pytest.fixture
def run(tmp_path, reader):
    def run(text, name="a.jsonl", models="m", **settings):
        data = text.encode("cp1252")
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        reader.models = dict.fromkeys(models, wanted())
        seen = reader.drain(
            FileSource([tmp_path / name], InputSettings(**settings), reader.positions)
        )
        return seen if len(models) > 1 else seen[models]

    return run


def test_a_second_run_learns_what_was_appended_and_says_so(run, reader, caplog):
    caplog.set_level(logging.INFO)
    assert run(rows(0, 3)) == [0, 1, 2]
    assert run(rows(0, 3)) == []
    assert "nothing new" in caplog.text
    assert run(rows(0, 5)) == [3, 4]
    assert reader.lines == [4, 5]
    assert "m resumes at line 4" in caplog.text


@pytest.mark.parametrize(
    ("name", "header", "row", "most_decoded"),
    [
        ("a.jsonl", "", '{{"key":"a","value":{}}}\n', 50),
        ("a.csv", "key,value\n", '"a\nb",{}\n', 1100),
    ],
)
def test_what_was_learned_is_passed_over_unless_quotes_may_join_lines(
    run, reader, monkeypatch, name, header, row, most_decoded
):
    def text(count):
        return header + "".join(map(row.format, range(count)))

    def counted(table, raw, *rest):
        decoded.append(raw.size)
        make(table, raw, *rest)

    monkeypatch.setattr(content, "READ_SIZE", 200)
    run(text(1000), name)
    decoded, make = [], CellTable.__init__
    monkeypatch.setattr(CellTable, "__init__", counted)
    assert run(text(1002), name) == [1000, 1001]
    assert reader.lines == [text(count).count("\n") + 1 for count in (1000, 1001)]
    assert sum(decoded) < most_decoded


def test_a_later_header_still_counts_when_a_run_resumes(run, monkeypatch):
    monkeypatch.setattr(content, "READ_SIZE", 40)
    text = "key,value,n\n" + "a,1,0\n" * 20 + "key,n,value\n" + "a,0,2\n" * 20
    assert run(text, "a.csv") == [1] * 20 + [2] * 20
    assert run(text + "a,0,3\n", "a.csv") == [3]


def test_a_file_is_known_by_its_content(run):
    run(rows(0, 3))
    assert run(rows(0, 4), "moved.jsonl.gz") == [3]
    assert run(rows(0, 3), "older-copy.jsonl") == []
    assert run(rows(7, 9)) == [7, 8]


EDITS = {
    "first row mended": lambda lines: ['{"key":"b","value":0}\n', *lines[1:]],
    "middle row mended": lambda lines: [
        *lines[: len(lines) // 2],
        '{"key":"b","value":0}\n',
        *lines[len(lines) // 2 + 1 :],
    ],
    "row removed, rows added": lambda lines: [lines[0], *lines[2:], rows(10**6, 10**6 + 50)],
    "cut short": lambda lines: lines[: len(lines) // 2],
    "oldest rows dropped": lambda lines: [*lines[len(lines) // 4 :], rows(10**6, 10**6 + 1)],
    "saved on Windows": lambda lines: [line.replace("\n", "\r\n") for line in lines],
    "sorted": lambda lines: lines[::-1],
}


@pytest.mark.parametrize("count", [5, 100, 30_000])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_stops_the_run_until_it_is_allowed(run, reader, edit, count):
    run(rows(0, count))
    edited = "".join(EDITS[edit](rows(0, count).splitlines(keepends=True)))
    with pytest.raises(StreamerError, match=r"forget m --all.*--allow-edited"):
        run(edited)
    assert reader.seen["m"] == []
    assert len(run(edited, allow_edited=True)) == edited.count("\n")
    assert run(edited + rows(-1, 0)) == [-1]


def test_an_edit_is_noticed_under_another_name_and_after_an_older_version(run):
    run(rows(0, 20))
    run(rows(0, 60))
    with pytest.raises(StreamerError, match="--allow-edited"):
        run(rows(0, 40) + rows(41, 60), "mended.jsonl")


def test_two_learned_files_joined_into_one_are_not_learned_again(run):
    run(rows(0, 99), "monday.jsonl")
    run(rows(100, 199), "tuesday.jsonl")
    with pytest.raises(StreamerError, match="--allow-edited"):
        run(rows(0, 99) + rows(100, 199), "week.jsonl")


def test_an_edit_is_noticed_from_a_position_of_format_1(run, reader):
    run(rows(0, 500))
    for position in reader.positions.values():
        del position["path"], position["sketch"], position["landmarks"]
    with pytest.raises(StreamerError, match="--allow-edited"):
        run(rows(0, 400) + rows(401, 500))
    assert run(rows(0, 501)) == [500]


@pytest.mark.parametrize("values", [2, 100, 1000, 5000])
def test_other_days_with_the_same_few_values_and_a_long_header_are_new(run, values):
    rng, header = python_rng(), "Title\n" * 50 + f"key,value,{'x' * 5000}\n"
    for _ in range(5):
        day = [rng.randrange(values) for _ in range(1000)]
        text = header + "".join(f"a,{value},\n" for value in day)
        assert run(text, f"{hash(text)}.csv") == day


MOVES = {
    "reversed": lambda lines: lines[::-1],
    "shuffled": lambda lines: python_rng().sample(lines, len(lines)),
    "a later window": lambda lines: [*lines[len(lines) // 2 :], rows(10**6, 10**6 + 50_000)],
    "newer rows on top": lambda lines: [rows(10**6, 10**6 + 50_000), *lines],
}


@pytest.mark.parametrize("move", MOVES)
def test_learned_records_are_noticed_far_from_where_they_were(run, monkeypatch, move):
    monkeypatch.setattr(content, "READ_SIZE", 1 << 15)
    run(rows(0, 10_000))
    with pytest.raises(StreamerError, match="--allow-edited"):
        run("".join(MOVES[move](rows(0, 10_000).splitlines(keepends=True))), "b.jsonl.gz")
    assert len(run(rows(10_000, 20_000))) == 10_000


@pytest.mark.parametrize("name", ["a.jsonl", "b.jsonl"])
@pytest.mark.parametrize("start", [rows(0, 400), rows(0, 3) * 400], ids=["a list", "a quiet night"])
def test_files_that_merely_begin_alike_are_new(run, name, start):
    run(start + rows(1000, 4000))
    assert len(run(start + rows(4000, 7000), name)) == start.count("\n") + 3000


def test_a_file_of_few_distinct_records_is_known_by_its_start(run):
    lines = python_rng().choices([rows(0, 1), rows(1, 2)], k=2000)
    run("".join(lines))
    with pytest.raises(StreamerError, match="--allow-edited"):
        run("".join(lines[:1500]))


def test_a_row_mended_among_few_distinct_records_is_noticed(run):
    run(rows(0, 10) * 9)
    with pytest.raises(StreamerError, match="--allow-edited"):
        run(rows(1, 2) + rows(1, 10) + rows(0, 10) * 8)


def test_short_days_with_the_same_tallies_are_new(run):
    run(rows(0, 1) * 5 + rows(1, 2) * 3)
    assert run(rows(1, 2) * 3 + rows(0, 1) * 5) == [1] * 3 + [0] * 5


def test_the_same_content_twice_in_one_run_is_learned_once(tmp_path, reader):
    paths = [tmp_path / "a", tmp_path / "b"]
    for path in paths:
        path.write_text(rows(0, 2))
    assert reader.drain(FileSource(paths, InputSettings(), {})) == {"m": [0, 1]}
    assert reader.drain(FileSource(paths, InputSettings(), None)) == {"m": [0, 1, 0, 1]}


def test_each_model_has_its_own_place(run):
    run(rows(0, 1), models="a")
    run(rows(0, 3), models="b")
    assert run(rows(0, 4), models="abc") == {"a": [1, 2, 3], "b": [3], "c": [0, 1, 2, 3]}
    assert run(rows(0, 4), models="abc") == {"a": [], "b": [], "c": []}


def test_a_last_line_is_read_again_only_if_it_has_grown(run):
    assert run(rows(0, 2).rstrip()) == [0, 1]
    assert run(rows(0, 3)[:-5]) == ["syntax"]
    assert run(rows(0, 4)) == [2, 3]


def test_rows_after_a_stray_quote_are_not_learned_again(run):
    text = 'key,value\n"x,0\na,1\n'
    assert run(text, "a.csv") == ["syntax", 1]
    assert run(text + "a,2\na,", "a.csv") == [2, "skipped"]
    assert run(text + "a,2\na,3\n", "a.csv") == [3]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_learned_once_however_runs_are_cut_short(
    tmp_path, reader, monkeypatch, ending, seed
):
    rng, path = python_rng(seed), tmp_path / "a.csv"
    lines = ["Title", "key,value,note", *(f'a,{n},"x{ending * (n % 2)}y"' for n in range(60))]
    learned = {"a": [], "b": []}
    for length in [*sorted(rng.sample(range(2, 62), k=12)), 62]:
        monkeypatch.setattr(content, "READ_SIZE", rng.randrange(5, 200))
        path.write_bytes((ending.join(lines[:length]) + rng.choice(["", ending])).encode())
        names = "ab" if length == 62 else rng.choice(["a", "b", "ab"])
        reader.models = dict.fromkeys(names, wanted())
        reader.start(FileSource([path], InputSettings(), reader.positions))
        for _ in range(10_000 if length == 62 else rng.randrange(30)):
            reader.step()
        reader.source.close()
        for name in names:
            learned[name] += reader.seen[name]
    assert learned == {"a": list(range(60)), "b": list(range(60))}


def test_a_mended_file_resumes_at_the_mended_line(tmp_path, run, reader):
    (tmp_path / "a.jsonl").write_text(rows(0, 2) + "\noops\n" + rows(3, 5))
    source = FileSource([tmp_path / "a.jsonl"], InputSettings(), {})
    source.want(reader.models, [])
    reader.store(source.read(10).positions_before(2))
    source.close()
    assert run(rows(0, 2) + "\n" + rows(2, 5)) == [2, 3, 4]


def test_a_growing_file_keeps_a_bounded_number_of_positions(run, reader, monkeypatch):
    monkeypatch.setattr(bookmarks, "_MOST_VERSIONS", 3)
    run(rows(0, 300))
    assert [run(rows(0, n + 1)) for n in range(300, 306)] == [[n] for n in range(300, 306)]
    assert len(reader.positions) == 3


def test_a_row_that_was_learned_half_written_stops_the_next_run(run):
    assert run("key,value\na,1", "a.csv") == [1]
    with pytest.raises(StreamerError, match=r"line 2 of .* before all of it was written"):
        run("key,value\na,12\na,2\n", "a.csv")
    assert run("key,value\na,12\na,2\n", "a.csv", allow_edited=True) == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
@pytest.mark.parametrize(("half", "rest"), [("a,2", "3\n"), ('"x\na,9\n', '",23\n')])
def test_the_last_row_of_a_file_that_is_open_for_writing_waits(tmp_path, reader, half, rest):
    def learned():
        return reader.drain(FileSource([tmp_path / "a.csv"], InputSettings(), reader.positions))

    with (tmp_path / "a.csv").open("w") as file:
        print("key,value\na,1", half, sep="\n", end="", file=file, flush=True)
        assert learned() == {"m": [1]}
        file.write(rest)
    assert learned() == {"m": [23]}


def test_the_last_row_of_a_file_that_is_still_growing_waits(tmp_path, reader, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text("key,value\na,1\na,2")
    monkeypatch.setattr(content.time, "sleep", lambda _: path.write_text("key,value\na,1\na,23\n"))
    assert reader.drain(FileSource([path], InputSettings(), reader.positions)) == {"m": [1]}
    assert reader.drain(FileSource([path], InputSettings(), reader.positions)) == {"m": [23]}


def test_a_file_that_was_all_rejected_is_read_again_with_the_flag_that_mends_it(run):
    text = "key,value\na,1\na,2\n"
    assert run(text, "a.txt") == ["syntax"] * 3
    assert run(text, "a.txt", format="csv") == [1, 2]
    assert run(text, "a.txt", format="csv") == []


def test_a_file_that_holds_nothing_for_a_model_is_not_read_again(run):
    text = '{"other":1}\n' * 3 + "oops\n"
    assert run(text) == [*["skipped"] * 3, "syntax"]
    assert run(text) == []


def test_naming_the_encoding_later_never_learns_a_row_twice(run):
    text = "key,value\na,1\n"
    assert run(text, "a.csv") == [1]
    assert run(text + "é,2\n", "a.csv", encoding="cp1252") == [2]
    assert run(text + "é,2\n", "a.csv", encoding="cp1252") == []
    text = "key,value\nb,3\né,4\n"
    assert run(text, "b.csv") == [3, "encoding"]
    with pytest.raises(StreamerError, match="streamer forget m --all"):
        run(text, "b.csv", encoding="cp1252")
