"""Run models over a sample in memory, and keep each event's scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streamer.codecs.batch import Table
from streamer.columns import Bools, Floats, Ints
from streamer.config.models import Definition
from streamer.engine.doubts import Doubts
from streamer.engine.keys import KeyTable
from streamer.engine.model import Model
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.families.loop import REFUSED
from streamer.transport.base import Source


class Scores(NamedTuple):
    """One way of predicting, with an entry for each event that it used."""

    records: Ints  # the event's place in the sample
    n: Ints
    log_prob: Floats
    p_value: Floats
    alert: Bools


class Seen(NamedTuple):
    """Those same events, as plug-in estimates need them."""

    slots: Ints
    numbers: Floats  # the first two numeric inputs; NaN where there are fewer
    times: Floats


@dataclass
class Run:
    model: Model
    rejected: int = 0
    complaint: str = ""  # why the first rejected record was
    _keys: KeyTable = field(default_factory=KeyTable)
    _parts: list[tuple[Scores, Seen]] = field(default_factory=list)

    @property
    def events(self) -> int:
        return sum(len(scores.n) for scores, _ in self._parts)

    @property
    def scores(self) -> Scores:
        return Scores(*map(np.concatenate, zip(*(part[0] for part in self._parts), strict=True)))

    @property
    def seen(self) -> Seen:
        return Seen(*map(np.concatenate, zip(*(part[1] for part in self._parts), strict=True)))

    def take(self, table: Table, first: int, limit: int) -> None:
        reading = self.model.read(table).before(limit - first)
        for problem in (*table.problems, *reading.problems):
            if count := int(problem.records[: limit - first].sum()):
                self.rejected += count
                self.complaint = self.complaint or problem.message
        predictions = self.model.feed(reading.events, learn=True)
        columns = [np.asarray(predictions[name]) for name in Scores._fields[1:]]
        fits = columns[0] != REFUSED
        if not fits.all():
            self.rejected += int((~fits).sum())
            self.complaint = self.complaint or self.model.family.refusal

        keys, observations = reading.events.take(fits)
        numbers = np.full((keys.size, 2), np.nan)
        numbers[:, : observations.numbers.shape[1]] = observations.numbers[:, :2]
        scores = Scores(first + reading.records[fits], *(column[fits] for column in columns))
        self._parts.append((scores, Seen(self._keys.add(keys), numbers, observations.times)))


class _NoDoubts(Doubts):
    """The report says once, for all models, that the sample is of no use."""

    def watch(self, *_: object) -> None:
        pass


class Replay(NamedTuple):
    runs: list[Run]
    records: int
    fields: list[str]  # that the first records have


def replay(source: Source, definitions: Sequence[Definition], limit: int) -> Replay:
    runs = [Run(Model(each, {0: Shard(Totals.new(each.family))})) for each in definitions]
    for run in runs:
        run.model.doubts = _NoDoubts(run.model.definition)
    source.want({run.model.name: run.model.wanted for run in runs}, [])
    records = 0
    fields: list[str] = []
    while records < limit and not source.finished:
        if batch := source.read(1.0):
            fields = fields or batch.table.field_names()
            for run in runs:
                run.take(batch.table, records, limit)
            records += batch.table.raw.size
    return Replay(runs, min(records, limit), fields)
