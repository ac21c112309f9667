"""A cluster's three topics of its own, which it creates and checks."""

import logging
import time
from contextlib import suppress
from typing import NamedTuple

from kafka import KafkaAdminClient, errors

from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError, StreamerError
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.topics import (
    MissingTopicError,
    Topic,
    await_topics,
    describe,
    topic_config,
)

log = logging.getLogger(__name__)

_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_COMPACTED: dict[str, object] = {"cleanup.policy": "compact"}
_KEPT: dict[str, object] = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
}
# For the changelog, the repartition topic and the ledger. Without the first of each, data is lost.
_REQUIRED = (_COMPACTED, _KEPT, _COMPACTED)
_PREFERRED: tuple[dict[str, object], ...] = (
    {
        "segment.bytes": 64 << 20,
        "max.compaction.lag.ms": _DAY_MS,
        "delete.retention.ms": 7 * _DAY_MS,
    },
    {"segment.bytes": 64 << 20},
    {"segment.ms": 10 * _MINUTE_MS},
)
_LARGEST_RECORD = 8 << 20


class Layout(NamedTuple):
    """Shard n is partition n of both the changelog and the repartition topic."""

    changelog: Topic  # each key's latest row
    repartition: Topic  # events on their way to their key's shard
    ledger: Topic  # the models' definitions, and how far every partition has been read

    @property
    def shards(self) -> int:
        return self.changelog.size

    @property
    def identity(self) -> str:
        return f"{self.changelog.identity} {self.repartition.identity}"


def topic_names(settings: KafkaSettings) -> list[str]:
    return [f"{settings.changelog_topic}{suffix}" for suffix in ("", "-repartition", "-ledger")]


def find_layout(admin: KafkaAdminClient, settings: KafkaSettings) -> Layout:
    names = topic_names(settings)
    found = await_topics(admin, names)
    return Layout(*(found[name] for name in names))


def ensure_layout(
    admin: KafkaAdminClient, settings: KafkaSettings, input_sizes: list[int]
) -> Layout:
    names = topic_names(settings)
    _create(admin, names[0], settings.shards or max(input_sizes), _REQUIRED[0] | _PREFERRED[0])
    shards = await_topics(admin, names[:1])[names[0]].size  # another instance may have been first
    _create(admin, names[1], shards, _REQUIRED[1] | _PREFERRED[1])
    _create(admin, names[2], 1, _REQUIRED[2] | _PREFERRED[2])
    layout = find_layout(admin, settings)
    if settings.shards not in (None, shards):
        raise ConfigError(
            f"kafka.shards is {settings.shards}, but topic {names[0]!r} has {shards} partitions; "
            "the number cannot change under a cluster, so remove the setting"
        )
    if settings.partitioned_by_key and set(input_sizes) != {shards}:
        raise ConfigError(
            f"partitioned_by_key needs {shards} partitions in every input topic, one for each "
            "shard; remove the setting, and events are routed to their shards"
        )
    for topic, size, required in zip(layout, (shards, shards, 1), _REQUIRED, strict=True):
        if topic.size != size:
            raise ConfigError(f"topic {topic.name!r} has {topic.size} partitions, not {size}")
        actual = _await_config(admin, topic.name)
        for name, value in required.items():
            if actual.get(name, value) != value:
                raise ConfigError(
                    f"topic {topic.name!r} has {name}={actual[name]}, which would lose state; "
                    f"set it to {value}"
                )
    return layout


def tombstone_seconds(admin: KafkaAdminClient, layout: Layout) -> float:
    """Return for how long the changelog is sure to show that a key was deleted."""
    config = topic_config(admin, layout.changelog.name)
    return int(config.get("delete.retention.ms", _DAY_MS)) / 1000


def _await_config(admin: KafkaAdminClient, name: str) -> dict[str, str]:
    """A topic made a moment ago shows no settings, just as one does whose settings are barred."""
    for _ in range(10):
        if config := topic_config(admin, name):
            return config
        time.sleep(0.2)
    raise StreamerError(
        f"cannot check that topic {name!r} keeps its records; "
        "grant this Kafka user DescribeConfigs on it"
    )


def _create(admin: KafkaAdminClient, name: str, size: int, config: dict[str, object]) -> None:
    with suppress(MissingTopicError):
        describe(admin, [name])
        return
    texts = {key: str(value) for key, value in config.items()}
    texts["max.message.bytes"] = str(_LARGEST_RECORD)
    with explained(f"create topic {name!r}"), suppress(errors.TopicAlreadyExistsError):
        admin.create_topics({name: {"num_partitions": size, "configs": texts}})
        log.info("created topic %s with %d partitions", name, size)
