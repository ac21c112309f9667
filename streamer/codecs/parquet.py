"""Parquet files, as typed columns.

A file is known by its rows' hashes, so one that is written again with more of them resumes. Only
the wanted columns are read and hashed, except in the first rows, which tell files apart.
"""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from streamer.codecs.arrow import as_json, hashes_in, read_arrays
from streamer.codecs.binary import LINE, StandIns, hash_lines
from streamer.codecs.codec import Codec, Parsed, Unpacker
from streamer.codecs.hashes import ODD
from streamer.codecs.json.paths import leads_into
from streamer.codecs.json.records import SAMPLED_RECORDS, field_names
from streamer.columns import Bytes
from streamer.errors import StreamerError

_WHOLE_ROWS = 1024  # whose every column is hashed: stored positions depend on it
_FIRST_ROWS, _MOST_ROWS = 16, 1 << 16  # read at a time: few, until their width is known
_STEP = 1024  # rows unpacked at once, since texts may turn long at any row
_READ_BUFFER = 1 << 16  # for each column, so that a large row group is never held whole


class Parquet(Codec):
    """pyarrow reads some rows at a time, in bounded memory."""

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
            names = source.schema_arrow.names
            columns = [name for name in names if leads_into(name, self.fields)] or names[:1]
            first = _tables(source, None, size, 0, _WHOLE_ROWS)
            for number, table in enumerate(_gathered(first, size)):
                if number == 0:
                    self._names = partial(_names, table[:SAMPLED_RECORDS])
                self._waiting = table.select(columns)
                yield _lines(table)
            rows = source.metadata.num_rows
            for self._waiting in _tables(source, columns, size, _WHOLE_ROWS, rows):
                yield _lines(self._waiting)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise StreamerError(f"{self.name} cannot be read as Parquet: {cause}") from None

    def parse(self, data: Bytes, size: int, spare: int, more: bool) -> Parsed | None:
        count = size // LINE
        rows, self._waiting = self._waiting[:count], self._waiting[count:]
        lines = StandIns.of_lines(data, count, lambda which: as_json(_arrays(rows.take(which))))
        table = self.table(lines, *read_arrays(_arrays(rows), self.fields, count), self._names)
        return Parsed(table, np.arange(count), size, count)


def _tables(
    source: Any, columns: list[str] | None, size: int, start: int, end: int
) -> Iterator[Any]:
    """Yield these rows, in tables of about `size` bytes."""
    at, rows = 0, _FIRST_ROWS
    batches = source.iter_batches(rows, columns=columns, use_threads=False)
    while start < end and (table := _some(batches, rows, size)):
        if part := table[max(start - at, 0) : end - at]:
            yield part
        if (at := at + len(table)) >= end:
            return
        rows = min(4 * rows, _MOST_ROWS, 1 + size * len(table) // max(table.nbytes, 1))
        source.reader.set_batch_size(min(rows, _STEP))


def _some(batches: Iterator[Any], rows: int, size: int) -> Any:
    """Return the next batches as one table, up to these rows or bytes; at the end, None."""
    import pyarrow

    taken, schema = [], None
    while rows > 0 and size > 0 and (batch := next(batches, None)) is not None:
        if schema is None:
            schema = pyarrow.schema(pyarrow.field(it.name, _usual(it.type)) for it in batch.schema)
            is_usual = schema.types == batch.schema.types
        taken.append(batch if is_usual else batch.cast(schema))
        rows, size = rows - len(batch), size - taken[-1].get_total_buffer_size()
    return pyarrow.Table.from_batches(taken).combine_chunks() if taken else None


def _usual(kind: Any) -> Any:
    """Return a type that Arrow and polars can both work on. A dictionary hides its rows' size."""
    import pyarrow

    match kind:
        case pyarrow.DictionaryType():
            return _usual(kind.value_type)
        case pyarrow.BaseExtensionType():
            return _usual(kind.storage_type)
        case pyarrow.TimestampType() if kind.tz:
            return pyarrow.timestamp(kind.unit, "UTC")
        case pyarrow.StructType():
            return pyarrow.struct([it.with_type(_usual(it.type)) for it in kind])
        case pyarrow.MapType():
            return pyarrow.map_(_usual(kind.key_type), _usual(kind.item_type))
        case pyarrow.ListType() | pyarrow.LargeListType() | pyarrow.FixedSizeListType():
            return pyarrow.large_list(_usual(kind.value_type))
    if str(kind).startswith(("string_view", "decimal256")):
        return pyarrow.large_string()
    return pyarrow.large_binary() if str(kind) == "binary_view" else kind


def _gathered(tables: Iterator[Any], size: int) -> Iterator[Any]:
    """Join small tables, since a file's first block is the sample that settles how it is read."""
    import pyarrow

    for table in tables:
        while 2 * table.nbytes < size and (more := next(tables, None)) is not None:
            table = pyarrow.concat_tables([table, more])
        yield table.combine_chunks()


def _arrays(table: Any) -> dict[str, Any]:
    return {name: it.chunk(0) for name, it in zip(table.column_names, table.columns, strict=True)}


def _names(table: Any) -> list[str]:
    return field_names(as_json(_arrays(table)))


def _lines(table: Any) -> bytes:
    table.validate(full=True)  # that its text is UTF-8
    hashes = np.zeros(len(table), np.int64)
    for array in _arrays(table).values():
        hashes ^= hashes_in(array)
        hashes *= ODD
        hashes ^= hashes >> 32
    return hash_lines(hashes)
