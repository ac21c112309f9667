"""One model at work: it picks its events out of a batch, and scores them in its shards."""

import math
import time

import numpy as np

from streamer.codecs.batch import Table
from streamer.columns import Column, Floats, Texts
from streamer.config.models import Definition
from streamer.engine.events import Events
from streamer.engine.keys import tags_of
from streamer.engine.mismatch import MismatchCheck
from streamer.engine.reading import Reading, Selector
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.engine.tally import Tally
from streamer.forecast.inputs import Label, Observations
from streamer.time.now import Tags
from streamer.time.partitions import Backlog, PartitionTimes

_NO_VOTES = np.zeros(0, np.uint32), np.zeros(0)


class ShardedModel:
    """A definition with its state: one shard, or one for each partition that this instance owns."""

    def __init__(self, definition: Definition, shards: dict[int, Shard]) -> None:
        self.name = definition.name
        self.shards = shards
        self.tune(definition)
        # These count from the start of this process; each shard's tally is for all time.
        self.tally = Tally()
        self.skipped = 0
        self.partitions = PartitionTimes()
        self.mismatch = MismatchCheck(definition)

    @staticmethod
    def new(definition: Definition) -> "ShardedModel":
        return ShardedModel(definition, {0: Shard(Totals.new(definition.family))})

    def tune(self, definition: Definition) -> None:
        """Take settings that do not conflict with what has been learned."""
        self.definition, self.family = definition, definition.family
        self.selector = Selector(definition)
        self.wanted = self.selector.wanted

    @property
    def longest_row(self) -> int:
        return max((shard.longest_row for shard in list(self.shards.values())), default=0)

    def read(self, table: Table) -> Reading:
        reading = self.selector.read(table)
        observations, skipped = reading.events.observations, len(reading.skipped)
        self.mismatch.watch(table, reading.records, skipped, observations, reading.problems)
        return reading

    def pace(self, reading: Reading, backlog: Backlog) -> Reading:
        """Note how far each partition has come, and have now wait for the slowest."""
        if np.isnan(reading.times).all():
            return reading._replace(slowest=-math.inf)
        heard = backlog.cut(0, len(reading.times)), tags_of(reading.keys), reading.times
        slowest = self.partitions.advance(*heard, time.time(), self.family.fading.tolerance)
        return reading._replace(slowest=slowest)

    def hear(self, slowest: float, shard: int = 0, votes: tuple[Tags, Floats] = _NO_VOTES) -> None:
        """Move a shard's now by records that it does not learn, or just by a later `slowest`."""
        own = self.shards[shard]
        before = own.now.time
        own.now.advance(*votes, time.time(), slowest, self.family.fading.tolerance)
        own.changed |= own.now.time != before

    def stamp(self, reading: Reading, learn: bool, shard: int = 0) -> Events:
        """Return the events, each told what time it is. Now moves only if they are learned."""
        (keys, observations), own = reading.events, self.shards[shard]
        timeless = own.now.time == -math.inf and np.isnan(reading.times).all()
        if timeless or observations.nows is not None:
            return reading.events
        arrived, tolerance = time.time(), self.family.fading.tolerance
        if learn:
            tags, times = tags_of(reading.keys), np.ascontiguousarray(reading.times)
            nows = own.now.advance(tags, times, arrived, reading.slowest, tolerance)
            nows, own.changed = nows[reading.records], True
        else:
            nows = np.full(keys.size, own.now.time)
        return Events(keys, observations._replace(nows=nows, arrived=arrived))

    def feed(self, events: Events, learn: bool, shard: int = 0) -> dict[str, Column]:
        """Return each event's prediction. One that the family refused has an `n` of REFUSED."""
        lifetime = self.shards[shard].tally.totals
        before = lifetime.copy()
        keys, observations = events
        if self.definition.counter:  # the journal keeps the readings
            rises = observations.numbers.copy()
            observations = observations._replace(numbers=rises, cumulative=True)
        predictions = self.shards[shard].feed(self.family, keys, observations, learn)
        if learn:
            self.tally.totals += lifetime - before
        else:
            self.tally.add(predictions)
        return predictions

    def warm_up(self) -> dict[str, Column]:
        """Predict no events, so that the first need not wait for the family's kernels."""
        nothing = Texts.of([])
        labels = tuple(nothing for wanted in self.family.inputs if isinstance(wanted, Label))
        numbers = np.zeros((0, len(self.family.inputs) - len(labels)))
        events = Events(nothing, Observations(numbers, labels, np.zeros(0)))
        return ShardedModel.new(self.definition).feed(events, learn=False)
