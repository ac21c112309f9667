import gzip
import os
import signal

import pytest

from streamer.codecs.settings import InputSettings
from streamer.errors import StreamerError
from streamer.transport import content
from streamer.transport.files import FileSource
from testbed.running import ask, running, streamer
from tests.codecs.helpers import Reader, wanted


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def keys(reader):
    return "".join(event[0] if isinstance(event, tuple) else "!" for event in reader.catch_up())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "log.csv").write_text("key,value\na,1\n")
    return tmp_path / "log.csv"


@pytest.fixture
def follow():
    sources = []

    def follow(*paths, positions=None):
        sources.append(FileSource(paths, InputSettings(follow=True), positions or {}))
        return Reader().start(sources[-1])

    yield follow
    for source in sources:
        source.close()


def test_half_a_line_is_never_taken(path, follow):
    reader = follow(path)
    append(path, "b,1")
    assert keys(reader) == "a"
    reader.source.stop()
    assert keys(reader) == "a" and reader.source.finished
    append(path, "2\n")
    assert follow(path, positions=reader.positions).catch_up() == [("b", 12)]


def test_a_renamed_file_is_read_until_its_writer_moves_on(path, follow):
    reader = follow(path)
    assert keys(reader) == "a"
    old = path.rename(path.with_name("log.csv.1"))
    assert keys(reader) == "a"
    path.touch()
    assert keys(reader) == "a"
    append(old, "b,2\nx,1")
    append(path, "value,key\n3,c\n")
    assert keys(reader) == "ab!c"
    assert reader.lines == [2, 3, 4, 2]
    assert keys(follow(old, path, positions=reader.positions)) == ""


def test_a_worker_that_is_slow_to_move_on_loses_nothing(path, follow, monkeypatch):
    monkeypatch.setattr(content, "_QUIET_SECONDS", 3600)
    reader = follow(path)
    assert keys(reader) == "a"
    old = path.rename(path.with_name("log.csv.1"))
    append(path, "key,value\nc,3\n")
    assert keys(reader) == "a"
    append(old, "b,2\n")
    assert keys(reader) == "ab"
    monkeypatch.setattr(content, "_QUIET_SECONDS", 0)
    assert keys(reader) == "abc"


@pytest.mark.parametrize("regrown", ["b,2\n", "b,2\nc,3\nd,4\ne,5\nf,6\n"])
def test_a_truncated_file_is_read_from_its_start(path, follow, regrown):
    reader = follow(path)
    assert keys(reader) == "a"
    path.write_text(regrown)
    assert keys(reader) == "a" + regrown[::4]


def test_lines_that_are_only_in_the_copy_are_learned(path, follow):
    reader = follow(path)
    assert keys(reader) == "a"
    append(path, "b,2\nx,1")
    path.with_name("log.csv.1").write_text(path.read_text())
    path.write_text("c,3\n")
    assert keys(reader) == "ab!c"


def test_rotations_while_it_was_stopped_lose_nothing(path, follow):
    reader = follow(path)
    assert keys(reader) == "a"
    append(path, "b,2\n")
    archives = {
        "log.csv.3": b"key,value\nz,0\n",
        "log.csv.2.gz": gzip.compress(path.read_bytes()),
        "log.csv.1": b"key,value\nc,3\n",
    }
    for age, (name, text) in enumerate(archives.items()):
        path.with_name(name).write_bytes(text)
        os.utime(path.with_name(name), (age, age))
    path.write_text("key,value\nd,4\n")
    assert keys(follow(path)) == "d"
    later = follow(path, positions=reader.positions)
    assert keys(later) == "bcd"
    assert keys(follow(path, positions=reader.positions | later.positions)) == ""


def test_an_edit_to_a_file_that_was_followed_from_its_start_is_noticed(path, follow):
    path.write_text("key,value\n")
    reader = follow(path)
    for number in range(30):
        append(path, f"a,{number}\n")
        reader.catch_up()
    path.with_name("mended.csv").write_text(path.read_text().replace("a,3\n", ""))
    with pytest.raises(StreamerError, match="--allow-edited"):
        follow(path.with_name("mended.csv"), positions=reader.positions).catch_up()


def test_several_files_are_followed_at_once_and_may_start_empty(path, follow):
    other = path.with_name("other.csv")
    other.touch()
    reader = follow(path, other)
    assert keys(reader) == "a"
    append(other, "key,value\nb,2\n")
    assert keys(reader) == "ab"
    append(path, "c,3\n")
    assert keys(reader) == "abc"


def test_a_daemon_killed_after_a_rotation_has_learned_each_line_once(path):
    flags = "--family", "normal", "--checkpoint-every", "1h"
    with running("run", path, "--follow", *flags) as daemon:
        daemon.read()
        old = path.rename(path.with_name("log.csv.1"))
        append(path, "key,value\na,2\n")
        daemon.read()
        daemon.stop(signal.SIGKILL)
    append(path, "a,6\n")
    assert [line["value"] for line in streamer("run", old, path, *flags).lines] == [6]
    answer = ask("query", "value", "a")
    assert (answer["n"], answer["mean"]) == (3, 3)


@pytest.mark.parametrize("archive", ["log.csv.1", "log-1.csv"])
def test_a_followed_file_that_is_renamed_to_another_one_is_learned_once(path, follow, archive):
    old = path.with_name(archive)
    old.write_text("key,value\nz,0\n")
    reader = follow(old, path)
    assert keys(reader) == "za"
    path.replace(old)
    assert keys(reader) == "za"
    append(old, "b,2\n")
    assert keys(reader) == "zab"
    append(path, "key,value\nc,3\n")
    assert keys(reader) == "zabc"


def test_a_copy_that_rotation_is_still_making_is_not_learned(path, follow):
    old = path.with_name("log.csv.1")
    old.write_text("key,value\nz,0\n")
    append(path, "b,2\n")
    reader = follow(old, path)
    assert keys(reader) == "zab"
    old.write_text("key,value\na,1\n")
    assert keys(reader) == "zab"


def test_a_model_that_joins_in_mid_file_reads_from_its_own_place(path, follow):
    def want(names):
        reader.models = dict.fromkeys(names, wanted())
        reader.source.want(reader.models, [])

    reader = follow(path)
    assert keys(reader) == "a"
    append(path, "b,")
    assert keys(reader) == "a"
    reader.seen["new"] = []
    want(["m", "new"])
    append(path, "2\n")
    assert keys(reader) == "ab"
    want(["m"])
    append(path, "c,3\n")
    assert keys(reader) == "abc"
    want(["m", "new"])
    assert keys(reader) == "abc"
    assert reader.seen["new"] == reader.seen["m"]
