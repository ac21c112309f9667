"""The keys of one model that live together: all of them, or one Kafka partition's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints, Texts
from streamer.detect import trace
from streamer.detect.budget import Budget
from streamer.detect.incidents import Ledger
from streamer.engine import tally
from streamer.engine.cold import ColdRows
from streamer.engine.evicted import Evicted
from streamer.engine.keys import sort_roughly
from streamer.engine.slots import Slots
from streamer.engine.snapshots import Frozen, Totals
from streamer.engine.timers import Timers, dues_of
from streamer.forecast.counters import blank_unrisen
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.forecast.loop import Fading
from streamer.jit import kernel
from streamer.state.rows import Arena, Header, Heap, Rows, erase
from streamer.state.sections import TRACE, section_of
from streamer.time.clock import has_expired
from streamer.time.now import Now
from streamer.windows.rows import NEVER, count_open

_SAVED, _SAVING, _CHANGED = 0, 1, 2
_FILTER_SHARE = 0.1  # of the RAM that a shard has when keys first leave it
_FETCHED_KEYS, _FETCHED_FLOATS = 1024, 1 << 19  # at once, as reading makes several copies of rows


@kernel
def _expired(heap: Heap, slots: Ints, now: float, after: float, pauses: Floats, out: Bools) -> None:
    for i, slot in enumerate(slots):
        key = Header(heap.data, heap.spans[slot, 0])
        out[i] = heap.spans[slot, 1] > 0 and has_expired(key, now, after, pauses)


@kernel
def _erase_all(heap: Heap, slots: Ints) -> None:
    for slot in slots:
        erase(heap, slot)


class Shard:
    """Keys and their rows, in RAM over a store. A deleted key has an empty row until saved."""

    def __init__(self, totals: Totals, cold: ColdRows | None = None) -> None:
        """`cold` finds the rows that are not in RAM; `totals` counts those too."""
        self._slots = Slots(totals)
        self._arena = self._slots.arena
        self._status = np.zeros(0, np.uint8)
        self._cold = cold
        self._evicted: Evicted | None = None  # if every stored key has been here
        self.tally = tally.Tally(totals.tally)
        self.ledger = Ledger(totals.budget)
        self.timers = Timers()
        self._changed = False
        self.longest_row = totals.longest_row
        self.now = Now(totals.now)
        self._deleted = 0  # keys, since their slots were last given up

    @property
    def totals(self) -> Totals:
        arrays = self.now.state, self.tally.totals, self._arena.shared, self.ledger.budget
        return Totals(int(self._arena.heap.keys[0]), self.longest_row, *map(np.copy, arrays))

    @property
    def changed(self) -> bool:
        return self._changed or self.ledger.changed

    @changed.setter
    def changed(self, changed: bool) -> None:
        self._changed = changed

    @property
    def open_windows(self) -> int:
        return int(self.ledger.budget[Budget.open_windows])

    @property
    def resident(self) -> int:
        return len(self._slots)

    @property
    def nbytes(self) -> int:
        arrays = self._slots, self._status, self.timers.dues, self._evicted
        return sum(it.nbytes for it in arrays if it is not None)

    @property
    def row_bytes(self) -> int:
        """The part of `nbytes` that swapping can free."""
        return self._arena.heap.data.nbytes

    @property
    def has_cold_rows(self) -> bool:
        return self._cold is not None

    def feed(
        self, family: Family[Any], slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        with self.changing(slots if learn else slots[:0]) as arena:
            predictions = family.feed(arena, slots, observations, learn)
        if observations.cumulative:
            blank_unrisen(predictions, observations.numbers[:, 0])
        if learn and len(slots):
            self.tally.add(predictions, ordered=not family.settings.every)
        return predictions

    def bring(self, keys: Texts) -> Ints:
        """Return the keys' slots, with any stored rows in them."""
        known, slots = self.resident, self._add(keys)
        if self._cold and self.resident > known:
            self._fetch(self._cold, np.arange(known, self.resident))
        return slots

    @contextmanager
    def changing(self, slots: Ints, briefly: bool = False) -> Iterator[Arena]:
        """Lend the arena, for these rows to be changed. Growth may be only `briefly`."""
        used = self._arena.heap.used.tolist()
        with self._slots.changing(slots) as arena:
            yield arena
        if used != self._arena.heap.used.tolist() and not briefly:
            self._note_lengths(slots)
        self._status[slots] = _CHANGED
        self._changed |= len(slots) > 0

    def keys_at(self, slots: Ints) -> Texts:
        return self._slots.keys.texts(slots)

    def row_at(self, slot: int) -> Floats:
        return self._arena.read(np.array([slot])).data

    def due(self, number: int, now: float, limit: int) -> Ints:
        """Return some slots whose timers are due, and none only if no key's is."""
        timers = self.timers
        while not len(slots := timers.due(now)) and self._cold and timers.earliest_stored <= now:
            self.bring(timers.due_in_store(self._cold.timers(number), now, limit))
        self._slots.swap_in(slots[:limit])
        return slots[:limit]

    def adopt(self, totals: Totals) -> None:
        """Take the totals that go with installed rows."""
        self._arena.heap.keys[0] = totals.key_count
        self.longest_row = max(self.longest_row, totals.longest_row)
        self.now.state[:] = totals.now
        self.tally.totals[:] = totals.tally
        self._arena.shared[:] = totals.shared
        self.ledger.budget[:] = totals.budget

    def install(self, keys: Texts, rows: Rows) -> None:
        """Put rows in RAM as they were saved. Of two for one key, the later stands."""
        with self._slots.changing(slots := self._add(keys)) as arena:
            arena.write(slots, rows)
        self.timers.set(slots, dues_of(rows))
        self._note_lengths(slots)

    def find(self, keys: Texts) -> tuple[Ints, Rows]:
        """Return the indices of the keys that are in RAM, and their rows, which may be empty."""
        slots = self._slots.keys.find(keys)
        found = np.flatnonzero(slots >= 0)
        return found, self._slots.read(slots[found])

    def freeze_resident(self, folder: Path | None = None) -> Frozen:
        """Freeze every row that `cold` would not give as it now is.

        Those that change before they are read wait in `folder`, or else the temporary one.
        """
        unsaved = self._status[: self.resident] != _SAVED
        return self._slots.freeze(unsaved | (self._cold is None), self.totals, folder)

    def freeze(self, again: bool = False, folder: Path | None = None) -> Frozen:
        """Freeze the rows that have changed. Call `saved` once they are stored."""
        status = self._status[: self.resident]
        wanted = status >= (_SAVING if again else _CHANGED)
        status[wanted] = _SAVING
        self._changed, frozen = False, self._slots.freeze(wanted, self.totals, folder)
        frozen.incidents = self.ledger.freeze(again)
        return frozen

    def saved(self) -> None:
        self._status &= ~np.uint8(_SAVING)
        self.ledger.saved()
        self.drop_deleted()

    def swap_out(self, share: float, folder: Path | None) -> None:
        """Move about this share of the rows to a nameless file. Their keys stay in RAM."""
        self._slots.swap_out(share, folder)

    def scrub(self) -> None:
        self._slots.scrub()

    def swapped_heard_before(self, time: float) -> list[Texts]:
        return self._slots.swapped_heard_before(time)

    def evict(self, share: float, cold: ColdRows) -> None:
        """Drop about this share of the keys from RAM: the saved ones that are longest unused."""
        if self._cold is None:
            self._evicted = Evicted(int(_FILTER_SHARE * self.nbytes))
        self._cold = cold
        saved = np.flatnonzero(self._status[: self.resident] == _SAVED)
        keep = np.ones(self.resident, np.bool_)
        keep[self._slots.coldest(saved, int(np.ceil(share * self.resident)))] = False
        if self._evicted:
            self._evicted.add(self._slots.keys.view().take(~keep))
        self._keep(keep)

    def delete(self, keys: Texts) -> int:
        """Delete keys, wherever their rows are, and return how many there were."""
        slots = np.unique(self.bring(keys))
        self.ledger.forget(keys.to_strings())
        for slot in slots.tolist() if len(self.timers.dues) else ():
            self.ledger.budget[Budget.open_windows] -= count_open(self.row_at(slot))
        return self.erase(slots)

    def expire(self, fading: Fading, keys: Texts | None = None) -> int:
        """Delete whichever of these keys, or else of those in the arena, are silent too long."""
        slots = np.arange(self.resident) if keys is None else self.bring(keys)
        expired, after = np.empty(len(slots), np.bool_), fading.expire_after
        _expired(self._arena.heap, slots, self.now.time, after, fading.pauses, expired)
        if len(self.timers.dues):  # a key with a timer expires by that, after its last windows
            self.timers.cover(self.resident)
            expired &= self.timers.dues[slots] >= NEVER
        self.end_incidents(slots[expired], after)
        return self.erase(slots[expired])

    def end_incidents(self, slots: Ints, after: float) -> None:
        """These keys are about to be deleted, so long after their clocks last moved."""
        keys = self._slots.keys.texts(slots).to_strings() if self.ledger.open else []
        for slot, key in zip(slots.tolist(), keys, strict=False):
            if key in self.ledger.open:
                row = self.row_at(slot)
                values = trace.packed(section_of(row, TRACE))
                self.ledger.resolve(key, "deleted", Header(row).clock + after, values, live=False)

    def drop_deleted(self, stored: bool = True) -> None:
        """Give up deleted keys' slots once there are many. If `stored`, only those it knows of."""
        if self._deleted > self.resident // 4:
            unsaved = stored & (self._status[: self.resident] != _SAVED)
            empty = self._slots.empty
            self._deleted = int(np.count_nonzero(empty & unsaved))
            self._keep(~empty | unsaved)

    def erase(self, slots: Ints) -> int:
        before = int(self._arena.heap.keys[0])
        with self.changing(slots) as arena:
            _erase_all(arena.heap, slots)
        self.timers.set(slots, NEVER)
        self._deleted += len(slots)
        return before - int(self._arena.heap.keys[0])

    def _add(self, keys: Texts) -> Ints:
        slots = self._slots.add(keys)
        if self.resident > len(self._status):
            self._status.resize(len(self._arena.heap.spans), refcheck=False)
        return slots

    def _note_lengths(self, slots: Ints) -> None:
        lengths = self._arena.heap.spans.take(slots, axis=0)[:, 1]
        self.longest_row = int(lengths.max(initial=self.longest_row))

    def _fetch(self, cold: ColdRows, slots: Ints) -> None:
        if self._evicted:
            slots = slots[self._evicted.may_hold(self._slots.keys.view().take(slots))]
        sort_roughly(self._slots.keys.view(), slots)  # neighbours on disk are read together
        count = min(_FETCHED_KEYS, 1 + _FETCHED_FLOATS // (1 + self.longest_row))
        for start in range(0, len(slots), count):
            some = slots[start : start + count]
            found, rows = cold(self._slots.keys.texts(some))  # a checkpoint goes on meanwhile
            with self._slots.changing(some) as arena:
                arena.write(some[found], rows)
            self.timers.set(some[found], dues_of(rows))

    def _keep(self, wanted: Bools) -> None:
        if not wanted.all():
            slots = np.flatnonzero(wanted)
            self.timers.keep_only(slots, self.resident)
            self._slots.keep_only(slots)
            self._status = self._status[slots]
