"""State as rows of floats, one per key, in one growing heap."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Bools, Floats, Ints, Selection, copy, gather
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Byte, Count, Float, Layout, length_of


class Header(Layout):
    """The start of every row; a family's layout extends it. A new row is all zeros."""

    n = Float()  # events learned
    clock = Float()  # the key's own time: see time/clock.py for these four
    heard = Float()  # now, or the key's time if later, at its last event
    clock_state = Byte()
    leaps = Byte()
    phase = Byte()  # of its episode
    was_negative = Byte()
    tail = Count()  # floats after the family's own: see sections.py
    surprise = Float()  # a short moving average of -ln(p_value)


HEADER = length_of(Header)

_GROWTH = 1.0625  # cheap, as large arrays are remapped and not copied


class Rows(NamedTuple):
    """A copy of some keys' rows, end to end. An empty row is that of a deleted key."""

    data: Floats
    starts: Ints
    ends: Ints

    @staticmethod
    def from_lengths(data: Floats, lengths: Ints) -> "Rows":
        ends = np.cumsum(lengths)
        return Rows(data, ends - lengths, ends)

    @staticmethod
    def empty(count: int = 0) -> "Rows":
        return Rows.from_lengths(np.zeros(0), np.zeros(count, np.int64))

    @staticmethod
    def of(row: Floats) -> "Rows":
        return Rows.from_lengths(row, np.array([len(row)]))

    @staticmethod
    def joined(rows: Sequence[Floats]) -> "Rows":
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        return Rows.from_lengths(np.concatenate([[], *rows]), lengths)

    @staticmethod
    def gathered(data: Floats, starts: Ints, lengths: Ints) -> "Rows":
        packed = np.empty(lengths.sum())
        gather(data, starts, starts + lengths, packed)
        return Rows.from_lengths(packed, lengths)

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def row(self, index: int) -> Floats:
        return self.data[self.starts[index] : self.ends[index]]

    def field(self, position: int) -> Floats:
        """Return one field of every row."""
        return self.data[self.starts + position]

    def headers(self) -> Any:
        """Return every row's header, as a structured array."""
        return self.data[self.starts[:, None] + np.arange(HEADER)].view(Header.dtype).ravel()

    def replaced(self, which: Bools, others: "Rows") -> "Rows":
        starts, lengths = self.starts.copy(), self.lengths
        starts[which], lengths[which] = len(self.data) + others.starts, others.lengths
        return Rows.gathered(np.concatenate((self.data, others.data)), starts, lengths)

    def take(self, which: Selection) -> "Rows":
        starts = self.starts[which]
        return Rows.gathered(self.data, starts, self.ends[which] - starts)


class Heap(NamedTuple):
    """An arena as kernels see it."""

    data: Floats
    spans: Ints  # slots x (start, length); a slot with no row has length 0
    used: Ints  # (floats handed out, floats of those that no row holds any more)
    keys: Ints  # one number: the keys that have learned something, in RAM or not


@inline_kernel
def exists(key: Header) -> bool:
    """A counter's first reading, or an open window, has taught nothing but makes a key."""
    return key.n > 0 or key.tail > 0


@inline_kernel
def own_length(row: Floats) -> int:
    """Return the length of the header and the family's fields."""
    return len(row) - int(Header(row).tail)


@kernel
def _lengths(heap: Heap, slots: Ints, starts: Ints, lengths: Ints) -> None:
    for i, slot in enumerate(slots):
        start, length = heap.spans[slot, 0], heap.spans[slot, 1]
        starts[i], lengths[i] = start, length if length and exists(Header(heap.data, start)) else 0


@kernel
def open_gap(row: Floats, start: int, end: int, size: int) -> None:
    """Move row[start:end] to the right by `size`, leaving zeros."""
    for i in range(end - 1, start - 1, -1):
        row[i + size] = row[i]
    for i in range(start, start + size):
        row[i] = 0.0


@kernel
def lengthen(heap: Heap, slot: int, start: int, length: int, at: int, extra: int) -> int:
    """Put zeros into a row after its first `at` floats, and return where the row now starts.

    The heap must have room for all of it. A slot of -1 stands for a copy in the free space.
    """
    top = heap.used[0]
    if slot >= 0:
        if start + length != top:  # the last row grows where it is
            copy(heap.data, start, start + length, heap.data, top)
            start = top
            heap.used[1] += length
        heap.spans[slot, 0], heap.spans[slot, 1] = start, length + extra
        heap.used[0] = start + length + extra
    open_gap(heap.data, start + at, start + length, extra)
    return start


@kernel
def erase(heap: Heap, slot: int) -> None:
    """Delete a key, by taking its row away. A slot of -1 has no row."""
    if slot >= 0 and heap.spans[slot, 1]:
        heap.keys[0] -= exists(Header(heap.data, heap.spans[slot, 0]))
        heap.used[1] += heap.spans[slot, 1]
        heap.spans[slot, 1] = 0


@kernel
def _slide_down(heap: Heap, slots_by_start: Ints) -> None:
    top = 0
    for slot in slots_by_start:
        start = heap.spans[slot, 0]
        heap.spans[slot, 0] = top
        top = copy(heap.data, start, start + heap.spans[slot, 1], heap.data, top)
    heap.used[0], heap.used[1] = top, 0


class Arena:
    """Owns the rows of one shard's keys. Arrays grow in place, so no view of them may be kept."""

    def __init__(self, shared: Floats) -> None:
        counts = np.zeros(2, np.int64), np.zeros(1, np.int64)
        self.heap = Heap(np.zeros(1024), np.zeros((64, 2), np.int64), *counts)
        self.shared = shared  # what the family keeps across the shard's keys

    @property
    def nbytes(self) -> int:
        return self.heap.data.nbytes + self.heap.spans.nbytes

    def reserve_slots(self, count: int) -> None:
        if count > len(self.heap.spans):
            self.heap.spans.resize((int(count * _GROWTH), 2), refcheck=False)

    def reserve(self, length: int) -> None:
        """Make room for this many more floats."""
        data, used = self.heap.data, self.heap.used
        if used[0] + length > len(data) and used[1] > used[0] // 3:
            self._compact()
        if used[0] + length > len(data):
            data.resize(int((used[0] + length) * _GROWTH), refcheck=False)

    @contextmanager
    def divided(self, count: int, slots: Ints) -> Iterator[list[Heap]]:
        """Give several threads each a part of the free space, for different ones of these slots."""
        data, spans, used, keys = self.heap
        bounds = [used[0] + (len(data) - used[0]) * part // count for part in range(count + 1)]
        parts = [Heap(data[:b], spans, np.array([a, 0]), 0 * keys) for a, b in pairwise(bounds)]
        try:
            yield parts
        finally:
            for start, part in zip(bounds, parts, strict=False):
                if (size := part.used[0] - start) and start > used[0]:  # close the gap before it
                    data[used[0] : used[0] + size] = data[start : start + size]
                    starts = spans[slots, 0]
                    moved = slots[(start <= starts) & (starts < start + size)]
                    spans[moved, 0] -= start - used[0]
                used += size, part.used[1]
                keys += part.keys

    def read(self, slots: Ints) -> Rows:
        """A key that has learned nothing, as when its only event was refused, has an empty row."""
        starts, lengths = np.empty((2, len(slots)), np.int64)
        _lengths(self.heap, np.ascontiguousarray(slots), starts, lengths)
        return Rows.gathered(self.heap.data, starts, lengths)

    def write(self, slots: Ints, rows: Rows) -> None:
        self.reserve(len(rows.data))
        data, spans, used, _ = self.heap
        data[used[0] : used[0] + len(rows.data)] = rows.data
        used[1] += spans[slots, 1].sum()
        spans[slots, 0], spans[slots, 1] = used[0] + rows.starts, rows.lengths
        used[0] += len(rows.data)

    def keep_only(self, slots: Ints) -> None:
        """Drop every other row, number these from 0, and give the memory back."""
        self.heap = self.heap._replace(spans=self.heap.spans[slots])
        self._shrink()

    def drop(self, slots: Ints) -> None:
        """Leave these slots with no row, and give the memory back."""
        self.heap.spans[slots] = 0
        self._shrink()

    def _shrink(self) -> None:
        self._compact()
        self.heap.data.resize(self.heap.used[0] + 1024, refcheck=False)

    def _compact(self) -> None:
        starts, lengths = self.heap.spans.T
        starts *= lengths > 0  # no start may lie past the end of a heap that shrinks
        held = np.flatnonzero(lengths)
        _slide_down(self.heap, held[np.argsort(starts[held])])
