"""CSV to tables."""

from collections.abc import Sequence

import numpy as np

from streamer.codecs.batch import Wanted
from streamer.codecs.cells import ABSENT, Grid, with_room
from streamer.codecs.codec import Codec, Parsed
from streamer.codecs.csv.header import (
    MOST_TITLE_LINES,
    Header,
    Needs,
    find_header,
    later_header,
    no_header,
    telling_names,
)
from streamer.codecs.csv.scan import Cursor, Dialect, initials_of, scan
from streamer.codecs.faults import MAX_RECORD
from streamer.codecs.machine import SLACK
from streamer.codecs.text import NEWLINE, count_of
from streamer.columns import Bytes, Texts


class CsvRows(Codec):
    """CSV (RFC 4180) under a header. A file that a rotation brings may go on under the last one."""

    lines_stand_alone = False
    from_spreadsheets = True
    header: Header | None = None

    def want(self, fields: Sequence[str], models: Sequence[Wanted] = ()) -> None:
        super().want(fields, models)
        self._needs = [Needs.of(wanted, self.formulas) for wanted in models]
        if self.header:
            self._lay_out(self.header)

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        """Decode the whole rows in data[:size]; None until the header has come."""
        skipped = self._read_header(data[:size].tobytes(), more) if self.at_start else (0, 0)
        if skipped is None or self.header is None:
            return None
        most = count_of(data, 0, size, NEWLINE)
        grid, faults = Grid.blank(len(self.fields), most), np.empty(most, np.uint8)
        places, cursor = np.empty((3, most), np.int64), Cursor(*skipped, 0, spare)
        while True:
            first = cursor.row
            cursor, names = scan(data, size, more, self._layout, cursor, places, *grid, faults)
            for field, twin in self._twins.items():
                for part in grid:
                    part[field, first : cursor.row] = part[twin, first : cursor.row]
            if not names:
                break
            text = data[places[0, cursor.row - 1] : cursor.at].tobytes()
            if header := later_header(self.name, text, self.header, self._needs):
                self._lay_out(header)
                cursor = cursor._replace(row=cursor.row - 1)
                for part in grid:
                    part[:, cursor.row] = ABSENT
        data, count = data[: cursor.spare + SLACK], cursor.row
        cells = {name: grid.column(data, field, count) for field, name in enumerate(self.fields)}
        raw = Texts(data, places[0, :count], places[1, :count])
        table = self.table(raw, faults[:count], cells, self.header.names.copy)
        return Parsed(table, places[2, :count], cursor.at, cursor.line)

    def _read_header(self, text: bytes, more: bool) -> tuple[int, int] | None:
        """Return the bytes and lines that come before the first row."""
        header = find_header(text, self._needs, self.settings.delimiter_character)
        if header is None and self.header is None:
            hopeless = text.count(b"\n") >= MOST_TITLE_LINES or len(text) > MAX_RECORD
            if hopeless or (not more and text.strip(b"\xef\xbb\xbf \t\r\n")):
                raise no_header(self.name, text, self._needs, self.settings.delimiter_character)
            return None
        self.at_start = False
        if header is None:
            return 0, 0
        if header.delimiter == ";" and not self.spelling.sure_of_decimal:
            self.spelling = self.spelling._replace(decimal=",")
        self._lay_out(header)
        return header.bytes_used, header.lines_used

    def _lay_out(self, header: Header) -> None:
        # Past the last name, a cell that holds anything shows that the row has shifted.
        width = max((i + 1 for i, name in enumerate(header.names) if name), default=1)
        self.header, fields = header, np.full(width, -1)
        self._twins: dict[int, int] = {}  # fields such as Host and host may name one column
        for field, name in enumerate(self.fields):
            if (column := header.column(name, self.name)) is not None and fields[column] >= 0:
                self._twins[field] = fields[column]
            elif column is not None:
                fields[column] = field
        delimiter = ord(header.delimiter) if len(header.names) > 1 else NEWLINE
        text = with_room(np.frombuffer(header.text, np.uint8))
        names = Texts.of(telling_names(header, self._needs))
        self._layout = Dialect(
            delimiter, header.padded, fields, text, len(header.text), names, initials_of(names)
        )
