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
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.state.rows import KEYS, SEEN, Arena, N, Rows

# Given keys, returns the indices of those that are stored, and their rows.
ColdRows: TypeAlias = Callable[[Texts], tuple[Ints, Rows]]

_SAVED, _SAVING, _CHANGED = 0, 1, 2
_FETCHED_AT_ONCE = 1024  # keys; reading makes several copies of their rows


class Shard:
    def __init__(self, totals: Totals, cold: ColdRows | None = None) -> None:
        """`cold` finds the rows that are not in RAM; `totals` counts those too."""
        self._keys = KeyTable()
        self._arena = Arena(totals.shared)
        self._arena.heap.census[:] = totals.census
        self._status = np.zeros(0, np.uint8)
        self._last_used = np.zeros(0, np.float32)  # a batch number; rounding does no harm
        self._batches = 0
        self._cold = cold
        self._frozen: WeakSet[Frozen] = WeakSet()
        self._lock = threading.Lock()  # against the threads that read frozen rows
        self.tally = tally.Tally(totals.tally)
        self.changed = False
        self.longest_row = 0  # in floats, of all that it has held

    @property
    def totals(self) -> Totals:
        parts = self._arena.heap.census, self.tally.totals, self._arena.shared
        return Totals(*map(np.copy, parts))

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
        with self._lock:
            known, used = len(self._keys), self._arena.heap.used.tolist()
            slots = self._slots(keys)
        if self._cold and len(self._keys) > known:
            self._fetch(self._cold, np.arange(known, len(self._keys)))
        with self._lock:
            if learn:
                self._preserve(slots)
            predictions = family.feed(self._arena, slots, observations, learn)
        if used != self._arena.heap.used.tolist():
            self._note_lengths(slots)
        if learn and len(slots):
            self._status[slots] = _CHANGED
            self.changed = True
            self.tally.add(predictions)
        return predictions

    def adopt(self, totals: Totals) -> None:
        """Take the totals that go with installed rows."""
        self._arena.heap.census[:] = totals.census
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
        """Return the indices of the keys that are in RAM, and their rows."""
        slots = self._keys.find(keys)
        found = np.flatnonzero(slots >= 0)
        found = found[self._arena.header_field(slots[found], N) > 0]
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

    def evict(self, share: float, cold: ColdRows) -> None:
        """Drop about this share of the rows from RAM: the saved ones that are longest unused."""
        self._cold = cold
        saved = np.flatnonzero(self._status[: self.resident] == _SAVED)
        if (count := int(np.ceil(share * self.resident))) < len(saved):
            saved = saved[np.argpartition(self._last_used[saved], count)[:count]]
        keep = np.ones(self.resident, np.bool_)
        keep[saved] = False
        self._keep(keep)

    def forget(self, keys: Texts) -> None:
        """Drop keys from RAM. Their owner deletes the stored rows, then calls `recount`."""
        slots = self._keys.find(keys)
        keep = np.ones(self.resident, np.bool_)
        keep[slots[slots >= 0]] = False
        self._keep(keep)

    def expire(self, before: float) -> None:
        """As `forget`, for keys that were last heard before this time."""
        seen = self._arena.header_field(np.arange(self.resident), SEEN)
        self._keep((seen == 0) | (seen >= before))

    def recount(self, keys: int) -> None:
        self._arena.heap.census[KEYS] = keys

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
        for start in range(0, len(slots), _FETCHED_AT_ONCE):
            some = slots[start : start + _FETCHED_AT_ONCE]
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
