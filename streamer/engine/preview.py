"""How a sample would be read, with nothing kept."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from streamer.codecs.batch import Batch
from streamer.codecs.conditions import spelled
from streamer.codecs.encode import encode_lines
from streamer.columns import Ints, take
from streamer.config.models import Definition
from streamer.engine.engine import Engine, Scored
from streamer.engine.model import ShardedModel
from streamer.engine.reading import Reading
from streamer.forecast.inputs import Comparison, Flag, Input, Label, Match, Vector
from streamer.time.zones import iso

_EVENTS_SHOWN = 5


class Preview:
    """Counts what each model would make of a sample, for `streamer check`."""

    def __init__(self, definitions: Sequence[Definition]) -> None:
        self.engine = Engine()
        self.engine.models = {it.name: ShardedModel.new(it) for it in definitions}
        self.records = 0
        self._fields: dict[str, None] = {}
        self._counts = {name: Counter[str]() for name in self.engine.models}
        self._keys = {name: set[bytes]() for name in self.engine.models}
        self._events = {name: list[dict[str, Any]]() for name in self.engine.models}
        self._windows = {name: list[dict[str, Any]]() for name in self.engine.models}
        self._closed = Counter[str]()
        self._rejections: dict[tuple[str | None, str], dict[str, Any]] = {}

    def add(self, batch: Batch) -> None:
        self.records += batch.table.raw.size
        self._fields |= dict.fromkeys(batch.table.field_names())
        readings, rejections = self.engine.read(batch)
        for name, reading in readings.items():
            if self.engine.models[name].windowing:  # only its windows can tell what is late
                _, late = self.engine.feed(name, batch, reading, learn=True)
                rejections += late
                for _, problem in late:
                    reading = reading.take(np.flatnonzero(~problem.records[reading.records]))
                readings[name] = reading
            self._counts[name].update(
                usable=len(np.unique(reading.records)), skipped=len(reading.skipped)
            )
            self._keys[name].update(reading.events.keys.to_bytes())
            first = reading.records[: _EVENTS_SHOWN - len(self._events[name])]
            for i, place in enumerate(_places(batch, first)):
                self._events[name].append(place | _event(self.engine.models[name], reading, i))
        for part in (part for step in self.engine.follow_up() for part in step.scored):
            self._closed[part.model] += len(part.records)
            self._windows[part.model] += _windows(part, len(self._windows[part.model]))
        rejected = {name: np.zeros(batch.table.raw.size, np.bool_) for name in readings}
        for model, problem in rejections:
            records = np.flatnonzero(problem.records)
            for name in [model] if model else readings:
                rejected[name] |= problem.records
            cause = {"model": model, "reason": problem.reason, "error": problem.message}
            first_seen = {**cause, "count": 0, "first": _places(batch, records[:1])[0]}
            entry = self._rejections.setdefault((model, problem.message), first_seen)
            entry["count"] += len(records)
        for name, reading in readings.items():
            rejected[name][reading.records] = False  # another of its `value` fields was usable
            self._counts[name]["rejected"] += int(rejected[name].sum())

    def report(self) -> dict[str, Any]:
        return {
            "records": self.records,
            "fields": list(self._fields),
            "models": [self._report_on(model) for model in self.engine.models.values()],
            "rejected": list(self._rejections.values()),
        }

    def _report_on(self, model: ShardedModel) -> dict[str, Any]:
        counts = self._counts[model.name]
        windows = {
            "closed": self._closed[model.name],
            "open": model.shards[0].open_windows,
            "first": self._windows[model.name],
        }
        return {
            "name": model.name,
            "family": model.family.name,
            "reads": model.wanted.fields,
            **{outcome: counts[outcome] for outcome in ("usable", "skipped", "rejected")},
            "ignored": self.records - counts.total(),
            "keys": len(self._keys[model.name]),
            "events": self._events[model.name],
        } | ({"windows": windows} if model.windowing else {})


def _windows(part: Scored, shown: int) -> list[dict[str, Any]]:
    first = part.take(np.arange(len(part.records))[: _EVENTS_SHOWN - shown])
    columns = {name: first.predictions[name] for name in ("window", "events", "value")}
    lines = encode_lines({"key": first.events.keys, **columns}, len(first.records))
    return list(map(orjson.loads, lines.to_bytes()))


def _places(batch: Batch, records: Ints) -> list[dict[str, Any]]:
    place = {name: take(column, records) for name, column in batch.place.items()}
    return list(map(orjson.loads, encode_lines(place, len(records)).to_bytes()))


def _event(model: ShardedModel, reading: Reading, index: int) -> dict[str, Any]:
    keys, (numbers, label_columns, times, *_) = reading.events.take(slice(index, index + 1))
    row, labels = numbers[0].tolist(), iter(label_columns)
    values: dict[str, Any] = {}
    family, _ = model.selector.parts[0 if reading.fields is None else reading.fields[index]]
    for read in family.reads:
        if isinstance(read, Label):
            value: Any = next(labels).to_strings()[0] or None
        elif isinstance(read, Vector):
            value = [None if math.isnan(x) else x for x in row if x != math.inf]
            value = value[0] if len(value) == 1 else value
        elif math.isnan(value := row.pop(0)):
            value = None
        elif isinstance(read, Flag | Comparison | Match):
            value = bool(value)
        values[_title(read)] = value
    instant = None if math.isnan(times[0]) else iso(times[0]).replace("Z", "+00:00")
    time = {"time": instant} if model.definition.time else {}
    return {"key": keys.to_strings()[0], **time, "values": values}


def _title(read: Input) -> str:
    match read:
        case Comparison(field, operator, literal):
            return f"{field} {operator} {literal}"
        case Match(where):
            return spelled(where)
    return read.field
