"""Membership of the consumer group, which places the work and fences whoever has lost it."""

import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from msgspec.structs import replace

from streamer.cluster.assignment import Assignor, Terms
from streamer.cluster.layout import Layout
from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained, new_consumer
from streamer.transport.kafka.topics import Topic

_STABLE_TIMEOUT_MS = 90_000


class Membership(NamedTuple):
    """One generation's grant. Kafka checks a commit's generation, but not whose partitions it has.

    So the two are only ever taken together, from one rebalance.
    """

    generation: Any  # with the member's id, as a commit presents it
    partitions: list[TopicPartition]
    terms: Terms


class Group:
    """Polling never rebalances. The owner sees `must_join`, commits its work, and then joins."""

    def __init__(
        self, settings: KafkaSettings, admin: KafkaAdminClient, layout: Layout, partitions: int
    ) -> None:
        self._name, self._admin = settings.group_id, admin
        self._assignor = Assignor(f"streamer-{layout.changelog.name}", self._note_grant)
        self.consumer = new_consumer(
            settings,
            partitions,
            group_id=settings.group_id,
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=15_000,
            heartbeat_interval_ms=1000,
        )
        self._coordinator = internals.Coordinator(self.consumer)
        self.consumer.subscribe([*settings.topics, layout.repartition.name])
        self._granted: Membership | None = None
        self._confirmed: Membership | None = None

    def close(self) -> None:
        self.consumer.close(timeout_ms=2000)

    @property
    def membership(self) -> Membership:
        assert self._confirmed is not None
        return self._confirmed

    @property
    def must_join(self) -> bool:
        return self._confirmed is None or self._coordinator.must_join()

    def resign(self) -> None:
        self._confirmed = None

    def keep_alive(self) -> None:
        self._coordinator.keep_alive()

    def ask_for(self, models: Iterable[str], topics: Mapping[str, Topic]) -> None:
        """Say what the next join asks. Topics that have grown make one necessary."""
        old = self._assignor.subscription
        sizes = {name: topic.size for name, topic in topics.items()}
        self._assignor.subscription = replace(old, models=frozenset(models), sizes=sizes)
        if sizes != old.sizes:
            self._confirmed = None

    def join(self) -> bool:
        """Return False if the rebalance needs another call. Each takes a second or so."""
        self._confirmed = None
        with explained(f"join group {self._name!r}"):
            try:
                if not self._coordinator.join(timeout=1.0):
                    return False
            except errors.InconsistentGroupProtocolError:
                raise ConfigError(
                    f"group {self._name!r} is in use by other consumers, and this cluster is "
                    "bound to it\nstop them, or start anew with another group_id, "
                    "changelog_topic and state"
                ) from None
        granted, self._granted, asked = self._granted, None, self._assignor.subscription
        if granted and granted.terms.answers != asked:
            self._assignor.subscription = replace(asked, attempt=asked.attempt + 1)
        elif granted and self.holds(granted):
            self._confirmed = granted
            return True
        time.sleep(0.1)
        return False

    def holds(self, membership: Membership) -> bool:
        """Ask the coordinator whether exactly these partitions are this member's."""
        if membership.generation.generation_id < 0:  # expelled; Kafka would not fence its commits
            return False
        with explained(f"look up group {self._name!r}"):
            members = self._admin.describe_groups([self._name])[self._name]["members"]
        assignments = {member["member_id"]: member["member_assignment"] for member in members}
        if not (assignment := assignments.get(membership.generation.member_id)):
            return False
        topics = assignment["assigned_partitions"]
        held = sorted((it["topic"], number) for it in topics for number in it["partitions"])
        return held == membership.partitions

    def outwait_former_owners(self) -> dict[TopicPartition, str]:
        """Return once no earlier transaction over our partitions can still come to commit.

        Kafka answers only when none has offsets pending, and refuses offsets from former owners.
        The answer is the note that each partition's last commit left with its offset.
        """
        with explained(f"read the offsets of group {self._name!r}"):
            found = self._coordinator.stable_offsets(self.membership.partitions, _STABLE_TIMEOUT_MS)
        return {name: offset.metadata or "" for name, offset in found.items()}

    def _note_grant(self, partitions: list[TopicPartition], terms: Terms) -> None:
        """Called on the network's thread, before it can hear of any later generation."""
        self._granted = Membership(self.consumer.group_metadata(), partitions, terms)
