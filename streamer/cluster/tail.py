"""Read one of the cluster's topics, outside the consumer group."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from kafka import KafkaAdminClient, TopicPartition

from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import KafkaTroubleError, explained, new_consumer
from streamer.transport.kafka.internals import Fetched
from streamer.transport.kafka.topics import TIMEOUT_MS, Topic, end_offsets

_PATIENCE = 120.0


class Tail:
    """`waiting` is called often during a read, and may raise to end it."""

    def __init__(
        self,
        settings: KafkaSettings,
        admin: KafkaAdminClient,
        topic: Topic,
        waiting: Callable[[], None],
    ) -> None:
        self._admin = admin
        self._topic = topic.name
        self._waiting = waiting
        self._consumer = new_consumer(settings, topic.size, fetch_max_wait_ms=20)

    def close(self) -> None:
        self._consumer.close(timeout_ms=1000)

    def ends(self, partitions: Iterable[int], *, settled: bool) -> dict[int, int]:
        """A read to ends that are not `settled` waits for open transactions."""
        found = end_offsets(self._admin, map(self._named, partitions), settled=settled)
        return {name.partition: end for name, end in found.items()}

    def read(
        self, offsets: Mapping[int, int], ends: Mapping[int, int]
    ) -> Iterator[tuple[int, Fetched]]:
        """Yield what is committed from these offsets on, at least as far as the ends."""
        unfinished = {self._named(n) for n, offset in offsets.items() if offset < ends[n]}
        if not unfinished:
            return
        consumer, heard = self._consumer, time.monotonic()
        with explained(f"read topic {self._topic!r}"):
            consumer.assign(list(unfinished))
            consumer.resume(*unfinished)
            for name, first in consumer.beginning_offsets(list(unfinished), TIMEOUT_MS).items():
                if first > offsets[name.partition]:  # compaction never moves a log's start
                    raise StreamerError(
                        f"the records of {self._topic}[{name.partition}] before offset {first} "
                        "were deleted, so the cluster's state is not whole\n"
                        "to start anew, choose another changelog_topic and state"
                    )
                consumer.seek(name, offsets[name.partition])
            while unfinished:
                self._waiting()
                for name, fetches in consumer.poll(200).items():
                    for fetched in fetches:
                        yield name.partition, fetched
                        if fetched.records.size:
                            heard = time.monotonic()
                    if fetches[-1].next_offset >= ends[name.partition]:
                        unfinished.remove(name)
                        consumer.pause(name)
                if time.monotonic() - heard > _PATIENCE:
                    raise KafkaTroubleError(f"topic {self._topic!r} is not being delivered")

    def _named(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)
