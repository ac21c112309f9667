"""One model at work: it picks its events out of a batch, and scores them in its shards."""

from typing import NamedTuple

import numpy as np

from streamer.codecs.batch import Problem, Table, Wanted
from streamer.columns import Column, Ints, Texts
from streamer.config.models import Definition
from streamer.engine.doubts import Doubts
from streamer.engine.events import Events
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.engine.tally import Tally
from streamer.forecast.inputs import Label, Observations


class Reading(NamedTuple):
    records: Ints  # where each event is in the batch
    events: Events
    skipped: Ints
    problems: list[Problem]

    def before(self, record: int) -> "Reading":
        count = int(np.searchsorted(self.records, record))
        skipped = self.skipped[self.skipped < record]
        return Reading(self.records[:count], self.events.take(slice(count)), skipped, self.problems)


class Model:
    def __init__(self, definition: Definition, shards: dict[int, Shard]) -> None:
        self.name = definition.name
        self.shards = shards
        self.tune(definition)
        # These count from the start of this process; each shard's tally is for all time.
        self.tally = Tally()
        self.skipped = 0
        self.doubts = Doubts(definition)

    def tune(self, definition: Definition) -> None:
        """Take settings that do not conflict with what has been learned."""
        self.definition, self.family = definition, definition.family
        settings = self.family.settings
        self.wanted = Wanted(
            settings.key, self.family.inputs, settings.where, definition.time, settings.needs_time
        )

    @property
    def longest_row(self) -> int:
        return max((shard.longest_row for shard in list(self.shards.values())), default=0)

    def read(self, table: Table) -> Reading:
        extract = table.extract(self.wanted)
        usable, problems = extract.usable, list(extract.problems)
        for unfit, message in self.family.screen(extract.observations):
            if (unfit := unfit & usable).any():
                problems.append(Problem(unfit, "range", message))
                usable = usable & ~unfit
        records = np.flatnonzero(usable)
        events = Events(extract.keys, extract.observations)
        if len(records) < len(usable):
            events = events.take(records)
        reading = Reading(records, events, np.flatnonzero(extract.skipped), problems)
        self.doubts.watch(table, records, len(reading.skipped), events.observations, problems)
        return reading

    def feed(self, events: Events, learn: bool, shard: int = 0) -> dict[str, Column]:
        """Return each event's prediction. One that the family refused has an `n` of REFUSED."""
        predictions = self.shards[shard].feed(self.family, *events, learn)
        self.tally.add(predictions)
        return predictions

    def warm_up(self) -> None:
        """Compile or load the family's kernels, so that the first event need not wait."""
        nothing = Texts.of([])
        labels = tuple(nothing for wanted in self.family.inputs if isinstance(wanted, Label))
        numbers = np.zeros((0, len(self.family.inputs) - len(labels)))
        observations = Observations(numbers, labels, np.zeros(0))
        Tally().add(Shard(Totals.new(self.family)).feed(self.family, nothing, observations, True))
