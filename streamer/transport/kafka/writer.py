"""Send columns of records, with a bound on what is not yet acknowledged."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xxhash
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition, errors

from streamer.columns import Ints, Texts
from streamer.errors import StreamerError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.decode import HEADER_BYTES
from streamer.transport.kafka.encode import encode, group, partitions_of
from streamer.transport.kafka.positions import GapError, label
from streamer.transport.kafka.topics import await_topics, topic_config

_BATCH_BYTES = 1_000_000
# A partition has one batch in flight. Waiting early makes the next batches larger, not later.
_PENDING_PER_PARTITION = 8
_PENDING_BYTES = 16 << 20
# A shard's lines go to one partition, so it takes several shards' to fill a request.
_TRANSACTION_DEPTH = 2
_HELD_BYTES = 4 << 20


class Destination(NamedTuple):
    """What a writer must know of a topic."""

    partitions: int
    batch_bytes: int
    limit_known: bool = True


class _Batch(NamedTuple):
    partition: TopicPartition
    size: int
    records: Any
    future: Any


def destinations(admin: KafkaAdminClient, names: Iterable[str | None]) -> dict[str, Destination]:
    found = {}
    for name, topic in await_topics(admin, [name for name in names if name]).items():
        limit = topic_config(admin, name).get("max.message.bytes")
        batch_bytes = min(int(limit or _BATCH_BYTES), _BATCH_BYTES) - HEADER_BYTES
        found[name] = Destination(topic.size, batch_bytes, limit is not None)
    return found


def nulls(count: int) -> Texts:
    return Texts.from_lengths(np.empty(0, np.uint8), np.zeros(count, np.int64))


def dead_letter_keys(lines: Texts) -> Texts:
    """A compacted topic refuses null keys. With a digest, it drops only a letter's repeats."""
    return Texts.of(map(xxhash.xxh3_128_hexdigest, lines.to_bytes()))


class TopicWriter:
    """After one failure every `flush` fails, so nothing can be built on records that were lost."""

    def __init__(self, producer: KafkaProducer, topics: Mapping[str, Destination]) -> None:
        self.ends: dict[TopicPartition, int] = {}  # after the last acknowledged record
        self.written_bytes = 0
        # Offsets that these logs are known to have reached. A write below one shows a loss.
        self.floors: dict[TopicPartition, int] = {}
        self._producer = producer
        self._topics = topics
        self._space = np.empty(_BATCH_BYTES, np.uint8)
        self._held: list[_Batch] = []
        self._held_bytes = 0
        self._pending: deque[_Batch] = deque()
        self._pending_in: Counter[TopicPartition] = Counter()
        self._pending_bytes = 0
        self._depth = _TRANSACTION_DEPTH if producer.config["transactional_id"] else 1
        self._patience = producer.config["delivery_timeout_ms"] / 1000 + 5
        for topic in topics:
            with explained(f"find topic {topic!r}"):
                producer.partitions_for(topic)

    def write(self, topic: str, keys: Texts, values: Texts, partitions: Ints | None = None) -> None:
        """Add records, by default for their keys' partitions. An empty key or value is null.

        They may wait for `send`: each request, and each partition that a transaction gains, costs
        the same however much goes with it.
        """
        if not keys.size:
            return
        count, batch_bytes, _ = self._topics[topic]
        if partitions is None:
            with explained(f"find topic {topic!r}"):  # it may have grown
                count = max(count, len(self._producer.partitions_for(topic)))
            partitions = partitions_of(keys, count)
        for partition, which in group(partitions, count):
            name = TopicPartition(topic, partition)
            for records, body in encode(keys, values, which, self._space[:batch_bytes]):
                made = internals.new_batch(self._producer, name, records, body)
                self._held.append(_Batch(name, len(body), *made))
                self._held_bytes += len(body)
                self.written_bytes += len(body)
        if self._held_bytes > _HELD_BYTES:
            self.send()

    def send(self) -> None:
        if not self._held:
            return
        with explained(f"write to topic {self._held[0].partition.topic!r}"):
            internals.send_batches(self._producer, (batch.records for batch in self._held))
        self._pending += self._held
        self._pending_in.update(batch.partition for batch in self._held)
        self._pending_bytes += self._held_bytes
        self._held, self._held_bytes = [], 0
        for name in self._pending_in:
            while (
                self._pending_in[name] > _PENDING_PER_PARTITION * self._depth
                or self._pending_bytes > _PENDING_BYTES * self._depth
            ):
                self._await_oldest()

    def flush(self) -> None:
        """Wait for every batch. The producer's own flush, and its commit, pass over failures."""
        self.send()
        while self._pending:
            self._await_oldest()

    def _excess(self, batch: _Batch) -> int:
        return max(0, batch.size - self._topics[batch.partition.topic].batch_bytes)

    def _await_oldest(self) -> None:
        name, size, batch, future = self._pending[0]
        with explained(f"write to topic {name.topic!r}"):
            try:
                self.ends[name] = future.get(self._patience).offset + 1
            except (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError):
                # In a transaction, one batch's refusal is given to all that are waiting.
                topic = max(self._pending, key=self._excess).partition.topic
                raise StreamerError(
                    f"a record is too large for topic {topic!r}; raise its max.message.bytes"
                    if self._topics[topic].limit_known
                    else f"a batch is too large for topic {topic!r}, whose max.message.bytes "
                    "streamer may not see; grant this Kafka user DescribeConfigs on it"
                ) from None
        if name in self.floors:
            if (start := self.ends[name] - batch.record_count) < self.floors[name]:
                raise GapError(f"the brokers have lost {label(name)} from offset {start} on")
            self.floors[name] = self.ends[name]
        self._pending.popleft()
        self._pending_in[name] -= 1
        self._pending_bytes -= size
