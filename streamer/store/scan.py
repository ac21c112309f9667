"""Reading every row of a shard."""

import sqlite3
from collections.abc import Iterator

from streamer.columns import Texts
from streamer.families.rows import Rows
from streamer.store.encoding import decode_rows

_ROWS_PER_FETCH = 4096


def scan(connection: sqlite3.Connection, model: str, shard: int) -> Iterator[tuple[Texts, Rows]]:
    query = f"SELECT CAST(key AS BLOB), _row FROM state_{model} WHERE _shard = ?"
    cursor = connection.execute(query, [shard])
    while entries := cursor.fetchmany(_ROWS_PER_FETCH):
        keys, blobs = zip(*entries, strict=True)
        yield Texts.of(keys), decode_rows(blobs)
