"""The keys of one model that live together: all of them, or one Kafka partition's."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakSet

import numpy as np

from streamer.columns import Bools, Column, Ints, Texts
from streamer.engine import tally
from streamer.engine.keys import KeyTable, sort_roughly
from streamer.engine.snapshots import Frozen, Totals
from streamer.forecast.counters import blank_unrisen
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.jit import kernel
from streamer.state.rows import Arena, Header, Heap, Rows, erase
from streamer.time.clock import has_expired
from streamer.time.now import Now

# Given keys, returns the indices of those that are stored, and their rows.
ColdRows: TypeAlias = Callable[[Texts], tuple[Ints, Rows]]

_SAVED, _SAVING, _CHANGED = 0, 1, 2
_FETCHED_KEYS, _FETCHED_FLOATS = 1024, 1 << 19  # at once, as reading makes several copies of rows


@kernel
def _expired(heap: Heap, slots: Ints, now: float, expire_after: float, out: Bools) -> None:
    for i, slot in enumerate(slots):
        key = Header(heap.data, heap.spans[slot, 0])
        out[i] = heap.spans[slot, 1] > 0 and has_expired(key, now, expire_after)


@kernel
def _erase_all(heap: Heap, slots: Ints) -> None:
    for slot in slots:
        erase(heap, slot)


class Shard:
    """Keys and their rows, in RAM over a store. A deleted key has an empty row until saved."""

    def __init__(self, totals: Totals, cold: ColdRows | None = None) -> None:
        """`cold` finds the rows that are not in RAM; `totals` counts those too."""
        self._keys = KeyTable()
        self._arena = Arena(totals.shared)
        self._arena.heap.keys[0] = totals.key_count
        self._status = np.zeros(0, np.uint8)
        self._last_used = np.zeros(0, np.float32)  # a batch number; rounding does no harm
        self._batches = 0
        self._cold = cold
        self._frozen: WeakSet[Frozen] = WeakSet()
        self._lock = threading.Lock()  # against the threads that read frozen rows
        self.tally = tally.Tally(totals.tally)
        self.changed = False
        self.longest_row = totals.longest_row
        self.now = Now(totals.now)
        self._deleted = 0  # keys, since their slots were last given up

    @property
    def totals(self) -> Totals:
        arrays = self.now.state, self.tally.totals, self._arena.shared
        return Totals(int(self._arena.heap.keys[0]), self.longest_row, *map(np.copy, arrays))

    @property
    def resident(self) -> int:
        return len(self._keys)

    @property
    def nbytes(self) -> int:
        return self._keys.nbytes + self._arena.nbytes + self._status.nbytes + self._last_used.nbytes

    @property
    def has_cold_rows(self) -> bool:
        return self._cold is not None

    def feed(
        self, family: Family[Any], keys: Texts, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        used, slots = self._arena.heap.used.tolist(), self._bring(keys)
        with self._lock:
            if learn:
                self._preserve(slots)
            predictions = family.feed(self._arena, slots, observations, learn)
        if observations.cumulative:
            blank_unrisen(predictions, observations.numbers[:, 0])
        if used != self._arena.heap.used.tolist():
            self._note_lengths(slots)
        if learn and len(slots):
            self._status[slots] = _CHANGED
            self.changed = True
            self.tally.add(predictions)
        return predictions

    def adopt(self, totals: Totals) -> None:
        """Take the totals that go with installed rows."""
        self._arena.heap.keys[0] = totals.key_count
        self.longest_row = max(self.longest_row, totals.longest_row)
        self.now.state[:] = totals.now
        self.tally.totals[:] = totals.tally
        self._arena.shared[:] = totals.shared

    def install(self, keys: Texts, rows: Rows) -> None:
        """Put rows in RAM as they were saved. Of two for one key, the later stands."""
        with self._lock:
            slots = self._slots(keys)
            self._preserve(slots)
            self._arena.write(slots, rows)
        self._note_lengths(slots)

    def find(self, keys: Texts) -> tuple[Ints, Rows]:
        """Return the indices of the keys that are in RAM, and their rows, which may be empty."""
        slots = self._keys.find(keys)
        found = np.flatnonzero(slots >= 0)
        return found, self._arena.read(slots[found])

    def freeze_resident(self, folder: Path | None = None) -> Frozen:
        """Freeze every row that `cold` would not give as it now is.

        Those that change before they are read wait in `folder`, or else the temporary one.
        """
        unsaved = self._status[: self.resident] != _SAVED
        return self._freeze(unsaved | (self._cold is None), folder)

    def freeze(self, again: bool = False, folder: Path | None = None) -> Frozen:
        """Freeze the rows that have changed. Call `saved` once they are stored."""
        status = self._status[: self.resident]
        wanted = status >= (_SAVING if again else _CHANGED)
        status[wanted] = _SAVING
        self.changed = False
        return self._freeze(wanted, folder)

    def saved(self) -> None:
        self._status &= ~np.uint8(_SAVING)
        self.drop_deleted()

    def evict(self, share: float, cold: ColdRows) -> None:
        """Drop about this share of the rows from RAM: the saved ones that are longest unused."""
        self._cold = cold
        saved = np.flatnonzero(self._status[: self.resident] == _SAVED)
        if (count := int(np.ceil(share * self.resident))) < len(saved):
            saved = saved[np.argpartition(self._last_used[saved], count)[:count]]
        keep = np.ones(self.resident, np.bool_)
        keep[saved] = False
        self._keep(keep)

    def delete(self, keys: Texts) -> int:
        """Delete keys, wherever their rows are, and return how many there were."""
        return self._erase(self._bring(keys))

    def expire(self, after: float, keys: Texts | None = None) -> int:
        """Delete whichever of these keys, or else of those in RAM, have been silent for so long."""
        slots = np.arange(self.resident) if keys is None else self._bring(keys)
        expired = np.empty(len(slots), np.bool_)
        _expired(self._arena.heap, slots, self.now.time, after, expired)
        return self._erase(slots[expired])

    def drop_deleted(self, stored: bool = True) -> None:
        """Give up deleted keys' slots once there are many. If `stored`, only those it knows of."""
        if self._deleted > self.resident // 4:
            unsaved = stored & (self._status[: self.resident] != _SAVED)
            empty = self._arena.heap.spans[: self.resident, 1] == 0
            self._deleted = int(np.count_nonzero(empty & unsaved))
            self._keep(~empty | unsaved)

    def _erase(self, slots: Ints) -> int:
        before = int(self._arena.heap.keys[0])
        with self._lock:
            self._preserve(slots)
            _erase_all(self._arena.heap, slots)
        self._status[slots] = _CHANGED
        self.changed |= len(slots) > 0
        self._deleted += len(slots)
        return before - int(self._arena.heap.keys[0])

    def _bring(self, keys: Texts) -> Ints:
        """Return the keys' slots, with any stored rows in them."""
        with self._lock:
            known = len(self._keys)
            slots = self._slots(keys)
        if self._cold and len(self._keys) > known:
            self._fetch(self._cold, np.arange(known, len(self._keys)))
        return slots

    def _slots(self, keys: Texts) -> Ints:
        slots = self._keys.add(keys)
        if len(self._keys) > len(self._status):
            self._arena.reserve_slots(len(self._keys))
            for array in (self._status, self._last_used):
                array.resize(len(self._arena.heap.spans), refcheck=False)
        self._batches += 1
        self._last_used[slots] = self._batches
        return slots

    def _note_lengths(self, slots: Ints) -> None:
        lengths = self._arena.heap.spans.take(slots, axis=0)[:, 1]
        self.longest_row = int(lengths.max(initial=self.longest_row))

    def _fetch(self, cold: ColdRows, slots: Ints) -> None:
        sort_roughly(self._keys.view(), slots)  # neighbours on disk are read together
        count = min(_FETCHED_KEYS, 1 + _FETCHED_FLOATS // (1 + self.longest_row))
        for start in range(0, len(slots), count):
            some = slots[start : start + count]
            found, rows = cold(self._keys.texts(some))  # a checkpoint goes on meanwhile
            with self._lock:
                self._arena.write(some[found], rows)

    def _freeze(self, wanted: Bools, folder: Path | None) -> Frozen:
        with self._lock:
            frozen = Frozen(self._keys, self._arena, self._lock, wanted, self.totals, folder)
            self._frozen.add(frozen)
        return frozen

    def _preserve(self, slots: Ints) -> None:
        for frozen in self._frozen:
            frozen.preserve(slots)

    def _keep(self, wanted: Bools) -> None:
        if wanted.all():
            return
        slots = np.flatnonzero(wanted)
        keys = self._keys.texts(slots)
        with self._lock:
            if self._frozen:  # slots are about to be numbered anew
                self._preserve(np.arange(self.resident))
            self._frozen.clear()
            self._arena.keep_only(slots)
        self._keys = KeyTable()
        self._keys.add(keys)
        self._status, self._last_used = self._status[slots], self._last_used[slots]
