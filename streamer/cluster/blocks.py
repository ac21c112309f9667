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
    """Frame-of-reference coding: neighbours such as offsets and times differ by little."""

    values: memoryview  # little-endian and unsigned, each to be added to `least`
    least: int = 0
    width: int = 8


class _Strings(msgspec.Struct, array_like=True, tag=1):
    lengths: memoryview  # little-endian uint32
    data: memoryview
    is_json: bool


_Packed: TypeAlias = str | _Integers | _Strings


class _Block(msgspec.Struct, array_like=True, tag=0):
    model: str
    events: PackedEvents
    origin: dict[str, _Packed]
    partitions: frozenset[str] = frozenset()
    records: _Strings | None = None
    # The bits of floats: the events' times and fronts, which `events` then lacks, and `slowest`.
    clocks: tuple[_Integers | None, _Integers | None, _Integers | None] = (None, None, None)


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
    keys, seen = parcel.events
    events = PackedEvents.of(Events(keys, seen._replace(times=seen.times[:0], fronts=None)))
    times = None if np.isnan(seen.times).all() else seen.times
    clocks = _pack_times(times), _pack_times(seen.fronts), _pack_times(parcel.slowest)
    records = None if parcel.records is None else _pack_texts(parcel.records)
    block = msgspec.msgpack.encode(
        _Block(parcel.model, events, origin, parcel.partitions, records, clocks)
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
        times, fronts, slowest = map(_unpack_times, block.clocks)
        keys, seen = block.events.unpack()
        seen = seen._replace(times=seen.times if times is None else times, fronts=fronts)
        records = None if block.records is None else _unpack_texts(block.records)
        return Parcel(block.model, Events(keys, seen), origin, slowest, block.partitions, records)
    except (msgspec.DecodeError, ValueError, TypeError):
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
    return _pack_integers(np.asarray(column, np.int64))


def _unpack_column(packed: _Packed) -> Column:
    if isinstance(packed, str):
        return packed
    if isinstance(packed, _Integers):
        return _unpack_integers(packed)
    return Json(_unpack_texts(packed)) if packed.is_json else _unpack_texts(packed)


def _pack_integers(values: Ints) -> _Integers:
    least = int(values.min())
    width = np.min_scalar_type(int(values.max()) - least).itemsize
    return _Integers((values - least).astype(f"<u{width}").data, least, width)


def _unpack_integers(packed: _Integers) -> Ints:
    values = np.frombuffer(packed.values, f"<u{packed.width}").astype(np.int64)
    values += packed.least
    return values


def _pack_times(times: Floats | None) -> _Integers | None:
    return None if times is None else _pack_integers(times.view(np.int64))


def _unpack_times(packed: _Integers | None) -> Floats | None:
    return None if packed is None else _unpack_integers(packed).view(np.float64)


def _pack_texts(texts: Texts, is_json: bool = False) -> _Strings:
    texts = texts.packed()
    return _Strings(texts.lengths.astype("<u4").data, texts.data.data, is_json)


def _unpack_texts(packed: _Strings) -> Texts:
    lengths = np.frombuffer(packed.lengths, "<u4").astype(np.int64)
    return Texts.from_lengths(np.frombuffer(packed.data, np.uint8).copy(), lengths)
