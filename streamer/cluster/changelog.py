"""Shards as records of the changelog.

MODEL:KEY    the key's row, encoded as in the checkpoint; null once the key is deleted
MODEL        the shard's totals
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.cluster.transactions import Transactions
from streamer.columns import Bools, Ints, Texts
from streamer.engine.keys import KeyTable
from streamer.engine.snapshots import Totals
from streamer.errors import StreamerError
from streamer.state.rows import Rows
from streamer.store.encoding import DamagedRowError, decode_rows, encode_rows
from streamer.transport.kafka.records import Records
from streamer.transport.kafka.writer import nulls

_SEPARATOR = b":"


class Change(NamedTuple):
    """What happened to one model's shard. Rows are set first, and then keys are deleted."""

    model: str
    shard: int
    keys: Texts
    rows: Rows
    totals: Totals | None
    deleted: Texts = nulls(0)

    @staticmethod
    def of_totals(model: str, shard: int, totals: Totals | None) -> "Change":
        return Change(
            model, shard, nulls(0), Rows.from_lengths(np.zeros(0), nulls(0).lengths), totals
        )


def write_change(transactions: Transactions, topic: str, change: Change) -> None:
    def write(keys: Texts, values: Texts) -> None:
        transactions.write(topic, keys, values, np.full(keys.size, change.shard))

    prefix = change.model.encode() + _SEPARATOR
    write(_prefixed(prefix, change.keys), encode_rows(change.rows))
    write(_prefixed(prefix, change.deleted), nulls(change.deleted.size))
    if change.totals:
        write(Texts.of([change.model]), Texts.of([change.totals.to_bytes()]))


def read_changes(shard: int, records: Records) -> Iterator[Change]:
    """Yield a change for each model in these records. A key's last record counts."""
    while records.size:
        name = records.keys.take(slice(1)).to_bytes()[0].partition(_SEPARATOR)[0]
        keys, prefix = records.keys, name + _SEPARATOR
        is_row = _start_with(keys, prefix)
        is_totals = _start_with(keys, name) & (keys.lengths == len(name))
        try:
            last = records.values.take(np.flatnonzero(is_totals)[-1:]).to_bytes()
            totals = Totals.from_bytes(last[0]) if last else None
            yield _change(name.decode(), shard, records.take(np.flatnonzero(is_row)), totals)
        except (DamagedRowError, ValueError):
            raise StreamerError(
                f"partition {shard} of the changelog holds a record that streamer did not write, "
                f"at or after offset {records.offsets[0]}; the topic must be streamer's alone"
            ) from None
        records = records.take(np.flatnonzero(~(is_row | is_totals)))


def latest_of_each(keys: Texts) -> Ints:
    """Return the index of each key's last occurrence."""
    table = KeyTable()
    slots = table.add(keys)
    latest = np.zeros(len(table), np.int64)
    np.maximum.at(latest, slots, np.arange(keys.size))
    return latest


def _change(model: str, shard: int, records: Records, totals: Totals | None) -> Change:
    if records.tombstones.any():
        records = records.take(latest_of_each(records.keys))
    data, starts, ends = records.keys
    keys, gone = Texts(data, starts + len(model) + 1, ends), records.tombstones
    rows = decode_rows(records.values.take(~gone))
    return Change(model, shard, keys.take(~gone).packed(), rows, totals, keys.take(gone).packed())


def _prefixed(prefix: bytes, keys: Texts) -> Texts:
    data = np.concatenate((keys.data, np.frombuffer(prefix, np.uint8)))
    starts, ends = np.full((keys.size, 2), len(keys.data)), np.full((keys.size, 2), len(data))
    starts[:, 1], ends[:, 1] = keys.starts, keys.ends
    joined = Texts(data, starts.ravel(), ends.ravel()).packed()
    return Texts.from_lengths(joined.data, keys.lengths + len(prefix))


def _start_with(keys: Texts, prefix: bytes) -> Bools:
    matches = keys.lengths >= len(prefix)
    for at, byte in enumerate(prefix):
        matches &= keys.data.take(keys.starts + at, mode="clip") == byte
    return matches
