"""Early warnings that a model's settings do not match its input."""

import logging

import numpy as np

from streamer.codecs.batch import Problem, Table
from streamer.codecs.sniff import chief_problem
from streamer.columns import Ints
from streamer.config.models import Definition
from streamer.forecast.inputs import Comparison, Flag, Observations

log = logging.getLogger(__name__)

_RECORDS_WATCHED = 1000
_FIELDS_NAMED = 20


class Doubts:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._fields: list[str] = []
        self._rejection = ""
        self._outcomes: set[float] = set()
        self._records = self._used = self._skipped = 0

    def watch(
        self,
        table: Table,
        used: Ints,
        skipped: int,
        observations: Observations,
        problems: list[Problem],
    ) -> None:
        left, used_before = _RECORDS_WATCHED - self._records, self._used
        self._records += table.raw.size
        self._used += len(used)
        if left <= 0:
            return
        self._skipped += skipped
        used_in_time = used_before + int(np.searchsorted(used, left))
        if not used_in_time and not self._fields:
            self._fields = table.field_names()[:_FIELDS_NAMED]
        if not used_in_time and (problem := chief_problem(table, problems)):
            self._rejection = problem.message
        if isinstance(self._definition.family.inputs[0], Flag | Comparison):
            self._outcomes.update(np.unique(observations.numbers[:, 0])[:2].tolist())
        if self._records >= _RECORDS_WATCHED:
            if not used_in_time:
                log.warning("%s", self._unused(f"its first {_RECORDS_WATCHED:,}"))
            self._doubt_one_sided()

    def conclude(self) -> str | None:
        """At the end of input: return what is wrong, if there were records and none was used."""
        if self._records < _RECORDS_WATCHED:
            self._doubt_one_sided()
        return self._unused(f"the {self._records:,}") if self._records and not self._used else None

    def _unused(self, records: str) -> str:
        definition = self._definition
        start = f"model {definition.name} could use none of {records} records"
        if self._rejection:
            return f"{start}: {self._rejection}; they have {_listed(self._fields)}"
        settings = definition.family.settings
        wanted = [*settings.key, *settings.where]
        wanted += [field for i in definition.family.inputs if (field := getattr(i, "field", None))]
        return (
            f"{start}: it reads {_listed(wanted)}, and they have {_listed(self._fields)};"
            " check key, value and where"
        )

    def _doubt_one_sided(self) -> None:
        if len(self._outcomes) == 1 and self._skipped > self._records / 2:
            log.warning(
                "model %s skips most records and sees only one outcome in the rest;"
                " if an absent field means false, use trial_when and success_when",
                self._definition.name,
            )


def _listed(fields: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in fields) or "no fields"
