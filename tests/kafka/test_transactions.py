"""The two fences on which exactly-once rests, and back-pressure."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from streamer.cluster.group import Group
from streamer.cluster.layout import ensure_layout
from streamer.cluster.transactions import Transactions, with_time_for
from streamer.columns import Texts
from streamer.transport.kafka.clients import KafkaTroubleError, new_admin
from streamer.transport.kafka.sink import KafkaSink
from streamer.transport.kafka.writer import destinations
from testbed.kafka.helpers import wait_until

ONE = Texts.of(["one"])


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def test_a_former_owner_cannot_commit(topics, stack):
    source, output = topics.create("in"), topics.create("out")
    settings = topics.settings(source, changelog_topic=topics.name("state"))
    admin = stack(new_admin(settings))
    layout = ensure_layout(admin, settings, [1])
    transactions = stack(Transactions(settings, topics.prefix, destinations(admin, [output])))
    with closing(Group(settings, layout, 2)) as former:
        wait_until(former.join)
        transactions.write(output, ONE, Texts.of(["in time"]))
        transactions.commit(dict.fromkeys(former.partitions, 0), former.membership)
    successor = stack(Group(settings, layout, 2))
    wait_until(successor.join)
    transactions.write(output, ONE, Texts.of(["too late"]))
    with pytest.raises(KafkaTroubleError, match="CommitFailed"):
        transactions.commit(dict.fromkeys(former.partitions, 0), former.membership)
    stack(Transactions(settings, topics.prefix, {}))
    assert [message.value() for message in topics.read(output)] == [b"in time"]


def test_a_transaction_that_timed_out_never_seems_to_commit(topics, stack):
    output, settings = (
        topics.create("out"),
        topics.settings("in", client={"transaction_timeout_ms": 200}),
    )
    admin = stack(new_admin(settings))
    transactions = stack(Transactions(settings, topics.prefix, destinations(admin, [output])))
    transactions.write(output, ONE, ONE)
    transactions.send()
    watcher = stack(topics.consumer(output))
    wait_until(lambda: watcher.get_watermark_offsets(watcher.assignment()[0])[1] == 2)  # the abort
    transactions.write(output, ONE, ONE)
    with pytest.raises(KafkaTroubleError):
        transactions.commit({})
    assert list(topics.read(output)) == []


def test_a_member_expelled_as_it_joins_has_not_joined(topics, stack, monkeypatch):
    settings = topics.settings(topics.create("in"), changelog_topic=topics.name("state"))
    group = stack(Group(settings, ensure_layout(stack(new_admin(settings)), settings, [1]), 2))
    wait_until(group.join)
    with monkeypatch.context() as patch:
        patch.setattr(group._coordinator, "join", lambda timeout_ms: True)
        group.consumer._coordinator.reset_generation()
        assert not group.join()
    assert group.membership.generation_id > 0


@pytest.mark.parametrize(("chosen", "used"), [("5000", 115_000), ("200000", 200_000)])
def test_a_seed_gets_its_time_whatever_the_timeout(topics, chosen, used):
    settings = topics.settings("in", client={"transaction_timeout_ms": chosen})
    assert with_time_for(settings, 100).client == {"transaction_timeout_ms": used}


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
