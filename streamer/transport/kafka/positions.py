"""Where reading a partition starts, and whether its log still holds that place."""

import logging
from collections.abc import Iterable
from typing import NamedTuple

from kafka import KafkaConsumer, TopicPartition

from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.topics import TIMEOUT_MS, Topic, made_again

log = logging.getLogger(__name__)


class Position(NamedTuple):
    """Checkpoints and the ledger store it as a JSON array."""

    offset: int  # the next to read
    topic_identity: str
    # Of the last batch fetched. By it a broker can tell that its log was cut and has regrown.
    leader_epoch: int = -1


class GapError(StreamerError):
    """Kafka does not hold what it should, so going on would lose events or learn them twice."""

    def __init__(self, gap: str) -> None:
        super().__init__(
            f"{gap}\nthe state is kept; set kafka.accept_gaps: true to go on with what is there"
        )


def first_positions(
    consumer: KafkaConsumer, settings: KafkaSettings, topics: Iterable[Topic]
) -> dict[TopicPartition, Position]:
    """Return the positions that `start` means."""
    identities = {name: topic.identity for topic in topics for name in topic.partitions}
    look_up = consumer.beginning_offsets if settings.start == "earliest" else consumer.end_offsets
    with explained("find where to start reading"):
        offsets = dict(look_up(list(identities), TIMEOUT_MS))
        if settings.start not in ("earliest", "latest"):
            times = dict.fromkeys(identities, settings.start_milliseconds())
            found = consumer.offsets_for_times(times, TIMEOUT_MS)
            offsets |= {name: it.offset for name, it in found.items() if it}
    return {name: Position(offset, identities[name]) for name, offset in offsets.items()}


def within_log(
    name: TopicPartition, position: Position, first: Position, end: int, accept_gaps: bool
) -> Position:
    """Return where to go on from, in a log that now runs from `first` to `end`."""
    offset = position.offset
    if made_again(position.topic_identity, first.topic_identity):
        report_gap(f"topic {name.topic!r} was deleted and made again", accept_gaps)
        return first
    position = position._replace(topic_identity=first.topic_identity)
    if offset < first.offset:
        gap = (
            f"its log now starts at {first.offset}: {first.offset - offset} offsets are gone unread"
        )
        report_gap(f"{read_up_to(name, offset)}, but {gap}", accept_gaps)
        return first
    if offset > end:
        report_gap(f"{read_up_to(name, offset)}, but its log now ends at {end}", accept_gaps)
        return position._replace(offset=end)
    return position


def label(name: TopicPartition) -> str:
    return f"{name.topic}[{name.partition}]"


def read_up_to(name: TopicPartition, offset: int) -> str:
    return f"{label(name)} was read up to offset {offset}"


def report_gap(gap: str, accepted: bool) -> None:
    if not accepted:
        raise GapError(gap)
    log.warning("%s; going on with what is there", gap)
