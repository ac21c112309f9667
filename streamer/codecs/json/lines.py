"""JSON Lines: a record on each line that is not blank."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamer.codecs.batch import Wanted, wanted_fields
from streamer.codecs.faults import MAX_RECORD
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.machine import RUN, byte_at, run_equal, trailing_zeros
from streamer.codecs.settings import InputSettings
from streamer.codecs.spelling import Spelling
from streamer.codecs.table import CellTable
from streamer.codecs.text import NEWLINE, RETURN, count_of, skip_bom, skip_space
from streamer.columns import Bytes, Ints, Texts
from streamer.errors import StreamerError
from streamer.jit import kernel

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


class Parsed(NamedTuple):
    table: CellTable
    lines: Ints  # on which each record starts, from 0
    bytes_used: int
    lines_used: int


class JsonLines:
    def __init__(self, name: str, settings: InputSettings) -> None:
        self.spelling = Spelling.of(settings)
        self._name = name
        self._settings = settings
        self._started = False

    def want(self, models: Mapping[str, Wanted], keep: Sequence[str]) -> None:
        self._decoder = JsonDecoder(wanted_fields(models, keep), self._settings)

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        """Decode the whole lines in data[:size]. At `spare` there is room for as much again."""
        if not self._started and _DOCUMENT.match(data[:size].data):
            raise StreamerError(
                f"{self._name} is a JSON array or indented JSON, but one object a line is due; "
                "convert an array with `jq -c '.[]'`, and indented objects with `jq -c .`"
            )
        self._started = True
        total = count_of(data, 0, size, NEWLINE)
        starts, ends, lines = np.empty((3, total), np.int64)
        count = _split(data, starts, ends, lines)
        self._decoder.spelling = self.spelling
        table = self._decoder.decode_in_place(Texts(data, starts[:count], ends[:count]), spare)
        return Parsed(table, lines[:count], size, total)


@kernel
def _split(data: Bytes, starts: Ints, ends: Ints, lines: Ints) -> int:
    start = count = 0
    run, newlines = -RUN, 0
    for line in range(len(lines)):
        while not newlines:
            run += RUN
            newlines = run_equal(data, run, NEWLINE)
        end, newlines = run + trailing_zeros(newlines), newlines & newlines - 1
        if end - start > MAX_RECORD or skip_space(data, skip_bom(data, start, end), end) < end:
            starts[count], ends[count] = start, end - (byte_at(data, end - 1) == RETURN)
            lines[count] = line
            count += 1
        start = end + 1
    return count
