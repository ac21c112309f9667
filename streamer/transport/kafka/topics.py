"""What the brokers say about topics."""

import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from streamer.errors import StreamerError, suggest
from streamer.transport.kafka.clients import explained

TIMEOUT_MS = 30_000
NO_ID = str(None)  # the identity of every topic on brokers before 2.8


class Topic(NamedTuple):
    """A topic's name, id and number of partitions."""

    name: str
    identity: str  # differs once the topic is deleted and made again
    size: int

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


def made_again(identity: str, now: str) -> bool:
    """An upgrade of the brokers gives an id to a topic that had none."""
    return identity != now and NO_ID not in (identity, now)


class MissingTopicError(StreamerError):
    """The brokers know of no such topic."""


def describe(admin: KafkaAdminClient, names: Iterable[str]) -> dict[str, Topic]:
    topics = {}
    with explained("look up topics"):
        for found in admin.describe_topics(list(names)):
            name, error = found["name"], errors.for_code(found["error_code"])
            if error is errors.UnknownTopicOrPartitionError:
                others = [other for other in admin.list_topics() if not other.startswith("__")]
                hint = suggest(name, others)
                hint = f", or {hint}" if hint.endswith("?") else ""
                raise MissingTopicError(f"Kafka has no topic {name!r}; create it{hint}")
            if error is errors.TopicAuthorizationFailedError:
                raise StreamerError(
                    f"this Kafka user may not see topic {name!r}; check the name, or grant "
                    "Read on input topics, Write on output topics, and both on a cluster's own"
                )
            if error is not errors.NoError:
                raise error(name)
            topics[name] = Topic(name, str(found.get("topic_id")), len(found["partitions"]))
    return topics


def await_topics(admin: KafkaAdminClient, names: Collection[str]) -> dict[str, Topic]:
    """Describe topics, allowing for one that was made a moment ago."""
    for _ in range(5):
        with suppress(MissingTopicError):
            return describe(admin, names)
        time.sleep(0.2)
    return describe(admin, names)


def topic_config(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """Return a topic's settings, or none if this user may not see them."""
    with explained(f"read the settings of topic {name!r}"), suppress(errors.AuthorizationError):
        found = admin.describe_configs([ConfigResource("TOPIC", name)], config_filter="all")
        return {key: entry["value"] for key, entry in found["topic"][name].items()}
    return {}


def end_offsets(
    admin: KafkaAdminClient, partitions: Iterable[TopicPartition], *, settled: bool
) -> dict[TopicPartition, int]:
    """The `settled` end of a partition is where its first open transaction begins."""
    isolation = "read_committed" if settled else "read_uncommitted"
    with explained("find the ends of topics"):
        latest = dict.fromkeys(partitions, OffsetSpec.LATEST)
        found = admin.list_partition_offsets(latest, isolation, timeout_ms=5000)
    return {partition: end.offset for partition, end in found.items()}
