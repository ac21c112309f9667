"""Membership of the consumer group, which places the work and fences whoever has lost it."""

from typing import Any

from kafka import TopicPartition, errors
from kafka.coordinator.assignors.range import RangePartitionAssignor

from streamer.cluster.layout import Layout
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained, new_consumer

_STABLE_TIMEOUT_MS = 90_000


class Group:
    """Polling never rebalances. The owner sees `must_join`, commits its work, and then joins."""

    def __init__(self, settings: KafkaSettings, layout: Layout, partitions: int) -> None:
        # Range assignment keeps partition n of equal topics together. Under a name of this
        # cluster's own, it also has Kafka refuse a group that mixes in other consumers.
        assignor = RangePartitionAssignor()
        assignor.name = f"streamer-{layout.changelog.name}"
        self.consumer = new_consumer(
            settings,
            partitions,
            group_id=settings.group_id,
            partition_assignment_strategy=[assignor],
            session_timeout_ms=15_000,
            heartbeat_interval_ms=1000,
            metadata_max_age_ms=10_000,
        )
        self._coordinator = internals.Coordinator(self.consumer)
        topics = [*settings.topics, layout.repartition.name]
        self.consumer.subscribe(topics)
        with explained("look up topics"):  # or, as the group's leader, it would assign nothing
            for topic in topics:
                self.consumer.partitions_for_topic(topic)
        self._name = settings.group_id
        self.membership: Any = None  # as of the last join
        self.partitions: list[TopicPartition] = []

    def close(self) -> None:
        self.consumer.close(timeout_ms=2000)

    @property
    def must_join(self) -> bool:
        return self._coordinator.must_join()

    def keep_alive(self) -> None:
        self._coordinator.keep_alive()

    def join(self) -> bool:
        """Return False if the rebalance needs more than a second, and so another call."""
        with explained(f"join group {self._name!r}"):
            try:
                if not self._coordinator.join(timeout_ms=1000):
                    return False
            except errors.InconsistentGroupProtocolError:
                raise ConfigError(
                    f"group {self._name!r} is in use by other consumers, and this cluster is "
                    "bound to it\nstop them, or start anew with another group_id, "
                    "changelog_topic and state"
                ) from None
        membership = self.consumer.group_metadata()
        if membership.generation_id < 0:  # expelled since; Kafka would not fence such a commit
            return False
        self.membership = membership
        self.partitions = sorted(self.consumer.assignment())
        return True

    def outwait_former_owners(self) -> None:
        """Return once no earlier transaction over our partitions can still come to commit.

        Kafka answers only when none has offsets pending, and refuses offsets from former owners.
        """
        with explained(f"read the offsets of group {self._name!r}"):
            self._coordinator.stable_offsets(self.partitions, _STABLE_TIMEOUT_MS)
