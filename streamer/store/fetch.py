"""Reading stored rows: every one of some shards, or those of given keys.

SQLite joins a stretch of rows into one value, so no Python object is made for a row, and other
threads run meanwhile.
"""

import sqlite3
from binascii import unhexlify
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamer.columns import Ints, Texts
from streamer.engine.keys import KeyTable, sort_roughly
from streamer.forecast.family import Family
from streamer.state.rows import Rows
from streamer.store.cutting import is_among
from streamer.store.encoding import DamagedRowError, decode_rows

_KEY_END = 0xFF  # no UTF-8 holds this byte
_FIRST_STRETCH, _LONGEST_STRETCH = 64, 8192  # in rowids
_BYTES_AT_ONCE = 2 << 20
_KEYS_AT_ONCE = 1024
# Until 3.37.1 a joined value ends at its first zero byte, so there it is spelled in hex.
IN_HEX = sqlite3.sqlite_version_info < (3, 37, 1)


def find(
    connection: sqlite3.Connection, model: str, family: Family[Any], keys: Texts
) -> tuple[Ints, Ints, Rows]:
    """Return the indices of the keys that are stored, their shards, and their rows."""
    order, parts = np.arange(keys.size), []
    sort_roughly(keys, order)  # so that neighbours in the index are read together
    for start in range(0, keys.size, _KEYS_AT_ONCE):
        condition, bound = is_among(keys.take(order[start : start + _KEYS_AT_ONCE]).packed())
        query = f"SELECT {_joined()}, group_concat(_shard) FROM state_{model} WHERE {condition}"
        parts += [part for part in connection.execute(query, bound) if part[-1]]
    if not parts:
        return order[:0], order[:0], Rows.empty()
    texts, blobs, lengths, shards = zip(*parts, strict=True)
    joined = _key_end().join(text or b"" for text in texts)  # older SQLite joins "" as null
    stored, rows = _split(family, joined, b"".join(blobs), ",".join(lengths))
    table = KeyTable()
    table.add(stored)
    places = table.find(keys)
    found = np.flatnonzero(places >= 0)
    return found, _numbers(",".join(shards))[places[found]], rows.take(places[found])


def scan(
    connection: sqlite3.Connection, model: str, family: Family[Any], shards: Collection[int]
) -> Iterator[tuple[Ints, Texts, Rows]]:
    """Yield each row's shard too. One pass serves them all, as a pass reads the whole table."""
    following = f"SELECT min(rowid) FROM state_{model} WHERE rowid >= ?"
    listed = ",".join(map(str, shards))
    joined = f"""SELECT {_joined()}, {"group_concat(_shard)" if len(shards) > 1 else f"'{listed}'"}
        FROM state_{model} WHERE rowid >= ? AND rowid < ? AND _shard IN ({listed})"""
    end, stretch = 0, _FIRST_STRETCH
    with _at_one_instant(connection):
        while (start := connection.execute(following, [end]).fetchall()[0][0]) is not None:
            try:
                [(keys, rows, lengths, numbers)] = connection.execute(
                    joined, [start, start + stretch]
                )
            except sqlite3.DataError:  # these rows are far longer than the last, and too long
                if stretch == 1:
                    raise
                stretch = 1
                continue
            end = start + stretch
            fitting = stretch * _BYTES_AT_ONCE // (len(rows or b"") + 1) + 1
            stretch = min(fitting, 4 * stretch, _LONGEST_STRETCH)
            if lengths:
                found = _split(family, keys or b"", rows or b"", lengths)
                yield np.broadcast_to(_numbers(numbers), found[0].size), *found


def _key_end() -> bytes:
    return b"%x" % _KEY_END if IN_HEX else bytes([_KEY_END])


def _joined() -> str:
    spell = "hex" if IN_HEX else ""
    return f"""CAST(group_concat({spell}(key), x'{_key_end().hex()}') AS BLOB),
        CAST(group_concat({spell}(_row), '') AS BLOB), group_concat(length(_row))"""


def _split(family: Family[Any], keys: bytes, rows: bytes, lengths: str) -> tuple[Texts, Rows]:
    if IN_HEX:
        keys, rows = unhexlify(keys), unhexlify(rows)
    text, data = (np.frombuffer(bytearray(joined), np.uint8) for joined in (keys, rows))
    ends = np.append(np.flatnonzero(text == _KEY_END), len(text))
    stored = Texts.from_lengths(data, _numbers(lengths))
    if stored.size != len(ends) or stored.ends[-1] != len(data):
        raise DamagedRowError
    return Texts(text, np.append(0, ends[:-1] + 1), ends), decode_rows(family, stored)


def _numbers(joined: str) -> Ints:
    return np.fromstring(joined, np.int64, sep=",")


@contextmanager
def _at_one_instant(connection: sqlite3.Connection) -> Iterator[None]:
    if connection.in_transaction:
        yield
    else:
        with connection:
            connection.execute("BEGIN")
            yield
