import json
from dataclasses import dataclass, field

import numpy as np
from hypothesis import settings

from streamer.codecs.batch import Wanted
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.settings import InputSettings
from streamer.columns import Texts
from streamer.forecast.inputs import Number

seeded = settings(deadline=None, database=None, max_examples=150)


def wanted(*inputs, key=("key",), where=None, time=None, needs_time=False):
    return Wanted(list(key), list(inputs) or [Number("value")], where or {}, time, needs_time)


def decode(events, fields, /, **input_settings):
    records = [e if isinstance(e, bytes) else json.dumps(e) for e in events]
    return JsonDecoder(fields, InputSettings(**input_settings)).decode(Texts.of(records))


def outcomes(table, model, show=lambda extract, i: extract.observations.numbers[i, 0]):
    """Return for each record what `show` gives, or why it was not usable."""
    extract = table.extract(model)
    problems = table.problems + extract.problems
    assert (sum(p.records.astype(int) for p in problems) + extract.usable + extract.skipped).max(
        initial=0
    ) <= 1
    results = np.where(extract.skipped, "skipped", "ignored").tolist()
    for problem in problems:
        for i in np.flatnonzero(problem.records):
            results[i] = problem.reason
    for i in np.flatnonzero(extract.usable):
        results[i] = show(extract, i)
    return results


def read(events, model, show=None, **input_settings):
    table = decode(events, model.fields, **input_settings)
    return outcomes(table, model, show) if show else outcomes(table, model)


def key_of(extract, i):
    return extract.keys.take([i]).to_strings()[0]


def event_of(extract, i):
    return key_of(extract, i), extract.observations.numbers[i, 0]


def time_of(extract, i):
    return extract.observations.times[i]


@dataclass
class Reader:
    """Plays the daemon's part for sources: it gathers each model's events, and the positions."""

    models: dict = field(default_factory=lambda: {"m": wanted()})
    positions: dict = field(default_factory=dict)
    show: object = event_of

    def start(self, source):
        self.source = source
        self.seen = {name: [] for name in self.models}
        self.lines = []
        source.want(self.models, [])
        return self

    def step(self, timeout=0.0):
        if batch := self.source.read(timeout):
            self.lines += batch.place["line"].tolist()
            for name in self.models if batch.models is None else batch.models:
                self.seen[name] += outcomes(batch.table, self.models[name], self.show)
            self.store(batch.positions)
        return batch

    def store(self, changes):
        merged = self.positions | json_round_trip(changes)
        self.positions = {key: value for key, value in merged.items() if value is not None}

    def catch_up(self):
        # A busy machine can use up the timeout before the files have been read.
        while self.step(0.02) or not getattr(self.source, "_all_idle", lambda: True)():
            pass
        return self.seen["m"]

    def drain(self, source):
        self.start(source)
        try:
            while not source.finished:
                self.step(1)
        finally:
            source.close()
        return self.seen


def json_round_trip(positions):
    return {key: json.loads(json.dumps(value)) for key, value in positions.items()}
