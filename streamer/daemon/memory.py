"""Holding the process within `memory`, by leaving its coldest keys on disk."""

import logging
import math

from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine
from streamer.query.activity import Activity
from streamer.store.reader import CheckpointReader

log = logging.getLogger(__name__)

_NEARLY_FULL = 0.75


def evict(engine: Engine, reader: CheckpointReader, room: float, activity: Activity) -> None:
    """Drop the coldest keys until half of their room is free, but none that is unsaved."""
    if not activity.limits_reached["memory"]:
        log.info("memory is full: from now on the coldest keys wait on disk for their next event")
    activity.limits_reached["memory"] += 1
    resident = math.inf
    # The coldest keys may be the smallest, so that dropping their share frees too little.
    while engine.nbytes > _NEARLY_FULL * room and resident > (resident := _resident(engine)):
        share = 1 - 0.5 * room / engine.nbytes
        for model, _, shard in engine.shards():
            with engine.lock:
                shard.evict(share, reader.cold_rows(model.name))


def make_room(engine: Engine, checkpointer: Checkpointer, room: float, activity: Activity) -> None:
    """Evict what earlier checkpoints saved, then save the rest while the room fills again."""
    checkpointer.wait()
    evict(engine, checkpointer.writer.reader, room, activity)
    if engine.nbytes > _NEARLY_FULL * room:  # few were saved
        checkpointer.save_now()
        evict(engine, checkpointer.writer.reader, room, activity)
    checkpointer.begin()


def _resident(engine: Engine) -> int:
    return sum(shard.resident for _, _, shard in engine.shards())
