"""`--truth`: a model's alerts at each of several thresholds, against the user's own incidents."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from streamer.codecs.batch import Table, Wanted
from streamer.columns import Floats, Ints
from streamer.config.models import Definition
from streamer.engine.keys import KeyTable
from streamer.errors import StreamerError
from streamer.evaluation.incidents import Truth
from streamer.evaluation.replay import Run, variant, window_places
from streamer.forecast.inputs import Flag, Number

THRESHOLDS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)


class Sweep:
    """Runs a model again at each `alert_below`. An alert changes what a key does next, so cutting
    one run's p-values or scores at other thresholds would not give the alerts that a user gets."""

    def __init__(self, definition: Definition, field: str) -> None:
        self._own = definition.family.settings.alert_below
        self._keys = KeyTable()
        self._runs = {
            threshold: Run(variant(definition, definition.name, alert_below=threshold), self._keys)
            for threshold in sorted({*THRESHOLDS, self._own}, reverse=True)
        }
        self._field = field
        self._parts: list[tuple[Ints, Ints, Floats, Floats]] = []  # records, keys, times, labels

    def take(self, table: Table, first: int) -> None:
        for run in self._runs.values():
            run.take(table, first)
        # A record whose value is missing or rejected can still be part of an incident.
        events = table.extract(replace(self._runs[self._own].model.wanted, inputs=[]))
        records = np.flatnonzero(events.usable)
        labels = _labels(table, self._field)
        if len(bad := records[np.isnan(labels[records])]):
            raise StreamerError(
                f"--truth: field {self._field!r} of record {first + bad[0] + 1:,} is not"
                " true/false, yes/no or a number"
            )
        keys, times = self._keys.add(events.keys.take(records)), events.observations.times
        self._parts.append((first + records, keys, times[records], labels[records]))

    def report(self) -> dict[str, Any]:
        records, keys, times, labels = map(np.concatenate, zip(*self._parts, strict=True))
        if not (labels > 0).any():
            raise StreamerError(
                f"--truth: field {self._field!r} is never true in a record that the model reads"
            )
        if (own := self._runs[self._own]).model.windowing:
            places = window_places(own.model.family.settings, keys, times)
            records, keys, times, labels = _by_window(own, places, labels)
        truth, outcomes = Truth(keys, times, labels > 0, labels >= 0), {}
        for threshold, run in self._runs.items():
            scores = run.scores
            outcome = truth.score(np.isin(records, scores.records[scores.alert]))
            outcomes[threshold] = {"alert_below": threshold, **outcome.summary()}
        # Of equally good thresholds, the model's own needs no change, and then the strictest.
        best = max(outcomes, key=lambda at: (outcomes[at]["f1"], at == self._own, -at))
        return outcomes[self._own] | {"best_alert_below": best, "thresholds": [*outcomes.values()]}


def checked_for_marks(tables: Iterator[Table], field: str) -> Iterator[Table]:
    """Read as far as the first mark, so that a misnamed field is told before the slow replays."""
    held = []
    for table in tables:
        held.append(table)
        if not (_labels(table, field) <= 0).all():
            return chain(held, tables)
    names = ", ".join(held[0].field_names()) if held else "none"
    raise StreamerError(
        f"--truth: field {field!r} is never true, or above zero. The sample's fields: {names}"
    )


def _labels(table: Table, field: str) -> Floats:
    """They are 0 where the field is absent, and NaN where it is neither a flag nor a number."""
    flags, numbers = (
        table.extract(Wanted([], [kind(field)], {}, None, False)) for kind in (Flag, Number)
    )
    unreadable = np.any([problem.records for problem in flags.problems], axis=0)
    return np.select(
        [flags.usable, numbers.usable, unreadable],
        [flags.observations.numbers[:, 0], numbers.observations.numbers[:, 0], np.nan],
    )


def _by_window(run: Run, places: Ints, labels: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """A window has the highest of its records' labels, and an empty one the lower of those of the
    nearest records on each side. So mark a silence on the last record before and the first after.
    """
    windows, firsts = np.unique(run.scores.records, return_index=True)
    order = np.lexsort((labels, places))
    places, labels = places[order], labels[order]
    last = np.searchsorted(places, windows, side="right") - 1
    following = labels[np.minimum(last + 1, len(labels) - 1)]
    marks = np.where(places[last] == windows, labels[last], np.minimum(labels[last], following))
    return windows, run.seen.slots[firsts], run.seen.times[firsts], marks
