"""Run models over a sample in memory, and keep each event's scores."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from streamer.codecs.batch import Table
from streamer.columns import Bools, Floats, Ints
from streamer.config.models import Definition
from streamer.engine.keys import KeyTable
from streamer.engine.mismatch import MismatchCheck
from streamer.engine.model import ShardedModel
from streamer.forecast.loop import REFUSED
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


class Run:
    """One model, fed a sample in memory, and each event's scores."""

    def __init__(self, definition: Definition) -> None:
        self.model = ShardedModel.new(definition)
        self.model.mismatch = _NoCheck(definition)
        self.rejected = 0
        self.complaint = ""  # why the first rejected record was
        self._keys = KeyTable()
        self._parts: list[tuple[Scores, Seen]] = []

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
        predictions = self.model.feed(self.model.stamp(reading, learn=True), learn=True)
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


class _NoCheck(MismatchCheck):
    """The report says once, for all models, that the sample is of no use."""

    def watch(self, *_: object) -> None:
        pass


def variant(definition: Definition, name: str, **changes: Any) -> Definition:
    family = definition.family
    changed = type(family)(structs.replace(family.settings, **changes))
    return replace(definition, name=name, family=changed)


def tables(source: Source, limit: int) -> Iterator[tuple[Table, int]]:
    """Yield each batch up to the limit, with the number of records before it."""
    records = 0
    while records < limit and not source.finished:
        if batch := source.read(1.0):
            yield batch.table, records
            records += batch.table.raw.size
