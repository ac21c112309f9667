"""The keys that a shard has in RAM. Each has a slot, whose row is in the arena or swapped out."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

import numpy as np

from streamer.columns import Bools, Ints, Texts
from streamer.engine.keys import KeyTable
from streamer.engine.snapshots import Frozen, Totals, in_chunks
from streamer.engine.spill import Spill
from streamer.state.rows import Arena, Header, Rows

_MOST_WASTE = 2 / 3  # of the swap file; moving to a new one then copies a row for two that come in


class Slots:
    """Whatever happens to a row here, those who have frozen it still read it as it was."""

    def __init__(self, totals: Totals) -> None:
        self.keys = KeyTable()
        self.arena = Arena(totals.shared)
        self.arena.heap.keys[0] = totals.key_count
        self._swap = Spill()
        self._last_used = np.zeros(0, np.float32)  # a batch number; rounding does no harm
        self._batches = 0
        self._frozen: WeakSet[Frozen] = WeakSet()
        self._lock = threading.Lock()  # against the threads that read rows

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return sum(it.nbytes for it in (self.keys, self.arena, self._swap, self._last_used))

    @property
    def empty(self) -> Bools:
        """By slot, whether it has no row at all."""
        in_arena = self.arena.heap.spans[: len(self), 1] > 0
        return ~(in_arena | self._swap.holds(np.arange(len(self))))

    def add(self, keys: Texts) -> Ints:
        """Return the keys' slots, with their rows in the arena."""
        with self._lock:
            slots = self.keys.add(keys)
            if len(self) > len(self._last_used):
                self.arena.reserve_slots(len(self))
                self._last_used.resize(len(self.arena.heap.spans), refcheck=False)
        self._batches += 1
        self._last_used[slots] = self._batches
        self.swap_in(slots)
        return slots

    def read(self, slots: Ints) -> Rows:
        with self._lock:
            rows, swap = self.arena.read(slots), self._swap
        away = swap.holds(slots)
        return rows.replaced(away, swap.read(slots[away])) if away.any() else rows

    @contextmanager
    def changing(self, slots: Ints) -> Iterator[Arena]:
        """Lend the arena, for these rows to be changed."""
        with self._lock:
            for frozen in self._frozen:
                frozen.preserve(slots)
            yield self.arena

    def freeze(self, wanted: Bools, totals: Totals, folder: Path | None) -> Frozen:
        with self._lock:
            parts = self.keys, self.arena, self._swap.fork(), self._lock
            self._frozen.add(frozen := Frozen(*parts, wanted, totals, folder))
        return frozen

    def coldest(self, among: Ints, count: int) -> Ints:
        if count >= len(among):
            return among
        return among[np.argpartition(self._last_used[among], count)[:count]]

    def swap_out(self, share: float, folder: Path | None) -> None:
        """Move this share of the arena's rows to a file: those that are longest unused.

        That can take seconds, so other threads may read and freeze rows meanwhile.
        """
        swap = self._swap.fork()
        swap.compact(_MOST_WASTE)
        swap.cover(len(self))
        lengths = self.arena.heap.spans[:, 1]
        held = np.flatnonzero(lengths)
        slots = np.sort(self.coldest(held, int(np.ceil(share * len(held)))))
        for part in in_chunks(slots, lengths):
            with self.changing(part) as arena:  # frozen rows are copied now, so the drop is brief
                rows = arena.read(part)
            swap.write(part, rows, folder)
        with self.changing(slots) as arena:
            self._swap = swap
            arena.drop(slots)

    def swap_in(self, slots: Ints) -> None:
        if not len(self._swap.lengths):
            return
        away = np.sort(slots[self._swap.holds(slots)])
        for part in in_chunks(away[np.diff(away, prepend=-1) > 0], self._swap.lengths):
            rows = self._swap.read(part)
            with self._lock:
                self.arena.write(part, rows)
            self._swap.release(part)

    def swapped_heard_before(self, time: float) -> list[Texts]:
        found = (slots[rows.field(Header.heard) < time] for slots, rows in self._swap.stretches())
        return [self.keys.texts(slots) for slots in found if len(slots)]

    def scrub(self) -> None:
        """Leave in the swap file no byte of a row that has since come back, or been deleted."""
        self._swap.compact(most_waste=0)

    def keep_only(self, slots: Ints) -> None:
        """Drop every other key, and number these, which ascend, from 0."""
        keys = self.keys.texts(slots)
        with self.changing(np.arange(len(self) if self._frozen else 0)) as arena:
            self._frozen.clear()
            arena.keep_only(slots)
        self._swap.keep_only(slots)
        self.keys = KeyTable()
        self.keys.add(keys)
        self._last_used = self._last_used[slots]
