"""What the brokers say about topics, and where reading them starts."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError, suggest
from streamer.transport.kafka.clients import explained

log = logging.getLogger(__name__)

TIMEOUT_MS = 30_000


class Topic(NamedTuple):
    name: str
    identity: str  # differs once the topic is deleted and made again
    size: int

    @property
    def partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, number) for number in range(self.size)]


class Position(NamedTuple):
    offset: int  # the next to read
    topic_identity: str


class MissingTopicError(StreamerError):
    pass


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
            if error is not errors.NoError:
                raise error(name)
            topics[name] = Topic(name, str(found["topic_id"]), len(found["partitions"]))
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


def first_offsets(
    consumer: KafkaConsumer, settings: KafkaSettings, partitions: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """Return the offsets that `start` means."""
    with explained("find where to start reading"):
        if settings.start == "earliest":
            return dict(consumer.beginning_offsets(partitions, TIMEOUT_MS))
        offsets = dict(consumer.end_offsets(partitions, TIMEOUT_MS))
        if settings.start != "latest":
            times = dict.fromkeys(partitions, settings.start_milliseconds())
            found = consumer.offsets_for_times(times, TIMEOUT_MS)
            offsets |= {partition: it.offset for partition, it in found.items() if it}
        return offsets


def resume_offsets(
    consumer: KafkaConsumer,
    topics: Mapping[str, Topic],
    positions: Mapping[TopicPartition, Position],
    accept_gaps: bool,
) -> dict[TopicPartition, int]:
    """Return where to go on from, having checked that the logs still hold these positions."""
    with explained("find where to go on reading"):
        firsts = consumer.beginning_offsets(list(positions), TIMEOUT_MS)
        ends = consumer.end_offsets(list(positions), TIMEOUT_MS)
    offsets = {}
    for partition, (offset, identity) in positions.items():
        first, name = firsts[partition], f"{partition.topic}[{partition.partition}]"
        if identity != topics[partition.topic].identity:
            report_gap(f"topic {partition.topic!r} was deleted and made again", accept_gaps)
            offset = first
        elif offset < first:
            report_gap(
                f"{name} was read up to offset {offset}, but its log now starts at {first}: "
                f"{first - offset} offsets are gone unread",
                accept_gaps,
            )
            offset = first
        elif offset > ends[partition]:
            report_gap(
                f"{name} was read up to offset {offset}, but its log now ends at {ends[partition]}",
                accept_gaps,
            )
            offset = ends[partition]
        offsets[partition] = offset
    return offsets


def report_gap(gap: str, accepted: bool) -> None:
    if not accepted:
        raise StreamerError(
            f"{gap}\nthe state is kept; set kafka.accept_gaps: true to go on with what is there"
        )
    log.warning("%s; going on with what is there", gap)
