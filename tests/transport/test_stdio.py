import os
import socket
import threading
import tracemalloc

import numpy as np
import pytest

from streamer.codecs.encode import encode_lines
from streamer.codecs.settings import InputSettings
from streamer.errors import StreamerError
from streamer.transport.base import SinkClosedError
from streamer.transport.stdin import StdinSource
from streamer.transport.stdout import StdoutSink
from tests.codecs.helpers import Reader, time_of, wanted

GOOD = b'{"key":"a","value":1}'


def piped(pieces, **settings):
    out, into = os.pipe()
    source = StdinSource(InputSettings(**settings), out)

    def write():
        with os.fdopen(into, "wb") as pipe:
            pipe.writelines(pieces)

    threading.Thread(target=write).start()
    reader = Reader()
    reader.drain(source)
    return list(zip(reader.lines, reader.seen["m"], strict=True))


@pytest.fixture
def live():
    """Start a source on a pipe that stays open."""
    out, into = os.pipe()
    yield lambda **settings: (Reader().start(StdinSource(InputSettings(**settings), out)), into)
    os.close(out)
    os.close(into)


def test_bad_records_have_their_places_and_the_last_needs_no_newline():
    got = piped([GOOD, b"\n\xff{\n[]\nnull\n\n", GOOD])
    assert got == [(1, ("a", 1)), (2, "syntax"), (3, "type"), (4, "type"), (6, ("a", 1))]


def test_a_lone_event_is_handed_out_at_once_but_half_of_one_is_not(live):
    reader, pipe = live()
    os.write(pipe, GOOD + b"\n" + GOOD[:9])
    assert reader.step() and reader.seen["m"] == [("a", 1)]
    assert not reader.step()
    os.write(pipe, GOOD[9:] + b"\n")
    assert reader.step() and reader.lines == [1, 2]


def test_what_came_before_a_broken_connection_is_handed_out_before_the_error():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall((GOOD + b"\n") * 3000)
        ours.send(b"unread, so that closing resets the connection")
        theirs.close()
        reader = Reader().start(StdinSource(InputSettings(), ours.fileno()))
        with pytest.raises(StreamerError, match="cannot read stdin"):
            while reader.step():
                pass
    assert len(reader.lines) == 3000


def test_stopping_hands_out_whole_lines_and_drops_half_a_one(live):
    reader, pipe = live(format="csv")
    os.write(pipe, b'key,value\n"x,1\na,2\nb,3')
    assert reader.catch_up() == []
    reader.source.stop()
    assert reader.catch_up() == ["syntax", ("a", 2)]
    assert reader.source.finished


def test_a_gigabyte_line_is_refused_in_bounded_memory():
    piped([GOOD])
    pieces = [GOOD, b"\n", *[b"x" * 2**20] * 1024, b"\n", GOOD]
    tracemalloc.start()
    got = piped(pieces)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert got == [(1, ("a", 1)), (2, "limit"), (3, ("a", 1))]
    assert peak < 20 * 2**20


def test_a_record_behind_megabytes_of_spaces_is_not_taken_for_a_blank_line():
    assert piped([b" " * 2**22, GOOD]) == [(1, "limit")]


def test_the_sink_delivers_more_than_a_non_blocking_pipe_holds():
    out, into = os.pipe()
    os.set_blocking(into, False)
    lines = encode_lines({"n": np.arange(300_000)}, 300_000)

    def write():
        StdoutSink(into).write(lines, lines)
        os.close(into)

    threading.Thread(target=write).start()
    with os.fdopen(out, "rb") as pipe:
        assert pipe.read() == lines.data.tobytes()


def test_the_sink_tells_a_closed_pipe_from_a_failure():
    lines = encode_lines({"n": 1}, 1)
    out, into = os.pipe()
    with pytest.raises(StreamerError, match="cannot write predictions"):
        StdoutSink(out).write(lines, lines)
    os.close(out)
    with pytest.raises(SinkClosedError):
        StdoutSink(into).write(lines, lines)
    os.close(into)


@pytest.mark.parametrize(("written", "mend"), [("45323", "excel"), ("20240201", "%Y%m%d")])
def test_dates_that_look_like_seconds_are_refused_until_their_format_is_named(written, mend):
    def first_time(**settings):
        out, into = os.pipe()
        os.write(into, f"key,value,ts\na,1,{written}\n".encode())
        os.close(into)
        source = StdinSource(InputSettings(format="csv", **settings), out)
        return Reader({"m": wanted(time="ts")}, show=time_of).drain(source)["m"][0]

    with pytest.raises(StreamerError, match=f"--time-format {mend}"):
        first_time()
    assert first_time(time_format=mend) == 1_706_745_600
    assert first_time(time_format="%s") == int(written)
