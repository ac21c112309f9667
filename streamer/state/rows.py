"""State as rows of floats, one per key, in one growing heap."""

from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, Selection, copy, gather
from streamer.jit import inline_kernel, kernel

# Every row starts with these; a family's own fields begin at HEADER. A new row is all zeros.
N = 0  # events learned
CLOCK = 1  # the key's own event time; 0 if it has seen none
SEEN = 2  # when it was last heard, by the watermark; 0 if that is not known
STRAYS = 3  # events in a row that were far from CLOCK; plus a half while the key is adrift
SURPRISE = 4  # a short moving average of -ln(p_value)
HEADER = 5

_GROWTH = 1.0625  # cheap, as large arrays are remapped and not copied


class Rows(NamedTuple):
    """A copy of some keys' rows, end to end."""

    data: Floats
    starts: Ints
    ends: Ints

    @staticmethod
    def from_lengths(data: Floats, lengths: Ints) -> "Rows":
        ends = np.cumsum(lengths)
        return Rows(data, ends - lengths, ends)

    @staticmethod
    def none() -> "Rows":
        return Rows.from_lengths(np.zeros(0), np.zeros(0, np.int64))

    @staticmethod
    def of(row: Floats) -> "Rows":
        return Rows.from_lengths(row, np.array([len(row)]))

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

    def take(self, which: Selection) -> "Rows":
        starts = self.starts[which]
        return Rows.gathered(self.data, starts, self.ends[which] - starts)


class Heap(NamedTuple):
    """An arena as kernels see it."""

    data: Floats
    spans: Ints  # slots x (start, length); a slot with no row has length 0
    used: Ints  # (floats handed out, floats of those that no row holds any more)
    census: Floats  # see below


# What the loop keeps about a shard as a whole.
KEYS = 0  # keys that have learned something, in RAM or not
WATERMARK = 1  # "now" in event time; 0 until there is one
RECENT_TIMES = 2  # the last two plausible event times
AHEAD_SINCE = 4  # where a leap into the future landed that it has not followed; 0 if none
EXPIRY_MARK = 5  # the watermark, except just after it has leapt
LEAP_TO = 6  # where that leap landed; 0 if there is none
LEAP_RUN = 7  # events since then; -inf once one has come from before it
CENSUS = 8


@inline_kernel
def resize_row(heap: Heap, slot: int, length: int) -> bool:
    """Move a row to a longer, zero-padded place. False if the heap has no room."""
    top = heap.used[0]
    if top + length > len(heap.data):
        return False
    start, old_length = heap.spans[slot, 0], heap.spans[slot, 1]
    end = copy(heap.data, start, start + old_length, heap.data, top)
    heap.data[end : top + length] = 0.0
    heap.spans[slot, 0], heap.spans[slot, 1] = top, length
    heap.used[0] += length
    heap.used[1] += old_length
    return True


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
        self.heap = Heap(
            np.zeros(1024), np.zeros((64, 2), np.int64), np.zeros(2, np.int64), np.zeros(CENSUS)
        )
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

    def read(self, slots: Ints) -> Rows:
        starts, lengths = self.heap.spans.take(slots, axis=0).T.copy()
        return Rows.gathered(self.heap.data, starts, lengths)

    def header_field(self, slots: Ints, position: int) -> Floats:
        """It is 0 for a slot with no row."""
        starts, lengths = self.heap.spans.take(slots, axis=0).T
        return np.where(lengths > 0, self.heap.data.take(starts + position, mode="clip"), 0.0)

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
        self._compact()
        self.heap.data.resize(self.heap.used[0] + 1024, refcheck=False)

    def _compact(self) -> None:
        _slide_down(self.heap, np.argsort(self.heap.spans[:, 0], kind="stable"))
