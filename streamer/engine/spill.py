"""Rows by slot, in a nameless file so that they take no RAM."""

import os
import weakref
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

import numpy as np
from numba import types

from streamer.columns import Bools, Floats, Ints
from streamer.errors import StreamerError
from streamer.jit import kernel
from streamer.state.rows import Rows

_STRETCH = 1 << 18  # floats of the file that are read at once

_pread = types.ExternalFunction(
    "pread", types.intp(types.intc, types.uintp, types.uintp, types.int64)
)


@kernel
def _read_rows(file: int, places: Ints, data: Floats, starts: Ints, ends: Ints) -> bool:
    """From Python, each read would queue for the interpreter's lock."""
    for i in range(len(places)):
        size = 8 * (ends[i] - starts[i])
        if _pread(file, data[starts[i] :].ctypes.data, size, 8 * places[i]) != size:
            return False
    return True


class _File:
    """It only grows, so any thread may read what has been written. It is gone once unused."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.floats = folder, 0
        try:
            with TemporaryFile(dir=folder) as file:
                self._number = os.dup(file.fileno())
        except OSError as error:
            raise self._failure(error.strerror) from None
        weakref.finalize(self, os.close, self._number)

    def append(self, data: Floats) -> int:
        start, left = self.floats, data.view(np.uint8)
        try:
            while len(left):
                at = 8 * start + data.nbytes - len(left)
                left = left[os.pwrite(self._number, left.data, at) :]
        except OSError as error:
            raise self._failure(error.strerror) from None
        self.floats += len(data)
        return start

    def read(self, places: Ints, lengths: Ints) -> Rows:
        rows = Rows.from_lengths(np.empty(lengths.sum()), lengths)
        if not _read_rows(self._number, places, *rows):
            raise self._failure("it cannot be read")
        return rows

    def _failure(self, reason: str | None) -> StreamerError:
        return StreamerError(
            f"cannot keep a temporary file in {self.folder or gettempdir()}: {reason};"
            " make room. The last checkpoint is whole"
        )


class Spill:
    """Says where in the file each slot's row is. Its arrays are empty until it is first used."""

    def __init__(self) -> None:
        self._file: _File | None = None
        self._places, self.lengths = np.zeros(0, np.int64), np.zeros(0, np.int32)

    @property
    def nbytes(self) -> int:
        return self._places.nbytes + self.lengths.nbytes

    def cover(self, slots: int) -> None:
        if slots > len(self._places):
            more = 0, slots - len(self._places)  # not in place, as another thread may be reading
            self._places, self.lengths = np.pad(self._places, more), np.pad(self.lengths, more)

    def holds(self, slots: Ints) -> Bools:
        if not len(self.lengths):
            return np.zeros(len(slots), np.bool_)
        return (slots < len(self.lengths)) & (self.lengths.take(slots, mode="clip") > 0)

    def write(self, slots: Ints, rows: Rows, folder: Path | None) -> None:
        """The slots must be covered."""
        self._file = self._file or _File(folder)
        self._places[slots] = self._file.append(rows.data) + rows.starts
        self.lengths[slots] = rows.lengths

    def read(self, slots: Ints) -> Rows:
        assert self._file is not None
        return self._file.read(self._places[slots], self.lengths[slots].astype(np.int64))

    def release(self, slots: Ints) -> None:
        self.lengths[slots] = 0

    def stretches(self) -> Iterator[tuple[Ints, Rows]]:
        """Yield every row with its slot, with one read for many."""
        slots = np.flatnonzero(self.lengths)
        slots = slots[np.argsort(self._places[slots])]
        for part in np.split(slots, np.flatnonzero(np.diff(self._places[slots] // _STRETCH)) + 1):
            if self._file and len(part):
                places, lengths = self._places[part], self.lengths[part].astype(np.int64)
                whole = self._file.read(places[:1], places[-1:] + lengths[-1] - places[0])
                yield part, Rows.gathered(whole.data, places - places[0], lengths)

    def fork(self) -> "Spill":
        """Return one that keeps the rows as they are now."""
        fork = copy(self)
        fork._places, fork.lengths = self._places.copy(), self.lengths.copy()
        return fork

    def keep_only(self, slots: Ints) -> None:
        """Number these slots, which ascend, from 0."""
        slots = slots[: np.searchsorted(slots, len(self.lengths))]
        self._places, self.lengths = self._places[slots], self.lengths[slots]

    def compact(self, most_waste: float) -> None:
        """Move to a new file, if more than this share of the old one holds no row any more."""
        if self._file and self.lengths.sum() < (1 - most_waste) * self._file.floats:
            file, places = _File(self._file.folder), self._places.copy()
            for slots, rows in self.stretches():
                places[slots] = file.append(rows.data) + rows.starts
            self._file, self._places = file, places
