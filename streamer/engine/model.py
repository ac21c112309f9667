"""One model at work: it picks its events out of a batch, and scores them in its shards."""

import math
import time

import numpy as np

from streamer.codecs.batch import Table
from streamer.columns import Column, Floats, Ints, Texts
from streamer.config.models import Definition
from streamer.detect import budget
from streamer.detect.explain import Shares
from streamer.engine.events import Events
from streamer.engine.incidents import shares_of, update_incidents
from streamer.engine.keys import tags_of
from streamer.engine.maintenance import paused
from streamer.engine.mismatch import MismatchCheck
from streamer.engine.reading import Reading, Selector
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.engine.tally import Tally
from streamer.engine.windowing import Windowing
from streamer.forecast.inputs import Label, Observations
from streamer.forecast.verdicts import INTERNAL
from streamer.time.now import Poll, Tags
from streamer.time.partitions import Backlog, PartitionTimes

_NO_VOTES = np.zeros(0, np.uint32), np.zeros(0)
_ROW_BYTES = 16  # for each float of a row that is read from disk


class ShardedModel:
    """A definition with its state: one shard, or one for each partition that this instance owns."""

    def __init__(self, definition: Definition, shards: dict[int, Shard]) -> None:
        self.name = definition.name
        self.shards = shards
        self.shard_count = 1  # in all instances, which share `false_incidents`
        self.tune(definition)
        # These count from the start of this process; each shard's tally is for all time.
        self.tally = Tally()
        self.skipped = 0
        self.incidents_opened = self.pages_ended = 0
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
        self.windowing = Windowing(definition) if self.family.settings.every else None
        for number, shard in self.shards.items():
            self.place(number, shard)

    def place(self, number: int, shard: Shard) -> None:
        """Make a shard this model's, under its present settings."""
        shard.ledger.notify, shard.ledger.next_lapse = self.definition.paging.notify, -math.inf
        self.shards[number] = shard

    @property
    def longest_row(self) -> int:
        return max((shard.longest_row for shard in list(self.shards.values())), default=0)

    @property
    def now(self) -> float:
        """That of its furthest shard, or -inf."""
        return max((shard.now.time for shard in list(self.shards.values())), default=-math.inf)

    @property
    def key_count(self) -> int:
        return sum(shard.totals.key_count for shard in list(self.shards.values()))

    def is_live(self, machine_time: float) -> bool:
        """Whether it is near enough to the machine's clock to page."""
        if (now := self.now) == -math.inf:
            return not (self.definition.time or self.family.settings.needs_time)
        return self.definition.is_live(now, machine_time)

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
        slowest, own = self.partitions.advance(
            *heard, time.time(), self.family.fading.tolerance, bool(self.windowing)
        )
        if self.windowing:
            keys, seen = reading.events
            events = Events(keys, seen._replace(fronts=own[reading.records]))
            reading = reading._replace(events=events)
        return reading._replace(slowest=slowest)

    def hear(
        self,
        slowest: float,
        shard: int = 0,
        votes: tuple[Tags, Floats] = _NO_VOTES,
        agreed: float = -math.inf,
    ) -> None:
        """Move a shard's now by records that it does not learn, or just by a later `slowest`.

        Windows also go by the time `agreed` on elsewhere, as all its own keys may have stopped.
        """
        own = self.shards[shard]
        before = own.now.time, own.now.vote
        if self.windowing:
            own.now.state[Poll.vote] = max(own.now.vote, agreed)
        own.now.advance(*votes, time.time(), slowest, self.family.fading.tolerance)
        own.changed |= (own.now.time, own.now.vote) != before

    def stamp(self, reading: Reading, learn: bool, shard: int = 0) -> Events:
        """Return the events, each told what time it is. Now moves only if they are learned."""
        (keys, observations), own = reading.events, self.shards[shard]
        timeless = own.now.time == -math.inf and np.isnan(reading.times).all()
        if observations.arrived < math.inf and (timeless or observations.nows is not None):
            return reading.events  # they have been told
        arrived, tolerance, limits = time.time(), self.family.fading.tolerance, None
        if timeless:
            return Events(keys, observations._replace(arrived=arrived))
        if learn:
            tags, times = tags_of(reading.keys), np.ascontiguousarray(reading.times)
            windowed = self.windowing is not None  # each key's own clock is then the stage's affair
            nows = own.now.advance(
                tags, times, arrived, reading.slowest, tolerance, windowed, windowed
            )
            nows, own.changed = nows[reading.records], True
            if windowed and np.min(reading.slowest, initial=math.inf) < math.inf:
                limits = np.broadcast_to(reading.slowest, len(times))[reading.records]
        else:
            nows = np.full(keys.size, own.now.time)
        return Events(keys, observations._replace(nows=nows, arrived=arrived, limits=limits))

    def feed(self, events: Events, learn: bool, shard: int = 0) -> dict[str, Column]:
        """Return each event's prediction. One that the family refused has an `n` of REFUSED."""
        own, (keys, seen) = self.shards[shard], events
        if self.definition.counter:  # the journal keeps the readings
            seen = seen._replace(numbers=seen.numbers.copy(), cumulative=True)
        if learn:
            paces, nows = np.empty(keys.size), seen.times if seen.nows is None else seen.nows
            budget.count_all(own.ledger.budget, seen.times, nows, seen.arrived, paces)
            seen = seen._replace(paces=paces)
        predictions = self._observe(own, own.bring(keys), Events(keys, seen), learn, None)
        return {name: it for name, it in predictions.items() if name not in INTERNAL}

    def collect(self, events: Events, shard: int = 0) -> Floats:
        """Add events to their windows, and return what `Windowing.add` does."""
        assert self.windowing is not None
        shares = shares_of(self.family, events.observations, {})
        return self.windowing.add(self.shards[shard], events, shares)

    def close_windows(
        self, shard: int, arrived: float, allowance: float
    ) -> tuple[Events, dict[str, Column], Ints] | None:
        """Learn some windows that are due. Return them, their predictions, and which have lines."""
        own, windowing = self.shards[shard], self.windowing
        most_keys = 1 + int(min(allowance, 1e12) / (_ROW_BYTES * max(own.longest_row, 1)))
        if not (windowing and (step := windowing.close(own, shard, most_keys))):
            return None
        events = Events(step.events.keys, step.events.observations._replace(arrived=arrived))
        predictions = self._observe(own, step.slots, events, True, step.shares)
        windowing.finish(own, step)
        public = {name: it for name, it in predictions.items() if name not in INTERNAL}
        return events, *windowing.lines(step, public, np.asarray(predictions["away"]))

    def _observe(
        self, shard: Shard, slots: Ints, events: Events, learn: bool, shares: Shares | None
    ) -> dict[str, Column]:
        (keys, seen), settings, before = events, self.family.settings, shard.tally.totals.copy()
        if seen.paces is not None:
            seen.paces[:] *= self.shard_count / settings.false_incidents
        if settings.maintenance:
            seen = seen._replace(paused=paused(self.family, keys, seen))
        predictions = shard.feed(self.family, slots, seen, learn)
        if learn:
            self.tally.totals += shard.tally.totals - before
            update_incidents(self.definition, shard, slots, seen, predictions, shares)
        else:
            self.tally.add(predictions)
        return predictions

    def warm_up(self) -> dict[str, Column]:
        """Predict no events, so that the first need not wait for the family's kernels."""
        nothing = Texts.of([])
        labels = tuple(nothing for wanted in self.family.inputs if isinstance(wanted, Label))
        numbers = np.zeros((0, len(self.family.inputs) - len(labels)))
        events = Events(nothing, Observations(numbers, labels, np.zeros(0), np.zeros(0)))
        model = ShardedModel.new(self.definition)
        predictions = model.feed(events, learn=True)
        if not model.windowing:
            return predictions
        model.collect(events._replace(observations=events.observations._replace(labels=(nothing,))))
        model.windowing.warm_up(model.shards[0])
        return {"window": nothing, "events": np.zeros(0, np.int64), **predictions}
