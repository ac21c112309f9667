"""Columns to JSON Lines and CSV."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from streamer.codecs.cells import compact, with_room
from streamer.codecs.csv.write import csv_cells
from streamer.codecs.digits import MAX_NUMBER, next_float, print_floats, write_integer
from streamer.codecs.machine import SLACK, byte_at, put_byte, put_word
from streamer.codecs.text import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    MAX_ESCAPE,
    OPEN_ARRAY,
    OPEN_OBJECT,
    append,
    word,
    write_string,
)
from streamer.columns import Bytes, Column, Floats, Ints, Json, LabelProbs, Sparse, Texts
from streamer.jit import kernel
from streamer.state.nested import Groups, Nested, Objects

_FLOAT, _INTEGER, _BOOLEAN, _TEXT, _JSON, _MEMBER, _END = range(7)
_KINDS = {"f": _FLOAT, "i": _INTEGER, "u": _INTEGER, "b": _BOOLEAN}
_TRUE, _FALSE, _NULL = map(word, ("true", "false", "null"))
_STRETCH = 4096  # lines: orjson holds the interpreter's lock while it prints their floats
_PADDING = np.zeros(SLACK, np.uint8)
_PRINTED_PADDING = len("null,")
_NO_TEXTS, _NO_FLOATS = Texts.of([]), print_floats()[0]


def encode_lines(columns: Mapping[str, Column | Nested], count: int) -> Texts:
    """Return a JSON object for each event, end to end, each with a newline after its span."""
    return _encode(columns, count, as_csv=False)


def encode_csv(columns: Mapping[str, Floats | Ints | Texts | Nested], count: int) -> Texts:
    """Return rows that a spreadsheet can open safely. A number that is not finite is left empty."""
    cells: dict[str, Column] = {
        name: column if isinstance(column, np.ndarray) else Json(csv_cells(as_texts(column)))
        for name, column in columns.items()
    }
    return _encode(cells, count, as_csv=True)


def as_texts(column: Texts | Nested) -> Texts:
    """Return text as it is, and nested values as JSON."""
    match column:
        case Objects(fields, size):
            return encode_lines(fields, size)
        case Groups():
            return _encode_groups(column)
    return column


def _encode(columns: Mapping[str, Column | Nested], count: int, as_csv: bool) -> Texts:
    shape: list[tuple[str, int | bytes]] = []
    floats: list[NDArray[Any]] = []
    integers: list[NDArray[Any]] = []
    buffers = []
    room = pooled = 0
    for name, column in columns.items():
        optional = isinstance(column, Sparse)
        if isinstance(column, Sparse) and not len(column.events):
            continue
        column = _members(name, column, count) if isinstance(column, Sparse) else _flattened(column)
        if isinstance(column, np.ndarray):
            kind = _KINDS[column.dtype.kind]
            (floats if kind == _FLOAT else integers).append(column)
            shape.append((name, kind))
        elif isinstance(column, Texts | Json):
            is_text = isinstance(column, Texts)
            data, starts, ends = compact(column.texts if isinstance(column, Json) else column)
            integers += [starts + pooled, ends + pooled] if pooled else [starts, ends]
            buffers.append(data)
            pooled += len(data)
            room += int((ends - starts).sum()) * (MAX_ESCAPE if is_text else 1)
            shape.append((name, _TEXT if is_text else _MEMBER if optional else _JSON))
        else:
            shape.append((name, orjson.dumps(column, option=orjson.OPT_SERIALIZE_NUMPY)))

    literals, steps = _plan(tuple(shape), as_csv)
    # A close bound keeps the buffer small enough for the allocator to reuse.
    numbers = len(floats) + np.count_nonzero(steps[:, 0] == _INTEGER)
    others = len(steps) - numbers
    room += count * int(steps[-1, 2] + MAX_NUMBER * numbers + len("false") * others)
    out, bounds = np.empty(room + SLACK, np.uint8), np.zeros(count + 1, np.int64)
    spans = np.array(integers, np.int64).reshape(len(integers), count)
    pool, null_length = np.concatenate([*buffers, _PADDING]), 0 if as_csv else len("null")
    for first in range(0, count, _STRETCH):
        last = min(first + _STRETCH, count)
        printed = print_floats(*(column[first:last] for column in floats))
        _write_lines(steps, literals, *printed, spans, pool, null_length, first, last, out, bounds)
    return Texts(out[: bounds[-1]], bounds[:-1], bounds[1:] - 1)


@lru_cache(maxsize=256)
def _plan(shape: tuple[tuple[str, int | bytes], ...], as_csv: bool) -> tuple[Bytes, Ints]:
    """Return a line's fixed text, and steps: a kind of value, and the span that comes before it."""
    text, steps, start = b"" if as_csv else b"{", [], 0
    for index, (name, kind) in enumerate(shape):
        if kind != _MEMBER:
            text += b"," * (index > 0) + (b"" if as_csv else orjson.dumps(name) + b":")
        if isinstance(kind, bytes):
            text += kind
        else:
            steps.append((kind, start, len(text)))
            start = len(text)
    text += b"\r\n" if as_csv else b"}\n"
    steps.append((_END, start, len(text)))
    return with_room(np.frombuffer(text, np.uint8)), np.array(steps)


def _members(name: str, column: Sparse, count: int) -> Json:
    """Write a field with its comma and name, so that other events' lines have no trace of it."""
    start = b"," + orjson.dumps(name) + b":"
    texts = Texts.of([start + orjson.dumps(value) for value in column.values.tolist()])
    lengths = np.zeros(count, np.int64)
    lengths[column.events] = texts.lengths
    return Json(Texts.from_lengths(texts.data, lengths))


def _flattened(column: Column | Nested) -> Column:
    """Write out a column that has several values for each event."""
    if isinstance(column, Groups | Objects):
        return Json(as_texts(column))
    if isinstance(column, LabelProbs):
        data, starts, ends = _encode_groups(Groups(column.probs, column.bounds, column.labels))
        return Json(Texts(data, starts, np.where(ends - starts > len("{}"), ends, starts)))
    if isinstance(column, np.ndarray) and column.ndim == 2:
        if column.shape[1] == 1:
            return column[:, 0]
        out = np.empty((MAX_NUMBER + 2) * column.size + SLACK, np.uint8)
        bounds = np.zeros(len(column) + 1, np.int64)
        rows = np.ascontiguousarray(column, np.float64)
        _write_arrays(rows, print_floats(rows)[0], out, bounds)
        return Json(Texts(out[: bounds[-1]], bounds[:-1], bounds[1:]))
    return column


def _encode_groups(groups: Groups) -> Texts:
    entries = groups.bounds
    if isinstance(groups.values, np.ndarray):
        floats, values = print_floats(groups.values[entries[0] : entries[-1]])[0], _NO_TEXTS
    else:
        floats, values = _NO_FLOATS, as_texts(groups.values)
    labels = _NO_TEXTS if groups.labels is None else compact(groups.labels)
    room = len(floats) + len(values.data) + (MAX_ESCAPE * labels.lengths + len('"":,')).sum()
    out = np.empty(room + values.size + 2 * len(groups) + SLACK, np.uint8)
    bounds = np.zeros(len(entries), np.int64)
    _write_groups(
        OPEN_ARRAY if groups.labels is None else OPEN_OBJECT,
        *labels._replace(data=with_room(labels.data)),
        *values._replace(data=with_room(values.data)),
        floats,
        entries,
        out,
        bounds,
    )
    return Texts(out[: bounds[-1]], bounds[:-1], bounds[1:])


@kernel
def _write_lines(
    steps: Ints,
    literals: Bytes,
    floats: Bytes,
    cursors: Ints,
    integers: Ints,
    pool: Bytes,
    null_length: int,
    first: int,
    last: int,
    out: Bytes,
    bounds: Ints,
) -> None:
    at, one = bounds[first], np.uint64(1)  # unsigned indices need no test of their sign
    for event in range(np.uint64(first), np.uint64(last)):
        row = column = np.uint64(0)
        for step in range(np.uint64(len(steps))):
            kind = steps[step, 0]
            at = append(literals, steps[step, 1], steps[step, 2], out, at)
            if kind == _FLOAT:
                is_null = byte_at(floats, cursors[column]) == _NULL & 0xFF
                end, cursors[column] = next_float(floats, cursors[column], out, at)
                at, column = at + null_length if is_null else end, column + one
            elif kind == _INTEGER:
                at = write_integer(integers[row, event], out, at)
                row += one
            elif kind == _BOOLEAN:
                put_word(out, at, _TRUE if integers[row, event] else _FALSE)
                at, row = at + 5 - integers[row, event], row + one
            elif kind != _END:
                start, end = integers[row, event], integers[row + one, event]
                row += one + one
                if start == end and kind != _MEMBER:
                    put_word(out, at, _NULL)
                    at += null_length
                elif kind == _TEXT:
                    at = write_string(pool, start, end, out, at)
                else:
                    at = append(pool, start, end, out, at)
        bounds[event + one] = at


@kernel
def _write_arrays(rows: Floats, floats: Bytes, out: Bytes, bounds: Ints) -> None:
    at = float_at = 0
    for event in range(len(rows)):
        width = rows.shape[1]
        while width > 0 and rows[event, width - 1] == np.inf:
            width -= 1
        for column in range(width):
            put_byte(out, at, COMMA if column else OPEN_ARRAY)
            at, float_at = next_float(floats, float_at, out, at + (width > 1))
        put_byte(out, at, CLOSE_ARRAY)
        at += width > 1
        float_at += _PRINTED_PADDING * (rows.shape[1] - width)
        bounds[event + 1] = at


@kernel
def _write_groups(
    opener: int,
    labels: Bytes,
    label_starts: Ints,
    label_ends: Ints,
    values: Bytes,
    value_starts: Ints,
    value_ends: Ints,
    floats: Bytes,
    entries: Ints,
    out: Bytes,
    bounds: Ints,
) -> None:
    """The values are JSON, or if there are none, the floats."""
    at = float_at = 0
    for group in range(len(entries) - 1):
        put_byte(out, at, opener)
        at += 1
        for entry in range(entries[group], entries[group + 1]):
            put_byte(out, at, COMMA)
            at += entry > entries[group]
            if opener == OPEN_OBJECT:
                at = write_string(labels, label_starts[entry], label_ends[entry], out, at)
                put_byte(out, at, COLON)
                at += 1
            if len(value_starts):
                at = append(values, value_starts[entry], value_ends[entry], out, at)
            else:
                at, float_at = next_float(floats, float_at, out, at)
        put_byte(out, at, CLOSE_OBJECT if opener == OPEN_OBJECT else CLOSE_ARRAY)
        at = bounds[group + 1] = at + 1
