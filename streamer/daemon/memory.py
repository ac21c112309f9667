"""Holding the process within `memory`, by leaving what is coldest on disk.

Rows go first, to a nameless file, from which each comes back with one read. Keys go only when they
fill half of the room themselves, and come back from the checkpoint.
"""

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
    _note_full(activity)
    resident = math.inf
    # The coldest keys may be the smallest, so that dropping their share frees too little.
    while engine.nbytes > _NEARLY_FULL * room and resident > (resident := _resident(engine)):
        share = 1 - 0.5 * room / engine.nbytes
        for model, _, shard in engine.shards():
            with engine.lock:
                shard.evict(share, reader.cold_rows(model.name))


def make_room(engine: Engine, checkpointer: Checkpointer, room: float, activity: Activity) -> None:
    """Swap rows out; or evict what is saved, and save the rest while the room fills again."""
    rows = math.inf
    while rows > (rows := _row_bytes(engine)) and (free := room - engine.nbytes + rows) > room / 2:
        for _, _, shard in engine.shards():
            shard.swap_out(1 - 0.5 * free / rows, checkpointer.writer.reader.folder)
        if _row_bytes(engine) <= _NEARLY_FULL * free:
            return _note_full(activity)
    checkpointer.wait()
    evict(engine, checkpointer.writer.reader, room, activity)
    if engine.nbytes > _NEARLY_FULL * room:  # few were saved
        checkpointer.save_now()
        evict(engine, checkpointer.writer.reader, room, activity)
    return checkpointer.begin()


def _note_full(activity: Activity) -> None:
    if not activity.limits_reached["memory"]:
        log.info("memory is full: from now on the coldest keys wait on disk for their next event")
    activity.limits_reached["memory"] += 1


def _row_bytes(engine: Engine) -> int:
    return sum(shard.row_bytes for _, _, shard in engine.shards())


def _resident(engine: Engine) -> int:
    return sum(shard.resident for _, _, shard in engine.shards())
