"""A cluster's three topics of its own, which it creates and checks."""

import logging
import time
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from kafka import KafkaAdminClient, errors

from streamer.config.kafka import KafkaSettings
from streamer.errors import ConfigError, StreamerError
from streamer.transport.kafka import internals
from streamer.transport.kafka.clients import explained
from streamer.transport.kafka.topics import (
    MissingTopicError,
    Topic,
    await_topics,
    describe,
    made_again,
    topic_config,
)

log = logging.getLogger(__name__)

_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_COMPACTED = {"cleanup.policy": "compact"}
_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# For the changelog, the repartition topic and the ledger. Without these, data is lost.
_REQUIRED = (_COMPACTED, _KEPT, _COMPACTED)
# These save space and time, and a managed service may refuse any of them. The weightiest is first.
_LARGE_RECORDS, _SMALL_SEGMENTS = {"max.message.bytes": 8 << 20}, {"segment.bytes": 64 << 20}
_TOMBSTONES = {"max.compaction.lag.ms": _DAY_MS, "delete.retention.ms": 7 * _DAY_MS}
_PREFERRED = (
    _LARGE_RECORDS | _TOMBSTONES | _SMALL_SEGMENTS,
    _LARGE_RECORDS | _SMALL_SEGMENTS,
    _LARGE_RECORDS | {"segment.ms": 10 * _MINUTE_MS},
)
_REFUSALS = (
    errors.PolicyViolationError,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
)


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

    def made_again(self, identity: str) -> bool:
        """Whether the topics are others than those that had this `identity`."""
        return any(map(made_again, identity.split(), self.identity.split()))


def topic_names(settings: KafkaSettings) -> list[str]:
    return [f"{settings.changelog_topic}{suffix}" for suffix in ("", "-repartition", "-ledger")]


def find_layout(admin: KafkaAdminClient, settings: KafkaSettings) -> Layout:
    names = topic_names(settings)
    found = await_topics(admin, names)
    return Layout(*(found[name] for name in names))


def ensure_layout(
    admin: KafkaAdminClient, settings: KafkaSettings, input_sizes: list[int]
) -> Layout:
    if not internals.groups_fence_transactions(admin):
        raise ConfigError(
            "a cluster needs the transactions of Kafka 2.5 or later, which these brokers (or "
            "api_version in kafka.client) lack; without changelog_topic, one instance runs"
        )
    names = topic_names(settings)
    _create(admin, names[0], settings.shards or max(input_sizes), _REQUIRED[0], _PREFERRED[0])
    shards = await_topics(admin, names[:1])[names[0]].size  # another instance may have been first
    _create(admin, names[1], shards, _REQUIRED[1], _PREFERRED[1])
    _create(admin, names[2], 1, _REQUIRED[2], _PREFERRED[2])
    layout = find_layout(admin, settings)
    if settings.shards not in (None, shards):
        raise ConfigError(
            f"kafka.shards is {settings.shards}, but topic {names[0]!r} has {shards} partitions; "
            "the number cannot change under a cluster, so remove the setting"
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


def _create(
    admin: KafkaAdminClient,
    name: str,
    size: int,
    required: dict[str, str],
    preferred: dict[str, int],
) -> None:
    """Ask for ever fewer preferred settings: no two services word a refusal alike."""
    with suppress(MissingTopicError):
        describe(admin, [name])
        return
    counts = range(len(preferred), -1, -1)
    for chosen in (it for count in counts for it in combinations(preferred, count)):
        configs = required | {key: str(preferred[key]) for key in chosen}
        with explained(f"create topic {name!r}"):
            asked = {name: {"num_partitions": size, "configs": configs}}
            (answer,) = admin.create_topics(asked, raise_errors=False)["topics"]
            error = errors.for_code(answer["error_code"])
            if error in _REFUSALS:
                continue
            if error is errors.NoError:
                log.info("created topic %s with %d partitions", name, size)
                if refused := [key for key in preferred if key not in chosen]:
                    log.warning("the brokers keep their own %s for %s", ", ".join(refused), name)
            elif error is not errors.TopicAlreadyExistsError:
                raise error(answer["error_message"])
            return
    settings = ", ".join(f"{key}={value}" for key, value in required.items())
    raise ConfigError(
        f"the brokers refuse to create topic {name!r}: {answer['error_message']}\n"
        f"have it created with {size} partitions and {settings}"
    )
