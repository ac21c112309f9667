"""Parquet files, as typed columns.

Positions count the bytes of a text, so each row stands in that text as a short line with its hash.
A file is thus known by its rows, however it has been compressed or grouped, and one that is written
again with more of them resumes. Only the wanted columns are read and hashed, except in the first
rows, which tell files apart.
"""

import re
from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import IO, Any

import numpy as np
import polars as pl

from streamer.codecs.cells import Cells, Typed, with_room
from streamer.codecs.codec import Codec, Parsed, Unpacker, split_lines
from streamer.codecs.faults import MAX_RECORD, TOO_LONG
from streamer.codecs.frames import as_cells, as_column
from streamer.codecs.hashes import ODD, hashes_of
from streamer.codecs.json.records import JsonDecoder, field_names
from streamer.codecs.machine import RUN
from streamer.codecs.series import FAILURES, first_line
from streamer.codecs.settings import InputSettings
from streamer.codecs.text import NEWLINE
from streamer.columns import Bytes, Ints, Selection, Texts
from streamer.errors import StreamerError

_LINE = 8  # bytes that stand for a row
_WHOLE_ROWS = 1024  # whose every column is hashed: stored positions depend on it
_FIRST_ROWS, _MOST_ROWS = 16, 1 << 15  # read at a time: few, until their width is known
_STEP = 1024  # rows unpacked at once, since texts may turn long at any row
_READ_BUFFER = 1 << 16  # for each column, so that a large row group is never held whole


class _Rows(Texts):
    """The lines that stand for some rows. Those that are picked out, to be shown, become JSON."""

    frame: pl.DataFrame

    @staticmethod
    def over(lines: Texts, frame: pl.DataFrame) -> "_Rows":
        rows = _Rows(*lines)
        rows.frame = frame
        return rows

    def take(self, which: Selection) -> Texts:
        if isinstance(which, slice):
            return _Rows.over(super().take(which), self.frame[which])
        return _as_json(self.frame[np.arange(self.size)[which]])


class Parquet(Codec):
    """pyarrow reads some rows at a time, in bounded memory. Nested columns go by way of JSON."""

    followable = lines_stand_alone = False
    reads_by_column = True

    def unpacker(self, size: int) -> Unpacker:
        raise StreamerError(f"{self.name} is a pipe, but Parquet is read from its end; name a file")

    def unpack(self, file: IO[bytes], blocks: Iterator[bytes], size: int) -> Iterator[bytes]:
        """Each block's rows wait for `parse`."""
        try:
            import pyarrow.parquet
        except ImportError:
            raise StreamerError("Parquet needs pyarrow: pip install 'streamer[parquet]'") from None
        try:
            options = {"buffer_size": _READ_BUFFER, "pre_buffer": False}
            source = pyarrow.parquet.ParquetFile(file, **options, page_checksum_verification=True)
            columns = (
                _roots(self.fields, source.schema_arrow.names) or source.schema_arrow.names[:1]
            )
            first = _frames(source, None, size, 0, _WHOLE_ROWS)
            for number, frame in enumerate(_gathered(first, size)):
                if number == 0:
                    self._names = field_names(_as_json(frame.head()))
                self._waiting = frame[columns]
                yield _lines(frame)
            for self._waiting in _frames(
                source, columns, size, _WHOLE_ROWS, source.metadata.num_rows
            ):
                yield _lines(self._waiting)
        except (pyarrow.ArrowException, OSError, UnicodeError, *FAILURES) as error:
            raise StreamerError(
                f"{self.name} cannot be read as Parquet: {first_line(error)}"
            ) from None

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        count = size // _LINE
        frame, self._waiting = self._waiting[:count], self._waiting[count:]
        flat = [name for name in self.fields if name in frame and not frame[name].dtype.is_nested()]
        cells: dict[str, Cells | Typed] = {name: as_column(frame[name]) for name in flat}
        paths, faults = (
            [name for name in self.fields if name not in flat],
            np.zeros(count, np.uint8),
        )
        if nested := _roots(paths, frame.columns):
            table = JsonDecoder(paths, InputSettings()).decode(_as_json(frame[nested]))
            cells, faults = cells | table.cells, table.faults
        lengths = (each.texts.lengths for each in cells.values() if isinstance(each, Cells))
        for length in lengths:
            faults[length > MAX_RECORD] = TOO_LONG
        numbers = np.arange(count)
        rows = _Rows.over(Texts(data, numbers * _LINE, (numbers + 1) * _LINE), frame)
        return Parsed(self.table(rows, faults, cells, self._names.copy), numbers, size, count)


def _roots(fields: Sequence[str], columns: list[str]) -> list[str]:
    """Return the columns in which these fields may lie."""
    return [c for c in columns if any(re.match(rf"{re.escape(c)}($|[.\[])", f) for f in fields)]


def _frames(
    source: Any, columns: list[str] | None, size: int, start: int, end: int
) -> Iterator[pl.DataFrame]:
    """Yield these rows, in frames of about `size` bytes."""
    at, rows = 0, _FIRST_ROWS
    batches = source.iter_batches(rows, columns=columns, use_threads=False)
    while start < end and (batch := _some(batches, rows, size)):
        frame = pl.DataFrame(batch)
        kinds = enumerate(frame.schema.items())
        frame = frame.select(_plain(pl.nth(i), kind).alias(name) for i, (name, kind) in kinds)
        if len(part := frame[max(start - at, 0) : end - at]):
            yield part
        if (at := at + len(batch)) >= end:
            return
        rows = min(
            4 * rows, _MOST_ROWS, 1 + size * len(batch) // max(int(frame.estimated_size()), 1)
        )
        source.reader.set_batch_size(min(rows, _STEP))


def _some(batches: Iterator[Any], rows: int, size: int) -> Any:
    """Return the next batches as one table, up to these rows or bytes; at the end, None."""
    import pyarrow

    taken = []
    while rows > 0 and size > 0 and (batch := next(batches, None)) is not None:
        taken.append(batch)
        rows, size = rows - len(batch), size - batch.get_total_buffer_size()
    return pyarrow.Table.from_batches(taken).combine_chunks() if taken else None


def _gathered(frames: Iterator[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Join small frames, since a file's first block is the sample that settles how it is read."""
    for frame in frames:
        while 2 * frame.estimated_size() < size and (more := next(frames, None)) is not None:
            frame = pl.concat([frame, more])
        yield frame


def _plain(column: pl.Expr, kind: Any) -> pl.Expr:
    """Return a column as numbers, booleans, times and text, in the same way for any writer."""
    match kind:
        case pl.Struct(fields=fields):
            members = [
                _plain(column.struct[i], f.dtype).alias(f.name) for i, f in enumerate(fields)
            ]
            return pl.when(column.is_not_null()).then(pl.struct(members))
        case pl.List(inner=inner) | pl.Array(inner=inner):
            return column.cast(pl.List(inner)).list.eval(_plain(pl.element(), inner))
        case pl.Binary():  # which older writers use for text
            hexadecimal = column.bin.encode("hex")
            ascii_only = pl.when(hexadecimal.str.contains("^(?:[0-7].)*$")).then(column)
            return ascii_only.cast(pl.String).fill_null(hexadecimal)
        case pl.Duration():
            return column.dt.total_seconds(fractional=True)
        case pl.Datetime():
            return column.dt.cast_time_unit("us")
        case pl.Decimal() | pl.Categorical() | pl.Enum() | pl.Time() | pl.Null():
            return column.cast(pl.String)
    return column.cast(pl.Float64) if kind.is_float() else column


def _lines(frame: pl.DataFrame) -> bytes:
    hashes = np.zeros(len(frame), np.int64)
    for column in frame:
        hashes = (hashes ^ _hashes(column)) * ODD
        hashes ^= hashes >> 32
    # With their top bits set, none of a line's other bytes ends it.
    return (hashes & (1 << 56) - 1 | 0x80808080808080 | NEWLINE << 56).astype("<i8").tobytes()


def _hashes(column: pl.Series) -> Ints:
    if column.dtype.is_nested():
        return hashes_of(_as_json(column.to_frame()))
    if column.dtype == pl.String:
        return hashes_of(as_cells(as_column(column)).texts)
    numbers = column.to_physical().cast(pl.Float64).to_numpy()
    return np.where(np.isnan(numbers), -1, numbers.view(np.int64))


def _as_json(frame: pl.DataFrame) -> Texts:
    frame.write_ndjson(text := BytesIO())
    data = with_room(np.frombuffer(text.getbuffer(), np.uint8), RUN)
    return split_lines(data, text.tell())[0]
