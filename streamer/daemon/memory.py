"""Holding the process within `memory`, by leaving its coldest keys on disk."""

import logging

from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine
from streamer.query.activity import Activity
from streamer.store.reader import Reader

log = logging.getLogger(__name__)

_PROGRAM = 280e6  # libraries, kernels and the batches under way
_KEYS_SHARE = 0.6  # of what is left; checkpoints, scans and eviction need some bytes for each key
_LEAST_SHARE = 0.125  # of all, for a budget that the program alone would fill


def fullness(engine: Engine, memory: int) -> float:
    """Return the share of their room that the keys fill."""
    return engine.nbytes / max(_KEYS_SHARE * (memory - _PROGRAM), _LEAST_SHARE * memory)


def evict(engine: Engine, reader: Reader, memory: int, activity: Activity) -> None:
    """Drop the coldest keys until half of their room is free, but none that is unsaved."""
    if not activity.limits_reached["memory"]:
        log.info("memory is full: from now on the coldest keys wait on disk for their next event")
    activity.limits_reached["memory"] += 1
    share = 1 - 0.5 / fullness(engine, memory)
    for model, _, shard in engine.shards():
        with engine.lock:
            shard.evict(share, reader.cold_rows(model.name))


def make_room(engine: Engine, checkpointer: Checkpointer, memory: int, activity: Activity) -> None:
    """Evict what earlier checkpoints saved, then save the rest while the room fills again."""
    checkpointer.wait()
    evict(engine, checkpointer.writer.reader, memory, activity)
    if fullness(engine, memory) > 0.75:  # few were saved
        checkpointer.save_now()
        evict(engine, checkpointer.writer.reader, memory, activity)
    checkpointer.begin()
