"""JSON records to tables."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import orjson

from streamer.codecs.batch import Wanted
from streamer.codecs.cells import Grid
from streamer.codecs.codec import Codec, Parsed
from streamer.codecs.json.paths import Paths
from streamer.codecs.json.scalars import find_stops
from streamer.codecs.json.scan import new_stack, scan
from streamer.codecs.json.shapes import new_shape
from streamer.codecs.machine import SLACK
from streamer.codecs.table import CellTable
from streamer.columns import Bytes, Texts
from streamer.errors import StreamerError

SAMPLED_RECORDS = 20
MOST_NAMES = 100
# Some lines of such a document are objects, so reading it by the line would learn a few of them.
_DOCUMENT = re.compile(
    rb"""(?:\xef\xbb\xbf)?\s*(?:
        \[\s*\n\s*\{                  # an array that opens on a line of its own
      | \[\s*\{[^\n]*[,{][ \r]*\n    # or goes on past its first line
      | \[\s*\{[^\n]{1000000}        # or is too long to be a record
      | \{[ \r]*\n[ \t]+"            # an indented object
    )""",
    re.VERBOSE,
)


class JsonDecoder(Codec):
    """JSON objects (RFC 8259), checked and searched for the wanted paths in one pass."""

    shows_cuts = True

    def want(self, fields: Sequence[str], models: Sequence[Wanted] = ()) -> None:
        super().want(fields, models)
        self._paths = Paths.of(self.fields)

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        if self.at_start and _DOCUMENT.match(data[:size].data):
            raise StreamerError(
                f"{self.name} is a JSON array or indented JSON, but one object a line is due; "
                "convert an array with `jq -c '.[]'`, and indented objects with `jq -c .`"
            )
        return super().parse(data, size, spare, more)

    def decode_in_place(self, records: Texts, spare: int) -> CellTable:
        count, stack = records.size, new_stack(len(self.fields))
        grid, faults = Grid.blank(len(self.fields), count), np.empty(count, np.uint8)
        stops = find_stops(records.data, spare - SLACK)
        used = scan(*records, stops, spare, self._paths, stack, new_shape(), grid, faults)
        raw = records._replace(data=records.data[: used + SLACK])
        cells = {name: grid.column(raw.data, i, count) for i, name in enumerate(self.fields)}
        return self.table(raw, faults, cells, partial(field_names, raw))


def field_names(records: Texts) -> list[str]:
    names: dict[str, None] = {}
    for record in records.take(slice(SAMPLED_RECORDS)).to_bytes():
        with suppress(ValueError, RecursionError):
            if isinstance(event := orjson.loads(record.decode("utf-8-sig")), dict):
                names |= dict.fromkeys(islice(_paths(event), MOST_NAMES))
    return list(names)[:MOST_NAMES]


def _paths(event: dict[str, Any]) -> Iterator[str]:
    for name, value in event.items():
        if isinstance(value, dict) and value:
            yield from (f"{name}.{path}" for path in _paths(value))
        else:
            yield name
