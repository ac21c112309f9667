"""From a batch's cells to what each model reads, whatever format they came in."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streamer.codecs.batch import Extract, Problem, Wanted
from streamer.codecs.cells import Cells, Typed
from streamer.codecs.faults import (
    FINE,
    LONG_KEY,
    MAX_KEY,
    MISSING,
    NO_TIME,
    NOT_NUMBER,
    problems_of,
)
from streamer.codecs.field import Field
from streamer.codecs.frames import as_column
from streamer.codecs.spelling import Spelling
from streamer.codecs.values.labels import compare_text, join_keys, repeated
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
_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_CODE = re.compile(r"0\d+|[-+]?\d{16,}")  # unlike codes, such as 007 and 7, can be one float


class CellTable:
    """A `Table` over the columns that a codec gave. It holds the rules for what is an event."""

    def __init__(
        self,
        raw: Texts,
        faults: Bytes,
        cells: Mapping[str, Cells | Typed],
        spelling: Spelling,
        field_names: Callable[[], list[str]],
    ) -> None:
        self.raw = raw
        self.faults = faults
        self.cells = dict(cells)
        self.spelling = spelling
        self.field_names = field_names
        self.timestamps: Floats | None = None  # from the transport
        self._fields: dict[str, Field] = {}
        self._extracts: dict[int, tuple[Wanted, Extract]] = {}

    @staticmethod
    def of_columns(
        columns: Mapping[str, Any], size: int, spelling: Spelling = _PLAIN
    ) -> "CellTable":
        """Take lists, arrays or a data frame's columns, which come from no records."""
        cells = {name: as_column(column) for name, column in columns.items()}
        raw = Cells.absent(size).texts
        return CellTable(raw, np.zeros(size, np.uint8), cells, spelling, lambda: list(columns))

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_of(self.faults) if np.count_nonzero(self.faults) else []

    def field(self, name: str) -> Field:
        if name not in self._fields:
            column = self.cells.get(name) or Cells.absent(self.raw.size)
            self._fields[name] = Field(column, self.spelling)
        return self._fields[name]

    def echo(self, name: str) -> Json:
        return self.field(name).json

    def respelled(self, spelling: Spelling) -> "CellTable":
        return CellTable(self.raw, self.faults, self.cells, spelling, self.field_names)

    def take(self, which: slice) -> "CellTable":
        cells = {name: column.take(which) for name, column in self.cells.items()}
        raw, faults = self.raw.take(which), self.faults[which]
        table = CellTable(raw, faults, cells, self.spelling, self.field_names)
        table.timestamps = None if self.timestamps is None else self.timestamps[which]
        return table

    def extract(self, wanted: Wanted) -> Extract:
        """It is asked for more than once: to size a batch, and then to learn it."""
        if id(wanted) not in self._extracts:
            self._extracts[id(wanted)] = wanted, self._extract(wanted)  # held, so its id stays
        return self._extracts[id(wanted)][1]

    def _extract(self, wanted: Wanted) -> Extract:
        verdicts = _Verdicts(self.faults)
        if wanted.where:
            verdicts.ignore(~self._meets(wanted.where))
        keys = self._keys(wanted.key, verdicts)
        numbers, labels = self._inputs(wanted.inputs, verdicts)
        observations = Observations(numbers, labels, self._times(wanted, verdicts))
        return Extract(keys, observations, *verdicts.settle())

    def _keys(self, fields: Sequence[str], verdicts: "_Verdicts") -> Texts:
        parts = []
        for name in fields:
            texts, faults = self.field(name).labels
            verdicts.note(name, faults, required=True)
            parts.append(texts)
        if len(parts) <= 1:
            return parts[0] if parts else repeated(WHOLE_STREAM_KEY, self.raw.size)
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
                holds, faults = self._compare(name, relation, literal)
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

    def _meets(self, where: Where) -> Bools:
        met = np.ones(self.raw.size, np.bool_)
        for name, literals in where.items():
            listed = np.zeros_like(met)
            for literal in literals:
                holds, faults = self._compare(name, "==", literal)
                listed |= holds & (faults <= MISSING)
            met &= listed
        return met

    def _compare(self, name: str, relation: str, literal: str) -> tuple[Bools, Bytes]:
        """Compare as numbers or booleans where the literal is one, and otherwise as text."""
        holds = _OPERATORS[relation]
        ordered = relation not in ("==", "!=")
        if _NUMBER.fullmatch(literal) and (ordered or not _CODE.fullmatch(literal)):
            values, faults = self.field(name).numbers
            if not ordered:  # a word is simply unequal to a number
                faults = np.where(faults == NOT_NUMBER, self.field(name).labels[1], faults)
            return holds(values, float(literal)), faults
        faults = self.field(name).labels[1]
        if literal.lower() in ("true", "false"):
            values, flag_faults = self.field(name).flags
            faults = np.where(flag_faults == MISSING, flag_faults, faults)
            return holds(values, literal.lower() == "true"), faults
        return holds(compare_text(self.field(name).cells.texts, literal), 0), faults


class _Verdicts:
    """What becomes of each record. Being ignored comes first, then skipped, then rejected."""

    def __init__(self, record_faults: Bytes) -> None:
        self._usable: Bools = record_faults == FINE
        self._skipped: Bools = record_faults == MISSING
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

    def settle(self) -> tuple[Bools, Bools, list[Problem]]:
        problems = []
        for name, faults in self._faults:
            problems += problems_of(faults * self._usable, name)
            self._usable &= faults <= MISSING
        return self._usable, self._skipped, problems
