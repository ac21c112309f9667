"""Reading a checkpoint, while its writer runs or not."""

import json
import math
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamer.codecs.batch import Positions
from streamer.columns import Ints, Texts
from streamer.config.models import Definition
from streamer.detect.incidents import Incident
from streamer.engine.cold import Bookmark, ColdRows, StoredTimers
from streamer.engine.model import ShardedModel
from streamer.engine.shard import Shard
from streamer.engine.snapshots import Totals
from streamer.errors import NotFoundError, StreamerError
from streamer.forecast.family import Family
from streamer.state.rows import Rows
from streamer.store import database, fetch, incidents
from streamer.store.cutting import as_sortable, from_sortable
from streamer.store.encoding import DamagedRowError, decode_totals

_KEYS_AT_ONCE = 4096


class CheckpointReader:
    """One connection, which any thread may use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.resolve().parent
        self._at_rest = database.at_rest(path)
        self._connection = database.connect_to_read(path, unlocked=bool(self._at_rest))
        self._openings = self._depth = 0
        self._lock = threading.RLock()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def pin(self) -> None:
        """See the checkpoint as it is now until closed. The WAL cannot shrink meanwhile."""
        self._select("BEGIN")
        self._select("SELECT * FROM checkpoint")

    @property
    def checkpoint_time(self) -> float | None:
        time: float | None = self._select("SELECT time FROM checkpoint")[0][0]
        return time

    @property
    def version(self) -> tuple[int, int]:
        """It changes whenever the writer commits."""
        return self._select("PRAGMA data_version")[0][0], self._openings

    @property
    def journal_segment(self) -> int:
        """The first segment of the journal that the checkpoint does not cover."""
        return int(self._select("SELECT journal_segment FROM checkpoint")[0][0])

    def model_names(self) -> list[str]:
        return [name for (name,) in self._select("SELECT name FROM models ORDER BY rowid")]

    def definition(self, name: str) -> Definition | None:
        """Return the stored model of this name, in any letter case."""
        found = self._select("SELECT name, definition FROM models WHERE name = ?", name)
        return Definition.from_json(*found[0]) if found else None

    def totals(self, model: str) -> dict[int, Totals]:
        stored = self._select("SELECT shard, totals FROM shards WHERE model = ?", model)
        with self.reading():
            return {shard: decode_totals(self.family(model), totals) for shard, totals in stored}

    def family(self, model: str) -> Family[Any]:
        if not (definition := self.definition(model)):
            raise NotFoundError(f"there is no model {model!r} in {self.path}")
        return definition.family

    def positions(self) -> Positions:
        stored = self._select("SELECT model, name, position FROM positions")
        return {(model, name): json.loads(position) for model, name, position in stored}

    def model(self, definition: Definition) -> ShardedModel:
        """Return the model as stored. Its rows come into RAM as their keys are next seen."""
        stored = self.totals(definition.name) or {0: Totals.new(definition.family)}
        cold = self.cold_rows(definition.name)
        shards = {n: Shard(t, cold if t.key_count else None) for n, t in stored.items()}
        for number, incident in self.unfinished_incidents(definition.name):
            shards[number].ledger.install([incident])
        return ShardedModel(definition, shards)

    def incidents(
        self, where: str, values: list[Any], limit: int = -1
    ) -> list[tuple[int, Incident]]:
        with self.reading() as connection:
            return incidents.select(connection, where, values, limit)

    def incident_outlines(self, model: str) -> list[Any]:
        with self.reading() as connection:
            return incidents.outlines(connection, model)

    def unfinished_incidents(self, model: str) -> list[tuple[int, Incident]]:
        """Return those that a ledger holds, being open or untold, oldest first."""
        return self.incidents("model = ? AND _unfinished = 1", [model])[::-1]

    def timers(
        self, model: str, shard: int, after: Bookmark, now: float, limit: int
    ) -> tuple[Texts, Bookmark, float]:
        """See `StoredTimers`."""
        place = f"FROM state_{model} WHERE _shard = ? AND _due IS NOT NULL"
        # Two searches, as SQLite would read all of a due time's rows to compare a pair.
        tied = f"SELECT _due, rowid, key {place} AND _due = ? AND rowid > ? ORDER BY 2 LIMIT ?"
        later = f"SELECT _due, rowid, key {place} AND _due > ? AND _due <= ? ORDER BY 1, 2 LIMIT ?"
        since, until = as_sortable(after[0]), as_sortable(now)
        found = self._select(tied, shard, since, after[1], limit) if after[0] <= now else []
        found = found or self._select(later, shard, since, until, limit)
        if found:
            due = from_sortable(found[-1][0])
            return Texts.of(key for _, _, key in found), (due, found[-1][1]), due
        edge = ">=" if after[0] > now else ">"
        [(coming,)] = self._select(f"SELECT min(_due) {place} AND _due {edge} ?", shard, since)
        return Texts.of([]), after, math.inf if coming is None else from_sortable(coming)

    def cold_rows(self, model: str) -> ColdRows:
        return _Cold(self, model)

    def find(self, model: str, keys: Texts) -> tuple[Ints, Ints, Rows]:
        """Return the indices of the keys that are stored, their shards, and their rows."""
        with self.reading() as connection:
            return fetch.find(connection, model, self.family(model), keys)

    def scan(self, model: str, shard: int) -> Iterator[tuple[Texts, Rows]]:
        return ((keys, rows) for _, keys, rows in self.scan_shards(model, [shard]))

    def scan_shards(
        self, model: str, shards: Collection[int]
    ) -> Iterator[tuple[Ints, Texts, Rows]]:
        with self.reading() as connection:
            yield from fetch.scan(connection, model, self.family(model), shards)

    def keys_heard_before(self, model: str, shard: int, time: float) -> Iterator[Texts]:
        """Yield them in stretches, between which the checkpoint may change."""
        query = f"""SELECT rowid, key FROM state_{model}
            WHERE rowid > ? AND _shard = ? AND _seen < ? ORDER BY rowid LIMIT {_KEYS_AT_ONCE}"""
        last = 0
        while found := self._select(query, last, shard, as_sortable(time)):
            last = found[-1][0]
            yield Texts.of(key for _, key in found)

    def copy_to(self, target: Path) -> None:
        with self.reading() as connection:
            database.copy_to(connection, target)

    def _select(self, query: str, *values: object) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(query, values).fetchall()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Hold the connection, and turn failures into messages."""
        try:
            with self._lock, self._noticing_writers(), database.explained(self.path):
                yield self._connection
        except DamagedRowError:
            raise database.damaged(self.path, "a key's row fails its checksum") from None

    @contextmanager
    def _noticing_writers(self) -> Iterator[None]:
        """A state that is read without locks must be opened anew once a writer has come."""
        if not self._at_rest:
            yield
            return
        is_idle = not (self._depth or self._connection.in_transaction)
        if is_idle and (now := database.at_rest(self.path)) != self._at_rest:
            stale, self._connection = (
                self._connection,
                database.connect_to_read(self.path, bool(now)),
            )
            self._at_rest, self._openings = now, self._openings + 1
            stale.close()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if self._at_rest and database.at_rest(self.path) != self._at_rest:
                raise StreamerError(
                    f"a writer opened {self.path} while it was being read; ask again"
                )


class _Cold(NamedTuple):
    reader: CheckpointReader
    model: str

    def __call__(self, keys: Texts) -> tuple[Ints, Rows]:
        return self.reader.find(self.model, keys)[::2]

    def timers(self, shard: int) -> StoredTimers:
        return partial(self.reader.timers, self.model, shard)
