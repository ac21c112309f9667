"""The wrappers that Docker (json-file) and Kubernetes (CRI) put on each line of a container."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.codecs import codec_class
from streamer.codecs.batch import Wanted
from streamer.codecs.cells import TEXT, with_room
from streamer.codecs.codec import Codec, Parsed, split_lines
from streamer.codecs.faults import CUT_SHORT, FINE, MAX_RECORD, MISSING, NOT_WRAPPED, TOO_LONG
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.logs.lines import checked, only, partition
from streamer.codecs.settings import InputSettings
from streamer.codecs.table import CellTable
from streamer.codecs.text import NEWLINE, OPEN_OBJECT
from streamer.codecs.values.labels import compare_text
from streamer.columns import Bools, Bytes, Ints, Texts
from streamer.errors import ConfigError

_STREAMS = "stdout", "stderr"
_MOST_HELD = 4 * MAX_RECORD  # of wrapped text, in which escapes and the other stream take room


class _Pieces(NamedTuple):
    """Wrapped lines. A runtime splits a long line into several, of which all but the last go on."""

    messages: Texts
    times: Texts
    streams: Ints  # an index into `_STREAMS`, or -1
    go_on: Bools
    faults: Bytes

    def take(self, which: Ints | slice) -> "_Pieces":
        return _Pieces(
            self.messages.take(which),
            self.times.take(which),
            self.streams[which],
            self.go_on[which],
            self.faults[which],
        )


class Container(Codec):
    """Takes each line out of its wrapper for the format's codec, and adds `$time` and `$stream`."""

    lines_stand_alone = False

    def __init__(self, fields: Sequence[str], settings: InputSettings, name: str = "") -> None:
        self._docker = JsonDecoder(["log", "time", "stream"], InputSettings())
        self._inner = codec_class(settings.format)(fields, settings, name)
        if not (self._inner.lines_stand_alone and self._inner.followable):
            raise ConfigError(f"`container` is for lines of a log, and not for {settings.format}")
        super().__init__(fields, settings, name)

    def want(self, fields: Sequence[str], models: Sequence[Wanted] = ()) -> None:
        super().want(fields, models)
        self._inner.want(fields, models)

    def restart(self) -> None:
        self._too_long: set[int] = set()  # the streams that are in the midst of such a line

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        lines, numbers, total = split_lines(data, size)
        pieces = self._unwrap(lines)
        if pieces.go_on.any() or self._too_long:
            whole = _whole(pieces)
            if more and whole < lines.size and size - lines.starts[whole] <= _MOST_HELD:
                size, total = int(lines.starts[whole]), int(numbers[whole])
                pieces = pieces.take(slice(whole))
            pieces, firsts = self._join(pieces, TOO_LONG if more else CUT_SHORT)
            numbers = numbers[firsts]
        messages, faults = checked(pieces.messages)
        filled = np.flatnonzero((faults != MISSING) | (pieces.faults != FINE))
        table = self._decode(pieces._replace(messages=messages).take(filled))
        return Parsed(table, numbers[filled], size, total)

    def decode_in_place(self, records: Texts, spare: int) -> CellTable:
        """Messages stand alone, so pieces cannot be joined; and shippers drop Docker's newline."""
        pieces = self._unwrap(checked(records)[0])
        pieces.faults[pieces.go_on & (records.data[records.starts] != OPEN_OBJECT)] = CUT_SHORT
        return self._decode(pieces)

    def _decode(self, pieces: _Pieces) -> CellTable:
        self._inner.spelling = self.spelling
        streams = Texts.of([*_STREAMS, ""]).take(pieces.streams)
        table = self._inner.decode(
            pieces.messages, extra={"$time": pieces.times, "$stream": streams}
        )
        np.copyto(table.faults, pieces.faults, where=pieces.faults != FINE)
        return table

    def _unwrap(self, lines: Texts) -> _Pieces:
        times, _, rest = partition(lines, b" ")
        names, _, rest = partition(rest, b" ")
        tags, _, messages = partition(rest, b" ")
        tags = partition(tags, b":")[0]
        go_on = compare_text(tags, "P") == 0
        fits = go_on | (compare_text(tags, "F") == 0)
        if (docker := lines.data[lines.starts] == OPEN_OBJECT).any():
            table = self._docker.decode(lines, absent=~docker)
            log, time, name = (table.field(name).cells for name in self._docker.fields)
            fits = np.where(docker, log.kinds == TEXT, fits)
            go_on = np.where(docker, log.data[log.ends - 1] != NEWLINE, go_on)
            pairs = (log, messages), (time, times), (name, names)
            messages, times, names = (_either(docker, own.texts, other) for own, other in pairs)
        streams = np.select([fits & (compare_text(names, s) == 0) for s in _STREAMS], [0, 1], -1)
        fits = streams >= 0
        faults = np.where(fits, FINE, np.where(lines.lengths > MAX_RECORD, TOO_LONG, NOT_WRAPPED))
        messages = _either(fits, messages, lines)
        return _Pieces(messages, only(times, fits), streams, go_on & fits, faults.astype(np.uint8))

    def _join(self, pieces: _Pieces, unfinished: int) -> tuple[_Pieces, Ints]:
        """Return whole lines, in the order in which they start, and each one's first piece."""
        order = np.argsort(pieces.streams, kind="stable")
        messages, times, streams, go_on, faults = pieces.take(order)
        packed = messages.packed()
        is_last = ~go_on | (np.diff(streams, append=len(_STREAMS)) != 0)
        lasts, firsts = np.flatnonzero(is_last), np.flatnonzero(np.roll(is_last, 1))
        faults, streams = np.where(go_on[lasts], unfinished, faults[firsts]), streams[firsts]
        for stream in self._too_long.intersection(streams.tolist()):
            faults[np.argmax(streams == stream)] = TOO_LONG
            self._too_long.remove(stream)
        self._too_long.update(streams[go_on[lasts] & (unfinished == TOO_LONG)].tolist())
        messages = Texts(with_room(packed.data), packed.starts[firsts], packed.ends[lasts])
        joined = _Pieces(
            messages, times.take(firsts), streams, go_on[lasts], faults.astype(np.uint8)
        )
        return joined.take(np.argsort(order[firsts])), np.sort(order[firsts])


def _whole(pieces: _Pieces) -> int:
    """Return the most pieces, from the first, after which neither stream is in mid line."""
    ended = np.ones(len(pieces.go_on) + 1, np.bool_)
    for stream in range(len(_STREAMS)):
        own = pieces.streams == stream
        ended[1:] &= ~np.append(False, pieces.go_on[own])[np.cumsum(own)]
    return int(np.flatnonzero(ended)[-1])


def _either(which: Bools, these: Texts, others: Texts) -> Texts:
    if which.all():
        return these
    starts = np.where(which, these.starts + len(others.data), others.starts)
    lengths = np.where(which, these.lengths, others.lengths)
    return Texts(np.concatenate((others.data, these.data)), starts, starts + lengths)
