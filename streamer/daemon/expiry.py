"""Deleting the rows of expired keys. The kernels already treat those as new."""

import time

from streamer.daemon.checkpointer import Checkpointer
from streamer.engine.engine import Engine

_SWEEP_SHARE = 0.05  # of the time


class Expiry:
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
                    before = shard.totals.expiry_mark - span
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
