"""The fence on which exactly-once rests, the size of transactions, and back-pressure."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from kafka import OffsetAndMetadata, TopicPartition

from streamer.cluster.group import Group
from streamer.cluster.layout import ensure_layout
from streamer.cluster.limit import TransactionLimit
from streamer.cluster.transactions import Transactions
from streamer.columns import Texts
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import KafkaTroubleError, new_admin
from streamer.transport.kafka.sink import KafkaSink
from streamer.transport.kafka.topics import await_topics
from streamer.transport.kafka.writer import destinations
from testbed.kafka.helpers import wait_until

ONE = Texts.of(["one"])


class Members:
    """Makes members of one cluster's group, with no instance around them."""

    def __init__(self, topics, stack):
        brief = {"session_timeout_ms": 3000, "heartbeat_interval_ms": 200}
        source, state = topics.create("in"), topics.name("state")
        self.settings = topics.settings(source, changelog_topic=state, client=brief)
        self.admin = stack(new_admin(self.settings))
        self.layout = ensure_layout(self.admin, self.settings, [1])
        self.topics = await_topics(self.admin, [*self.settings.topics, self.layout[1].name])

    def join(self):
        group = Group(self.settings, self.admin, self.layout, 2)
        group.ask_for(["m"], self.topics)
        wait_until(group.join)
        return group


def at_start(partitions):
    return dict.fromkeys(partitions, OffsetAndMetadata(0, "", -1))


def test_only_the_present_owner_can_commit_and_only_for_its_partitions(topics, stack):
    members, output = Members(topics, stack), topics.create("out")
    writing = members.settings, topics.prefix, destinations(members.admin, [output])
    transactions = stack(Transactions(*writing))
    with closing(members.join()) as group:
        former = group.membership
        transactions.write(output, ONE, Texts.of(["in time"]))
        for partitions in ([], [*former.partitions, TopicPartition(output, 0)]):
            with pytest.raises(KafkaTroubleError, match="not this instance's"):
                transactions.commit(at_start(partitions), former)
        transactions.commit(at_start(former.partitions), former)
    successor = stack(members.join())
    assert not successor.holds(former)
    transactions.write(output, ONE, Texts.of(["too late"]))
    with pytest.raises(KafkaTroubleError, match="CommitFailed"):
        transactions.commit(at_start(former.partitions), former)
    stack(Transactions(*writing))
    assert [message.value() for message in topics.read(output)] == [b"in time"]


@pytest.mark.parametrize("mistake", ["partitions", "generation"])
def test_a_grant_that_the_coordinator_does_not_confirm_is_not_used(topics, stack, mistake):
    group = stack(Members(topics, stack).join())
    true = group.membership

    def misheard(partitions, terms):
        if mistake == "generation":  # expelled as it joined
            group.consumer._coordinator.reset_generation()
        else:
            partitions = partitions[:1]
        group._note_grant(partitions, terms)

    group._assignor._assigned = misheard
    wait_until(lambda: group.join() or group._coordinator._joining is None)
    assert group.must_join
    group._assignor._assigned = group._note_grant
    wait_until(group.join)
    assert group.membership.partitions == true.partitions


@pytest.mark.parametrize("bytes_per_second", [20e3, 500e3, 100e6])
@pytest.mark.parametrize("event_bytes", [200, 50_000])
def test_transactions_come_to_fit_a_cluster_of_any_speed(bytes_per_second, event_bytes):
    limit, sizes = TransactionLimit(timeout=15, commit_every=0.2), []
    for _ in range(60):
        size = limit.events * event_bytes
        if size / bytes_per_second > limit.timeout:
            limit.timed_out()
            size = 0
        else:
            limit.committed(limit.events, size, size / bytes_per_second)
        sizes.append(size)
    assert all(sizes[4:])
    assert bytes_per_second / 2 < max(sizes[-5:]) <= 256 << 20


def test_a_transaction_stays_open_longer_only_in_a_backlog_and_well_within_its_timeout():
    limit = TransactionLimit(timeout=15, commit_every=0.2)
    assert [limit.interval(read=1000, unread=it) for it in (0, 1000, 1001)] == [0.2, 0.2, 1]
    assert [TransactionLimit(it, 0.2).interval(1, 1000) for it in (5, 1)] == [0.5, 0.2]


def test_a_block_that_cannot_be_cut_gets_the_time_that_it_needs():
    limit, timeouts = TransactionLimit(timeout=15, commit_every=0.2), []
    for _ in range(4):
        limit.timed_out()
        timeouts.append(limit.timeout)
    limit.committed(events=10, size=2000, seconds=0.2)
    assert [*timeouts, limit.timeout] == [15, 30, 60, 120, 15]


def test_a_record_that_is_too_large_is_blamed_on_its_own_topic(topics, stack):
    roomy, tight = topics.create("roomy"), topics.create("tight", 1, {"max.message.bytes": 1000})
    settings = topics.settings("in")
    written = destinations(stack(new_admin(settings)), [roomy, tight])
    transactions = stack(Transactions(settings, topics.name("writer"), written))
    for topic, size in [(roomy, 5000)] * 5 + [(tight, 2000)]:
        transactions.write(topic, ONE, Texts.of(["x" * size]), np.zeros(1, np.int64))
    with pytest.raises(StreamerError, match=f"too large for topic '{tight}'"):
        transactions.commit()


def test_writing_waits_for_a_stalled_broker_and_loses_nothing(broker, own_topics, stack):
    output, written = own_topics.create("out"), []
    sink = stack(KafkaSink(own_topics.settings("in", output_topic=output)))

    def write():
        for number in range(100):
            sink.write(ONE, Texts.of([str(number)]))
            written.append(number)
        sink.flush()

    broker.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        try:
            writing = thread.submit(write)
            wait_until(lambda: written)
            time.sleep(0.5)
            assert len(written) < 10
        finally:
            broker.process.send_signal(signal.SIGCONT)
        writing.result()
    assert [int(message.value()) for message in own_topics.read(output)] == list(range(100))
