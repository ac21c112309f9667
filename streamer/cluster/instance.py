"""One member of a cluster: join, restore, then route, learn and commit."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from streamer.cluster.audit import find_gaps
from streamer.cluster.group import Group
from streamer.cluster.intake import Intake
from streamer.cluster.layout import ensure_layout
from streamer.cluster.links import Links
from streamer.cluster.outbox import Outbox
from streamer.cluster.pacing import Pacing
from streamer.cluster.provisioning import Provisioning
from streamer.cluster.replica import Replica
from streamer.cluster.stoppage import StoppageWatch
from streamer.cluster.survey import Survey
from streamer.cluster.transactions import TimedOutError, transaction_timeout
from streamer.cluster.work import Work
from streamer.config.daemon import Config
from streamer.daemon.ending import conclude
from streamer.daemon.expiry import Expiry
from streamer.daemon.output_queue import StalledError
from streamer.daemon.rejections import Rejections
from streamer.daemon.signals import Signals
from streamer.forecast.settings import seconds
from streamer.notify.notifier import Notifier
from streamer.query.activity import Activity
from streamer.query.state import State
from streamer.store.files import beside, scratch_folder
from streamer.store.rejects import RejectsFile
from streamer.transport.base import SinkClosedError
from streamer.transport.kafka.clients import KafkaTroubleError, new_admin
from streamer.transport.kafka.positions import GapError, report_gap
from streamer.transport.kafka.topics import await_topics

log = logging.getLogger(__name__)

_TICK = 0.1
_PATIENCE = 600.0  # seconds of unbroken trouble with Kafka before giving up
_PRUNE_EVERY = 300.0  # seconds between searches of the local file for old incidents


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
        transaction_timeout(settings)  # refuses one that is too short

        admin = stack.enter_context(closing(new_admin(settings)))
        await_topics(admin, settings.outputs)
        sizes = [topic.size for topic in await_topics(admin, settings.topics).values()]
        layout = ensure_layout(admin, settings, sizes)
        self._links = links = Links(settings, admin, layout, stack, self._waiting)
        Provisioning(config, settings, admin, layout, links.ledger).ensure(links.changelog)

        if config.state:
            state = Path(config.state)
        else:  # a temporary file takes what does not fit in RAM
            state = stack.enter_context(scratch_folder("streamer-")) / "overflow"
        self._copy = links.open_copy(beside(state, "shards"), owner=True)
        self._replica = Replica(config, links, self._copy, self.activity)
        self.state = State(self._replica.engine, self._copy.reader)
        self._expiry = Expiry(self._replica.engine)
        self._rejections = Rejections(
            self.activity, RejectsFile(state) if config.state else None, self._replica.engine
        )
        self._outbox = Outbox(
            config, settings, links, self._rejections, self.activity, lambda: self._signals.stop
        )
        self._group = stack.enter_context(
            closing(Group(settings, admin, layout, sum(sizes) + layout.shards))
        )
        self._intake = stack.enter_context(
            closing(Intake(settings, links, self._group, config.batch_share))
        )
        stack.callback(self._outbox.close)
        self._work = Work(config, self.activity, self._intake, self._replica, self._outbox)
        self._survey = stack.enter_context(
            closing(Survey(links, self._intake.find_inputs, self._replica.votes))
        )
        self.activity.progress = lambda: {"lag": self._intake.lag}
        self._stoppage = StoppageWatch(
            config, self._replica, self._intake, lambda: self._survey.input_read, stack
        )
        committed = self._replica.incidents.outbox
        self._notifier = Notifier(config.notify, config.timezone, self._replica.engine, committed)
        if config.notify.url:
            self.activity.deliveries = self._notifier.deliveries
            self._notifier.start()
            stack.callback(self._notifier.finish)

        # A model that is added while this instance runs stays fed if its instance fails.
        self._models, self._left_out = set(config.models), links.ledger.definitions().keys()
        self._save_every = seconds(config.checkpoint_every) if config.state else _PRUNE_EVERY
        self._settled = self._finished = False
        self._saved_at = self._attended_at = self._pruned_at = time.monotonic()
        self._troubled_since = self._troubled_at = -math.inf

    def run(self, files: Sequence[Path]) -> None:
        for model in self._replica.engine.models.values():
            model.warm_up()
        self._running = True
        try:
            while not (self._signals.stop or self._finished or self._work.stopped_at):
                try:
                    self._step()
                except _InterruptedError:
                    continue
                except KafkaTroubleError as trouble:
                    self._recover(trouble)
            self._work.commit(wait=True)
            self._notifier.finish()
            if self._notifier.settle() and self._settled:
                self._work.uncommitted = True
                self._work.commit(wait=True)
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
        conclude(self._replica.engine, self._work.stopped_at, self._signals.stop)

    def _step(self) -> None:
        if not self._settled or self._group.must_join or self._intake.topics_changed:
            self._settle()
        self._work.step(_TICK)
        if time.monotonic() - self._attended_at > _TICK:
            self._attend()
            self._attended_at = time.monotonic()

    def _settle(self) -> None:
        """Take up this instance's share of the work from where it was last committed."""
        self._work.commit(wait=True)
        self._settled = self.activity.ready = False
        self._intake.release()
        self._outbox.open()
        self._group.ask_for(self._models, self._intake.check_topics())
        while self._group.must_join:
            if not self._group.join() and self._signals.stop:
                raise _InterruptedError
        membership = self._group.membership
        self._models |= membership.terms.models - self._left_out
        try:
            self._restore()
        except GapError:
            if self._group.holds(membership):
                raise
            self._group.resign()  # what looked amiss was the work of our successor
            raise _InterruptedError from None
        pacing = Pacing(self._survey, self._intake.find_inputs(), self._intake.shards)
        self._work.begin(membership, pacing)
        self._stoppage.begin(self._links.ledger.arrivals)
        self._settled = self.activity.ready = True

    def _restore(self) -> None:
        notes = self._group.outwait_former_owners()
        self._links.ledger.refresh()
        for gap in find_gaps(self._links, self._intake.shards, notes):
            report_gap(gap, self._settings.accept_gaps)
        if not self._settings.accept_gaps:
            self._outbox.guard_shards()
        self._replica.own(self._intake.shards)
        self._intake.resume()

    def _attend(self) -> None:
        if self._survey.overlap and not self._settings.accept_gaps:
            raise GapError(self._survey.overlap)
        if self._signals.reload:
            self._signals.reload = False
            log.warning("a cluster takes a new config by restarting its instances, one by one")
        if time.monotonic() - self._saved_at > self._save_every and not self._copy.busy:
            self._copy.save(wait=False)
            self._saved_at = time.monotonic()
        if time.monotonic() - self._pruned_at > _PRUNE_EVERY:
            self._replica.prune()
            self._pruned_at = time.monotonic()
        self._notifier.settle()
        if arrivals := self._stoppage.tend():
            self._work.arrivals, self._work.uncommitted = arrivals, True
        self._sweep()
        if self._settings.stop_at_end and not self._work.uncommitted:
            self._work.commit(wait=True)
            if self._intake.cluster_is_at_end():
                self._survey.look()
                self._survey.look()  # each goes by the ends that the one before has found
                self._copy.save(wait=True)
                self._replica.prune()
                self._sweep(finishing=True)
                self._work.commit(wait=True)
                self._finished = True

    def _sweep(self, finishing: bool = False) -> None:
        work = self._work
        work.keep_time()
        if self._expiry.sweep(self._copy.reader, work.make_room, finishing):
            work.uncommitted = True

    def _recover(self, trouble: KafkaTroubleError) -> None:
        now = time.monotonic()
        if self._work.succeeded_at > self._troubled_at or now - self._troubled_at > _PATIENCE / 4:
            self._troubled_since = now
        if now - self._troubled_since > _PATIENCE:
            raise trouble
        self._troubled_at = now
        log.warning("%s; going back to the last commit", str(trouble).splitlines()[0])
        self._settled = self._finished = self.activity.ready = False
        self._work.abandon()
        if isinstance(trouble, TimedOutError):
            self._outbox.limit.timed_out()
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
