"""Events that a model can learn, and their encoding for the journal and for repartitioning."""

from typing import NamedTuple

import msgspec
import numpy as np

from streamer.columns import Selection, Texts
from streamer.forecast.inputs import Observations


class Events(NamedTuple):
    keys: Texts
    observations: Observations

    def take(self, which: Selection) -> "Events":
        return Events(self.keys.take(which), self.observations.take(which))


class PackedEvents(msgspec.Struct, array_like=True):
    """Events as msgpack stores them. Arrays are little-endian."""

    texts: list[tuple[memoryview, memoryview]]  # keys, then labels: (uint32 lengths, bytes)
    width: int
    numbers: memoryview
    times: memoryview | None

    @staticmethod
    def of(events: Events) -> "PackedEvents":
        numbers, labels, times = events.observations
        columns = (column.packed() for column in (events.keys, *labels))
        return PackedEvents(
            [(column.lengths.astype("<u4").data, column.data.data) for column in columns],
            numbers.shape[1],
            numbers.astype("<f8", copy=False).ravel().data,
            None if np.isnan(times).all() else np.ascontiguousarray(times, "<f8").data,
        )

    def unpack(self) -> Events:
        keys, *labels = (
            Texts.from_lengths(
                np.frombuffer(data, np.uint8).copy(), np.frombuffer(lengths, "<u4").astype(np.int64)
            )
            for lengths, data in self.texts
        )
        numbers = np.frombuffer(self.numbers, "<f8").reshape(keys.size, self.width).copy()
        if self.times is None:
            times = np.full(keys.size, np.nan)
        else:
            times = np.frombuffer(self.times, "<f8").copy()
        return Events(keys, Observations(numbers, tuple(labels), times))
