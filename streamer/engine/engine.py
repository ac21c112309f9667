"""All the models over one stream."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from streamer.codecs.batch import Batch, Positions, Problem
from streamer.columns import Column, Floats, Ints, Sparse, take
from streamer.engine.events import Events
from streamer.engine.model import ShardedModel
from streamer.engine.reading import Reading
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Frozen, Snapshot
from streamer.forecast.loop import REFUSED

# The changed rows of each (model, shard) that has any.
Generation: TypeAlias = Mapping[tuple[str, int], Frozen | Snapshot]
# Says which of a model's events are learned here, and in which shards.
Route: TypeAlias = Callable[[ShardedModel, Reading], Iterable[tuple[int, Reading]]]


class Scored(NamedTuple):
    """One model's part of a batch."""

    model: str
    records: Ints  # where each event is in the batch
    fields: Ints | None  # which of several `value` fields each is of
    events: Events
    predictions: Mapping[str, Column]
    episodes: Sparse  # a `Transition` for each alert, and for each episode that an event ends

    def take(self, which: Ints) -> "Scored":
        predictions = {name: take(column, which) for name, column in self.predictions.items()}
        events, episodes = self.events.take(which), self.episodes.take(which)
        fields = None if self.fields is None else self.fields[which]
        return Scored(self.model, self.records[which], fields, events, predictions, episodes)

    def alerts(self) -> "Scored":
        return self.take(np.flatnonzero(np.asarray(self.predictions["alert"])))


class Rejection(NamedTuple):
    """Some records that a model could not use."""

    model: str | None  # None where no model could read the record
    problem: Problem


@dataclass(frozen=True)
class Outcome:
    """All that came of one batch."""

    batch: Batch
    handled: int  # the records dealt with: all, unless `strict` stopped at one
    scored: Sequence[Scored]
    rejections: Sequence[Rejection]
    positions: Positions
    nows: Mapping[str, Floats] = field(default_factory=dict)  # models' `Now` states, for a journal


def before_first_rejection(
    readings: Mapping[str, Reading], rejections: Sequence[Rejection]
) -> tuple[dict[str, Reading], int]:
    """Return what a strict run may learn, and the record at which it stops."""
    first = min(int(rejection.problem.records.argmax()) for rejection in rejections)
    return {name: reading.before(first) for name, reading in readings.items()}, first


class Engine:
    """The one step from a batch to its outcome, for the daemon, a cluster and the Python API."""

    def __init__(self) -> None:
        self.models: dict[str, ShardedModel] = {}
        # Held while state changes, and by other threads while they read it.
        self.lock = threading.RLock()

    def shards(self) -> Iterator[tuple[ShardedModel, int, Shard]]:
        for model in self.models.values():
            for number, shard in model.shards.items():
                yield model, number, shard

    @property
    def nbytes(self) -> int:
        return sum(shard.nbytes for _, _, shard in self.shards())

    @property
    def changed(self) -> bool:
        return any(shard.changed for _, _, shard in self.shards())

    def process(
        self,
        batch: Batch,
        learn: bool = True,
        strict: bool = False,
        route: Route = lambda _, reading: [(0, reading)],
    ) -> Outcome:
        """Predict and learn a batch. With `strict`, only as far as its first rejected record."""
        readings, rejections = self.read(batch)
        handled, positions = batch.table.raw.size, batch.positions
        if strict and rejections:
            readings, first = before_first_rejection(readings, rejections)
            handled, positions = first + 1, batch.positions_before(first)

        scored, nows = [], {}
        with self.lock:
            if batch.backlog and learn and not handled:
                for model in self.models.values():
                    model.hear(model.partitions.slowest(batch.backlog))
            for name, reading in readings.items():
                model = self.models[name]
                model.skipped += len(reading.skipped)
                paced = model.pace(reading, batch.backlog) if batch.backlog else reading
                for shard, own in route(model, paced):
                    part, refusals = self.feed(name, batch, own, learn, shard)
                    scored += [part] if part else []
                    rejections += refusals
                    if model.definition.time:
                        nows[name] = model.shards[shard].now.state.copy()
        return Outcome(batch, handled, scored, rejections, positions, nows)

    def feed(
        self, name: str, batch: Batch, reading: Reading, learn: bool, shard: int = 0
    ) -> tuple[Scored | None, list[Rejection]]:
        """Tell the time, score one model's events, and reject those that their rows refuse."""
        model, records = self.models[name], reading.records
        with self.lock:
            events = model.stamp(reading, learn, shard)
            if not len(records):
                return None, []
            predictions = model.feed(events, learn, shard)
        episodes = predictions.pop("episode")
        assert isinstance(episodes, Sparse)
        part = Scored(name, records, reading.fields, events, predictions, episodes)
        if not (refused := np.asarray(predictions["n"]) == REFUSED).any():
            return part, []
        unfit = np.isin(np.arange(batch.table.raw.size), records[refused])
        problem = Problem(unfit, "type", model.family.refusal)
        return part.take(np.flatnonzero(~refused)), [Rejection(name, problem)]

    def read(self, batch: Batch) -> tuple[dict[str, Reading], list[Rejection]]:
        """Find each model's events, and the records that cannot be used. Learns nothing."""
        readings = {
            name: model.read(batch.table)
            for name, model in self.models.items()
            if batch.table.raw.size and (batch.models is None or name in batch.models)
        }
        rejections = [Rejection(None, problem) for problem in batch.table.problems]
        for name, reading in readings.items():
            rejections += [Rejection(name, problem) for problem in reading.problems]
        return readings, rejections

    def freeze(
        self, again: bool = False, folder: Path | None = None
    ) -> dict[tuple[str, int], Frozen]:
        """Freeze what has changed; with `again`, also what was frozen and never saved.

        Only the thread that learns may call it. It changes no row, so look-ups need not wait.
        """
        return {
            (model.name, number): shard.freeze(again, folder)
            for model, number, shard in self.shards()
            if shard.changed or again
        }

    def saved(self) -> None:
        with self.lock:
            for _, _, shard in self.shards():
                shard.saved()
