"""`--truth`: a model's alerts at each of several thresholds, against the user's own incidents."""

from dataclasses import replace
from typing import Any

import numpy as np

from streamer.codecs.batch import Table, Wanted
from streamer.columns import Floats, Ints
from streamer.config.models import Definition
from streamer.engine.keys import KeyTable
from streamer.errors import StreamerError
from streamer.evaluate.incidents import Truth
from streamer.evaluate.replay import Run, variant
from streamer.forecast.inputs import Flag, Number

THRESHOLDS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


class Sweep:
    """Runs a model again at each `alert_below`. An alert changes what a key does next, so cutting
    one run's p-values or scores at other thresholds would not give the alerts that a user gets."""

    def __init__(self, definition: Definition, field: str) -> None:
        self._own = definition.family.settings.alert_below
        self._runs = {
            threshold: Run(variant(definition, definition.name, alert_below=threshold))
            for threshold in sorted({*THRESHOLDS, self._own}, reverse=True)
        }
        self._field = field
        self._keys = KeyTable()
        self._parts: list[tuple[Ints, Ints, Floats, Floats]] = []  # records, keys, times, labels

    def take(self, table: Table, first: int, limit: int) -> None:
        for run in self._runs.values():
            run.take(table, first, limit)
        # A record whose value is missing or rejected can still be part of an incident.
        events = table.extract(replace(self._runs[self._own].model.wanted, inputs=[]))
        records = np.flatnonzero(events.usable[: limit - first])
        flags, numbers = (
            table.extract(Wanted([], [kind(self._field)], {}, None, False))
            for kind in (Flag, Number)
        )
        if len(bad := records[~(flags.usable | flags.skipped | numbers.usable)[records]]):
            raise StreamerError(
                f"--truth: field {self._field!r} of record {first + bad[0] + 1:,} is not"
                " true/false, yes/no or a number"
            )
        labels = np.select(
            [flags.usable, numbers.usable],
            [flags.observations.numbers[:, 0], numbers.observations.numbers[:, 0]],
        )
        keys, times = self._keys.add(events.keys.take(records)), events.observations.times
        self._parts.append((first + records, keys, times[records], labels[records]))

    def report(self) -> dict[str, Any]:
        records, keys, times, labels = map(np.concatenate, zip(*self._parts, strict=True))
        if not (labels > 0).any():
            raise StreamerError(f"--truth: field {self._field!r} is never true, or above zero")
        truth, outcomes = Truth(keys, times, labels > 0, labels >= 0), {}
        for threshold, run in self._runs.items():
            scores = run.scores
            outcome = truth.score(np.isin(records, scores.records[scores.alert]))
            outcomes[threshold] = {"alert_below": threshold, **outcome.summary()}
        # Of equally good thresholds, the model's own needs no change, and then the strictest.
        best = max(outcomes, key=lambda at: (outcomes[at]["f1"], at == self._own, -at))
        return outcomes[self._own] | {"best_alert_below": best, "thresholds": [*outcomes.values()]}
