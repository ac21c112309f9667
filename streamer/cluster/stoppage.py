"""One incident for the whole cluster when its stream stops, kept by the owner of shard 0."""

import json
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from threading import Event, Thread

from msgspec import structs

from streamer.cluster.intake import Intake
from streamer.cluster.replica import Replica
from streamer.config.daemon import Config
from streamer.daemon.stoppage import Stoppage
from streamer.detect.budget import Budget
from streamer.detect.incidents import Incident, Ledger
from streamer.engine.engine import Engine
from streamer.engine.model import ShardedModel
from streamer.notify.notifier import Notifier

# In seconds.
_TICK = 1.0
_CATCHING_UP = 4.0  # for now to follow a record, and so show whether the stream is live
_SAVE_EVERY = 60.0
_UNCOMMITTED = 20.0  # for which news waits for Kafka, before a person is told without it


class StoppageWatch:
    """Watches the ledger's positions, which move when any instance reads a record.

    Kafka itself may be what has stopped. So the incident opens in a ledger of this object's own, on
    its own thread, and is copied to shard 0 whenever that can be committed.
    """

    def __init__(
        self,
        config: Config,
        replica: Replica,
        intake: Intake,
        read: Callable[[], int],
        stack: ExitStack,
    ) -> None:
        """`read` gives a number that changes whenever the cluster has read more."""
        assert config.kafka is not None
        self._replica, self._intake, self._read = replica, intake, read
        self._timezone, self._endless = config.timezone, not config.kafka.stop_at_end
        self._engine = Engine()
        self._engine.models = {it.name: ShardedModel.new(it) for it in config.definitions}
        self._ledger = next(self._engine.shards())[2].ledger
        self._stoppage, self._in_charge = Stoppage(self._engine, self._timezone), False
        self._copied: dict[str, int] = {}  # revisions by id, in this share
        self._saved_at = -math.inf
        self._notifier = Notifier(config.notify, config.timezone, self._engine, _overdue)
        if config.notify.url:
            self._notifier.start()
            stack.callback(self._notifier.finish)
        self._closing = Event()
        stack.callback(self._closing.set)
        Thread(target=self._watch, args=[read()], name="stoppage", daemon=True).start()

    def begin(self, arrivals: str | None) -> None:
        """Start on a share, given what the last owner of shard 0 has saved."""
        with self._engine.lock:
            was_in_charge, self._in_charge, self._copied = (
                self._in_charge,
                0 in self._replica.offsets,
                {},
            )
            if self._in_charge and not was_in_charge:
                self._stoppage = Stoppage(
                    self._engine, self._timezone, json.loads(arrivals or "{}")
                )
            self._ledger.erase([it.id for it in self._ledger.held() if self._is_committed(it)])
            for _, _, shard in self._replica.engine.shards():
                still = shard.ledger.open.get(None)
                if still and all(it.id != still.id for it in self._ledger.held()):
                    self._ledger.install([structs.replace(still, untold=False)])

    def tend(self) -> str | None:
        """Copy news to shard 0. Return what its next owner must know of arrivals, if due."""
        with self._engine.lock:
            self._ledger.news.clear()
            for incident in self._ledger.held():
                if not self._is_committed(incident):
                    self._copy(incident)
                elif incident.ending:
                    self._ledger.erase([incident.id])
                else:  # the shard's own outbox has it now
                    self._ledger.delivered(incident.id, incident.revision)
            is_due = time.monotonic() - self._saved_at > _SAVE_EVERY
            if not (self._in_charge and self._stoppage.changed and is_due):
                return None
            self._saved_at = time.monotonic()
            return json.dumps(self._stoppage.state())

    def _is_committed(self, incident: Incident) -> bool:
        return self._replica.incidents.stoppages.get(incident.id, 0) >= incident.revision

    def _copy(self, incident: Incident) -> None:
        if self._in_charge and self._copied.get(incident.id) != incident.revision:
            self._copied[incident.id] = incident.revision
            with self._replica.engine.lock:
                ledger = self._replica.model(incident.model).shards[0].ledger
                ledger.budget[Budget.opened] += None not in ledger.open
                ledger.news.append(ledger.amend(incident))

    def _watch(self, seen: int) -> None:
        noticed_at = math.inf
        while not self._closing.wait(_TICK):
            if seen != (seen := self._read()):
                noticed_at = min(noticed_at, time.monotonic())
            with self._engine.lock:
                self._notifier.settle()
                if time.monotonic() - noticed_at > _CATCHING_UP:
                    noticed_at = math.inf
                    self._stoppage.heard(self._endless and self._is_live())
                elif noticed_at == math.inf and self._in_charge and self._endless:
                    trouble = self._intake.trouble
                    if trouble or not self._intake.lag:
                        self._stoppage.idle(trouble)

    def _is_live(self) -> bool:
        with self._replica.engine.lock:
            return any(it.is_live(time.time()) for it in self._replica.engine.models.values())


def _overdue(ledger: Ledger) -> list[Incident]:
    return [it for it in ledger.outbox() if time.time() - it.written > _UNCOMMITTED]
