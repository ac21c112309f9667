"""All that an instance writes, on a thread of its own, one transaction after another.

A crash before the commit is asked for leaves a transaction that times out and is aborted. After
that the brokers decide. Either way the next owner waits for the outcome, and goes on from the last
commit; the local file only trails it. An instance that has stalled past its session has its offsets
refused by the group, so nothing that it wrote counts.
"""

import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from threading import Event
from typing import NamedTuple

import msgspec
import numpy as np
from kafka import OffsetAndMetadata, TopicPartition

from streamer.cluster.audit import note_for_group
from streamer.cluster.blocks import Parcel, Votes, pack
from streamer.cluster.changelog import Change, write_change
from streamer.cluster.group import Membership
from streamer.cluster.ledger import Progress
from streamer.cluster.limit import TransactionLimit
from streamer.cluster.links import Links
from streamer.cluster.transactions import Transactions, transaction_timeout
from streamer.columns import Ints, Texts
from streamer.config.daemon import Config
from streamer.config.kafka import KafkaSettings
from streamer.daemon.output import Output, weight_of
from streamer.daemon.output_queue import OutputQueue
from streamer.daemon.rejections import Rejections
from streamer.engine.engine import Outcome
from streamer.errors import StreamerError
from streamer.query.activity import Activity
from streamer.transport.kafka.encode import group
from streamer.transport.kafka.sink import TopicSink
from streamer.transport.kafka.writer import destinations, nulls
from streamer.transport.stdout import StdoutSink

# Enough to go on learning while a commit waits for the brokers.
_BACKLOG = 24  # jobs: one for each batch or routed block, and one for each send


class Commit(NamedTuple):
    """All that one transaction adds to its records: changed rows and positions."""

    changes: list[Change]
    moved: Mapping[TopicPartition, Progress]
    owned: Mapping[TopicPartition, Progress]  # their offsets are the fence
    membership: Membership
    events: int
    arrivals: str | None


class Outbox:
    """Takes an instance's writes in order, and hands back the commits that Kafka has accepted."""

    def __init__(
        self,
        config: Config,
        settings: KafkaSettings,
        links: Links,
        rejections: Rejections,
        activity: Activity,
        stopping: Callable[[], bool],
    ) -> None:
        # Each commit that has succeeded, with the changelog offsets that it reached.
        self.committed: deque[tuple[Commit, dict[int, int]]] = deque()
        self.has_committed = Event()
        self.limit = TransactionLimit(transaction_timeout(settings), settings.commit_seconds)
        self._config, self._settings, self._links = config, settings, links
        self._config_for_parcels = msgspec.structs.replace(config, time=None, keep=[])
        self._rejections, self._activity, self._stopping = rejections, activity, stopping
        instance = settings.client.get("group_instance_id") or uuid.uuid4()
        self._name = f"{settings.changelog_topic}-{instance}"
        written = [topic.name for topic in links.layout]
        self._topics = destinations(links.admin, [*written, *settings.outputs])
        self._transactions: Transactions | None = None
        self._queue = self._new_queue()

    def open(self) -> None:
        """Get a producer, if there is none. That settles what became of the last transaction."""
        if self._transactions is None:
            settings = self._settings
            self._transactions = Transactions(
                settings, self._name, self._topics, self.limit.timeout
            )
            topics = TopicSink(settings, self._transactions.write)
            self._output = Output(
                topics if settings.output_topic else StdoutSink(),
                self._rejections,
                self._activity,
                topics=topics,
            )

    def guard_shards(self) -> None:
        """Have writes notice a lost tail in the shards' topics, from where the ledger has them."""
        layout, ends = self._links.layout, self._links.ledger.ends
        names = [*layout.changelog.partitions, *layout.repartition.partitions]
        floors = {name: ends.get(name, 0) for name in names}
        self._submit(lambda transactions, _: transactions.guard(floors))

    def close(self) -> None:
        """Give up the producer and its open transaction."""
        try:
            self._queue.drain()
        except StreamerError:
            self._queue = self._new_queue()
        finally:
            if self._transactions:
                self._transactions.close()
            self._transactions = None

    def write(self, outcome: Outcome, parcels: list[tuple[Parcel, Ints]]) -> None:
        def job(transactions: Transactions, output: Output) -> None:
            output.write(outcome, self._config)
            for parcel, shards in parcels:
                self._forward(transactions, parcel, shards)

        self._submit(job, weight_of(outcome, self._config))

    def write_received(self, outcome: Outcome) -> None:
        self._submit(
            lambda _, output: output.write(outcome, self._config_for_parcels),
            weight_of(outcome, self._config),
        )

    def broadcast(self, votes: Votes) -> None:
        topic = self._links.layout.repartition
        blocks, shards = (
            Texts.of([msgspec.msgpack.encode(votes)] * topic.size),
            np.arange(topic.size),
        )
        self._submit(lambda to, _: to.write(topic.name, nulls(topic.size), blocks, shards))

    def report(self, outcome: Outcome) -> None:
        """Reject a record with no dead letter: the run that reads past it will write that."""
        self._submit(lambda *_: self._rejections.report(outcome))

    def send(self) -> None:
        """Let what has been written go to the brokers, together."""
        self._submit(lambda transactions, _: transactions.send())

    def commit(self, commit: Commit) -> None:
        def job(transactions: Transactions, output: Output) -> None:
            began, changelog = time.monotonic(), self._links.layout.changelog.name
            ledger = self._links.ledger
            for change in commit.changes:
                write_change(transactions, changelog, change)
            output.flush()
            if commit.arrivals:
                ledger.note_arrivals(transactions, commit.arrivals)
            ledger.move(transactions, commit.moved)
            offsets = {
                name: OffsetAndMetadata(it.position.offset, note_for_group(ledger, it.serial), -1)
                for name, it in commit.owned.items()
            }
            ends, size, duration = transactions.commit(offsets, commit.membership)
            self.limit.committed(commit.events, size, duration)
            reached = {name.partition: end for name, end in ends.items() if name.topic == changelog}
            self.committed.append((commit, reached))
            self.has_committed.set()
            self._activity.checkpoint_took(time.monotonic() - began)

        self._submit(job)

    def check(self) -> None:
        self._queue.check()

    def drain(self) -> None:
        self._queue.drain()

    def _submit(self, job: Callable[[Transactions, Output], object], weight: float = 0) -> None:
        transactions, output = self._transactions, self._output
        assert transactions is not None
        self._queue.submit(lambda: job(transactions, output), weight)

    def _forward(self, transactions: Transactions, parcel: Parcel, shards: Ints) -> None:
        topic = self._links.layout.repartition
        addressed = [
            (shard, block)
            for shard, which in group(shards, topic.size)
            for block in pack(parcel.take(which))
        ]
        partitions, blocks = zip(*addressed, strict=True)
        transactions.write(topic.name, nulls(len(blocks)), Texts.of(blocks), np.array(partitions))

    def _new_queue(self) -> OutputQueue:
        return OutputQueue(
            self._stopping, lambda: self._activity.limits_reached.update(["output"]), _BACKLOG
        )
