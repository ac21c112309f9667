"""The column types in which batches travel between layers.

Arrays handed to kernels are writable and C-contiguous; any other kind compiles a second copy.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamer.jit import inline_kernel, kernel

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
Bools: TypeAlias = NDArray[np.bool_]
Selection: TypeAlias = Ints | Bools | slice


class Texts(NamedTuple):
    """UTF-8 strings as spans of one buffer. Spans may overlap, skip bytes or be out of order."""

    data: Bytes
    starts: Ints
    ends: Ints

    @staticmethod
    def of(items: Iterable[str | bytes]) -> "Texts":
        encoded = [item.encode() if isinstance(item, str) else item for item in items]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return Texts.from_lengths(np.frombuffer(bytearray().join(encoded), np.uint8), lengths)

    @staticmethod
    def from_lengths(data: Bytes, lengths: Ints) -> "Texts":
        ends = np.cumsum(lengths)
        return Texts(data, ends - lengths, ends)

    @staticmethod
    def joined(columns: Iterable["Texts"]) -> "Texts":
        packed = [column.packed() for column in columns]
        data, lengths = [it.data for it in packed], [it.lengths for it in packed]
        return Texts.from_lengths(np.concatenate(data), np.concatenate(lengths))

    @property
    def size(self) -> int:
        return len(self.starts)

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def take(self, which: Selection) -> "Texts":
        return Texts(self.data, self.starts[which], self.ends[which])

    def packed(self) -> "Texts":
        """Return a copy whose buffer holds just these strings, end to end."""
        lengths = self.lengths
        data = np.empty(lengths.sum(), np.uint8)
        gather(self.data, self.starts, self.ends, data)
        return Texts.from_lengths(data, lengths)

    def to_bytes(self) -> list[bytes]:
        packed = self.packed()
        data = packed.data.tobytes()
        spans = zip(packed.starts.tolist(), packed.ends.tolist(), strict=True)
        return [data[start:end] for start, end in spans]

    def to_strings(self) -> list[str]:
        return list(map(bytes.decode, self.to_bytes()))


@dataclass(frozen=True)
class Json:
    """Values that are already JSON. An empty one is null."""

    texts: Texts


@dataclass(frozen=True)
class LabelProbs:
    """A distribution over labels for each event: event i owns entries bounds[i]:bounds[i + 1]."""

    labels: Texts
    probs: Floats
    bounds: Ints


@dataclass(frozen=True)
class Sparse:
    """A field that only some events have. `events` ascend, and `values` has an entry for each."""

    events: Ints
    values: NDArray[Any]

    def take(self, which: Ints) -> "Sparse":
        """`which` must ascend too."""
        kept = np.isin(self.events, which)
        return Sparse(np.searchsorted(which, self.events[kept]), self.values[kept])


# One field of a batch of predictions. In floats NaN is null; a row of a matrix is a list, which
# +inf pads on the right. An empty text is null. A str or an int is the same for every event.
Column: TypeAlias = Floats | Ints | Bools | Texts | Json | LabelProbs | Sparse | str | int


def take(column: Column, which: Ints) -> Column:
    """Return the column for the events at these indices."""
    match column:
        case str() | int():
            return column
        case Texts() | Sparse():
            return column.take(which)
        case Json(texts):
            return Json(texts.take(which))
        case LabelProbs(labels, probs, bounds):
            counts = np.diff(bounds)[which]
            taken = np.concatenate(([0], np.cumsum(counts)))
            entries = np.repeat(bounds[which] - taken[:-1], counts) + np.arange(taken[-1])
            return LabelProbs(labels.take(entries), probs[entries], taken)
    return column[which]


def objects(items: Iterable[Any]) -> NDArray[Any]:
    """Return an array with an entry for each item, even if the items are lists."""
    return np.fromiter(items, object)


@inline_kernel
def copy(source: NDArray[Any], start: int, end: int, target: NDArray[Any], at: int) -> int:
    """Copy source[start:end] to target[at:], front first, and return where it ends there."""
    # Unsigned indices spare numba's test for negative ones, which lets the loop vectorise.
    for i in range(end - start):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]
    return at + end - start


@inline_kernel
def same(left: Bytes, left_start: int, right: Bytes, right_start: int, length: int) -> bool:
    difference = 0
    for i in range(length):
        difference |= left[np.uint64(left_start + i)] ^ right[np.uint64(right_start + i)]
    return difference == 0


@kernel
def gather(source: NDArray[Any], starts: Ints, ends: Ints, target: NDArray[Any]) -> None:
    """Lay spans of `source` end to end in `target`."""
    at = 0
    for i in range(len(starts)):
        at = copy(source, starts[i], ends[i], target, at)
