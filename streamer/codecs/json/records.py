"""JSON records to tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import Any

import numpy as np
import orjson

from streamer.codecs.cells import Grid, compact, with_room
from streamer.codecs.json.paths import Paths
from streamer.codecs.json.scan import find_stops, new_stack, scan
from streamer.codecs.machine import SLACK
from streamer.codecs.settings import InputSettings
from streamer.codecs.spelling import Spelling
from streamer.codecs.table import CellTable
from streamer.codecs.values.labels import repeated, text_cells
from streamer.columns import Bools, Floats, Texts

_SAMPLED_RECORDS = 20
_MOST_NAMES = 100


class JsonDecoder:
    def __init__(self, fields: Sequence[str], settings: InputSettings) -> None:
        self.spelling = Spelling.of(settings)
        self._fields = list(dict.fromkeys(fields))
        self._paths = Paths.of(self._fields)

    def decode(
        self,
        records: Texts,
        *,
        extra: Mapping[str, Texts | str] = MappingProxyType({}),
        timestamps: Floats | None = None,
        absent: Bools | None = None,
    ) -> CellTable:
        """Decode one object from each span. The table holds its own copy of them.

        `extra` gives fields from outside the records, and `absent` marks records to be skipped.
        """
        if absent is not None:
            records = Texts(records.data, records.starts * ~absent, records.ends * ~absent)
        source, starts, ends = compact(records)
        data = with_room(source, int((ends - starts).sum()))
        table = self.decode_in_place(Texts(data, starts, ends), len(source) + SLACK)
        table.timestamps = timestamps
        for name in extra.keys() & table.cells.keys():
            texts = extra[name]
            texts = repeated(texts, records.size) if isinstance(texts, str) else texts
            table.cells[name] = text_cells(texts)
        return table

    def decode_in_place(self, records: Texts, spare: int) -> CellTable:
        """Decode from a buffer with `SLACK` before `spare`, and then room for the records again."""
        count, stack = records.size, new_stack(len(self._fields))
        grid, faults = Grid.blank(len(self._fields), count), np.empty(count, np.uint8)
        used = scan(
            *records,
            find_stops(records.data, spare - SLACK),
            spare,
            self._paths,
            stack,
            *grid,
            faults,
        )
        raw = records._replace(data=records.data[: used + SLACK])
        cells = {name: grid.column(raw.data, i, count) for i, name in enumerate(self._fields)}
        return CellTable(raw, faults, cells, self.spelling, partial(_field_names, raw))


def _field_names(records: Texts) -> list[str]:
    names: dict[str, None] = {}
    for record in records.take(slice(_SAMPLED_RECORDS)).to_bytes():
        with suppress(ValueError, RecursionError):
            if isinstance(event := orjson.loads(record.decode("utf-8-sig")), dict):
                names |= dict.fromkeys(islice(_paths(event), _MOST_NAMES))
    return list(names)[:_MOST_NAMES]


def _paths(event: dict[str, Any]) -> Iterator[str]:
    for name, value in event.items():
        if isinstance(value, dict) and value:
            yield from (f"{name}.{path}" for path in _paths(value))
        else:
            yield name
