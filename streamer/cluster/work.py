"""Route, learn and commit, for as long as an instance's share stays the same."""

import math
import time
from collections.abc import Iterable, Mapping
from functools import partial

from kafka import TopicPartition

from streamer.cluster.blocks import Forget, Parcel, Votes, unpack
from streamer.cluster.group import Membership
from streamer.cluster.headway import Headway
from streamer.cluster.intake import Arrival, Intake
from streamer.cluster.outbox import Commit, Outbox
from streamer.cluster.pacing import Pacing
from streamer.cluster.replica import Replica
from streamer.cluster.router import Router
from streamer.codecs.batch import Batch
from streamer.columns import Ints
from streamer.config.daemon import Config
from streamer.daemon.rejections import describe
from streamer.engine.engine import NO_RECORDS, Outcome
from streamer.engine.render import rejected_records
from streamer.query.activity import Activity
from streamer.transport.kafka.reader import Taken

_COMMIT_COPIES = 4  # of changed rows: frozen and encoded, for each of two commits under way
_GLANCE = 0.002  # seconds between looks at a commit that the next one waits for
_LINE_BYTES = 300  # of a window's prediction


class Work:
    """Fills one transaction after another, each until `commit_every` or its limit in bytes."""

    def __init__(
        self, config: Config, activity: Activity, intake: Intake, replica: Replica, outbox: Outbox
    ) -> None:
        assert config.kafka is not None
        self.uncommitted = False
        self.arrivals: str | None = None  # for the next commit to put in the ledger
        self.stopped_at: str | None = None  # the record that ends a strict run
        self.succeeded_at = self._committed_at = -math.inf
        self._config, self._activity = config, activity
        self._intake, self._replica, self._outbox = intake, replica, outbox
        self._router = Router(config, config.kafka, replica)
        self._commit_every = config.kafka.commit_seconds
        self._may_stretch = config.kafka.commit_every is None
        self._batch_records, self._reads_ahead = config.batch_records, config.reads_ahead
        self._events = self._records = 0  # in the open transaction; the records are of input
        self._awaited = False  # whether it has lines, or events that soon will have
        self._commits_pending = self._bytes_committed = 0

    def begin(self, membership: Membership, pacing: Pacing) -> None:
        """The replica and the intake must be at this share's last commit."""
        self._membership, self._pacing, self.uncommitted = membership, pacing, True
        self._router.begin(membership.terms.models, pacing)
        self._headway = Headway(map(self._replica.model, membership.terms.models))

    def step(self, timeout: float) -> None:
        due = self._committed_at + self._interval
        early = min(due, self._committed_at + self._outbox.limit.early_after)
        if self.uncommitted:
            left = (early if self._awaited else due) - time.monotonic()
            timeout = min(timeout, max(left, _GLANCE * self._commits_pending))
        arrival = None
        if self._commits_pending > 1:  # or a rebalance would wait for a long queue of them
            self._await_commit()
        elif arrival := self._read(timeout):
            self._handle(arrival)
        self._outbox.check()
        self.make_room()
        self._collect()
        # Behind a slow commit it is better to go on learning: busy keys' rows are written once.
        is_due = time.monotonic() >= (early if self._awaited and not arrival else due)
        if (is_due and not self._commits_pending) or self._room <= 0 or self._has_grown:
            self.commit(wait=False)

    def keep_time(self) -> None:
        """Let now move on in the shards for which the slowest partition has."""
        engine = self._replica.engine
        for shard in self._pacing.catch_up(self._intake.routed_offsets):
            for name in engine.models:
                self._router.hear(shard, Votes(name, [], []))
        self._follow_up()
        self.uncommitted |= engine.changed

    def abandon(self) -> None:
        """Drop all that Kafka has not confirmed."""
        self._outbox.close()
        self._collect()
        self._replica.discard()
        self.uncommitted, self.stopped_at, self.arrivals = False, None, None
        self._events = self._records = self._commits_pending = 0

    @property
    def _interval(self) -> float:
        if not self._may_stretch:
            return self._commit_every
        return self._outbox.limit.interval(self._records, self._intake.lag)

    @property
    def _room(self) -> int:
        """How many more events the open transaction may take."""
        return self._outbox.limit.events - self._events

    @property
    def _has_grown(self) -> bool:
        """Whether new and longer rows fill a transaction, however few events made them."""
        grown = self._replica.engine.nbytes - self._bytes_committed
        return grown > self._config.budget.batch / _COMMIT_COPIES

    def _read(self, timeout: float) -> Arrival | None:
        """In a backlog, the next records are read and decoded while these are handled."""
        intake, decode = self._intake, self._router.decode
        room = self._room // len(self._membership.terms.models) + 1
        most, paused = min(room, self._batch_records), self._headway.too_far()
        arrival = intake.read(timeout, min(most, self._headway.most_records()), paused, decode)
        if arrival and arrival.is_decoded and self._reads_ahead:
            size = arrival.taken.records.size
            most = min(most, room - size, self._headway.most_records(arrival.times))
            if most and size < min(intake.lag, room // 2):
                intake.read_ahead(timeout, most, paused, decode)
        return arrival

    def _handle(self, arrival: Arrival) -> None:
        began = time.monotonic()
        if arrival.backlog:
            self._route(arrival.taken, arrival.batches)
            self._headway.note(arrival.backlog)
        else:
            self._receive(arrival.taken)
        self._follow_up()
        if self._outbox.limit.early_after >= self._commit_every:  # or it all goes with the commit
            self._outbox.send()
        self._activity.batch_took(time.monotonic() - began)

    def _route(self, taken: Taken, batches: Iterable[Batch]) -> None:
        offsets, done = taken.offsets, 0
        for batch in self._router.pieces(batches):
            if done and self._has_grown:
                self._advance(taken.offsets_before(done))
                self._follow_up()
                self.commit(wait=True)
                self.make_room()
            outcome, parcels, stop = self._router.route(batch)
            self._outbox.write(outcome, parcels)
            self._activity.events += outcome.handled
            self._records += outcome.handled
            self._awaited |= bool(outcome.scored) or not all(map(self._is_windowed, parcels))
            self._events += outcome.handled * len(self._membership.terms.models)
            if stop:
                self._outbox.report(stop)
                self._stop_if_strict(stop)
                offsets = taken.offsets_before(done + stop.handled - 1)
                break
            done += outcome.handled
        self._advance(offsets)

    def _receive(self, taken: Taken) -> None:
        data, starts, ends = taken.records.values
        for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
            block = unpack(data[start:end].data)
            shard = taken.partitions[taken.records.origins[index]].partition
            if isinstance(block, Forget):
                self._advance(taken.offsets_before(index))
                self.commit(wait=True)
                self._replica.delete(block.model, shard, block.keys)
            elif isinstance(block, Votes):
                self._router.hear(shard, block)
            else:
                outcome = self._router.receive(shard, block)
                self._outbox.write_received(outcome)
                self._events += outcome.handled
                self._awaited |= bool(outcome.scored)
                self._stop_if_strict(outcome)
            if self._room <= 0 or self._has_grown:
                self._advance(taken.offsets_before(index + 1))
                self._follow_up()
                self._commit_if_full()
        self._advance(taken.offsets)

    def _follow_up(self) -> None:
        """Close the windows that are due. The offsets must be those of what has been learned."""
        engine, limit = self._replica.engine, self._outbox.limit
        for outcome in engine.follow_up(min(self._config.budget.batch, limit.size)):
            self._outbox.write_received(outcome)
            self.uncommitted = self._awaited = True
            for scored in outcome.scored:  # each window's row is written too
                each = _LINE_BYTES + 8 * engine.models[scored.model].longest_row
                self._events += limit.in_events(len(scored.records) * each)
            self._commit_if_full()

    def _is_windowed(self, routed: tuple[Parcel, Ints]) -> bool:
        return self._replica.model(routed[0].model).windowing is not None

    def _commit_if_full(self) -> None:
        if self._room <= 0 or self._has_grown:
            self.commit(wait=self._commits_pending > 0)
        self.make_room()

    def _advance(self, offsets: Mapping[TopicPartition, int]) -> None:
        self._intake.offsets |= offsets
        self.uncommitted = True

    def _stop_if_strict(self, outcome: Outcome) -> None:
        if self._config.strict and outcome.rejections:
            self.stopped_at = describe(rejected_records(outcome)[0])

    def make_room(self) -> None:
        if self._replica.is_over_budget:
            self.uncommitted = True  # a sweep may be under way
            self.commit(wait=True)
            self._replica.make_room()
            self._bytes_committed = self._replica.engine.nbytes

    def commit(self, wait: bool) -> None:
        if self.uncommitted:
            self.uncommitted, self._committed_at = False, time.monotonic()
            if news := self._replica.take_news():  # it goes with the state that it tells of
                self._outbox.write_received(Outcome(NO_RECORDS, 0, [], [], {}, incidents=news))
            self._awaited = False
            models, changes = self._replica.engine.models, self._replica.freeze()
            for votes in self._pacing.votes(models):
                self._outbox.broadcast(votes)
            moved, owned = self._intake.collect(partial(self._pacing.with_times, models))
            self._bytes_committed = self._replica.engine.nbytes
            events, self._events, self._records = self._events, 0, 0
            arrivals, self.arrivals = self.arrivals, None
            if changes or moved or arrivals:
                self._outbox.commit(
                    Commit(changes, moved, owned, self._membership, events, arrivals)
                )
                self._commits_pending += 1
        if wait:
            self._outbox.drain()
            self._collect()

    def _await_commit(self) -> None:
        """Go on as soon as the older commit ends; but only a drain reports a stalled output."""
        if not self._outbox.has_committed.wait(1.0):
            self._outbox.drain()

    def _collect(self) -> None:
        self._outbox.has_committed.clear()
        while self._outbox.committed:
            commit, reached = self._outbox.committed.popleft()
            self._replica.committed(commit.changes, reached)
            self._intake.committed(commit.owned)
            self._commits_pending -= 1
            self.succeeded_at = time.monotonic()
