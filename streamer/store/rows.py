"""One model's table of rows, and the view that shows its posteriors to SQL."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from streamer.codecs.encode import as_texts
from streamer.columns import Floats, Texts
from streamer.engine.snapshots import Frozen, Snapshot
from streamer.forecast.family import Family
from streamer.state.nested import Nested
from streamer.state.rows import SEEN, N, Rows
from streamer.store.encoding import encode_rows

_FIXED_COLUMNS = ("key", "n", "_shard", "_seen", "_row")
_ROWS_PER_STATEMENT = 512

_Statements: TypeAlias = list[tuple[str, list[Any]]]


def create(connection: sqlite3.Connection, model: str, family: Family[Any]) -> None:
    names = [_quoted(name) for name in family.parameters(Rows.none(), family.new_shared())]
    connection.execute(
        f"""CREATE TABLE state_{model} (key TEXT NOT NULL UNIQUE, n INTEGER NOT NULL,
        _shard INTEGER NOT NULL, _seen REAL, {"".join(f"{name}, " for name in names)}
        _row BLOB NOT NULL)"""
    )
    connection.execute(
        f"CREATE VIEW posterior_{model} AS SELECT {', '.join(['key', 'n', *names])}"
        f" FROM state_{model}"
    )


def drop(connection: sqlite3.Connection, model: str) -> None:
    connection.execute(f"DROP VIEW IF EXISTS posterior_{model}")
    connection.execute(f"DROP TABLE IF EXISTS state_{model}")


def write(
    connection: sqlite3.Connection,
    model: str,
    family: Family[Any],
    shard: int,
    changed: Snapshot | Frozen,
    threaded: bool,
) -> None:
    chunks = (
        _statements(model, keys, shard, rows, family.parameters(rows, changed.totals.shared))
        for keys, rows in changed.chunks()
    )
    for statements in _one_ahead(chunks) if threaded else chunks:
        for statement in statements:
            connection.execute(*statement)


def _one_ahead(chunks: Iterator[_Statements]) -> Iterator[_Statements]:
    """SQLite lets go of the interpreter, so a chunk can be made while it stores the last."""
    with ThreadPoolExecutor(1, "rows") as thread:
        coming = thread.submit(next, chunks, None)
        while statements := coming.result():
            coming = thread.submit(next, chunks, None)
            yield statements


def _statements(
    model: str, keys: Texts, shard: int, rows: Rows, parameters: Mapping[str, Floats | Nested]
) -> _Statements:
    """Many rows to a statement, so that SQLite works long stretches without the interpreter."""
    columns = [
        keys.to_strings(),
        rows.field(N).astype(np.int64).tolist(),
        [shard] * rows.size,
        rows.field(SEEN).tolist(),
        _blobs(encode_rows(rows)),
        *map(_sql_values, parameters.values()),
    ]
    values: list[Any] = [None] * (rows.size * len(columns))
    for i, column in enumerate(columns):
        values[i :: len(columns)] = column
    names = [_quoted(name) for name in (*_FIXED_COLUMNS, *parameters)]
    updates = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
    row_marks = f"({','.join('?' * len(names))})"
    return [
        (
            f"INSERT OR FAIL INTO state_{model} ({', '.join(names)})"
            f" VALUES {','.join([row_marks] * (len(part) // len(names)))}"
            f" ON CONFLICT (key) DO UPDATE SET {updates}",
            part,
        )
        for part in _slices(values, _ROWS_PER_STATEMENT * len(names))
    ]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _blobs(stored: Texts) -> list[bytearray]:
    """sqlite3 binds a bytearray at once, but looks for an adapter for each `bytes`."""
    data = bytearray(stored.data.data)
    spans = zip(stored.starts.tolist(), stored.ends.tolist(), strict=True)
    return [data[start:end] for start, end in spans]


def _sql_values(column: Floats | Nested) -> list[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())  # SQLite stores NaN as NULL
    return as_texts(column).to_strings()


def _slices(items: list[Any], size: int) -> Iterable[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
