"""Lists, numpy arrays and data frame columns as the cells that a decoder would have made."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import orjson
from numpy.typing import NDArray

from streamer.codecs.cells import ABSENT, ARRAY, BOOLEAN, NUMBER, OBJECT, TEXT, Cells, with_room
from streamer.codecs.digits import MAX_NUMBER, write_integer
from streamer.codecs.machine import BLOCK, SLACK, bytes_equal, trailing_zeros
from streamer.codecs.text import count_of
from streamer.codecs.values.labels import text_cells
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import kernel

# Numbers, booleans and times stay arrays, since most models never need them as text.
Field: TypeAlias = NDArray[Any] | Cells

_PLAIN_TYPES = {float: np.float64, np.float64: np.float64, int: np.int64, bool: np.bool_}


def as_field(column: Any) -> Field:
    match type(column).__module__.partition(".")[0]:
        case "numpy":
            return _from_numpy(column)
        case "pandas":
            return _from_pandas(getattr(column, "array", column))
        case "polars":
            return _from_polars(column)
        case "pyarrow":
            return _from_arrow(column)
    return _from_list(column if isinstance(column, list) else list(column))


def as_cells(field: Field) -> Cells:
    if isinstance(field, Cells):
        return field
    if field.dtype.kind == "M":
        dates = np.datetime_data(field.dtype)[0] in "YMWD"
        return _from_objects((field if dates else field.astype("datetime64[us]")).tolist())
    if field.ndim > 1 or not len(field):
        return _from_objects(field.tolist())
    kind = field.dtype.kind
    if kind == "i":  # the commonest keys that are not text
        data = np.empty(MAX_NUMBER * len(field) + SLACK, np.uint8)
        bounds = np.zeros(len(field) + 1, np.int64)
        _write_integers(np.array(field, np.int64), data, bounds)
        return Cells(data, bounds[:-1], bounds[1:], np.full(len(field), NUMBER, np.uint8))
    native = np.ascontiguousarray(field, field.dtype.newbyteorder("="))
    text = orjson.dumps(native, option=orjson.OPT_SERIALIZE_NUMPY)
    data, starts, ends = _split(text[1:-1], ord(","))
    kinds = np.full(len(field), BOOLEAN if kind == "b" else NUMBER, np.uint8)
    if kind == "f":
        # pandas makes floats of integers that have gaps, and 42 must stay the key "42".
        ends -= 2 * ((data[ends - 2] == ord(".")) & (data[ends - 1] == ord("0")))
        absent = ~np.isfinite(field)
        ends[absent], kinds[absent] = starts[absent], ABSENT
    return Cells(data, starts, ends, kinds)


def _from_numpy(array: NDArray[Any]) -> Field:
    if isinstance(array, np.ma.MaskedArray):
        return _from_list(array.tolist())
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.dtype.kind in "biufM" and array.itemsize <= 8:
        return array
    if array.dtype.kind == "U" and array.ndim == 1 and array.size and array.itemsize:
        points = np.ascontiguousarray(array).view(np.uint32)
        if points.max() < 128:
            starts = np.arange(0, len(points), array.itemsize // 4)
            return _text(
                with_room(points.astype(np.uint8)), starts, starts + np.strings.str_len(array)
            )
    return _from_list(array.tolist())


def _from_pandas(column: Any) -> Field:
    """Take one of pandas's extension arrays, which is what a Series holds."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) or type(column).__name__ == "NumpyExtensionArray":
        return _from_numpy(np.asarray(column))
    if dtype.name == "category":
        codes = column.codes.astype(np.int64)
        if len(dtype.categories) > len(codes):  # convert only those that are here
            column = column.remove_unused_categories()
            codes, dtype = column.codes.astype(np.int64), column.dtype
        cells = as_cells(as_field(dtype.categories))
        # The code of an absent value is -1, which picks the appended zero.
        return Cells(cells.data, *(np.pad(part, (0, 1))[codes] for part in cells[1:]))
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(column.__arrow_array__())
    if dtype.kind == "M":
        return _from_numpy(column.to_numpy(f"datetime64[{dtype.unit}]"))
    if dtype.kind in "biuf" and not column.isna().any():
        return _from_numpy(np.asarray(column))
    return _from_list(column.to_numpy(object, na_value=None).tolist())


def _from_polars(column: Any) -> Field:
    dtype = column.dtype
    if str(dtype.base_type()) in ("String", "Categorical", "Enum"):
        column = column.cast(str).fill_null("")
        data = np.frombuffer(column.str.join("").cast(bytes).item(), np.uint8)
        lengths = column.str.len_bytes().to_numpy().astype(np.int64)
        return _text(*Texts.from_lengths(with_room(data), lengths))
    plain = not (dtype.is_nested() or column.has_nulls() or str(dtype).endswith("128"))
    if plain or dtype.is_float() or dtype.is_temporal():
        return _from_numpy(column.to_numpy())
    return _from_list(column.to_list())


def _from_arrow(column: Any) -> Field:
    column = column.combine_chunks() if hasattr(column, "chunks") else column
    if str(column.type) in ("string", "large_string") and len(column):
        column = column.cast("large_string").fill_null("")
        _, offsets, text = column.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        data = with_room(np.frombuffer(text, np.uint8)[bounds[0] : bounds[-1]])
        return _text(data, bounds[:-1] - bounds[0], bounds[1:] - bounds[0])
    if column.null_count:
        return _from_list(column.to_pylist())
    return _from_numpy(column.to_numpy(zero_copy_only=False))


def _from_list(items: list[Any]) -> Field:
    with suppress(TypeError, UnicodeError):
        texts = _split("\0".join(items).encode(), 0)
        if texts.size == len(items):
            return _text(*texts)
    types = set(map(type, items))
    if len(types) == 1 and (dtype := _PLAIN_TYPES.get(types.pop())):
        with suppress(OverflowError):
            return np.fromiter(items, dtype, len(items))
    return _from_objects(items)


def _from_objects(items: Sequence[Any]) -> Cells:
    """The slow way, for columns of mixed types."""
    pairs = list(map(_cell, items))
    cells = text_cells(Texts.of(text for _, text in pairs))
    kinds = np.array([kind for kind, _ in pairs], np.uint8)
    return cells._replace(kinds=np.where(kinds == TEXT, cells.kinds, kinds))


def _cell(item: Any) -> tuple[int, bytes]:
    match item:
        case str():
            return TEXT, item.encode(errors="surrogatepass")
        case bytes():
            return TEXT, item
        case bool() | np.bool_():
            return BOOLEAN, b"true" if item else b"false"
        case int() if item.bit_length() > 4096:  # too long for str(), and past every limit
            return NUMBER, b"9" * 1234
        case int() | np.integer():
            return NUMBER, b"%d" % int(item)
        case float() | np.floating() if math.isnan(item):
            return ABSENT, b""
        case float() | np.floating():
            text = orjson.dumps(float(item)) if math.isfinite(item) else b"inf"
            return NUMBER, text.removesuffix(b".0")
        case list() | tuple() | np.ndarray() if getattr(item, "ndim", 1):
            return ARRAY, b"[%b]" % b",".join(_element(*_cell(part)) for part in item)
    if item is None or str(item) in ("NaT", "<NA>"):
        return ABSENT, b""
    if isinstance(item, date | np.datetime64 | Decimal | UUID):
        return TEXT, str(item).encode()
    return OBJECT, b"{}"


def _element(kind: int, text: bytes) -> bytes:
    if kind == ABSENT:
        return b"null"
    return text if kind <= NUMBER and b"," not in text else b"{}"


def _split(joined: bytes, separator: int) -> Texts:
    data = with_room(np.frombuffer(joined, np.uint8))
    data[len(joined)] = separator
    starts, ends = np.empty((2, count_of(data, 0, len(joined) + 1, separator)), np.int64)
    _find_spans(data, separator, starts, ends)
    return Texts(data, starts, ends)


@kernel
def _find_spans(data: Bytes, separator: int, starts: Ints, ends: Ints) -> None:
    start = count = 0
    for block in range(0, len(data) - BLOCK, BLOCK):
        marks = bytes_equal(data, block, separator)
        while marks and count < len(starts):
            starts[count], ends[count] = start, block + trailing_zeros(marks)
            start, count, marks = ends[count] + 1, count + 1, marks & (marks - 1)


@kernel
def _write_integers(numbers: Ints, data: Bytes, bounds: Ints) -> None:
    at = 0
    for i in range(len(numbers)):
        bounds[i + 1] = at = write_integer(numbers[i], data, at)


def _text(data: Bytes, starts: Ints, ends: Ints) -> Cells:
    return Cells(data, starts, ends, np.full(len(starts), TEXT, np.uint8))
