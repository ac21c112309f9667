"""A thread for the single instance's slow errands, which must not hold up reading."""

import logging
from collections.abc import Mapping
from threading import Event, Lock, Thread

from kafka import KafkaAdminClient, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import OffsetSpec

from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from streamer.transport.kafka.topics import MissingTopicError, Topic, describe

log = logging.getLogger(__name__)

INTERVAL = 5.0


class Watch:
    """Keeps `topics` and `ends` current, reports outages, and shows offsets to lag tools."""

    def __init__(
        self, admin: KafkaAdminClient, settings: KafkaSettings, topics: dict[str, Topic]
    ) -> None:
        self.topics = topics
        self.ends: dict[TopicPartition, int] = {}
        self._admin = admin
        self._group = settings.group_id
        self._offsets: Mapping[TopicPartition, int] = {}
        self._published: Mapping[TopicPartition, int] = {}
        self._trouble: str | None = None
        self._looking = Lock()  # so that an older answer never replaces a newer one
        self._closing = Event()
        self._thread = Thread(target=self._run, name="kafka-watch", daemon=True)
        self._thread.start()

    def publish(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._offsets = offsets

    def look_at_topics(self) -> dict[str, Topic]:
        with self._looking:
            self.topics = describe(self._admin, self.topics)
            return self.topics

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    def _run(self) -> None:
        while not self._closing.is_set():
            self._closing.wait(INTERVAL)
            try:
                self._report(self._look())
            except MissingTopicError as error:
                self._report(str(error))
            except (StreamerError, errors.KafkaError):
                self._report("Kafka does not answer; waiting for it")
        self._admin.close()

    def _look(self) -> str | None:
        topics = self.look_at_topics().values()
        latest = {name: OffsetSpec.LATEST for topic in topics for name in topic.partitions}
        found = self._admin.list_partition_offsets(latest, "read_committed", timeout_ms=5000)
        self.ends = {partition: end.offset for partition, end in found.items()}
        if (offsets := self._offsets) == self._published:
            return None
        commits = {name: OffsetAndMetadata(offset, "", -1) for name, offset in offsets.items()}
        try:
            outcomes = set(self._admin.alter_group_offsets(self._group, commits).values())
        except errors.BrokerResponseError as error:
            outcomes = {type(error)}
        if refusals := outcomes - {errors.NoError}:
            if all(issubclass(refusal, errors.RetriableError) for refusal in refusals):
                return None
            return (
                f"group {self._group!r} refused our offsets ({refusals.pop().__name__}), which "
                "only lag tools need; is another consumer using this group_id?"
            )
        self._published = offsets
        return None

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("%s", trouble)
        elif self._trouble and not trouble:
            log.info("Kafka is in order again")
        self._trouble = trouble
