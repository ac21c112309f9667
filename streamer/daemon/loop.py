"""The daemon: read a batch, learn it, hand it to the output thread, and look after the state."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path

from streamer.codecs.batch import Batch
from streamer.config.daemon import Config
from streamer.daemon import memory, models
from streamer.daemon.batching import pieces
from streamer.daemon.checkpointer import Checkpointer
from streamer.daemon.deleting import forget
from streamer.daemon.ending import conclude
from streamer.daemon.endpoints import open_sinks, open_source
from streamer.daemon.expiry import Expiry
from streamer.daemon.lateness import LateCheck
from streamer.daemon.output import Output, weight_of
from streamer.daemon.output_queue import OutputQueue
from streamer.daemon.read_ahead import ReadAhead
from streamer.daemon.rejections import Rejections, describe
from streamer.daemon.signals import Signals
from streamer.daemon.stoppage import ARRIVALS, Stoppage
from streamer.engine.engine import Engine, Outcome
from streamer.engine.render import rejected_records
from streamer.errors import ConfigError, StreamerError
from streamer.forecast.settings import seconds
from streamer.notify.notifier import Notifier
from streamer.query.activity import Activity
from streamer.query.state import State
from streamer.store.deleting import Mailbox
from streamer.store.files import scratch_folder
from streamer.store.journal import UNWRITTEN, Journal
from streamer.store.recovery import take_over
from streamer.store.rejects import RejectsFile
from streamer.store.writer import CheckpointWriter
from streamer.transport.base import SinkClosedError

log = logging.getLogger(__name__)

_TICK = 0.1  # the longest that an idle daemon leaves a signal or a request waiting


class Daemon:
    """One instance, from its source to its checkpoint."""

    def __init__(self, load_config: Callable[[], Config], config: Config, stack: ExitStack) -> None:
        """Open the state, so that it can be served. `stack` closes all that the daemon opens."""
        self._load_config, self._stack = load_config, stack
        self._signals = Signals()
        self._writer: CheckpointWriter | None = None
        self._durable = config.learn and config.state is not None
        self._stopped_at: str | None = None  # the record that ended a strict run
        self._mid_batch = False  # some models have learned a batch, and others have not
        self._has_news = False  # alerts or incidents, since the journal's last mark
        self.activity = Activity()
        if config.state is None:
            self.state = State(Engine(), None)
        elif config.learn:
            self._writer = stack.enter_context(closing(take_over(Path(config.state))))
            self.state = State(Engine(), self._writer.reader)
        else:
            self.state = stack.enter_context(closing(State.open(Path(config.state))))
        self._engine = self.state.engine
        self._expiry = Expiry(self._engine)
        self._configure(config)
        self._notifier = Notifier(config.notify, config.timezone, self._engine)
        if config.notify.url and config.learn:
            self.activity.deliveries = self._notifier.deliveries
            self._notifier.start()
            stack.callback(self._notifier.finish)
        elif config.notify.url:
            log.warning("with --no-learn no incident opens, so `notify` sends nothing")

    def run(self, files: Sequence[Path]) -> None:
        self._connect(files)
        self.activity.ready = True
        try:
            self._pump()
            self._expire(finishing=True)
            self._queue.drain()
            self._output.flush()
        except SinkClosedError:  # as in `streamer run | head`
            return self._salvage()
        except StreamerError:
            self._after_failure()
            raise
        finally:
            self.activity.ready = False
            self._output.rejections.summarise()
        self._note_arrivals()
        if self._durable:
            self._checkpointer.save_now()  # first, as whoever stops us may not wait for the webhook
        self._notifier.finish()
        if self._notifier.settle() and self._durable:
            self._checkpointer.save_now()
        return conclude(self._engine, self._stopped_at, self._signals.stop)

    def _pump(self) -> None:
        tended = 0.0
        self._follow_up()  # a checkpoint may have come between two steps of it
        while not (self._source.finished or self._stopped_at):
            if self._signals.stop:
                self.activity.ready = False
                self._source.stop()
            if batch := self._source.read(_TICK):
                self._learn_in_pieces(batch)
            elif self._watches_arrivals:
                self._stoppage.idle(self._source.trouble)
            self._queue.check()
            if self._writer:
                self._checkpointer.tend(self._interval)
            if time.monotonic() - tended > _TICK:
                self._attend()
                tended = time.monotonic()

    def _learn_in_pieces(self, batch: Batch) -> None:
        for piece in pieces(batch, self._engine.models.values(), self._allowance):
            self._learn(piece)
            self._follow_up()
            if self._stopped_at:
                break
            self._make_room()

    def _follow_up(self) -> None:
        self._mid_batch = True
        for outcome in self._engine.follow_up(self._budget.batch) if self.config.learn else ():
            self._mid_batch = False
            self._write(outcome)
            self._make_room()
            self._mid_batch = True
        self._mid_batch = False
        if self._has_news:
            self._has_news = False
            self._queue.submit(self._output.mark_written)

    def _write(self, outcome: Outcome) -> None:
        config = self.config
        if self._output.journal:
            self._has_news |= bool(outcome.incidents) or any(it.has_alerts for it in outcome.scored)
        self._queue.submit(lambda: self._output.write(outcome, config), weight_of(outcome, config))

    def _allowance(self) -> float:
        """A batch may also use the room that keys have not yet filled."""
        return self._budget.batch + max(0, self._budget.keys - self._engine.nbytes)

    def _learn(self, batch: Batch) -> None:
        began, config = time.monotonic(), self.config
        self._mid_batch = True
        outcome = self._engine.process(batch, config.learn, config.strict)
        if self._late_check:  # first, so that no checkpoint passes the records that it stops at
            self._late_check.watch(outcome)
        self._mid_batch = False
        if outcome.handled and config.learn:
            self._stoppage.heard(None if self._watches_arrivals else False)
        self.activity.events += outcome.handled
        self.activity.batch_took(time.monotonic() - began)
        if self._durable:
            self._checkpointer.positions |= outcome.positions
        if config.strict and outcome.rejections:
            self._stopped_at = describe(rejected_records(outcome)[0])
        self._write(outcome)

    def _attend(self) -> None:
        """Do what is asked between batches."""
        if self._signals.reload:
            self._signals.reload = False
            self._catch_up()
            self._reload()
        if self._mailbox and (request := self._mailbox.collect()):
            self._catch_up()
            self._checkpointer.save_now()
            self._mailbox.answer(forget(self._engine, self._checkpointer, self.activity, request))
        self._notifier.settle()
        self._note_arrivals()
        self._expire()

    def _catch_up(self) -> None:
        batch = self._source.held() if isinstance(self._source, ReadAhead) else None
        if batch and not self._stopped_at:
            self._learn_in_pieces(batch)

    def _note_arrivals(self) -> None:
        if self._durable and self._stoppage.changed:
            self._checkpointer.positions[ARRIVALS] = self._stoppage.state()

    def _expire(self, finishing: bool = False) -> None:
        if self.config.learn:
            reader = self._writer.reader if self._writer else None
            self._expiry.sweep(reader, self._make_room, finishing)
            self._follow_up()

    def _make_room(self) -> None:
        if self._engine.nbytes <= (room := self._budget.keys):
            return
        if self.config.learn:
            memory.make_room(self._engine, self._checkpointer, room, self.activity)
        else:
            assert self.state.reader is not None
            memory.evict(self._engine, self.state.reader, room, self.activity)

    def _connect(self, files: Sequence[Path]) -> None:
        config, writer = self.config, self._writer
        positions = writer.reader.positions() if writer else None
        source = open_source(config, files, positions)
        ahead = source.replayable and config.reads_ahead and not config.kafka
        self._source = ReadAhead(source, self._engine) if ahead else source
        self._stack.callback(self._source.close)
        self._want()
        self._stoppage = Stoppage(self._engine, config.timezone, (positions or {}).get(ARRIVALS))
        ends = config.kafka.stop_at_end if config.kafka else files and not config.follow
        self._watches_arrivals = config.learn and not ends
        self.activity.progress = self._source.progress
        journal = None
        if writer and not self._source.replayable:
            journal = Journal(writer.path, writer.reader.journal_segment)
            self._stack.callback(journal.rotate)
        sink, topics = open_sinks(config, self._stack)
        rejections = Rejections(
            self.activity, RejectsFile(writer.path) if writer else None, self._engine
        )
        self._output = Output(sink, rejections, self.activity, journal, topics)
        self._mailbox = Mailbox(writer.path) if writer else None
        self._queue = OutputQueue(
            lambda: self._signals.stop, lambda: self.activity.limits_reached.update(["output"])
        )
        windowed = any(model.windowing for model in self._engine.models.values())
        is_file = self._source.replayable and not config.kafka
        self._late_check = LateCheck() if is_file and windowed else None
        if writer and (unwritten := (positions or {}).get(UNWRITTEN)):
            if lines := unwritten.get(config.emit):
                self._output.write_lines(lines)
            writer.save({}, {UNWRITTEN: None})
        for model in self._engine.models.values():
            model.warm_up()

    @cached_property
    def _checkpointer(self) -> Checkpointer:
        if self._writer is None:  # with no state, a temporary one takes what does not fit in RAM
            folder = self._stack.enter_context(scratch_folder("streamer-"))
            self._writer = self._stack.enter_context(
                closing(CheckpointWriter(folder / "overflow.db"))
            )
            self._writer.define(self.config.definitions)
            self.state.reader = self._writer.reader
        saved = self._source.checkpointed if self._durable else lambda _: None
        parts = self._writer, self._engine, self._queue, self._output, self.activity, saved
        return self._stack.enter_context(closing(Checkpointer(*parts)))

    def _configure(self, config: Config) -> None:
        models.install(config, self.state, self._writer)
        self.config = config
        self._budget = config.budget
        self._interval = seconds(config.checkpoint_every) if self._durable else math.inf

    def _want(self) -> None:
        wanted = {name: model.wanted for name, model in self._engine.models.items()}
        self._source.want(wanted, self.config.keep)

    def _reload(self) -> None:
        if self._writer:  # the journal is replayed by the settings in the checkpoint
            self._checkpointer.save_now()
        try:
            config = self._load_config()
            models.refuse_changes(self.config, config)
            self._configure(config)
        except ConfigError as error:
            log.error("keeping the old config: %s", error)
            return
        self._want()
        log.info("reloaded the config; models: %s", ", ".join(config.models))

    def _after_failure(self) -> None:
        """Save what can be saved, and leave the first failure as the one that is reported."""
        self.activity.ready = False
        with suppress(StreamerError):
            try:
                self._queue.drain()
            except StreamerError:
                # Other input is read again, and then predicted.
                if not (self._source.replayable or self._mid_batch):
                    self._salvage()
            else:
                if self._durable and not self._mid_batch:
                    self._checkpointer.save_now()

    def _salvage(self) -> None:
        if self._durable:
            self._checkpointer.save_without_output()
