"""How far an instance may read ahead of its shards' now, for which windows wait in keys' rows."""

import math
import sys
import time
from collections.abc import Callable, Iterable

import numpy as np

from streamer.columns import Floats
from streamer.engine.model import ShardedModel
from streamer.time.partitions import Backlog
from streamer.transport.kafka.reader import BATCH_RECORDS

_MOST_WINDOWS = 4096  # a key's, which take about 400 kB of a changelog record's 8 MiB
_CRAWL = 64.0  # windows a second, so that a now which is stuck never stops reading
_GROWTH = 3  # from one batch to the next
NO_TIMES = np.zeros(0)


class Headway:
    """Backpressure in event time, for one share of the partitions.

    Now waits for the slowest partition, and trails the other instances by a second or two, in which
    a backlog may yield months. So a partition that is too far ahead waits: watermark alignment.
    """

    def __init__(
        self, models: Iterable[ShardedModel], clock: Callable[[], float] = time.monotonic
    ) -> None:
        windowed = (model for model in models if model.windowing)
        self._model = min(windowed, key=lambda it: it.family.settings.window, default=None)
        self._clock, self._asked_at = clock, clock()
        self._reached = self._allowed = -math.inf
        self._earliest = math.inf  # stands for the slowest partition's time until all are heard
        self._has_heard_all = False

    def note(self, backlog: Backlog) -> None:
        if not self._model:
            return
        partitions = self._model.partitions
        self._reached = min(partitions.slowest(backlog.known()), partitions.latest)
        times = [it.time for it in partitions.nows.values() if it.time > -math.inf]
        if times and not self._has_heard_all:
            self._earliest = min(self._earliest, *times)
            self._has_heard_all = self._reached > -math.inf
            start = self._reached if self._has_heard_all else self._earliest
            self._allowed = start + _MOST_WINDOWS * self._model.family.settings.window

    def most_records(self, unlearned: Floats = NO_TIMES) -> int:
        """Return how many may be read next, given the times of those that are yet to be learned.

        Each may open a window of one key, so only many that are close in time earn a large batch.
        """
        if not self._model:
            return sys.maxsize
        if np.count_nonzero(unlearned > self._allowed) >= _MOST_WINDOWS:
            return 0
        return max(BATCH_RECORDS, _GROWTH * len(unlearned))

    def too_far(self) -> frozenset[str]:
        """Return the partitions that must wait. Only if even our slowest does may now be stuck."""
        if not self._model:
            return frozenset()
        window, before = self._model.family.settings.window, self._asked_at
        self._asked_at = self._clock()
        if self._reached > self._allowed:
            # No batch opens more windows than it has records, so the rest was a gap in time.
            self._allowed = max(self._allowed, self._reached - BATCH_RECORDS * window)
            self._allowed += _CRAWL * window * (self._asked_at - before)
        now = min((shard.now.time for shard in self._model.shards.values()), default=math.inf)
        self._allowed = max(self._allowed, now + _MOST_WINDOWS * window)
        nows = self._model.partitions.nows.items()
        return frozenset(name for name, it in nows if it.time > self._allowed > -math.inf)
