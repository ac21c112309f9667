"""One member of a cluster: join, restore, then route, learn and commit."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from streamer.cluster.blocks import Forget, unpack
from streamer.cluster.founding import Founding
from streamer.cluster.group import Group
from streamer.cluster.intake import Intake
from streamer.cluster.layout import ensure_layout
from streamer.cluster.links import Links
from streamer.cluster.outbox import Commit, Outbox
from streamer.cluster.replica import Replica
from streamer.cluster.router import Router
from streamer.cluster.transactions import refuse_short_timeout
from streamer.config.daemon import Config
from streamer.daemon.ending import conclude
from streamer.daemon.expiry import Expiry
from streamer.daemon.lane import StalledError
from streamer.daemon.rejections import Rejections, describe
from streamer.daemon.signals import Signals
from streamer.engine.engine import Outcome
from streamer.engine.render import rejected_records
from streamer.forecast.settings import seconds
from streamer.query.activity import Activity
from streamer.query.state import State
from streamer.store.files import beside
from streamer.store.rejects import RejectsFile
from streamer.transport.base import SinkClosedError
from streamer.transport.kafka.clients import KafkaTroubleError, new_admin
from streamer.transport.kafka.reader import Taken
from streamer.transport.kafka.topics import await_topics

log = logging.getLogger(__name__)

_TICK = 0.1
_PATIENCE = 600.0  # seconds of unbroken trouble with Kafka before giving up


class _InterruptedError(Exception):
    """A wait was cut short by a signal or a rebalance."""


class Instance:
    """Stands where `Daemon` does. Its `state` holds only this instance's shards."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        assert config.kafka is not None
        self.config, self.activity = config, Activity()
        self._settings = settings = config.kafka
        self._signals = Signals()
        self._running = False
        refuse_short_timeout(settings)

        admin = stack.enter_context(closing(new_admin(settings)))
        await_topics(admin, [*filter(None, (settings.output_topic, settings.dead_letter_topic))])
        sizes = [topic.size for topic in await_topics(admin, settings.topics).values()]
        layout = ensure_layout(admin, settings, sizes)
        links = Links(settings, admin, layout, stack, self._waiting)
        Founding(config, settings, admin, layout, links.ledger).ensure(links.changelog)

        if config.state:
            state = Path(config.state)
        else:  # a temporary file takes what does not fit in RAM
            state = Path(stack.enter_context(TemporaryDirectory(prefix="streamer-")), "overflow")
        self._copy = links.open_copy(beside(state, "shards"))
        self._replica = Replica(config, links, self._copy, self.activity)
        self.state = State(self._replica.engine, self._copy.reader)
        self._router = Router(config, settings, self._replica, layout.shards)
        self._expiry = Expiry(self._replica.engine)
        self._rejections = Rejections(self.activity, RejectsFile(state) if config.state else None)
        self._outbox = Outbox(
            config, settings, links, self._rejections, self.activity, lambda: self._signals.stop
        )
        self._group = stack.enter_context(
            closing(Group(settings, layout, sum(sizes) + layout.shards))
        )
        self._intake = stack.enter_context(closing(Intake(settings, links, self._group)))
        stack.callback(self._outbox.close)
        self.activity.progress = self._intake.progress

        self._commit_every = seconds(settings.commit_every)
        self._save_every = seconds(config.checkpoint_every) if config.state else math.inf
        self._settled = self._uncommitted = self._finished = False
        self._committed_at = self._saved_at = self._attended_at = time.monotonic()
        self._troubled_since = self._troubled_at = -math.inf
        self._stopped_at: str | None = None  # the record that ended a strict run

    def run(self, files: Sequence[Path]) -> None:
        for model in self._replica.engine.models.values():
            model.warm_up()
        self._running = True
        try:
            while not (self._signals.stop or self._finished):
                try:
                    self._step()
                except _InterruptedError:
                    continue
                except KafkaTroubleError as trouble:
                    self._recover(trouble)
            self._commit(wait=True)
        except (KafkaTroubleError, StalledError) as trouble:
            if not self._signals.stop:
                raise
            log.warning("%s; the work since the last commit will be done again", trouble)
        except SinkClosedError:  # as in `streamer run | head`
            return
        finally:
            self.activity.ready = False
            self._rejections.summarise()
        if self.config.state:
            self._copy.save(wait=True)
        conclude(self._replica.engine, self._stopped_at, self._signals.stop)

    def _step(self) -> None:
        if not self._settled or self._group.must_join or self._intake.topics_changed:
            self._settle()
        due = self._committed_at + self._commit_every
        timeout = min(_TICK, max(0, due - time.monotonic())) if self._uncommitted else _TICK
        if taken := self._intake.read(timeout):
            self._handle(taken)
        self._outbox.check()
        if self._replica.is_over_budget:
            self._commit(wait=True)
            self._replica.make_room()
        elif time.monotonic() >= due:
            self._commit(wait=False)
        self._collect()
        if time.monotonic() - self._attended_at > _TICK:
            self._attend()
            self._attended_at = time.monotonic()

    def _settle(self) -> None:
        """Take up this instance's share of the work from where it was last committed."""
        self._commit(wait=True)
        self._settled = self.activity.ready = False
        self._intake.release()
        self._outbox.open()
        if self._group.must_join:
            while not self._group.join():
                if self._signals.stop:
                    raise _InterruptedError
        self._intake.check_topics()
        self._group.outwait_former_owners()
        self._replica.own(self._intake.shards)
        self._intake.resume()
        self._settled = self._uncommitted = self.activity.ready = True

    def _handle(self, taken: Taken) -> None:
        began, offsets, deleting = time.monotonic(), taken.offsets, False
        if taken.urgent:
            blocks = map(unpack, taken.records.values.to_bytes())
            for origin, block in zip(taken.records.origins, blocks, strict=True):
                shard = taken.partitions[origin].partition
                if isinstance(block, Forget):
                    self._replica.doom(block.model, shard, block.keys)
                    deleting = True
                else:
                    outcome = self._router.receive(shard, block)
                    self._outbox.write_received(outcome)
                    self._stop_if_strict(outcome)
        elif taken.records.size:
            outcome, parcels, stop = self._router.route(taken)
            self._outbox.write(outcome, parcels)
            self.activity.events += outcome.handled
            self._stop_if_strict(outcome)
            if stop:
                self._outbox.report(stop)
                self._stop_if_strict(stop)
                offsets = taken.offsets_before(stop.handled - 1)
        self._outbox.send()
        self._intake.offsets |= offsets
        self._uncommitted = True
        self.activity.batch_took(time.monotonic() - began)
        if deleting:
            self._commit(wait=True)

    def _stop_if_strict(self, outcome: Outcome) -> None:
        if self.config.strict and outcome.rejections:
            self._stopped_at, self._finished = describe(rejected_records(outcome)[0]), True

    def _commit(self, wait: bool) -> None:
        if self._uncommitted:
            self._uncommitted, self._committed_at = False, time.monotonic()
            changes, moved = self._replica.freeze(), self._intake.collect_moved()
            if changes or moved:
                offsets = self._intake.offsets.copy()
                self._outbox.commit(Commit(changes, moved, offsets, self._group.membership))
        if wait:
            self._outbox.drain()
            self._collect()

    def _collect(self) -> None:
        while self._outbox.committed:
            commit, reached = self._outbox.committed.popleft()
            self._replica.committed(commit.changes, reached)
            self._intake.committed(commit.offsets)
            self._troubled_at = -math.inf

    def _attend(self) -> None:
        if self._signals.reload:
            self._signals.reload = False
            log.warning("a cluster takes a new config by restarting its instances, one by one")
        if time.monotonic() - self._saved_at > self._save_every and not self._copy.busy:
            self._copy.save(wait=False)
            self._saved_at = time.monotonic()
        if due := self._expiry.due():
            began = time.monotonic()
            self._commit(wait=True)
            for (model, shard), before in due.items():
                self._replica.doom_expired(model, shard, before)
            self._uncommitted = True
            self._commit(wait=True)
            self._expiry.swept(due, began, rest=seconds(self.config.checkpoint_every))
        if self._settings.stop_at_end and not self._uncommitted:
            self._commit(wait=True)
            self._finished |= self._intake.cluster_is_at_end()

    def _recover(self, trouble: KafkaTroubleError) -> None:
        now = time.monotonic()
        if now - self._troubled_at > _PATIENCE / 4:
            self._troubled_since = now
        if now - self._troubled_since > _PATIENCE:
            raise trouble
        self._troubled_at = now
        log.warning("%s; going back to the last commit", str(trouble).splitlines()[0])
        self._settled = self._uncommitted = self._finished = self.activity.ready = False
        self._stopped_at = None
        self._outbox.close()
        self._collect()
        self._replica.discard()
        time.sleep(0.5)

    def _waiting(self) -> None:
        """Only settling may be cut short: at other times a batch may be half learned."""
        if not self._running:
            if self._signals.stop:
                raise SystemExit(0)
            return
        self._group.keep_alive()
        if not self._settled and (self._group.must_join or self._signals.stop):
            raise _InterruptedError
