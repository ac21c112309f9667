"""Records of the repartition topic. Each is msgpack, and holds many events of one model."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np

from streamer.columns import Column, Floats, Ints, Json, Texts, take
from streamer.engine.events import Events, PackedEvents
from streamer.errors import StreamerError

_LARGEST_BLOCK = 900_000  # unless it is a single event


class Parcel(NamedTuple):
    """Events of one model, with the fields that their predictions copy."""

    model: str
    events: Events
    origin: Mapping[str, Column]
    # At each event, the time of the slowest of the sender's `partitions` that had unread records.
    slowest: Floats | None = None
    partitions: frozenset[str] = frozenset()
    records: Texts | None = None  # of the events that may be late, for their dead letters

    @property
    def size(self) -> int:
        return self.events.keys.size

    def take(self, which: Ints) -> "Parcel":
        origin = {name: take(column, which) for name, column in self.origin.items()}
        slowest = None if self.slowest is None else self.slowest[which]
        records = None if self.records is None else self.records.take(which)
        return Parcel(
            self.model, self.events.take(which), origin, slowest, self.partitions, records
        )


class _Integers(msgspec.Struct, array_like=True, tag=0):
    values: memoryview  # little-endian int64


class _Strings(msgspec.Struct, array_like=True, tag=1):
    lengths: memoryview  # little-endian uint32
    data: memoryview
    is_json: bool


_Packed: TypeAlias = str | _Integers | _Strings


class _Block(msgspec.Struct, array_like=True, tag=0):
    model: str
    events: PackedEvents
    origin: dict[str, _Packed]
    slowest: memoryview | None = None  # little-endian float64
    partitions: frozenset[str] = frozenset()
    records: _Strings | None = None


class Forget(msgspec.Struct, array_like=True, tag=1):
    """Asks a shard's owner to delete keys."""

    model: str
    keys: list[str]


class Votes(msgspec.Struct, array_like=True, tag=2):
    """The keys that a sender heard last, and their times, which have a say in every shard's now."""

    model: str
    tags: list[int]
    times: list[float]
    agreed: float = -math.inf  # the latest time of a partition that has three keys or more


_decode = msgspec.msgpack.Decoder(_Block | Forget | Votes).decode


def pack(parcel: Parcel) -> Iterator[bytes]:
    origin = {name: _pack_column(column) for name, column in parcel.origin.items()}
    events = PackedEvents.of(parcel.events)
    slowest = None if parcel.slowest is None else parcel.slowest.astype("<f8", copy=False).data
    records = None if parcel.records is None else _pack_texts(parcel.records)
    block = msgspec.msgpack.encode(
        _Block(parcel.model, events, origin, slowest, parcel.partitions, records)
    )
    pieces = min(parcel.size, len(block) // _LARGEST_BLOCK + 1)
    if pieces <= 1:
        yield block
        return
    for which in np.array_split(np.arange(parcel.size), pieces):
        yield from pack(parcel.take(which))


def unpack(value: bytes | memoryview) -> Parcel | Forget | Votes:
    try:
        block: _Block | Forget | Votes = _decode(value)
        if isinstance(block, Forget | Votes):
            return block
        origin = {name: _unpack_column(column) for name, column in block.origin.items()}
        slowest = None if block.slowest is None else np.frombuffer(block.slowest, "<f8")
        records = None if block.records is None else _unpack_texts(block.records)
        return Parcel(
            block.model, block.events.unpack(), origin, slowest, block.partitions, records
        )
    except (msgspec.DecodeError, ValueError):
        raise StreamerError(
            "the repartition topic holds a record that this streamer did not write; "
            "the topic must be streamer's alone"
        ) from None


def _pack_column(column: Column) -> _Packed:
    if isinstance(column, str):
        return column
    if isinstance(column, Json):
        return _pack_texts(column.texts, is_json=True)
    if isinstance(column, Texts):
        return _pack_texts(column)
    return _Integers(np.ascontiguousarray(column, "<i8").data)


def _unpack_column(packed: _Packed) -> Column:
    if isinstance(packed, str):
        return packed
    if isinstance(packed, _Integers):
        return np.frombuffer(packed.values, "<i8").copy()
    return Json(_unpack_texts(packed)) if packed.is_json else _unpack_texts(packed)


def _pack_texts(texts: Texts, is_json: bool = False) -> _Strings:
    texts = texts.packed()
    return _Strings(texts.lengths.astype("<u4").data, texts.data.data, is_json)


def _unpack_texts(packed: _Strings) -> Texts:
    lengths = np.frombuffer(packed.lengths, "<u4").astype(np.int64)
    return Texts.from_lengths(np.frombuffer(packed.data, np.uint8).copy(), lengths)
