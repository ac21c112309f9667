"""What a source hands to the engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from streamer.columns import Bools, Column, Json, Texts, take
from streamer.forecast.inputs import Input, Observations
from streamer.forecast.settings import Where
from streamer.time.partitions import Backlog

# How far input has been read: JSON values by (model, name). The model "" is the daemon itself.
Positions: TypeAlias = dict[tuple[str, str], Any]


@dataclass(frozen=True)
class Problem:
    """Some of a batch's records cannot be used."""

    records: Bools
    reason: str  # a metric label from a small fixed set, such as "syntax" or "type"
    message: str  # names fields, never their contents


@dataclass(frozen=True)
class Wanted:
    """What one model reads from each record."""

    key: Sequence[str]
    inputs: Sequence[Input]
    where: Where
    time: str | None  # with none, a model that needs time gets the transport's timestamps
    needs_time: bool
    key_ending: str | None = None  # a last part for every key
    explain_by: Sequence[str] = ()  # read as labels; a record is used whatever they hold

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys([*self.deciding_fields, *self.explain_by]))

    @cached_property
    def deciding_fields(self) -> list[str]:
        """Those on which it depends whether a record is used."""
        names = [*self.key, *self.where, *([self.time] if self.time else [])]
        for wanted in self.inputs:
            names += list(wanted.where) if hasattr(wanted, "where") else [wanted.field]
        return list(dict.fromkeys(names))


def wanted_fields(models: Mapping[str, Wanted], keep: Sequence[str]) -> list[str]:
    """Return each field that has to be decoded, once."""
    names = [name for wanted in models.values() for name in wanted.fields]
    return list(dict.fromkeys([*names, *keep]))


@dataclass(frozen=True)
class Extract:
    """One model's view of a batch. Every column has an entry for every record."""

    keys: Texts
    observations: Observations
    usable: Bools
    skipped: Bools  # met `where` but lacked a key or a value; also tombstones
    problems: list[Problem]  # disjoint, and apart from the table's own


class Table(Protocol):
    """The wanted fields of a batch of records, decoded once for all models."""

    @property
    def raw(self) -> Texts:
        """Each record as it came, for the rejects file."""

    @property
    def problems(self) -> list[Problem]:
        """Records that no model can use. Disjoint."""

    def extract(self, wanted: Wanted) -> Extract: ...

    def take(self, which: slice) -> "Table": ...

    def echo(self, name: str) -> Json:
        """Return a field as it came, to be copied into predictions."""

    @property
    def field_names(self) -> Callable[[], list[str]]:
        """Return the fields that the first few records have, wanted or not."""


@dataclass(frozen=True)
class Batch:
    """Records that are learned together, and what learning them does to the positions."""

    table: Table
    place: Mapping[str, Column]  # line (and file), or topic, partition and offset
    # The positions that change once this batch is learned.
    positions: Positions = field(default_factory=dict)
    # The models that have not read these records in an earlier run; None for all.
    models: frozenset[str] | None = None
    # The positions that change if only this many of the first records are learned.
    positions_before: Callable[[int], Positions] = field(default=lambda _: {})
    backlog: Backlog | None = None  # of a source with partitions; now waits for the slowest

    def cut(self, start: int, end: int) -> "Batch":
        """Return some of the records as a batch, to be learned after those before them."""
        size, records = self.table.raw.size, np.arange(start, end)
        if end - start == size:
            return self
        return replace(
            self,
            table=self.table.take(slice(start, end)),
            place={name: take(column, records) for name, column in self.place.items()},
            positions=self.positions if end == size else self.positions_before(end),
            positions_before=lambda record: self.positions_before(start + record),
            backlog=self.backlog and self.backlog.cut(start, end),
        )
