"""One model's table of rows, and the view that shows its posteriors to SQL."""

import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from streamer.codecs.encode import as_texts
from streamer.columns import Floats, Texts
from streamer.engine.snapshots import Frozen, Snapshot, Totals
from streamer.engine.timers import dues_of
from streamer.forecast.family import Family
from streamer.state.nested import Groups, Nested
from streamer.state.rows import Header, Rows
from streamer.store import fetch
from streamer.store.cutting import as_sortable, cuts, is_among, sortable
from streamer.store.encoding import encode_rows
from streamer.windows.rows import NEVER

_FORMS = {  # of the columns that are not text
    "_seen": "{}",
    "_row": "{}",
    "_due": f"nullif({{}}, x'{as_sortable(NEVER).hex()}')",
}

_Statements: TypeAlias = list[tuple[str, dict[str, Any]]]


def create(connection: sqlite3.Connection, model: str, family: Family[Any]) -> None:
    """`_numbers` is a JSON array of `n` and those parameters that are not nested.

    `_seen` and `_due` are `sortable`. Without times, `_seen` is empty, which sorts first.
    """
    parameters = family.parameters(Rows.empty(), family.new_shared())
    numbers, nested = _by_kind(parameters)
    timer = "_due BLOB, " * bool(family.settings.every)
    connection.execute(
        f"""CREATE TABLE state_{model} (key TEXT NOT NULL UNIQUE, _shard INTEGER, _seen BLOB,
        {timer}_numbers TEXT, _row BLOB NOT NULL{"".join(f", {name} TEXT" for name in nested)})"""
    )
    if timer:
        connection.execute(
            f"CREATE INDEX timers_{model} ON state_{model} (_shard, _due) WHERE _due IS NOT NULL"
        )
    items = {name: f"json_extract(_numbers, '$[{i}]')" for i, name in enumerate(["n", *numbers])}
    shown = ", ".join(f'{items.get(name, name)} AS "{name}"' for name in parameters)
    connection.execute(
        f"CREATE VIEW posterior_{model} AS"
        f" SELECT key, CAST({items['n']} AS INTEGER) AS n, {shown} FROM state_{model}"
    )


def _by_kind(
    parameters: Mapping[str, Floats | Nested],
) -> tuple[dict[str, Floats], dict[str, Nested]]:
    numbers = {name: it for name, it in parameters.items() if isinstance(it, np.ndarray)}
    return numbers, {name: it for name, it in parameters.items() if not isinstance(it, np.ndarray)}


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
    """Store the changed rows, and delete the keys of those that are empty."""
    shared = changed.totals.shared
    chunks = (_statements(model, family, shard, shared, *chunk) for chunk in changed.chunks())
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
    model: str, family: Family[Any], shard: int, shared: Floats, keys: Texts, rows: Rows
) -> _Statements:
    """Many rows to a statement, so that SQLite works long stretches without the interpreter."""
    statements: _Statements = []
    if (gone := rows.lengths == 0).any():
        condition, bound = is_among(keys.take(gone))
        statements.append((f"DELETE FROM state_{model} WHERE {condition}", bound))
        keys, rows = keys.take(~gone), rows.take(~gone)
    if not rows.size:
        return statements
    numbers, nested = _by_kind(family.parameters(rows, shared))
    listed = np.column_stack([rows.field(Header.n), *numbers.values()])
    heard = rows.field(Header.heard)
    columns = {
        "key": keys,
        "_seen": sortable(heard) if heard.any() else keys._replace(ends=keys.starts),
        "_numbers": as_texts(Groups(listed.ravel(), listed.shape[1] * np.arange(rows.size + 1))),
        "_row": encode_rows(family, rows),
        **{name: as_texts(column) for name, column in nested.items()},
    }
    if family.settings.every:
        columns["_due"] = sortable(np.minimum(dues_of(rows), NEVER))
    updates = ", ".join(f"{name} = excluded.{name}" for name in [*columns, "_shard"][1:])
    for values, source, bound in cuts(columns):
        selected = (_FORMS.get(name, "CAST({} AS TEXT)").format(it) for name, it in values.items())
        statement = f"""INSERT OR FAIL INTO state_{model} ({", ".join(columns)}, _shard)
            SELECT {", ".join(selected)}, :shard FROM {source}
            WHERE true ON CONFLICT (key) DO UPDATE SET {updates}"""
        statements.append((statement, bound | {"shard": shard}))
    return statements


def rewrite(
    connection: sqlite3.Connection, model: str, family: Family[Any], totals: dict[int, Totals]
) -> None:
    """Store an older format's rows in today's, with today's columns. Each shard's totals follow."""
    old = f"{model}__old"
    connection.execute("PRAGMA legacy_alter_table = ON")  # so that people's views stay as they are
    connection.execute(f"DROP VIEW posterior_{model}")
    connection.execute(f"ALTER TABLE state_{model} RENAME TO state_{old}")
    create(connection, model, family)
    for shards, keys, rows in fetch.scan(connection, old, family, list(totals)):
        for shard in np.unique(shards).tolist():
            own = Snapshot(keys.take(shards == shard), rows.take(shards == shard), totals[shard])
            write(connection, model, family, shard, own, threaded=False)
            longest = max(own.totals.longest_row, int(own.rows.lengths.max()))
            totals[shard] = own.totals._replace(longest_row=longest)
    connection.execute(f"DROP TABLE state_{old}")
