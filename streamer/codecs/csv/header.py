"""A CSV header is the first row that names the fields which some model cannot do without."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from streamer.codecs.batch import Wanted
from streamer.codecs.derive import Formulas
from streamer.errors import StreamerError, suggest
from streamer.forecast.inputs import Label

MOST_TITLE_LINES = 100

_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[-+]?[\d.,]+")


class Needs(NamedTuple):
    """The columns that a model cannot do without."""

    all_of: list[str]
    one_of: list[str]
    labels_only: bool

    @staticmethod
    def of(wanted: Wanted, formulas: Formulas) -> "Needs":
        required = [read for read in wanted.inputs if read.required]
        optional = Wanted([], [] if required else wanted.inputs, {}, None, False)
        labels_only = all(isinstance(read, Label) for read in wanted.inputs)
        needed = replace(wanted, inputs=required)
        return Needs(
            formulas.sources(needed.fields), formulas.sources(optional.fields), labels_only
        )


class Header(NamedTuple):
    """A row of names, and how much of the file it and the titles above it take."""

    names: list[str]
    delimiter: str
    text: bytes
    bytes_used: int  # these two count the lines above it too
    lines_used: int

    @property
    def padded(self) -> bool:
        if self.delimiter == " ":  # a run of spaces is one delimiter
            return True
        mark = re.escape(self.delimiter.encode())
        return re.search(b" %b|%b " % (mark, mark), re.sub(rb'"[^"]*"', b"", self.text)) is not None

    def column(self, field: str, source: str) -> int | None:
        found = [i for i, name in enumerate(self.names) if name == field] or [
            i for i, name in enumerate(self.names) if _plain(name) == _plain(field)
        ]
        if len(found) > 1:
            raise StreamerError(f"{source} has {len(found)} columns named {field!r}; rename one")
        return found[0] if found else None


def find_header(text: bytes, models: Iterable[Needs], delimiter: str | None) -> Header | None:
    lone_cell = None  # it may be a title that happens to be the one wanted name
    for row in _rows(text, delimiter):
        if any(not _lacking(row, needs) for needs in models):
            if sum(map(bool, row.names)) > 1:
                return row
            lone_cell = lone_cell or row
    return lone_cell


def later_header(
    source: str, text: bytes, earlier: Header, models: Sequence[Needs]
) -> Header | None:
    """Return a row as a header, if it is one, as where two exports lie end to end."""
    for row in _rows(text, earlier.delimiter):
        if any(not _lacking(row, needs) for needs in models):
            return row
        if 2 * len({*map(_plain, row.names)} & {*map(_plain, earlier.names)}) > len(row.names):
            raise no_header(f"a later header in {source}", text, models, earlier.delimiter)
        break
    return None


def telling_names(header: Header, models: Sequence[Needs]) -> list[str]:
    """Return the names that rows are unlikely to hold: no numbers, nor letters among labels."""
    labels_only = all(needs.labels_only for needs in models)
    return [n for n in header.names if len(n) > labels_only and not _NUMBER.fullmatch(n)]


def no_header(
    source: str, text: bytes, models: Sequence[Needs], delimiter: str | None
) -> StreamerError:
    """Explain what the likeliest row lacks."""
    if text.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{"):
        return StreamerError(f"{source} looks like JSON, not CSV; pass --format jsonl")
    rows = [(row, _lacking(row, needs)) for row in _rows(text, delimiter) for needs in models]
    if not rows:
        return StreamerError(f"{source} has no CSV header in its first {MOST_TITLE_LINES} lines")
    row, lacking = min(rows, key=lambda pair: (len(pair[1]), len(pair[0].names) == 1))
    if "\ufffd" in "".join(row.names):
        mend = "it is not UTF-8, so name its encoding with --encoding"
    elif len(row.names) == 1 and len(lacking) > 1:
        mend = "if its cells are not divided by , ; | or a tab, pass --delimiter"
    elif any(_NUMBER.fullmatch(name) for name in row.names):
        mend = "it needs a row of names above its data"
    else:
        mend = suggest(lacking[0], [name[:40] for name in row.names[:30] if name])
    return StreamerError(f"{source} has no column named {' or '.join(map(repr, lacking))}; {mend}")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def _lacking(row: Header, needs: Needs) -> list[str]:
    present = set(map(_plain, row.names))
    choice = needs.one_of if present.isdisjoint(map(_plain, needs.one_of)) else []
    return [field for field in needs.all_of + choice if _plain(field) not in present]


def _rows(text: bytes, delimiter: str | None) -> Iterator[Header]:
    """Yield the row that starts on each of the first lines, as each delimiter would divide it."""
    lines = list(islice(io.BytesIO(text), MOST_TITLE_LINES))
    decoded = [line.decode("utf-8-sig", "replace") for line in lines]
    for first, line in enumerate(decoded):
        if not line.strip():
            continue
        rows = []
        for mark in delimiter or _DELIMITERS:
            with suppress(csv.Error):
                reader = csv.reader(decoded[first:], delimiter=mark, skipinitialspace=True)
                names, end = [name.strip() for name in next(reader)], first + reader.line_num
                written = b"".join(lines[first:end]).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
                if end < len(lines) or written.count(b'"') % 2 == 0:  # else it may go on
                    rows.append(Header(names, mark, written, sum(map(len, lines[:end])), end))
        divided = [row for row in rows if len(row.names) > 1]
        yield from sorted(divided, key=lambda row: -len(row.names))
        yield from [row for row in rows if len(row.names) == 1][:1]
