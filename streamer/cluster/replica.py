"""The shards that an instance owns: in RAM, over a local copy, behind the changelog."""

import logging
import math
import time
from collections.abc import Collection, Iterable, Mapping

from streamer.cluster.changelog import Change
from streamer.cluster.incidents import IncidentKeeper
from streamer.cluster.links import Links
from streamer.cluster.local_copy import LocalCopy
from streamer.columns import Texts
from streamer.config.daemon import Config, size_in_bytes
from streamer.config.models import Definition
from streamer.daemon import memory
from streamer.detect.incidents import Incident
from streamer.engine.engine import Engine
from streamer.engine.model import ShardedModel
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.query.activity import Activity

log = logging.getLogger(__name__)

_PENDING_SHARE = 1 / 12  # of the memory budget; writing makes a few copies


class Replica:
    """Restores, holds and freezes the shards that the group has given this instance."""

    def __init__(self, config: Config, links: Links, copy: LocalCopy, activity: Activity) -> None:
        self.engine = Engine()
        self.offsets: dict[int, int] = {}  # how far each owned shard has the changelog
        self.shard_count = links.layout.shards
        self._links, self._copy, self._activity = links, copy, activity
        self.incidents = IncidentKeeper(copy.reader)
        self._memory = size_in_bytes(config.memory)
        self._room = config.budget.keys
        # A model that only other instances have in their config is still learned here.
        for definition in links.ledger.definitions().values():
            self._add(definition).tune(config.models.get(definition.name, definition))

    def model(self, name: str) -> ShardedModel:
        return self.engine.models.get(name) or self._add(self._links.definition(name))

    def own(self, shards: Collection[int]) -> None:
        """Hold just these shards, as committed. Their former owners must have finished."""
        began, restored = time.monotonic(), 0
        self._release(self.offsets.keys() - shards)
        ends = self._links.changelog.ends(shards, settled=False)
        for number in set(shards) - self.offsets.keys():
            self.offsets[number] = self._copy.open_shard(number, ends[number])
            for model in self.engine.models.values():
                self._open(model, number)
        for changes, offsets in self._links.changes(self.offsets.copy(), ends):
            for change in changes:
                self._apply(change)
                restored += change.keys.size
            self.committed(changes, offsets)
            if self.is_over_budget:
                self.make_room()
        log.info(
            "holding shards %s of %d; restored %s rows in %.1f s",
            sorted(shards),
            self.shard_count,
            f"{restored:,}",
            time.monotonic() - began,
        )

    def discard(self) -> None:
        """Drop what may be ahead of the last commit. Aborting does not undo learning."""
        self._release(list(self.offsets))

    def take_news(self) -> list[Incident]:
        """Return the news of incidents that no outcome has carried yet."""
        news: list[Incident] = []
        with self.engine.lock:
            for _, _, shard in self.engine.shards():
                news += shard.ledger.news
                shard.ledger.news = []
        return news

    def freeze(self) -> list[Change]:
        """Return what the next commit must write."""
        changes = []
        with self.engine.lock:
            for (name, number), frozen in self.engine.freeze().items():
                model, (keys, rows, totals, incidents) = self.model(name), frozen.copy()
                records = self.incidents.records(name, number, incidents)
                changes.append(Change(model.definition, number, keys, rows, totals, records))
                model.shards[number].ledger.saved()  # if the commit fails, the shard is dropped
        return changes

    def committed(self, changes: Collection[Change], offsets: Mapping[int, int]) -> None:
        self.offsets |= offsets
        self._copy.add(changes, self.offsets)
        for change in changes:
            self.incidents.committed(change.shard, change.incidents)
        if self._copy.pending_bytes > self._memory * _PENDING_SHARE:
            self._copy.save(wait=False)

    def delete(self, name: str, shard: int, keys: Collection[str]) -> None:
        """Everything learned must have been committed."""
        self._copy.save(wait=True)
        self.incidents.forget(model := self.model(name), shard, keys)
        with self.engine.lock:
            model.shards[shard].delete(Texts.of(keys))

    def prune(self) -> None:
        """Have the next commit erase old incidents."""
        for model in self.engine.models.values():
            self.incidents.prune(model)

    def votes(self) -> dict[str, float]:
        """Return the latest time that each timed model's keys agree on. Any thread may ask."""
        found = {
            name: max(
                (shard.now.vote for shard in list(model.shards.values())),
                default=model.partitions.latest,
            )
            for name, model in self.engine.models.items()
        }
        return {name: vote for name, vote in found.items() if vote > -math.inf}

    @property
    def is_over_budget(self) -> bool:
        return self.engine.nbytes > self._room

    def make_room(self) -> None:
        """Everything learned must have been committed."""
        self._copy.save(wait=True)
        self.engine.saved()
        memory.evict(self.engine, self._copy.reader, self._room, self._activity)

    def _add(self, definition: Definition) -> ShardedModel:
        self._copy.define(definition)
        model = ShardedModel(definition, {})
        model.shard_count = self.shard_count
        for number in self.offsets:
            self._open(model, number)
        with self.engine.lock:
            self.engine.models = self.engine.models | {model.name: model}
        return model

    def _open(self, model: ShardedModel, number: int) -> None:
        reader = self._copy.reader
        stored = reader.totals(model.name).get(number)
        cold = reader.cold_rows(model.name) if stored else None
        with self.engine.lock:
            model.place(number, Shard(stored or Totals.new(model.family), cold))
            self.incidents.open(model, number)

    def _release(self, numbers: Iterable[int]) -> None:
        with self.engine.lock:
            for number in numbers:
                del self.offsets[number]
                self.incidents.release(number)
                for model in self.engine.models.values():
                    model.shards.pop(number, None)

    def _apply(self, change: Change) -> None:
        shard = self.model(change.model).shards[change.shard]
        with self.engine.lock:
            shard.install(change.keys, change.rows)
            if change.totals:
                shard.adopt(change.totals)
            if change.incidents:
                shard.ledger.erase({name for name, it in change.incidents.items() if not it})
                shard.ledger.install(filter(None, change.incidents.values()))
                shard.ledger.saved()
