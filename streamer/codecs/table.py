"""From a batch's cells to what each model reads, whatever format they came in."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from streamer.codecs.advice import problems_of
from streamer.codecs.batch import Extract, Problem, Wanted
from streamer.codecs.cells import Cells, Typed, compact
from streamer.codecs.conditions import compare, meets
from streamer.codecs.derive import NO_FORMULAS, Formulas
from streamer.codecs.faults import FINE, LONG_KEY, MAX_KEY, MISSING, NO_TIME
from streamer.codecs.field import Field
from streamer.codecs.frames import as_column
from streamer.codecs.spelling import Spelling
from streamer.codecs.values.labels import join_keys, repeated
from streamer.codecs.values.numbers import Reading
from streamer.columns import Bools, Bytes, Floats, Json, Texts
from streamer.forecast.inputs import (
    Comparison,
    Flag,
    Input,
    Label,
    Match,
    Number,
    Observations,
    Vector,
)
from streamer.forecast.settings import Where

WHOLE_STREAM_KEY = "all"

_PLAIN = Spelling()


class CellTable:
    """A `Table` over the columns that a codec gave. It holds the rules for what is an event."""

    def __init__(
        self,
        raw: Texts,
        faults: Bytes,
        cells: Mapping[str, Cells | Typed],
        spelling: Spelling,
        field_names: Callable[[], list[str]],
        formulas: Formulas = NO_FORMULAS,
    ) -> None:
        self.raw = raw
        self.faults = faults
        self.cells = dict(cells)
        self.spelling = spelling
        self.field_names = field_names
        self.formulas = formulas
        self.timestamps: Floats | None = None  # from the transport
        self._fields: dict[tuple[str, bool], Field] = {}
        self._extracts: dict[int, tuple[Wanted, Extract]] = {}

    @staticmethod
    def of_columns(
        columns: Mapping[str, Any],
        size: int,
        spelling: Spelling = _PLAIN,
        formulas: Formulas = NO_FORMULAS,
    ) -> "CellTable":
        """Take lists, arrays or a data frame's columns, which come from no records."""
        cells = {name: as_column(column) for name, column in columns.items()}
        raw = Cells.absent(size).texts
        return CellTable(
            raw, np.zeros(size, np.uint8), cells, spelling, lambda: list(columns), formulas
        )

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_of(self.faults, lambda: self.raw) if np.count_nonzero(self.faults) else []

    def field(self, name: str, within: str | None = None) -> Field:
        """`within` a derived field's expression, its own name and later ones are the record's."""
        derived = self.formulas.is_derived(name, within)
        if (name, derived) not in self._fields:
            if derived:
                source = partial(self.field, within=name)
                column, failures = self.formulas[name].apply(
                    source, self.raw.size, self.spelling.timezone
                )
            else:
                column = self.cells.get(name) or Cells.absent(self.raw.size)
                failures = np.zeros(self.raw.size, np.uint8)
            self._fields[name, derived] = Field(column, self.spelling, failures)
        return self._fields[name, derived]

    def echo(self, name: str) -> Json:
        return self.field(name).json

    def respelled(self, spelling: Spelling) -> "CellTable":
        return CellTable(
            self.raw, self.faults, self.cells, spelling, self.field_names, self.formulas
        )

    def take(self, which: slice) -> "CellTable":
        cells = {name: column.take(which) for name, column in self.cells.items()}
        raw, faults = self.raw.take(which), self.faults[which]
        table = CellTable(raw, faults, cells, self.spelling, self.field_names, self.formulas)
        table.timestamps = None if self.timestamps is None else self.timestamps[which]
        return table

    def extract(self, wanted: Wanted) -> Extract:
        """It is asked for more than once: to size a batch, and then to learn it."""
        if id(wanted) not in self._extracts:
            self._extracts[id(wanted)] = wanted, self._extract(wanted)  # held, so its id stays
        return self._extracts[id(wanted)][1]

    def _extract(self, wanted: Wanted) -> Extract:
        verdicts = _Verdicts(self)
        if wanted.where:
            self._meets(wanted.where, verdicts)
        for name in filter(self.formulas.is_derived, wanted.deciding_fields):
            verdicts.reject(name, self.field(name).failures)
        keys = self._keys(wanted.key, wanted.key_ending, verdicts)
        numbers, labels = self._inputs(wanted.inputs, verdicts)
        times, explainers = self._times(wanted, verdicts), map(self._label, wanted.explain_by)
        observations = Observations(numbers, labels, times, explainers=tuple(explainers))
        return Extract(keys, observations, *verdicts.settle())

    def _label(self, name: str) -> Texts:
        texts, faults = self.field(name).labels
        return texts._replace(ends=np.where(faults == FINE, texts.ends, texts.starts))

    def _keys(self, fields: Sequence[str], ending: str | None, verdicts: "_Verdicts") -> Texts:
        parts = []
        for name in fields:
            texts, faults = self.field(name).labels
            verdicts.note(name, faults, required=True)
            parts.append(texts)
        if ending is not None:
            parts.append(repeated(ending, self.raw.size))
        if len(parts) <= 1:  # several stages read them, so they are first brought together
            return compact(parts[0]) if parts else repeated(WHOLE_STREAM_KEY, self.raw.size)
        keys = join_keys(parts)
        verdicts.note(",".join(fields), (keys.lengths > MAX_KEY) * np.uint8(LONG_KEY))
        return keys

    def _inputs(
        self, inputs: Sequence[Input], verdicts: "_Verdicts"
    ) -> tuple[Floats, tuple[Texts, ...]]:
        columns, labels, all_faults = [], [], []
        for wanted in inputs:
            if isinstance(wanted, Label):
                texts, faults = self.field(wanted.field).labels
                labels.append(texts)
            else:
                values, faults = self._numeric(wanted)
                columns.append(values)
            verdicts.note(getattr(wanted, "field", ""), faults, wanted.required)
            all_faults.append(faults)
        if inputs and not any(wanted.required for wanted in inputs):
            verdicts.skip(np.all(np.equal(all_faults, MISSING), axis=0))
        numbers = np.column_stack(columns) if columns else np.empty((self.raw.size, 0))
        return numbers, tuple(labels)

    def _numeric(self, wanted: Number | Vector | Flag | Comparison | Match) -> Reading:
        match wanted:
            case Number(name):
                return self.field(name).numbers
            case Vector(name):
                return self.field(name).vectors
            case Flag(name):
                return self.field(name).flags
            case Comparison(name, relation, literal):
                holds, faults = compare(self.field(name), relation, literal)
                return Reading(np.where(faults == FINE, holds, np.nan), faults)
            case Match(where):
                met = self._meets(where)
                return Reading(np.where(met, 1.0, np.nan), ~met * np.uint8(MISSING))

    def _times(self, wanted: Wanted, verdicts: "_Verdicts") -> Floats:
        if wanted.time:
            times, faults = self.field(wanted.time).times
            verdicts.note(wanted.time, faults)
        elif wanted.needs_time and self.timestamps is not None:
            times = self.timestamps
        else:
            times = np.full(self.raw.size, np.nan)
        if wanted.needs_time:
            verdicts.note(wanted.time or "time", np.isnan(times) * np.uint8(NO_TIME))
        return times

    def _meets(self, where: Where, verdicts: "_Verdicts | None" = None) -> Bools:
        """A record that fails no condition, but on which one cannot be judged, is rejected."""
        tested = {name: meets(self.field(name), condition) for name, condition in where.items()}
        if verdicts:
            for met, undecided in tested.values():
                verdicts.ignore(~met & (undecided == FINE))
            for name, (_, undecided) in tested.items():
                verdicts.reject(name, undecided)
        return reduce(
            np.logical_and, (met for met, _ in tested.values()), np.ones(self.raw.size, np.bool_)
        )


class _Verdicts:
    """What becomes of each record. Being ignored comes first, then skipped, then rejected."""

    def __init__(self, table: CellTable) -> None:
        self._field = table.field
        self._problems: list[Problem] = []
        self._usable: Bools = table.faults == FINE
        self._skipped: Bools = table.faults == MISSING
        self._faults: list[tuple[str, Bytes]] = []

    def ignore(self, records: Bools) -> None:
        self._usable &= ~records

    def skip(self, records: Bools) -> None:
        self._skipped |= records & self._usable
        self._usable &= ~records

    def note(self, name: str, faults: Bytes, required: bool = False) -> None:
        if np.count_nonzero(faults):
            self._faults.append((name, faults))
            if required:
                self.skip(faults == MISSING)

    def reject(self, name: str, faults: Bytes) -> None:
        if np.count_nonzero(faults):
            self._problems += problems_of(
                faults * self._usable, lambda: self._field(name).cells.texts, name
            )
            self._usable &= faults <= MISSING

    def settle(self) -> tuple[Bools, Bools, list[Problem]]:
        for name, faults in self._faults:
            self.reject(name, faults)
        return self._usable, self._skipped, self._problems
