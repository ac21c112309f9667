"""Giving SQLite many rows as one blob, which it cuts into values itself.

Binding each value would make a Python object of it, and hold the interpreter's lock.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamer.columns import Floats, Texts

_BITS = 63  # of an SQL integer, which says where a row starts and how long each of its values is
_SIGN = np.uint64(1 << 63)


class Cut(NamedTuple):
    """The parts of a query whose rows are the given ones."""

    values: dict[str, str]  # an expression for each column, as a blob
    source: str
    bound: dict[str, Any]


def cuts(columns: Mapping[str, Texts]) -> Iterator[Cut]:
    """Yield one, or more if the lengths differ too much to fit one integer for each row."""
    lengths = {name: column.lengths for name, column in columns.items()}
    count = len(next(iter(lengths.values())))
    uneven = {name: it for name, it in lengths.items() if (it != it[0]).any()}
    widths = [int(it.max()).bit_length() for it in uneven.values()]
    if sum(widths) + int(np.sum([*uneven.values()]) + 1).bit_length() > _BITS:
        for half in np.array_split(np.arange(count), 2):
            yield from cuts({name: column.take(half) for name, column in columns.items()})
        return

    values, bound, packed = {}, dict[str, Any](), np.zeros(count, np.int64)
    for name in columns.keys() - uneven.keys():
        size = lengths[name][0]
        values[name] = f"substr(:{name}, key * {size} + 1, {size})" if size else "x''"
        bound[name] = columns[name].packed().data.tobytes()
    if uneven:  # a row's values lie end to end, and its integer says where the first one ends
        joined = _interleaved([columns[name] for name in uneven])
        bound["uneven"] = joined.data.data
        packed, start = joined.ends[:: len(uneven)] + 1, f"(value >> {sum(widths)})"
        for i, (name, width) in enumerate(zip(uneven, widths, strict=True)):
            packed = packed << width | uneven[name]
            length = f"(value >> {sum(widths[i + 1 :])} & {(1 << width) - 1})"
            values[name] = f"substr(:uneven, {start}, {length if i else f'-{length}'})"
            start += f" + {length}" * (i > 0)
    bound["packed"] = orjson.dumps(packed, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    yield Cut({name: values[name] for name in columns}, "json_each(:packed)", bound)


def is_among(keys: Texts) -> tuple[str, dict[str, Any]]:
    """Return a condition on a table's `key`, and what to bind to it."""
    [(values, source, bound)] = cuts({"keys": keys})
    return f"key IN (SELECT CAST({values['keys']} AS TEXT) FROM {source})", bound


def _interleaved(columns: Sequence[Texts]) -> Texts:
    offsets = np.cumsum([0, *(len(column.data) for column in columns[:-1])])
    starts = np.column_stack([column.starts for column in columns]) + offsets
    ends = np.column_stack([column.ends for column in columns]) + offsets
    data = np.concatenate([column.data for column in columns])
    return Texts(data, starts.ravel(), ends.ravel()).packed()


def sortable(numbers: Floats) -> Texts:
    """Return eight bytes for each, which sort as the numbers do. SQLite may misread digits."""
    bits = (numbers + 0.0).view(np.uint64)  # -0 becomes 0
    data = np.where(bits >= _SIGN, ~bits, bits | _SIGN).astype(">u8").view(np.uint8)
    return Texts.from_lengths(data, np.full(len(numbers), 8))


def as_sortable(number: float) -> bytes:
    return sortable(np.array([number], np.float64)).data.tobytes()


def from_sortable(stored: bytes) -> float:
    bits = np.frombuffer(stored, ">u8").astype(np.uint64)
    return float(np.where(bits >= _SIGN, bits ^ _SIGN, ~bits).view(np.float64)[0])
