"""Deleting the keys that have expired. Until then, their next event finds them new all the same."""

import math
import time
from collections.abc import Callable, Iterable
from itertools import chain

from streamer.columns import Texts
from streamer.engine.engine import Engine
from streamer.store.reader import CheckpointReader

_SWEEP_SHARE = 0.05  # of the time
_SWEEPS_A_SPAN = 10  # so a key's row outlives it by a tenth of `expire_after`


class Expiry:
    """Says when a shard is worth sweeping, and sweeps it, in RAM and on disk."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._swept_at: dict[tuple[str, int], float] = {}  # in event time
        self._rest_until = 0.0

    def sweep(
        self,
        reader: CheckpointReader | None,
        make_room: Callable[[], None],
        finishing: bool = False,
    ) -> bool:
        """Delete what is due, which the next checkpoint stores. Return whether there was any.

        `make_room` is called between the stretches of rows that are read from disk.
        """
        began, deleted = time.monotonic(), 0
        if began < self._rest_until and not finishing:
            return False
        for model, number, shard in list(self._engine.shards()):
            span, now = model.family.fading.expire_after, shard.now.time
            moved = now - self._swept_at.get((model.name, number), -math.inf)
            if span == math.inf or not moved > (0 if finishing else span / _SWEEPS_A_SPAN):
                continue
            self._swept_at[model.name, number] = now
            with self._engine.lock:
                deleted += shard.expire(model.family.fading)
                if reader is None:
                    shard.drop_deleted(stored=False)
            away: Iterable[Texts] = shard.swapped_heard_before(now - span)
            if reader and shard.has_cold_rows:
                away = chain(away, reader.keys_heard_before(model.name, number, now - span))
            for keys in away:
                with self._engine.lock:
                    deleted += shard.expire(model.family.fading, keys)
                make_room()
        self._rest_until = began + (time.monotonic() - began) / _SWEEP_SHARE
        return deleted > 0
