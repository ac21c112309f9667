"""Avro values in Confluent's framing: a zero byte, a four-byte schema id, then the datum."""

from collections.abc import Mapping

import numpy as np

from streamer.codecs.avro.records import Spans, as_lines
from streamer.codecs.faults import BROKEN_AVRO, MAX_RECORD, TOO_LONG
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.table import CellTable
from streamer.codecs.text import NEWLINE
from streamer.columns import Bools, Floats, Ints, Texts
from streamer.transport.kafka.registry import Registry

_PREFIX = 5
_UNFRAMED = -1


class AvroDecoder:
    def __init__(self, registry: Registry, json: JsonDecoder) -> None:
        self._registry = registry
        self._json = json

    def decode(
        self, records: Texts, *, extra: Mapping[str, Texts], timestamps: Floats, absent: Bools
    ) -> CellTable:
        lines = self._as_json(records)
        table = self._json.decode(lines, extra=extra, timestamps=timestamps, absent=absent)
        table.faults[(lines.lengths == 0) & ~absent] = BROKEN_AVRO
        table.faults[records.lengths > MAX_RECORD] = TOO_LONG
        table.raw = records
        return table

    def _as_json(self, records: Texts) -> Texts:
        """A value that cannot be read gives an empty text."""
        ids, data = _schema_ids(records), records._replace(starts=records.starts + _PREFIX)
        starts, ends = np.zeros((2, records.size), np.int64)
        pieces, length = [np.zeros(0, np.uint8)], 0
        for number in np.unique(ids[ids != _UNFRAMED]).tolist():
            if program := self._registry.schema(number):
                waiting = np.flatnonzero(ids == number)
                spans = Spans.of(data.take(waiting), np.ones(len(waiting), np.int64))
                for piece in as_lines(program, spans, MAX_RECORD, skip_broken=True):
                    newlines = length + np.flatnonzero(piece == NEWLINE)
                    done, waiting = waiting[: len(newlines)], waiting[len(newlines) :]
                    starts[done[0]], starts[done[1:]] = length, newlines[:-1] + 1
                    ends[done] = newlines
                    pieces.append(piece)
                    length += len(piece)
        return Texts(np.concatenate(pieces), starts, ends)


def _schema_ids(records: Texts) -> Ints:
    lengths = records.lengths
    framed = np.flatnonzero((lengths >= _PREFIX) & (lengths <= MAX_RECORD))
    starts = records.starts[framed]
    numbers = Texts(records.data, starts + 1, starts + _PREFIX).packed().data.view(">u4")
    ids = np.full(records.size, _UNFRAMED)
    ids[framed] = np.where(records.data[starts] == 0, numbers.astype(np.int64), _UNFRAMED)
    return ids
