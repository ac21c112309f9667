"""Before an instance joins: found the cluster if it is new, and enter what this config adds."""

import logging
import random
import time
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import KafkaAdminClient, TopicPartition

from streamer.cluster.layout import Layout
from streamer.cluster.ledger import Ledger, Progress
from streamer.cluster.seed import Seed
from streamer.cluster.tail import Tail
from streamer.cluster.transactions import TimedOutError, Transactions, transaction_timeout
from streamer.config.daemon import Config
from streamer.config.kafka import KafkaSettings
from streamer.config.models import Definition
from streamer.errors import ConfigError
from streamer.transport.kafka.clients import KafkaTroubleError, explained, new_consumer
from streamer.transport.kafka.positions import Position, first_positions
from streamer.transport.kafka.topics import Topic, await_topics
from streamer.transport.kafka.writer import destinations

log = logging.getLogger(__name__)

_ATTEMPTS = 8


class Provisioning:
    """Creates a cluster's first ledger and state, or checks a config against them."""

    def __init__(
        self,
        config: Config,
        settings: KafkaSettings,
        admin: KafkaAdminClient,
        layout: Layout,
        ledger: Ledger,
    ) -> None:
        self._config, self._settings = config, settings
        self._admin, self._layout, self._ledger = admin, layout, ledger
        self._inputs = list(await_topics(admin, settings.topics).values())

    def ensure(self, changelog: Tail) -> None:
        state = Path(self._config.state or "")
        seed_path = state if state.is_file() else None
        slowness = 1
        for attempt in range(_ATTEMPTS):
            if not self._has_work():
                break
            try:
                self._refuse_busy_group()
                self._write(changelog, seed_path, slowness)
            except KafkaTroubleError as trouble:  # as when another instance took the lock from us
                if attempt == _ATTEMPTS - 1:
                    raise
                slowness *= 2 if isinstance(trouble, TimedOutError) else 1
                time.sleep(random.uniform(0, 0.2 * 2**attempt))
        self._ledger.refresh()
        if seed_path and not self._ledger.seeded:
            log.warning("%s is not used: the cluster was founded without it", seed_path)

    def _has_work(self) -> bool:
        self._ledger.refresh()
        if not self._ledger.founded:
            return True
        if self._ledger.group_id != self._settings.group_id:
            raise ConfigError(
                f"topic {self._layout.changelog.name!r} belongs to group "
                f"{self._ledger.group_id!r}; use that group_id, or another changelog_topic"
            )
        changed = self._changed_models(self._ledger.definitions())
        return bool(changed or self._unread_topics({}) or self._ledger.outdated)

    def _refuse_busy_group(self) -> None:
        """Founding binds the cluster to its group, so this is the last moment to choose another."""
        group = self._settings.group_id
        with explained(f"look up group {group!r}"):
            members = self._admin.describe_groups([group])[group]["members"]
        self._ledger.refresh()  # they may be our own, if another instance has just founded it
        if members and not self._ledger.founded:
            raise ConfigError(
                f"group {group!r} is in use by other consumers; choose another group_id"
            )

    def _write(self, changelog: Tail, seed_path: Path | None, slowness: int) -> None:
        layout, ledger = self._layout, self._ledger
        with ExitStack() as stack:
            seed = None
            if seed_path and not ledger.founded:
                seed = stack.enter_context(closing(Seed(seed_path)))
            # All instances use this one name, which makes it a lock: the last to ask holds it.
            name = f"{layout.changelog.name}-provisioning"
            timeout = transaction_timeout(self._settings) + (seed.seconds if seed else 0)
            topics = destinations(self._admin, [layout.changelog.name, layout.ledger.name])
            transactions = Transactions(self._settings, name, topics, timeout * slowness)
            stack.callback(transactions.close)
            if not self._has_work():
                return
            if ledger.founded:  # perhaps by another instance, while we waited for the lock
                seed = None
            known = seed.definitions if seed else ledger.definitions()
            changed, positions = self._changed_models(known), seed.positions if seed else {}
            if not ledger.founded:
                self._refuse_leftovers(changelog)
                # First, so that other instances wait for this transaction rather than end it.
                ledger.found(transactions, self._settings.group_id, seeded=seed is not None)
            if ledger.outdated:
                log.info("upgrading the cluster's topics; instances of older releases will stop")
                ledger.upgrade(transactions)
            if seed:
                ledger.define(transactions, known.values())
                seed.write(transactions, layout)
            ledger.define(transactions, changed)
            positions = positions | self._starts(self._unread_topics(positions))
            ledger.move(transactions, {name: Progress(it) for name, it in positions.items()})
            transactions.commit()
        for definition in changed:
            if known and definition.name not in known:
                log.info("model %s is new, and starts at the cluster's position", definition.name)

    def _changed_models(self, known: dict[str, Definition]) -> list[Definition]:
        changed, by_folded_name = [], {name.lower(): it for name, it in known.items()}
        for definition in self._config.definitions:
            old = by_folded_name.get(definition.name.lower())
            if old and (conflicts := definition.conflicts(old)):
                raise ConfigError(
                    f"model {definition.name} was learned with other settings: "
                    f"{'; '.join(conflicts)}.\nPut them back, or use another model name; "
                    "to start anew, use another changelog_topic and state"
                )
            if not old or old.to_json() != definition.to_json():
                changed.append(definition)
        return changed

    def _unread_topics(self, seeded: dict[TopicPartition, Position]) -> list[Topic]:
        read = {partition.topic for partition in self._ledger.positions() | seeded}
        return [topic for topic in self._inputs if topic.name not in read]

    def _starts(self, topics: list[Topic]) -> dict[TopicPartition, Position]:
        with closing(new_consumer(self._settings, 1)) as consumer:
            return first_positions(consumer, self._settings, topics)

    def _refuse_leftovers(self, changelog: Tail) -> None:
        ends = changelog.ends(range(self._layout.shards), settled=False)
        if any(part.records.size for _, part in changelog.read(dict.fromkeys(ends, 0), ends)):
            raise ConfigError(
                f"topic {self._layout.changelog.name!r} holds records, but "
                f"{self._layout.ledger.name!r} does not say whose; choose another changelog_topic"
            )
