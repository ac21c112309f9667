"""Rows as they were before they changed, kept in a nameless file so that they take no RAM."""

import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import numpy as np
from numba import types

from streamer.columns import Floats, Ints
from streamer.errors import StreamerError
from streamer.jit import kernel
from streamer.state.rows import Rows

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


class Spill:
    """One thread writes, and another reads. A failure is the reader's, so that learning goes on."""

    def __init__(self, slots: int, folder: Path | None) -> None:
        self._folder = folder
        self._places, self._lengths = np.zeros(slots, np.int64), np.zeros(slots, np.int32)
        self._floats = 0
        self._failure: str | None = None

    def write(self, slots: Ints, rows: Rows) -> None:
        self._places[slots], self._lengths[slots] = self._floats + rows.starts, rows.lengths
        self._floats += len(rows.data)
        try:
            self._file.write(rows.data.data)
            self._file.flush()
        except OSError as error:
            self._failure = error.strerror

    def read(self, slots: Ints) -> Rows:
        lengths = self._lengths[slots].astype(np.int64)
        rows = Rows.from_lengths(np.empty(lengths.sum()), lengths)
        if self._failure or not _read_rows(self._file.fileno(), self._places[slots], *rows):
            raise StreamerError(
                f"cannot keep a temporary file in {self._folder or gettempdir()}:"
                f" {self._failure or 'it cannot be read'}; make room. The last checkpoint is whole"
            )
        return rows

    @cached_property
    def _file(self) -> IO[bytes]:
        file = TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, _close, file)
        return file


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # it tries once more to write what did not fit
        file.close()
