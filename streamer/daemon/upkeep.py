"""The ways in which keys leave: RAM when it is full, and the state when the user says so."""

import logging
import time

import orjson

from streamer.columns import Texts
from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine
from streamer.query.activity import Activity
from streamer.store.forgetting import Reply, Request, carry_out
from streamer.store.reader import Reader

log = logging.getLogger(__name__)

# The rest of the budget is for a checkpoint's copy of the rows, and for the program itself.
_ROWS_SHARE = 1 / 3
_SWEEP_SHARE = 0.05  # of the time


def is_over_budget(engine: Engine, memory: int) -> bool:
    return engine.nbytes > memory * _ROWS_SHARE


def evict(engine: Engine, reader: Reader, memory: int, activity: Activity) -> None:
    """Halve the rows in RAM. The caller has saved them."""
    if not activity.limits_reached["memory"]:
        log.info("memory is full: from now on the coldest keys wait on disk for their next event")
    activity.limits_reached["memory"] += 1
    with engine.lock:
        share = 1 - 0.5 * memory * _ROWS_SHARE / engine.nbytes
        for model, _, shard in engine.shards():
            shard.evict(share, reader.cold_rows(model.name))


def forget(
    engine: Engine, checkpointer: Checkpointer, activity: Activity, request: Request
) -> Reply:
    """The caller has saved all that was learned."""
    writer = checkpointer.writer
    positions = writer.reader.positions()
    reply = carry_out(writer, request)
    if model := engine.models.get(request.model):
        with engine.lock:
            if request.keys is None:  # it is still configured, so it starts again
                writer.define([model.definition])
                model.shards = writer.reader.model(model.definition).shards
            else:
                for number, totals in writer.reader.totals(model.name).items():
                    model.shards[number].forget(Texts.of(request.keys))
                    model.shards[number].recount(totals.key_count)
        alerts, gone = activity.alerts[model.name], request.keys
        kept = [alert for alert in alerts if gone and orjson.loads(alert)["key"] not in gone]
        alerts.clear()
        alerts += kept
    # A running model goes on from here. Of another, the source must hear that its places are gone.
    for place in positions.keys() - writer.reader.positions().keys():
        gone_for_good = model is None and place[0] == request.model
        checkpointer.positions[place] = None if gone_for_good else positions[place]
    checkpointer.save_now()
    return reply


class Expiry:
    """Deletes the rows of expired keys. The kernels already treat those as new."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._swept_to: dict[tuple[str, int], float] = {}
        self._rest_until = 0.0

    def due(self, finishing: bool = False) -> dict[tuple[str, int], float]:
        """Return the time before which each shard's keys are to go."""
        due = {}
        if finishing or time.monotonic() > self._rest_until:
            for model, number, shard in self._engine.shards():
                if model.family.settings.expire_after:
                    span = model.family.forgetting.expire_after
                    before = shard.totals.watermark - span
                    moved = before - self._swept_to.get((model.name, number), -span)
                    if moved > (0 if finishing else span / 10):
                        due[model.name, number] = before
        return due

    def sweep(
        self, due: dict[tuple[str, int], float], checkpointer: Checkpointer, rest: float
    ) -> None:
        began = time.monotonic()
        checkpointer.save_now()
        for (model, number), before in due.items():
            checkpointer.writer.delete_expired(model, number, before)
            if totals := checkpointer.writer.reader.totals(model).get(number):
                with self._engine.lock:
                    shard = self._engine.models[model].shards[number]
                    shard.expire(before)
                    shard.recount(totals.key_count)
        self.swept(due, began, rest)

    def sweep_ram(self, due: dict[tuple[str, int], float]) -> None:
        """For an engine with no rows on disk."""
        began = time.monotonic()
        with self._engine.lock:
            for (model, number), before in due.items():
                shard = self._engine.models[model].shards[number]
                resident, keys = shard.resident, shard.totals.key_count
                shard.expire(before)
                shard.recount(keys - (resident - shard.resident))
        self.swept(due, began, rest=0)

    def swept(self, due: dict[tuple[str, int], float], began: float, rest: float) -> None:
        self._swept_to |= due
        self._rest_until = began + max(rest, (time.monotonic() - began) / _SWEEP_SHARE)
