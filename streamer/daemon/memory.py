"""Holding the process within `memory`, by leaving its coldest keys on disk."""

import logging

from streamer.config.daemon import Config, size_in_bytes
from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine
from streamer.query.activity import Activity
from streamer.store.reader import Reader

log = logging.getLogger(__name__)

_PROGRAM, _PROGRAM_ON_KAFKA = 280e6, 550e6  # libraries, kernels and the batches under way
_KEYS_SHARE = 0.6  # of what is left; checkpoints, scans and eviction need some bytes for each key
_LEAST_SHARE = 0.125  # of all, for a budget that the program alone would fill


def room_for_keys(config: Config) -> float:
    memory = size_in_bytes(config.memory)
    program = _PROGRAM_ON_KAFKA if config.kafka else _PROGRAM
    return max(_KEYS_SHARE * (memory - program), _LEAST_SHARE * memory)


def evict(engine: Engine, reader: Reader, room: float, activity: Activity) -> None:
    """Drop the coldest keys until half of their room is free, but none that is unsaved."""
    if not activity.limits_reached["memory"]:
        log.info("memory is full: from now on the coldest keys wait on disk for their next event")
    activity.limits_reached["memory"] += 1
    share = 1 - 0.5 * room / engine.nbytes
    for model, _, shard in engine.shards():
        with engine.lock:
            shard.evict(share, reader.cold_rows(model.name))


def make_room(engine: Engine, checkpointer: Checkpointer, room: float, activity: Activity) -> None:
    """Evict what earlier checkpoints saved, then save the rest while the room fills again."""
    checkpointer.wait()
    evict(engine, checkpointer.writer.reader, room, activity)
    if engine.nbytes > 0.75 * room:  # few were saved
        checkpointer.save_now()
        evict(engine, checkpointer.writer.reader, room, activity)
    checkpointer.begin()
