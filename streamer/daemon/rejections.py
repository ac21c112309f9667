"""Reporting rejected records: all in the counts and the rejects file, a readable few in the log."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from streamer.codecs.batch import Batch
from streamer.columns import Texts
from streamer.engine.engine import Engine, Outcome
from streamer.engine.render import rejected_records
from streamer.query.activity import Activity
from streamer.store.rejects import RejectsFile

log = logging.getLogger(__name__)

_LOGGED_ONE_BY_ONE = 10
_SUMMARY_SECONDS = 10.0
_RECORDS_AT_ONCE = 4096  # an entry takes a kilobyte or more, however short its record
_PLACE = ("file", "line", "topic", "partition", "offset")


def describe(entry: Mapping[str, Any]) -> str:
    place = ", ".join(f"{name} {entry[name]}" for name in _PLACE if name in entry)
    models = f" for {', '.join(entry['models'])}" if "models" in entry else ""
    return f"{place}{models}: {entry['error']}"


class Rejections:
    """Counts, keeps and logs the records that could not be used."""

    def __init__(self, activity: Activity, file: RejectsFile | None, engine: Engine) -> None:
        self._activity, self._file, self._engine = activity, file, engine
        self._logged = 0
        self._unlogged: Counter[str] = Counter()
        self._latest: Mapping[str, Any] = {}
        self._summarised = time.monotonic()

    def report(self, outcome: Outcome, send: Callable[[Texts], None] | None = None) -> None:
        """`send` takes the entries as JSON, for a dead-letter topic."""
        keys = self._keys(outcome.batch)
        for start in range(0, outcome.handled, _RECORDS_AT_ONCE):
            if entries := rejected_records(outcome, start, start + _RECORDS_AT_ONCE, keys):
                lines = list(map(orjson.dumps, entries))
                if self._file:
                    self._file.append(lines)
                self._log(entries)
                if send:
                    send(Texts.of(lines))

    def _keys(self, batch: Batch) -> list[tuple[str, Texts]]:
        """Each record's keys in each model, by which `streamer forget` will know it."""
        models = self._engine.models.values()
        return [
            (model.name, batch.table.extract(wanted).keys)
            for model in models
            for _, wanted in model.selector.parts
        ]

    def _log(self, entries: list[dict[str, Any]]) -> None:
        self._activity.rejected.update(entry["reason"] for entry in entries)
        shown = entries[: _LOGGED_ONE_BY_ONE - self._logged]
        for entry in shown:
            log.warning("rejected %s", describe(entry))
        self._logged += len(shown)
        if rest := entries[len(shown) :]:
            self._unlogged.update(entry["reason"] for entry in rest)
            self._latest = rest[-1]
        if time.monotonic() - self._summarised > _SUMMARY_SECONDS:
            self.summarise()

    def summarise(self) -> None:
        if self._unlogged:
            log.warning(
                "rejected %s more (%s)%s; the last was %s",
                f"{self._unlogged.total():,}",
                ", ".join(f"{count:,} {reason}" for reason, count in self._unlogged.most_common()),
                f", kept in {self._file.path}" if self._file else "",
                describe(self._latest),
            )
            self._unlogged.clear()
            self._summarised = time.monotonic()
