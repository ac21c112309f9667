"""All the models over one stream."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from streamer.codecs.batch import Batch, Positions, Problem
from streamer.codecs.table import CellTable
from streamer.columns import Column, Floats, Ints, take
from streamer.detect.incidents import Incident
from streamer.engine.events import Events
from streamer.engine.lapses import end_silent
from streamer.engine.model import ShardedModel
from streamer.engine.reading import Reading
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Frozen, Snapshot
from streamer.forecast.loop import REFUSED
from streamer.forecast.settings import duration
from streamer.windows.opening import TOO_EARLY, UNFIT

# The changed rows of each (model, shard) that has any.
Generation: TypeAlias = Mapping[tuple[str, int], Frozen | Snapshot]
# Says which of a model's events are learned here, and in which shards.
Route: TypeAlias = Callable[[ShardedModel, Reading], Iterable[tuple[int, Reading]]]


class Scored(NamedTuple):
    """One model's part of a batch, or some of its windows."""

    model: str
    records: Ints  # where each event is in the batch; for windows it means nothing
    fields: Ints | None  # which of several `value` fields each is of
    events: Events
    predictions: Mapping[str, Column]

    def take(self, which: Ints) -> "Scored":
        predictions = {name: take(column, which) for name, column in self.predictions.items()}
        fields = None if self.fields is None else self.fields[which]
        return Scored(self.model, self.records[which], fields, self.events.take(which), predictions)

    def alerts(self) -> "Scored":
        return self.take(np.flatnonzero(np.asarray(self.predictions["alert"])))

    @property
    def has_alerts(self) -> bool:
        return bool(np.asarray(self.predictions["alert"]).any())

    @property
    def windowed(self) -> bool:
        return self.events.observations.spans is not None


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
    # For a journal: the events that each model took, and its `Now` after them.
    learned: Mapping[str, Events] = field(default_factory=dict)
    nows: Mapping[str, Floats] = field(default_factory=dict)
    incidents: Sequence[Incident] = ()  # news of them, in order


NO_RECORDS = Batch(CellTable.of_columns({}, 0), {})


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

        scored, learned, nows = [], {}, {}
        with self.lock:
            if batch.backlog and learn and not handled:
                for model in self.models.values():
                    model.hear(model.partitions.slowest(batch.backlog))
            for name, reading in readings.items():
                model = self.models[name]
                model.skipped += len(reading.skipped)
                paced = model.pace(reading, batch.backlog) if batch.backlog else reading
                for shard, own in route(model, paced):
                    learned[name] = events = model.stamp(own, learn, shard)
                    part, refusals = _score(model, batch, own, events, learn, shard)
                    scored += [part] if part else []
                    rejections += refusals
                    if model.definition.time:
                        nows[name] = model.shards[shard].now.state.copy()
        return Outcome(batch, handled, scored, rejections, positions, learned, nows)

    def follow_up(
        self, allowance: float = math.inf, arrived: float | None = None
    ) -> Iterator[Outcome]:
        """After a batch, or whenever now has moved: close windows, and give news of incidents.

        State may be saved between two outcomes. `allowance` is the bytes of rows that one may read.
        """
        arrived = arrived or time.time()
        for model, number, shard in list(self.shards()):
            while model.windowing or shard.ledger.open or shard.ledger.news:
                with self.lock:
                    if not (closed := model.close_windows(number, arrived, allowance)):
                        end_silent(model.family, shard)
                        if model.definition.is_live(shard.now.time, arrived):
                            shard.ledger.page_open()
                    news, shard.ledger.news = shard.ledger.news, []
                    model.incidents_opened += sum(it.revision == 1 for it in news)
                    model.pages_ended += sum(it.paged and it.end is not None for it in news)
                scored = []
                if closed:
                    events, predictions, shown = closed
                    every = Scored(
                        model.name, np.arange(events.keys.size), None, events, predictions
                    )
                    scored = [every if len(shown) == events.keys.size else every.take(shown)]
                if closed or news:
                    yield Outcome(NO_RECORDS, 0, scored, [], {}, incidents=news)
                if not closed:
                    break

    def feed(
        self, name: str, batch: Batch, reading: Reading, learn: bool, shard: int = 0
    ) -> tuple[Scored | None, list[Rejection]]:
        """The rest of `process` for one model's events, which have been read already."""
        model = self.models[name]
        with self.lock:
            return _score(model, batch, reading, model.stamp(reading, learn, shard), learn, shard)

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


def _score(
    model: ShardedModel, batch: Batch, reading: Reading, events: Events, learn: bool, shard: int
) -> tuple[Scored | None, list[Rejection]]:
    """Predict events, or add them to their windows, and reject those that their rows refuse."""
    if not len(records := reading.records):
        return None, []
    if model.windowing:
        return None, _unwindowed(model, batch, records, model.collect(events, shard))
    predictions = model.feed(events, learn, shard)
    part = Scored(model.name, records, reading.fields, events, predictions)
    if not (refused := np.asarray(predictions["n"]) == REFUSED).any():
        return part, []
    rejection = _rejection(model.name, batch, records[refused], "type", model.family.refusal)
    return part.take(np.flatnonzero(~refused)), [rejection]


def _rejection(model: str, batch: Batch, records: Ints, reason: str, message: str) -> Rejection:
    unfit = np.zeros(batch.table.raw.size, np.bool_)
    unfit[records] = True
    return Rejection(model, Problem(unfit, reason, message))


def _unwindowed(
    model: ShardedModel, batch: Batch, records: Ints, lateness: Floats
) -> list[Rejection]:
    found = []
    if (late := lateness > 0).any():
        message = (
            f"its window has closed; a lateness of {duration(lateness.max())} would have sufficed"
        )
        found.append(_rejection(model.name, batch, records[late], "late", message))
    if (early := lateness == TOO_EARLY).any():
        message = "its time is more than a day ahead of this machine's clock"
        found.append(_rejection(model.name, batch, records[early], "time", message))
    if (unfit := lateness == UNFIT).any():
        found.append(_rejection(model.name, batch, records[unfit], "type", model.family.refusal))
    return found
