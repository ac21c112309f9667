"""A field of a batch, read as what models want of it: from text, or from an array's own type."""

from functools import cached_property
from typing import Any

import numpy as np

from streamer.codecs import faults
from streamer.codecs.cells import Cells, Typed
from streamer.codecs.frames import as_cells, iso_cells
from streamer.codecs.spelling import Spelling
from streamer.codecs.values.labels import as_json, read_labels
from streamer.codecs.values.numbers import Reading, read_flags, read_numbers, read_vectors
from streamer.codecs.values.times import from_wall_clock, read_times
from streamer.columns import Bytes, Floats, Json, Texts
from streamer.forecast.inputs import MAX_DIMENSIONS


class Field:
    """Each reading is made once, however many models ask, and makes text only if it needs it."""

    def __init__(self, column: Cells | Typed, spelling: Spelling, failures: Bytes) -> None:
        self._column, self._spelling = column, spelling
        self._times = None
        if (
            isinstance(column, Typed)
            and column.values.dtype.kind == "M"
            and column.values.ndim == 1
        ):
            self._times = column
        self.failures = failures  # of the expression, if it is a derived field

    @cached_property
    def cells(self) -> Cells:
        return as_cells(self._column)

    @cached_property
    def labels(self) -> tuple[Texts, Bytes]:
        return read_labels(self.cells)

    @cached_property
    def json(self) -> Json:
        return as_json(iso_cells(self._times) if self._times else self.cells)

    @cached_property
    def numbers(self) -> Reading:
        if (values := self._floats("iuf")) is not None:
            return _numbers(values)
        return read_numbers(self.cells, self._spelling)

    @cached_property
    def vectors(self) -> Reading:
        matrix = self._floats("iuf", dimensions=2)
        if matrix is None or not 0 < matrix.shape[1] <= MAX_DIMENSIONS:
            return read_vectors(lambda: self.cells, self.numbers)
        values, found = _numbers(matrix)
        worst = found.max(axis=1)
        return Reading(values, np.where(worst > faults.MISSING, worst, found.min(axis=1)))

    @cached_property
    def flags(self) -> Reading:
        if (values := self._floats("biuf")) is not None:
            return _judged(values, (values == 0) | (values == 1), faults.NOT_FLAG)
        return read_flags(self.cells, self._spelling)

    @cached_property
    def times(self) -> Reading:
        if not (column := self._times):
            return read_times(self.cells, self._spelling)
        seconds = (column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        zone = "UTC" if column.in_utc else self._spelling.timezone
        return _numbers(from_wall_clock(seconds, zone))

    def _floats(self, kinds: str, dimensions: int = 1) -> Floats | None:
        """Return the column's own array, if it is of these numpy kinds."""
        if isinstance(self._column, Typed):
            array = self._column.values
            if array.dtype.kind in kinds and array.ndim == dimensions:
                return array.astype(np.float64, order="C")
        return None


def _numbers(values: Floats) -> Reading:
    fine = np.abs(values) <= faults.MAX_MAGNITUDE
    if fine.all():
        return Reading(values, np.zeros(values.shape, np.uint8))
    return _judged(values, fine, np.where(np.isinf(values), faults.NOT_FINITE, faults.TOO_LARGE))


def _judged(values: Floats, fine: Any, otherwise: Any) -> Reading:
    """NaN is how numpy and pandas say that a value is absent."""
    found = np.select([fine, np.isnan(values)], [faults.FINE, faults.MISSING], otherwise)
    return Reading(np.where(fine, values, np.nan), found.astype(np.uint8))
