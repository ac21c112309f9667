"""Send each event to its key's shard, and learn those that arrive for ours."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamer.cluster.blocks import Parcel
from streamer.cluster.replica import Replica
from streamer.codecs.batch import Batch
from streamer.codecs.spelling import Spelling
from streamer.codecs.table import CellTable
from streamer.columns import Ints, take
from streamer.config.daemon import Config
from streamer.config.kafka import KafkaSettings
from streamer.daemon.batching import pieces
from streamer.engine.engine import Outcome
from streamer.engine.model import Model
from streamer.engine.reading import Reading
from streamer.engine.render import origin_of
from streamer.errors import ConfigError
from streamer.transport.kafka.encode import group, partitions_of
from streamer.transport.kafka.reader import Taken
from streamer.transport.kafka.tables import RecordDecoder
from streamer.transport.kafka.writer import nulls


class Routed(NamedTuple):
    outcome: Outcome  # what was learned here, and what was rejected
    parcels: list[tuple[Parcel, Ints]]  # the other events, with the shard of each
    stop: Outcome | None  # why a strict run ends, and must read its last handled record again


class Router:
    """A key's shard is always its murmur2 partition, so a key can never have two posteriors."""

    def __init__(self, config: Config, settings: KafkaSettings, replica: Replica) -> None:
        self._config, self._replica, self._shards = config, replica, replica.shard_count
        self._allowance = config.budget.batch
        self._direct = settings.partitioned_by_key
        self._decoder = RecordDecoder(settings, config)
        self._spelling = Spelling.of(config)
        self._models: frozenset[str] = frozenset()

    def feed_models(self, names: frozenset[str]) -> None:
        """Read the input for these models, whether or not this instance's config has them."""
        if names != self._models:
            models = [self._replica.model(name) for name in sorted(names)]
            self._decoder.want({it.name: it.wanted for it in models}, self._config.keep)
            for model in models:
                model.warm_up()
            self._models = names

    def decode(self, taken: Taken) -> Iterator[Batch]:
        """Yield input records in pieces that fit in memory, here or where they are routed to."""
        batch = Batch(*self._decoder.decode(taken), models=self._models)
        return pieces(batch, self._replica.engine.models.values(), lambda: self._allowance)

    def route(self, batch: Batch) -> Routed:
        """Handle input records. With `strict`, only those before the first rejected one."""
        config = self._config
        parcels = []

        def place(model: Model, reading: Reading) -> Iterator[tuple[int, Reading]]:
            records, events = reading.records, reading.events
            shards = partitions_of(events.keys, self._shards)
            stays = self._stays(shards, np.asarray(batch.place["partition"])[records])
            for shard, which in group(shards[stays], self._shards):
                yield shard, reading.take(stays[which])
            if len(stays) < len(records):
                leaves = np.delete(np.arange(len(records)), stays)
                if model.family.settings.expire_after:
                    raise _misplaced(model.name, batch, records[leaves[0]])
                origin = origin_of(batch, config.time, config.keep)
                origin = {field: take(column, records[leaves]) for field, column in origin.items()}
                parcels.append((Parcel(model.name, events.take(leaves), origin), shards[leaves]))

        outcome = self._replica.engine.process(batch, strict=config.strict, route=place)
        if config.strict and outcome.rejections:
            return Routed(replace(outcome, rejections=[]), parcels, outcome)
        return Routed(outcome, parcels, None)

    def receive(self, shard: int, parcel: Parcel) -> Outcome:
        """Learn routed events. Their records stayed behind; the place holds all that is copied."""
        size, name = parcel.size, self._replica.model(parcel.model).name
        batch = Batch(
            CellTable(nulls(size), np.zeros(size, np.uint8), {}, self._spelling, list),
            parcel.origin,
        )
        scored, rejections = self._replica.engine.feed(
            name, batch, Reading.of(parcel.events), learn=True, shard=shard
        )
        return Outcome(batch, size, [scored] if scored else [], rejections, {})

    def _stays(self, shards: Ints, partitions: Ints) -> Ints:
        """Events from one partition for one key always go the same way, which keeps their order."""
        if not self._direct:
            return np.zeros(0, np.int64)
        owned = np.zeros(self._shards, np.bool_)
        owned[list(self._replica.offsets)] = True
        return np.flatnonzero((shards == partitions) & owned[shards])


def _misplaced(model: str, batch: Batch, record: int) -> ConfigError:
    partition, offset = (np.asarray(batch.place[it])[record] for it in ("partition", "offset"))
    return ConfigError(
        f"model {model} has expire_after, so its events cannot be routed, but the one at partition "
        f"{partition}, offset {offset} is not in its key's partition\n"
        "the state is kept; remove expire_after to go on"
    )
