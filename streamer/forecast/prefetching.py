"""Loading the row of a coming event, since with many keys it is not in the processor's cache."""

from typing import Any

from streamer.columns import Floats
from streamer.jit import inline_kernel, prefetch
from streamer.state.rows import Heap

LOOK_AHEAD = 4  # events

_LINE = 8  # floats in a cache line
_TAIL = 88  # floats: the directory, and all of an event key's trace
_SHORT_ROW = 17  # floats that three lines are sure to hold, as they do a conjugate family's row


@inline_kernel
def prefetch_third(data: Floats, start: int, floats: int, third: int) -> None:
    """A processor drops requests if it is given a long row's all at once."""
    lines = (floats + 4 * _LINE - 2) // (3 * _LINE)
    for line in range(third * lines, (third + 1) * lines):
        prefetch(data, start + line * _LINE)


@inline_kernel
def prefetch_tail(heap: Heap, slot: int, traced: bool) -> tuple[int, int]:
    """Return a row's start and length. If a recent event was `traced`, this one may well be."""
    start, length = heap.spans[max(slot, 0), 0], heap.spans[max(slot, 0), 1]
    for back in range(1, min(length, _TAIL) if traced else 0, _LINE):
        prefetch(heap.data, start + length - back)
    return start, length


@inline_kernel
def short_row(call: Any, i: int, data: Floats, start: int, length: int) -> int:
    return _SHORT_ROW
