"""Run one model through the engine, in any batches, with restarts and eviction between them."""

import numpy as np
import orjson
import pandas as pd

from streamer.codecs.batch import Batch
from streamer.codecs.table import CellTable
from streamer.config.daemon import load
from streamer.engine.engine import Engine
from streamer.engine.model import ShardedModel
from streamer.engine.render import prediction_lines
from streamer.query import incidents
from streamer.query.state import State
from streamer.store.writer import CheckpointWriter

START = 1_710_374_400.0  # Thursday, 14 March 2024


class Run:
    """Events are the columns key, time, value and any others. With a `path`, it can restart."""

    def __init__(self, path=None, timezone="UTC", time="time", keep_lines=True, **settings):
        flags = {"time": time, "timezone": timezone, "models": {"m": settings}}
        self.definition = load(None, flags, {}).models["m"]
        self.engine, self.writer = Engine(), path and CheckpointWriter(path)
        self.engine.models["m"] = ShardedModel.new(self.definition)
        self.lines, self.news, self.rejected, self._keep_lines = [], [], [], keep_lines
        if self.writer:
            self.writer.define([self.definition])

    @property
    def state(self):
        return State(self.engine, self.writer.reader if self.writer else None)

    @property
    def shard(self):
        return self.engine.models["m"].shards[0]

    def feed(self, events):
        columns = {name: np.asarray(events[name]) for name in events}
        size = len(next(iter(columns.values())))
        self._take(self.engine.process(Batch(CellTable.of_columns(columns, size), {})))
        for outcome in self.engine.follow_up():
            self._take(outcome)
        return self

    def feed_roughly(self, events, random, batches=30):
        """In random batches, between which it may save, evict or restart."""
        for part in np.split(np.arange(len(events)), np.sort(random.choice(len(events), batches))):
            if len(part):
                self.feed(events.iloc[part])
            [self.save, self.evict, self.restart, list][random.integers(4)]()
        return self

    def save(self):
        self.writer.save(self.engine.freeze(), {})
        self.engine.saved()

    def evict(self, share=0.7):
        self.save()
        self.shard.evict(share, self.writer.reader.cold_rows("m"))
        self.shard.swap_out(share, self.writer.reader.folder)

    def restart(self):
        self.save()
        self.engine.models["m"] = self.writer.reader.model(self.definition)

    def windows(self):
        """Return the lines by key and window, which is in Unix seconds."""
        found = pd.DataFrame(self.lines)
        starts = pd.to_datetime(found["window"], format="ISO8601") - pd.Timestamp(0, tz="UTC")
        found["window"] = starts.dt.total_seconds()
        return found.set_index(["key", "window"]).sort_index()

    def incidents(self):
        """Oldest first."""
        return incidents.incidents(self.state)[::-1]

    def _take(self, outcome):
        self.news += outcome.incidents
        self.rejected += [it.problem for it in outcome.rejections]
        for scored in outcome.scored if self._keep_lines else ():
            self.lines += map(orjson.loads, prediction_lines(scored, {}, 0).to_bytes())


def traffic(random, rates, every=60.0, start=START):
    """Return Poisson events in order of time. `rates` has a row of windows for each key."""
    counts = random.poisson(np.atleast_2d(rates))
    keys, windows = (np.repeat(it.ravel(), counts.ravel()) for it in np.indices(counts.shape))
    times = start + every * (windows + random.random(len(keys)))
    events = {"key": keys.astype(str), "time": times, "value": random.lognormal(4, 0.5, len(keys))}
    return pd.DataFrame(events).sort_values("time", ignore_index=True)
