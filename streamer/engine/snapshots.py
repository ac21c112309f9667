"""Some of a shard's rows as they stood at one instant, for checkpoints and scans."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, Texts
from streamer.engine import tally
from streamer.engine.keys import KeyTable, sort_prefixes
from streamer.families.base import Family
from streamer.families.rows import CENSUS, KEYS, WATERMARK, Arena, N, Rows

# Each chunk is copied under a lock, and then turned into Python objects.
_CHUNK_ROWS = 8192
_CHUNK_FLOATS = 1 << 20


class Totals(NamedTuple):
    """All of a shard's state that belongs to no one key."""

    census: Floats
    tally: Floats
    shared: Floats

    @staticmethod
    def new(family: Family[Any]) -> "Totals":
        return Totals(np.zeros(CENSUS), np.zeros(tally.LENGTH), family.new_shared())

    @staticmethod
    def from_bytes(data: bytes) -> "Totals":
        return Totals(*np.split(np.frombuffer(data, "<f8").copy(), [CENSUS, CENSUS + tally.LENGTH]))

    def to_bytes(self) -> bytes:
        return np.concatenate(self, dtype="<f8").tobytes()

    @property
    def key_count(self) -> int:
        return int(self.census[KEYS])

    @property
    def watermark(self) -> float:
        return float(self.census[WATERMARK]) or np.nan


class Snapshot(NamedTuple):
    """Rows that have been copied."""

    keys: Texts
    rows: Rows
    totals: Totals

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """Yield every row, roughly in key order, so that an index's pages are each met once."""
        order = np.argsort(sort_prefixes(self.keys))
        for part in _split(order, len(self.rows.data) // max(self.rows.size, 1)):
            yield self.keys.take(part), self.rows.take(part)


class Frozen:
    """Rows that are copied only as they are read, or just before they change. It is read once.

    Copying a million rows up front would stop ingestion, and double the memory in use.
    """

    def __init__(
        self, keys: KeyTable, arena: Arena, lock: threading.Lock, slots: Ints, totals: Totals
    ) -> None:
        """`lock` is held by whoever changes `keys` or `arena`."""
        self.totals = totals
        self._keys, self._arena, self._lock, self._slots = keys, arena, lock, slots
        self._in_place = np.zeros(len(keys), np.bool_)
        self._in_place[slots] = True
        self._aside = Arena(np.zeros(0))

    def preserve(self, slots: Ints) -> None:
        """With the lock held: these rows are about to change."""
        slots = slots[slots < len(self._in_place)]
        if len(slots := np.unique(slots[self._in_place[slots]])):
            self._in_place[slots] = False
            self._aside.reserve_slots(len(self._in_place))
            self._aside.write(slots, self._arena.read(slots))

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """As `Snapshot.chunks`, on any thread."""
        with self._lock:
            prefixes = sort_prefixes(self._keys.view(self._slots))
            row_length = int(self._arena.heap.used[0]) // max(len(self._in_place), 1)
        order = self._slots[np.argsort(prefixes)]
        del prefixes
        for part in _split(order, row_length):
            with self._lock:
                in_place = self._in_place[part]
                self._in_place[part] = False
                copies = [
                    self._copy(self._arena, part[in_place]),
                    self._copy(self._aside, part[~in_place]),
                ]
            yield from ((keys, rows) for keys, rows in copies if keys.size)
        self._aside = Arena(np.zeros(0))

    def copy(self) -> Snapshot:
        """Copy every row now. Nothing may have been learned since they were frozen."""
        with self._lock:
            assert self._in_place[self._slots].all()
            self._in_place[:] = False
            return Snapshot(*self._copy(self._arena, self._slots), self.totals)

    def _copy(self, arena: Arena, slots: Ints) -> tuple[Texts, Rows]:
        slots = slots[arena.header_field(slots, N) > 0]
        return self._keys.texts(slots), arena.read(slots)


def _split(order: Ints, row_length: int) -> Iterator[Ints]:
    size = min(_CHUNK_ROWS, 1 + _CHUNK_FLOATS // max(row_length, 1))
    return (order[start : start + size] for start in range(0, len(order), size))
