"""Send columns of records, with a bound on what is not yet acknowledged."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, errors

from streamer.columns import Ints, Texts
from streamer.errors import StreamerError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.decode import HEADER_BYTES
from streamer.transport.kafka.encode import encode, group, partitions_of
from streamer.transport.kafka.topics import await_topics, topic_config

_BATCH_BYTES = 1_000_000
# A partition has one batch in flight. Waiting early makes the next batches larger, not later.
_PENDING_WRITES = 4


class Destination(NamedTuple):
    partitions: int
    batch_bytes: int


def destinations(admin: KafkaAdminClient, names: Iterable[str | None]) -> dict[str, Destination]:
    found = {}
    for name, topic in await_topics(admin, [name for name in names if name]).items():
        limit = int(topic_config(admin, name).get("max.message.bytes", _BATCH_BYTES))
        found[name] = Destination(topic.size, min(limit, _BATCH_BYTES) - HEADER_BYTES)
    return found


def nulls(count: int) -> Texts:
    return Texts.from_lengths(np.empty(0, np.uint8), np.zeros(count, np.int64))


class Writer:
    """After one failure every call fails, so nothing can be built on records that were lost."""

    def __init__(self, producer: KafkaProducer, topics: Mapping[str, Destination]) -> None:
        self.ends: dict[TopicPartition, int] = {}  # after the last acknowledged record
        self._producer = producer
        self._topics = topics
        self._space = np.empty(_BATCH_BYTES, np.uint8)
        self._pending: deque[tuple[str, list[Any]]] = deque()
        self._patience = producer.config["delivery_timeout_ms"] / 1000 + 5
        for topic in topics:
            with explained(f"find topic {topic!r}"):
                producer.partitions_for(topic)

    def write(self, topic: str, keys: Texts, values: Texts, partitions: Ints | None = None) -> None:
        """Send records, by default to their keys' partitions. An empty key or value is null."""
        if not keys.size:
            return
        count, batch_bytes = self._topics[topic]
        if partitions is None:
            partitions = partitions_of(keys, count)
        with explained(f"write to topic {topic!r}"):
            futures = [
                internals.send_batch(self._producer, TopicPartition(topic, partition), *batch)
                for partition, which in group(partitions, count)
                for batch in encode(keys, values, which, self._space[:batch_bytes])
            ]
        internals.wake_sender(self._producer)
        self._pending.append((topic, futures))
        self._wait(_PENDING_WRITES)

    def flush(self) -> None:
        """Wait for every batch. The producer's own flush, and its commit, pass over failures."""
        self._wait(0)

    def _wait(self, allowed: int) -> None:
        while len(self._pending) > allowed:
            topic, futures = self._pending[0]
            with explained(f"write to topic {topic!r}"):
                try:
                    for future in futures:
                        last = future.get(self._patience)
                        self.ends[last.topic_partition] = last.offset + 1
                except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                    raise StreamerError(
                        f"a record is too large for topic {topic!r}; raise its max.message.bytes"
                    ) from None
            self._pending.popleft()
