"""Avro values and keys, framed as by Confluent: a zero byte, a four-byte schema id, the datum."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamer.codecs.avro.records import Spans, as_lines
from streamer.codecs.compression import TooLargeError
from streamer.codecs.encode import encode_lines
from streamer.codecs.faults import BROKEN_AVRO, FINE, MAX_RECORD, TOO_LONG
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.settings import InputSettings
from streamer.codecs.table import CellTable
from streamer.codecs.text import NEWLINE
from streamer.columns import Bools, Floats, Ints, Json, Texts
from streamer.transport.kafka.registry import Registry

_PREFIX = 5
_UNFRAMED = -1
KEY = "$key"
MOST_JSON = 32 << 20  # at a time: a null takes one byte or none, and as JSON has its field's name


class AvroDecoder:
    """Writes each datum as JSON by its writer's schema, and then decodes that."""

    def __init__(self, registry: Registry, fields: Sequence[str], settings: InputSettings) -> None:
        self._registry = registry
        self._json = JsonDecoder(fields, settings)
        key_fields = [name for name in self._json.fields if name.partition(".")[0] == KEY]
        self._key_json = JsonDecoder(key_fields, InputSettings()) if key_fields else None

    def decode(
        self, records: Texts, *, extra: Mapping[str, Texts], timestamps: Floats, absent: Bools
    ) -> CellTable:
        """Raises `TooLargeError` if the records have to be decoded fewer at a time."""
        lines = self._as_json(records)
        table = self._json.decode(lines, extra=extra, timestamps=timestamps, absent=absent)
        table.faults[(lines.lengths == 0) & ~absent] = BROKEN_AVRO
        if self._key_json:
            keys = self._key_json.decode(self._keys_as_json(extra[KEY]))
            table.cells |= keys.cells
            table.faults[(keys.faults != FINE) & ~absent] = BROKEN_AVRO
        table.faults[records.lengths > MAX_RECORD] = TOO_LONG
        table.raw = records
        return table

    def _keys_as_json(self, keys: Texts) -> Texts:
        """Return {"$key": ...} for each, or an empty text for a framed key that cannot be read.

        Keys are often plain text beside Avro values. No text begins with a zero byte.
        """
        filled = np.flatnonzero(keys.lengths)
        framed = np.zeros(keys.size, np.bool_)
        framed[filled] = keys.data[keys.starts[filled]] == 0
        data = self._as_json(keys)
        avro, text = (encode_lines({KEY: it}, keys.size) for it in (Json(data), keys))
        starts = np.where(framed, avro.starts + len(text.data), text.starts)
        lengths = np.where(framed, avro.lengths * (data.lengths > 0), text.lengths)
        return Texts(np.concatenate([text.data, avro.data]), starts, starts + lengths)

    def _as_json(self, records: Texts) -> Texts:
        """A value that cannot be read gives an empty text."""
        ids, data = _schema_ids(records), records._replace(starts=records.starts + _PREFIX)
        starts, ends = np.zeros((2, records.size), np.int64)
        pieces, length = [np.zeros(0, np.uint8)], 0
        for number in np.unique(ids[ids >= 0]).tolist():
            if program := self._registry.schema(number):
                waiting = np.flatnonzero(ids == number)
                spans = Spans.of(data.take(waiting), np.ones(len(waiting), np.int64))
                for piece in as_lines(program, spans, MAX_RECORD, skip_broken=True):
                    newlines = length + np.flatnonzero(piece == NEWLINE)
                    done, waiting = waiting[: len(newlines)], waiting[len(newlines) :]
                    starts[done[0]], starts[done[1:]] = length, newlines[:-1] + 1
                    ends[done] = newlines
                    pieces.append(piece)
                    if (length := length + len(piece)) > MOST_JSON and records.size > 1:
                        raise TooLargeError
        return Texts(np.concatenate(pieces), starts, ends)


def _schema_ids(records: Texts) -> Ints:
    """Ids are signed, as in Java, and the registry gives out no negative one."""
    lengths = records.lengths
    framed = np.flatnonzero((lengths >= _PREFIX) & (lengths <= MAX_RECORD))
    starts = records.starts[framed]
    numbers = Texts(records.data, starts + 1, starts + _PREFIX).packed().data.view(">i4")
    ids = np.full(records.size, _UNFRAMED)
    ids[framed] = np.where(records.data[starts] == 0, numbers.astype(np.int64), _UNFRAMED)
    return ids
