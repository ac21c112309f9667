"""One model's table of rows, and the view that shows its posteriors to SQL."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamer.columns import Floats, Ints, Texts
from streamer.engine.snapshots import Frozen, Snapshot
from streamer.families.base import Family
from streamer.families.nested import Nested
from streamer.families.rows import CLOCK, N, Rows
from streamer.formats.encode import as_texts
from streamer.store.encoding import decode_rows, encode_rows

_FIXED_COLUMNS = ("key", "n", "_shard", "_clock", "_row")
_ROWS_PER_STATEMENT = 256


def create(connection: sqlite3.Connection, model: str, family: Family[Any]) -> None:
    no_rows = Rows.from_lengths(np.zeros(0), np.zeros(0, np.int64))
    names = [_quoted(name) for name in family.parameters(no_rows, family.new_shared())]
    connection.execute(
        f"""CREATE TABLE state_{model} (key TEXT NOT NULL UNIQUE, n INTEGER NOT NULL,
        _shard INTEGER NOT NULL, _clock REAL, {"".join(f"{name}, " for name in names)}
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
) -> None:
    for keys, rows in changed.chunks():
        parameters = family.parameters(rows, changed.totals.shared)
        columns = [
            keys.to_strings(),
            rows.field(N).astype(np.int64).tolist(),
            [shard] * rows.size,
            rows.field(CLOCK).tolist(),
            encode_rows(rows).to_bytes(),
            *map(_sql_values, parameters.values()),
        ]
        values: list[Any] = [None] * (rows.size * len(columns))
        for i, column in enumerate(columns):
            values[i :: len(columns)] = column
        names = [_quoted(name) for name in (*_FIXED_COLUMNS, *parameters)]
        updates = ", ".join(f"{name} = excluded.{name}" for name in names[1:])
        row_marks = f"({','.join('?' * len(names))})"
        # Many rows to a statement, so that SQLite works long stretches without the interpreter.
        for part in _slices(values, _ROWS_PER_STATEMENT * len(names)):
            connection.execute(
                f"INSERT OR FAIL INTO state_{model} ({', '.join(names)})"
                f" VALUES {','.join([row_marks] * (len(part) // len(names)))}"
                f" ON CONFLICT (key) DO UPDATE SET {updates}",
                part,
            )


def find(connection: sqlite3.Connection, model: str, keys: Texts) -> tuple[Ints, Ints, Rows]:
    """Return the indices of the keys that are stored, their shards, and their rows."""
    names = keys.to_strings()
    stored: dict[str, tuple[str, int, bytes]] = {}
    for part in _slices(names, 2048):
        marks = ",".join("?" * len(part))
        query = f"SELECT key, _shard, _row FROM state_{model} WHERE key IN ({marks})"
        stored.update((entry[0], entry) for entry in connection.execute(query, part).fetchall())
    found = [i for i, name in enumerate(names) if name in stored] if stored else []
    entries = [stored[names[i]] for i in found]
    shards = np.array([entry[1] for entry in entries], np.int64)
    return np.array(found, np.int64), shards, decode_rows([entry[2] for entry in entries])


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _sql_values(column: Floats | Nested) -> list[Any]:
    if isinstance(column, np.ndarray):
        return list(column.tolist())  # SQLite stores NaN as NULL
    return as_texts(column).to_strings()


def _slices(items: list[Any], size: int) -> Iterable[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
