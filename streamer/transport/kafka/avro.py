"""Avro values in Confluent's framing: a zero byte, a four-byte schema id, then the datum."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np

from streamer.columns import Bools, Floats, Texts
from streamer.formats.avro import import_fastavro, records_as_json
from streamer.formats.faults import BROKEN_AVRO, MAX_RECORD, TOO_LONG
from streamer.formats.jsonl import JsonDecoder
from streamer.formats.table import CellTable
from streamer.transport.kafka.registry import Registry

_PREFIX = 5
_BROKEN = None


class AvroDecoder:
    def __init__(self, registry: Registry, json: JsonDecoder) -> None:
        self._registry = registry
        self._json = json
        self._read = import_fastavro().schemaless_reader

    def decode(
        self, records: Texts, *, extra: Mapping[str, Texts], timestamps: Floats, absent: Bools
    ) -> CellTable:
        events = list(map(self._event, records.to_bytes()))
        table = self._json.decode(
            records_as_json(events), extra=extra, timestamps=timestamps, absent=absent
        )
        table.faults[np.array([event is _BROKEN for event in events], bool) & ~absent] = BROKEN_AVRO
        table.faults[records.lengths > MAX_RECORD] = TOO_LONG
        table.raw = records
        return table

    def _event(self, value: bytes) -> Any:
        if not _PREFIX <= len(value) <= MAX_RECORD or value[0]:
            return _BROKEN
        if (schema := self._registry.schema(int.from_bytes(value[1:_PREFIX]))) is None:
            return _BROKEN
        datum = BytesIO(value[_PREFIX:])
        try:
            event = self._read(datum, schema)
        except Exception:  # damaged bytes raise nearly anything
            return _BROKEN
        return _BROKEN if datum.read(1) else event
