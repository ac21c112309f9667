"""Some of a shard's rows as they stood at one instant, for checkpoints and scans."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Bools, Floats, Ints, Texts
from streamer.engine import tally
from streamer.engine.aside import Aside
from streamer.engine.keys import KeyTable, sort_roughly
from streamer.forecast.family import Family
from streamer.state.rows import CENSUS, EXPIRY_MARK, KEYS, WATERMARK, Arena, N, Rows

# Each chunk is copied under a lock, and then turned into Python objects.
_CHUNK_ROWS = 4096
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

    @property
    def expiry_mark(self) -> float:
        return float(self.census[EXPIRY_MARK]) or np.nan


class Snapshot(NamedTuple):
    """Rows that have been copied."""

    keys: Texts
    rows: Rows
    totals: Totals

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """Yield every row, roughly in key order, so that an index's pages are each met once."""
        order = np.arange(self.keys.size)
        sort_roughly(self.keys, order)
        for part in _split(order, len(self.rows.data) // max(self.rows.size, 1)):
            yield self.keys.take(part), self.rows.take(part)


class Frozen:
    """Rows that are copied only as they are read, or just before they change. It is read once.

    Copying a million rows up front would stop ingestion.
    """

    def __init__(
        self,
        keys: KeyTable,
        arena: Arena,
        lock: threading.Lock,
        wanted: Bools,
        totals: Totals,
        folder: Path | None,
    ) -> None:
        """`lock` is held by whoever changes `keys` or `arena`. `wanted` is by slot."""
        self.totals = totals
        self._keys, self._arena, self._lock = keys, arena, lock
        self._wanted, self._in_place = wanted, wanted.copy()
        self._aside = Aside(len(wanted), folder)
        self._row_length = int(arena.heap.used[0]) // max(len(wanted), 1)  # on average

    def preserve(self, slots: Ints) -> None:
        """With the lock held: these rows are about to change."""
        slots = slots[slots < len(self._in_place)]
        slots = np.sort(slots[self._in_place[slots]])
        slots = slots[np.diff(slots, prepend=-1) > 0]
        self._in_place[slots] = False
        for part in _split(slots, self._row_length):
            self._aside.write(part, self._arena.read(part))

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """As `Snapshot.chunks`, on any thread."""
        order = np.flatnonzero(self._wanted)
        with self._lock:
            sort_roughly(self._keys.view(), order)
        for part in _split(order, self._row_length):
            with self._lock:
                in_place, keys = self._in_place[part], self._keys.texts(part)
                self._in_place[part] = False
                rows = self._arena.read(part[in_place])
            if in_place.any():
                yield from _learned(keys.take(in_place), rows)
            if not in_place.all():
                yield from _learned(keys.take(~in_place), self._aside.read(part[~in_place]))
        del self._aside

    def copy(self) -> Snapshot:
        """Copy every row now. Nothing may have been learned since they were frozen."""
        with self._lock:
            assert (self._in_place == self._wanted).all()
            self._in_place[:] = False
            slots = np.flatnonzero(self._wanted)
            slots = slots[self._arena.header_field(slots, N) > 0]
            return Snapshot(self._keys.texts(slots), self._arena.read(slots), self.totals)


def _learned(keys: Texts, rows: Rows) -> Iterator[tuple[Texts, Rows]]:
    """Leave out the keys that were only scored, or whose first event was refused."""
    learned = rows.lengths > 0
    learned[learned] = rows.data[rows.starts[learned] + N] > 0
    if learned.all():
        yield keys, rows
    elif learned.any():
        yield keys.take(learned), rows.take(learned)


def _split(order: Ints, row_length: int) -> Iterator[Ints]:
    size = min(_CHUNK_ROWS, 1 + _CHUNK_FLOATS // max(row_length, 1))
    return (order[start : start + size] for start in range(0, len(order), size))
