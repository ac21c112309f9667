"""A batch whose fields came as Python columns. The rules for events are `CellTable`'s."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from streamer.api.fields import as_cells, as_field
from streamer.codecs import faults
from streamer.codecs.spelling import Spelling
from streamer.codecs.table import CellTable
from streamer.codecs.values.numbers import Reading, read_flags, read_numbers, read_vectors
from streamer.codecs.values.times import read_times
from streamer.columns import Floats, Texts
from streamer.forecast.inputs import MAX_DIMENSIONS

T = TypeVar("T")


class ArrayTable(CellTable):
    """A field gets its cells only if some reader needs its text."""

    def __init__(self, columns: Mapping[str, Any], size: int) -> None:
        self._fields = {name: as_field(column) for name, column in columns.items()}
        nowhere = np.zeros(size, np.int64)
        raw = Texts(np.zeros(0, np.uint8), nowhere, nowhere)
        super().__init__(raw, np.zeros(size, np.uint8), {}, Spelling(), lambda: list(columns))

    def _read(self, reader: Callable[..., T], name: str, *arguments: object) -> T:
        field = self._fields.get(name)
        if isinstance(field, np.ndarray) and (reading := _without_text(reader, field)):
            return cast(T, reading)
        if field is not None and name not in self.cells:
            self.cells[name] = as_cells(field)
        return super()._read(reader, name, *arguments)


def _without_text(reader: object, array: NDArray[Any]) -> Reading | None:
    """Give what `reader` would make of the array's text, where that needs no text."""
    kind = array.dtype.kind
    if array.ndim == 2 and kind in "iuf" and 0 < array.shape[1] <= MAX_DIMENSIONS:
        if reader is read_vectors:
            return _vectors(array.astype(np.float64, order="C"))
        if reader is read_numbers:
            unread = np.full(len(array), faults.NOT_NUMBER, np.uint8)
            return Reading(np.full(len(array), np.nan), unread)
    elif array.ndim == 1:
        if reader is read_numbers and kind in "iuf":
            return _numbers(array.astype(np.float64))
        if reader is read_flags and kind in "biuf":
            values = array.astype(np.float64)
            return _judged(values, (values == 0) | (values == 1), faults.NOT_FLAG)
        if reader is read_times and kind == "M":
            return _numbers((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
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


def _vectors(matrix: Floats) -> Reading:
    values, found = _numbers(matrix)
    worst = found.max(axis=1)
    return Reading(values, np.where(worst > faults.MISSING, worst, found.min(axis=1)))
