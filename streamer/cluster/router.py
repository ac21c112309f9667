"""Send each event to its key's shard, and learn those that arrive for ours."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streamer.cluster.blocks import Parcel, Votes
from streamer.cluster.headway import NO_TIMES
from streamer.cluster.intake import Arrival
from streamer.cluster.pacing import Pacing
from streamer.cluster.replica import Replica
from streamer.codecs.batch import Batch
from streamer.codecs.derive import Formulas
from streamer.codecs.spelling import Spelling
from streamer.codecs.table import CellTable
from streamer.columns import Bools, Floats, Ints, Texts, take
from streamer.config.daemon import Config
from streamer.config.kafka import KafkaSettings
from streamer.daemon.batching import pieces
from streamer.engine.engine import Outcome
from streamer.engine.model import ShardedModel
from streamer.engine.reading import Reading
from streamer.engine.render import LONGEST_KEPT, origin_of
from streamer.errors import ConfigError
from streamer.migrations import format_1
from streamer.time.partitions import Backlog, PartitionTimes
from streamer.transport.kafka.encode import group, partitions_of
from streamer.transport.kafka.reader import Taken
from streamer.transport.kafka.tables import RecordDecoder
from streamer.transport.kafka.writer import nulls


class Routed(NamedTuple):
    """What became of one batch of input."""

    outcome: Outcome  # what was learned here, and what was rejected
    parcels: list[tuple[Parcel, Ints]]  # the other events, with the shard of each
    stop: Outcome | None  # why a strict run ends, and must read its last handled record again


class Router:
    """A key's shard is always its murmur2 partition, so a key can never have two posteriors."""

    def __init__(self, config: Config, settings: KafkaSettings, replica: Replica) -> None:
        self._config, self._replica, self._shards = config, replica, replica.shard_count
        self._allowance = config.budget.batch
        self._settings, self._decoder = settings, RecordDecoder(settings, config)
        self._spelling = Spelling.of(config)
        self._models: frozenset[str] = frozenset()

    def begin(self, names: frozenset[str], pacing: Pacing) -> None:
        """Start on a share, for these models, whether or not this instance's config has them."""
        models, self._pacing = [self._replica.model(name) for name in sorted(names)], pacing
        self._owned = np.isin(np.arange(self._shards), list(self._replica.offsets))
        self._scattered: set[str] = set()  # models with an event outside its shard's partition
        for model in models:
            model.partitions = PartitionTimes()
        if names != self._models:
            settings = structs.replace(self._config, fields=_fields_for(self._config, models))
            self._decoder = RecordDecoder(self._settings, settings)
            self._decoder.want({it.name: it.wanted for it in models}, self._config.keep)
            for model in models:
                model.warm_up()
            self._models = names

    def decode(self, taken: Taken, backlog: Backlog) -> Arrival:
        """Decode as many input records as fit in memory at once. It needs no state."""
        if not taken.records.size:
            return Arrival(taken, backlog)
        batches = (
            Batch(table, place, models=self._models, backlog=backlog.cut(start, end))
            for start, end, table, place in self._decoder.parts(taken)
        )
        first, times = next(batches), NO_TIMES
        for model in map(self._replica.model, self._models):
            for _, wanted in model.selector.parts:
                extract = first.table.extract(wanted)  # which the table keeps
                times = extract.observations.times if model.windowing else times
        is_decoded = first.table.raw.size == taken.records.size
        return Arrival(taken, backlog, chain([first], batches), is_decoded, times)

    def pieces(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield them in pieces that fit in memory, here or where they are routed to."""
        for batch in batches:
            yield from pieces(batch, self._replica.engine.models.values(), lambda: self._allowance)

    def route(self, batch: Batch) -> Routed:
        """Handle input records. With `strict`, only those before the first rejected one."""
        parcels: list[tuple[Parcel, Ints]] = []
        strict, place = self._config.strict, partial(self._place, batch, parcels)
        outcome = self._replica.engine.process(batch, strict=strict, route=place)
        if strict and outcome.rejections:
            return Routed(replace(outcome, rejections=[]), parcels, outcome)
        return Routed(outcome, parcels, None)

    def receive(self, shard: int, parcel: Parcel) -> Outcome:
        """Learn routed events. Few come with their records; the place holds all that is copied."""
        size, name = parcel.size, self._replica.model(parcel.model).name
        raw = nulls(size) if parcel.records is None else parcel.records
        batch = Batch(
            CellTable(raw, np.zeros(size, np.uint8), {}, self._spelling, list),
            parcel.origin,
        )
        reading, engine = Reading.of(parcel.events), self._replica.engine
        if parcel.slowest is not None:
            others = self._pacing.slowest(name, shard, parcel.partitions)
            reading = reading._replace(slowest=np.minimum(parcel.slowest, others))
        elif np.isnan(reading.times).all():
            reading = reading._replace(slowest=-math.inf)
        else:  # an instance of format 1 routed it
            now = engine.models[name].shards[shard].now
            reading = Reading.of(format_1.stamp(now, parcel.events))
        scored, rejections = engine.feed(name, batch, reading, True, shard)
        return Outcome(batch, size, [scored] if scored else [], rejections, {})

    def hear(self, shard: int, votes: Votes) -> None:
        model = self._replica.model(votes.model)
        ballot = np.array(votes.tags, np.uint32), np.array(votes.times)
        with self._replica.engine.lock:
            model.hear(self._pacing.slowest(model.name, shard), shard, ballot, votes.agreed)

    def _place(
        self,
        batch: Batch,
        parcels: list[tuple[Parcel, Ints]],
        model: ShardedModel,
        reading: Reading,
    ) -> Iterator[tuple[int, Reading]]:
        """Yield the events that are learned at once, and add the others to `parcels`."""
        assert batch.backlog is not None
        records, (names, origins, _) = reading.records, batch.backlog
        partitions = np.asarray(batch.place["partition"])[: len(reading.times)]
        shards = partitions_of(reading.events.keys, self._shards)
        is_home = shards == partitions[records]
        staying: dict[int, Ints] = {}
        leaves: Ints | slice = slice(None)
        if direct := self._is_direct(model.name, is_home):
            stays = is_home & self._owned[shards]
            leaves, here = np.flatnonzero(~stays), np.flatnonzero(stays)
            staying = {shard: here[which] for shard, which in group(shards[here], self._shards)}
        leaving = records[leaves]
        slowest = reading.slowest if isinstance(reading.slowest, np.ndarray) else None
        if slowest is None:  # no record has a time
            yield from ((shard, reading.take(which)) for shard, which in staying.items())
        else:
            # With nothing unread we vouch for no later time than we have heard, since a shard may
            # have heard later ones by then.
            slowest = np.minimum(slowest, model.partitions.latest)
            read, routing = origins[: len(slowest)], origins[leaving]
            heard = (compress(names, np.bincount(it)) for it in (read, routing))
            self._pacing.note(model.name, *heard)
            if direct:
                unrouted = frozenset(names) - self._pacing.routing[model.name]
                yield from self._timed(model, reading, slowest, partitions, staying, unrouted)
        if len(leaving):
            origin = batch.place  # a window's line copies nothing from its events
            if not model.windowing:
                origin = origin_of(batch, self._config.time, self._config.keep)
            origin = {field: take(column, leaving) for field, column in origin.items()}
            parcel = Parcel(model.name, reading.events.take(leaves), origin)
            if slowest is not None:
                parcel = parcel._replace(slowest=slowest[leaving], partitions=frozenset(names))
                if model.windowing:
                    late = _if_late(model, parcel, batch.table.raw, leaving)
                    parcel = parcel._replace(records=late)
            parcels.append((parcel, shards[leaves]))

    def _timed(
        self,
        model: ShardedModel,
        reading: Reading,
        slowest: Floats,
        partitions: Ints,
        staying: Mapping[int, Ints],
        direct: frozenset[str],
    ) -> Iterator[tuple[int, Reading]]:
        """A shard hears the time of every record in its own partition, even if it learns none.

        `direct` names our partitions that have routed nothing. Any other may have events under way.
        """
        ranks = np.empty(len(partitions), np.int64)  # of each record among its partition's
        for shard, own in group(partitions, int(partitions.max()) + 1):
            if shard in self._replica.offsets:
                others = self._pacing.slowest(model.name, shard, direct)
                part, ranks[own] = reading.take(staying.get(shard, own[:0])), np.arange(len(own))
                heard = part._replace(
                    records=ranks[part.records],
                    keys=reading.keys.take(own),
                    times=reading.times[own],
                    slowest=np.minimum(slowest[own], others),
                )
                yield shard, part._replace(events=model.stamp(heard, True, shard))
                model.hear(min(slowest[-1], others), shard)

    def _is_direct(self, model: str, is_home: Bools) -> bool:
        """Whether events that are in their shard's partition are learned without being routed.

        Those would overtake their key's events from other partitions, so by default the first
        sign of such events ends it. That keeps each partition's order; the reverse would not.
        """
        if self._settings.partitioned_by_key is not None:
            return self._settings.partitioned_by_key
        if not is_home.all():
            self._scattered.add(model)
        return model not in self._scattered


def _if_late(model: ShardedModel, parcel: Parcel, raw: Texts, which: Ints) -> Texts | None:
    """Keep the records of events that their shards may find late. Only a shard can be sure."""
    assert parcel.slowest is not None
    # Half of the lateness, since another instance's shards may be a little further on.
    times = parcel.events.observations.times + model.family.settings.allowed_lateness / 2
    if not (late := times < np.maximum(parcel.slowest, model.now)).any():
        return None
    records = raw.take(which)
    ends = np.minimum(records.ends, records.starts + LONGEST_KEPT)
    return records._replace(ends=np.where(late, ends, records.starts))


def _fields_for(config: Config, models: list[ShardedModel]) -> dict[str, str]:
    """Return the derived fields, with those of the models that only other instances have."""
    fields = dict(config.fields)
    for model in models:
        fields |= model.definition.fields
    for model in models:
        if Formulas(fields).behind(model.wanted.fields) != model.definition.fields:
            raise ConfigError(
                f"model {model.name} reads a field that another instance derives differently\n"
                "give the new field a name of its own, or stop all instances before changing it"
            )
    return fields
