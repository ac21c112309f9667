"""State as queries see it: rows in RAM, over the rows of a checkpoint."""

import threading
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, Selection, Texts
from streamer.detect.incidents import Incident
from streamer.engine.engine import Engine
from streamer.engine.keys import KeyTable
from streamer.engine.model import ShardedModel
from streamer.engine.snapshots import Frozen, Totals
from streamer.errors import NotFoundError, suggest
from streamer.forecast.family import Family
from streamer.state.rows import Rows
from streamer.store import journal
from streamer.store.files import has_writer
from streamer.store.reader import CheckpointReader

_SHADOWED = -1


class Found(NamedTuple):
    """A copy of one key's state, faded to now."""

    row: Floats
    shared: Floats


class Chunk(NamedTuple):
    """Some of the keys of a scan, with what their shard shares."""

    keys: Texts
    rows: Rows
    shared: Floats

    def take(self, which: Selection) -> "Chunk":
        return Chunk(self.keys.take(which), self.rows.take(which), self.shared)


class State:
    """Any thread may query it, while the engine runs."""

    def __init__(self, engine: Engine, reader: CheckpointReader | None) -> None:
        self.engine, self.reader = engine, reader
        self._loaded: object = None
        self._one_scan = threading.Lock()  # each may come to hold a copy of the rows

    @staticmethod
    def open(path: Path) -> "State":
        """Open a checkpoint, with what a crashed daemon left in its journal."""
        state = State(Engine(), CheckpointReader(path))
        state.refresh()
        return state

    def refresh(self) -> None:
        """For a state from `open`: catch up with its writer. Cheap when nothing has changed."""
        reader = self.reader
        assert reader is not None
        with self.engine.lock:
            if self._loaded == (version := reader.version):
                return
            fresh = Engine()
            for definition in filter(None, map(reader.definition, reader.model_names())):
                fresh.models[definition.name] = reader.model(definition)
            if not has_writer(reader.path):
                journal.replay(reader, fresh)
            self.engine.models, self._loaded = fresh.models, version

    @property
    def is_live(self) -> bool:
        """Whether it is a running engine's, and not from `open`."""
        return self._loaded is None

    def close(self) -> None:
        if self.reader:
            self.reader.close()

    @property
    def checkpoint_time(self) -> float | None:
        return self.reader.checkpoint_time if self.reader else None

    def model(self, name: str) -> ShardedModel:
        models = self.engine.models
        if name not in models:
            raise NotFoundError(f"there is no model {name!r}; {suggest(name, models)}")
        return models[name]

    def family(self, model: str) -> Family[Any]:
        return self.model(model).family

    def totals(self, model: str) -> dict[int, Totals]:
        with self.engine.lock:
            return {number: shard.totals for number, shard in self.model(model).shards.items()}

    def held_incidents(self) -> dict[str, Incident]:
        """Return by id those that are in RAM, which are newer than any stored record of them."""
        with self.engine.lock:  # what is saved leaves RAM only under it
            return {it.id: it for _, _, shard in self.engine.shards() for it in shard.ledger.held()}

    def find(self, model: str, keys: Sequence[str]) -> list[Found | None]:
        """Look keys up at one instant."""
        texts = Texts.of(key.encode(errors="replace") for key in keys)
        parts: list[tuple[Ints, Rows, int]] = []
        missing = np.ones(len(keys), np.bool_)
        with self.engine.lock:
            shards, now = self.model(model).shards, self.model(model).now
            totals = self.totals(model)
            for number, shard in shards.items():
                if shard.resident:
                    indices, rows = shard.find(texts)
                    parts.append((indices[rows.lengths > 0], rows.take(rows.lengths > 0), number))
                    missing[indices] = False
            if self.reader and missing.any() and any(s.has_cold_rows for s in shards.values()):
                rest = np.flatnonzero(missing)
                indices, numbers, rows = self.reader.find(model, texts.take(rest))
                for number in shards:
                    parts.append(
                        (rest[indices[numbers == number]], rows.take(numbers == number), number)
                    )

        found: list[Found | None] = [None] * len(keys)
        for indices, rows, number in parts:
            self.family(model).age(rows, now)
            for i, index in enumerate(indices.tolist()):
                found[index] = Found(rows.row(i), totals[number].shared)
        return found

    def require(self, model: str, key: str) -> Found:
        if (found := self.find(model, [key])[0]) is None:
            raise NotFoundError(f"model {model} has no key {key!r}")
        return found

    def unseen(self, model: str) -> Found:
        """Return the state from which a new key starts."""
        family, totals = self.family(model), self.totals(model).values()
        largest = max(totals, key=lambda shard: shard.key_count, default=Totals.new(family))
        return Found(family.new_row(), largest.shared)

    def scan(self, model: str) -> Generator[Chunk, None, None]:
        """Yield every key as it was at one instant, faded to now."""
        family = self.family(model)
        with self._one_scan, ExitStack() as stack:
            with self.engine.lock:
                shards, now = self.model(model).shards, self.model(model).now
                folder = self.reader.folder if self.reader else None
                snapshots = {
                    number: shard.freeze_resident(folder) for number, shard in shards.items()
                }
                cold = {number for number, shard in shards.items() if shard.has_cold_rows}
                if cold and self.reader:
                    pinned = stack.enter_context(closing(CheckpointReader(self.reader.path)))
                    pinned.pin()
            stored = pinned.scan_shards(model, cold) if cold else None
            for chunk in _overlaid(snapshots, stored):
                family.age(chunk.rows, now)
                yield chunk


def _overlaid(
    newer: dict[int, Frozen], stored: Iterator[tuple[Ints, Texts, Rows]] | None
) -> Iterator[Chunk]:
    shadowed = KeyTable()
    for snapshot in newer.values():
        for keys, rows in snapshot.chunks():
            if stored:
                shadowed.add(keys)
            chunk, kept = Chunk(keys, rows, snapshot.totals.shared), rows.lengths > 0
            if kept.any():
                yield chunk if kept.all() else chunk.take(kept)

    alike = defaultdict(list)  # shards that share the same array can share a chunk
    for number, snapshot in newer.items():
        alike[snapshot.totals.shared.tobytes()].append(number)
    groups, group_of = list(alike.values()), np.zeros(max(newer, default=0) + 1, np.int64)
    for group, numbers in enumerate(groups):
        group_of[numbers] = group
    for shards, keys, rows in stored or ():
        owners = group_of[shards]
        if len(shadowed):
            owners[shadowed.find(keys) >= 0] = _SHADOWED
        for group in np.flatnonzero(np.bincount(owners[owners != _SHADOWED])).tolist():
            chunk, own = Chunk(keys, rows, newer[groups[group][0]].totals.shared), owners == group
            yield chunk if own.all() else chunk.take(own)
