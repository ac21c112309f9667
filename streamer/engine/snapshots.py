"""Some of a shard's rows as they stood at one instant, for checkpoints and scans."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Bools, Floats, Ints, Texts
from streamer.detect.budget import new_budget
from streamer.detect.incidents import IncidentChanges
from streamer.engine import tally
from streamer.engine.keys import KeyTable, sort_roughly
from streamer.engine.sizes import runs_within
from streamer.engine.spill import Spill
from streamer.errors import StreamerError
from streamer.forecast.family import Family
from streamer.state.rows import Arena, Rows
from streamer.time.now import Now

# Each chunk is copied under a lock, and then turned into Python objects.
_CHUNK_ROWS = 4096
_CHUNK_FLOATS = 1 << 17


class Totals(NamedTuple):
    """All of a shard's state that belongs to no one key."""

    key_count: int
    longest_row: int  # in floats, of all that it has held
    now: Floats
    tally: Floats
    shared: Floats
    budget: Floats

    @staticmethod
    def new(family: Family[Any]) -> "Totals":
        return Totals(0, 0, Now().state, np.zeros(tally.LENGTH), family.new_shared(), new_budget())


class Snapshot(NamedTuple):
    """Rows that have been copied, with their keys and their shard's totals."""

    keys: Texts
    rows: Rows
    totals: Totals
    incidents: IncidentChanges = IncidentChanges()

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """Yield every row, roughly in key order, so that an index's pages are each met once."""
        order = np.arange(self.keys.size)
        sort_roughly(self.keys, order)
        for part in in_chunks(order, self.rows.lengths):
            yield self.keys.take(part), self.rows.take(part)


class Frozen:
    """Rows that are copied only as they are read, or just before they change. It is read once.

    Copying a million rows up front would stop ingestion.
    """

    def __init__(
        self,
        keys: KeyTable,
        arena: Arena,
        swap: Spill,
        lock: threading.Lock,
        wanted: Bools,
        totals: Totals,
        folder: Path | None,
    ) -> None:
        """`lock` is held by whoever changes `keys` or `arena`. `wanted` is by slot.

        `swap` has the rows that are not in the arena. Those that change wait in `folder`.
        """
        self.totals, self.incidents = totals, IncidentChanges()
        self._keys, self._arena, self._swap, self._lock = keys, arena, swap, lock
        self._preserved, self._folder = Spill(), folder  # a file that ends with this reader
        self._failure: StreamerError | None = None
        self._lengths = arena.heap.spans[: len(wanted), 1].astype(np.int32)
        self._lengths[: len(swap.lengths)] += swap.lengths
        self._wanted, self._in_place = wanted, wanted.copy()
        self._in_place[: len(swap.lengths)] &= swap.lengths == 0

    def preserve(self, slots: Ints) -> None:
        """With the lock held: these rows are about to change."""
        slots = slots[slots < len(self._in_place)]
        slots = np.sort(slots[self._in_place[slots]])
        slots = slots[np.diff(slots, prepend=-1) > 0]
        self._in_place[slots] = False
        try:
            for part in in_chunks(slots, self._lengths):
                self._preserved.cover(len(self._in_place))
                self._preserved.write(part, self._arena.read(part), self._folder)
        except StreamerError as error:  # it is the reader's, so that learning goes on
            self._failure = error.with_traceback(None)

    def chunks(self) -> Iterator[tuple[Texts, Rows]]:
        """As `Snapshot.chunks`, on any thread."""
        order = np.flatnonzero(self._wanted)
        with self._lock:
            sort_roughly(self._keys.view(), order)
        for part in in_chunks(order, self._lengths):
            with self._lock:
                if self._failure:
                    raise self._failure
                in_place, keys = self._in_place[part], self._keys.texts(part)
                self._in_place[part] = False
                rows = self._arena.read(part[in_place])
            if in_place.any():
                yield keys.take(in_place), rows
            swapped = self._swap.holds(part)
            for spill, held in ((self._swap, swapped), (self._preserved, ~(in_place | swapped))):
                if held.any():
                    yield keys.take(held), spill.read(part[held])
        del self._swap, self._preserved

    def copy(self) -> Snapshot:
        """Copy every row now. None may be swapped out, or have changed since it was frozen."""
        with self._lock:
            assert (self._in_place == self._wanted).all()
            self._in_place[:] = False
            slots = np.flatnonzero(self._wanted)
            keys, rows = self._keys.texts(slots), self._arena.read(slots)
            return Snapshot(keys, rows, self.totals, self.incidents)


def in_chunks(order: Ints, lengths: NDArray[Any]) -> Iterator[Ints]:
    """`lengths` are by slot. A few long rows among many short ones must not fall in one chunk."""
    for start in range(0, len(order), _CHUNK_ROWS):
        part = order[start : start + _CHUNK_ROWS]
        yield from (part[run] for run in runs_within(lengths[part], _CHUNK_FLOATS))
