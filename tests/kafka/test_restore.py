"""What an instance checks, and waits for, before it learns anything."""

import os
import re
import signal
from contextlib import closing

import pytest
from kafka import TopicPartition

from streamer.cluster import layout
from streamer.cluster.tail import Tail
from streamer.cluster.transactions import Transactions
from streamer.columns import Texts
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import new_admin, new_consumer
from streamer.transport.kafka.positions import GapError
from streamer.transport.kafka.reader import TopicReader
from streamer.transport.kafka.topics import await_topics
from streamer.transport.kafka.writer import destinations
from testbed.kafka.helpers import Topics, wait_until
from tests.kafka.clusters import Cluster, events


def test_a_log_that_has_lost_its_start_is_not_restored_in_part(topics):
    name, settings = topics.create("state"), topics.settings("in")
    topics.fill(name, [b"row"] * 5)
    topics.expire(name, 2)
    with (
        closing(new_admin(settings)) as admin,
        closing(Tail(settings, admin, await_topics(admin, [name])[name], lambda: None)) as tail,
    ):
        assert sum(part.records.size for _, part in tail.read({0: 2}, {0: 5})) == 3
        with pytest.raises(StreamerError, match="before offset 2 were deleted"):
            list(tail.read({0: 1}, {0: 5}))


def test_a_lost_tail_stops_the_run_even_if_the_log_has_regrown(broker, own_topics):
    """The broker loses what it had acknowledged, as in an unclean election."""
    cases = {"short": "", "regrown": "", "ledger": "-ledger"}
    clusters, kept = {case: Cluster(Topics(broker.address), 1) for case in cases}, {}
    for case, cluster in clusters.items():
        cluster.configure()
        cluster.send(events(10))
        cluster.run("--no-state")
        topic = cluster.kafka["changelog_topic"] + cases[case]
        log = broker.folder / f"data/{topic}-0/{0:020}.log"
        kept[log] = log.stat().st_size
        cluster.send(events(10, seed=1))
        cluster.run("--no-state")
    broker.stop(signal.SIGKILL)
    for log, size in kept.items():
        os.truncate(log, size)
    broker.start()

    aborting = own_topics.producer(transactional_id=own_topics.prefix)
    aborting.init_transactions(60)
    aborting.begin_transaction()
    rows = [{"key": "m:k", "value": "row"}] * 100
    own_topics.fill(clusters["regrown"].kafka["changelog_topic"], rows, aborting)
    aborting.abort_transaction(60)
    for case, cluster in clusters.items():
        cluster.configure()
        log = cluster.run("--no-state", status=1).log
        assert re.search(f"(?s)state{cases[case]}[\\['].*lost its tail.*accept_gaps", log)
    clusters["short"].configure()
    assert "lost its tail" in clusters["short"]("export", "m", status=1).log
    clusters["short"].configure({"accept_gaps": True})
    clusters["short"].run("--no-state")
    assert sum(it["n"] for it in clusters["short"].export().values()) == 10


def test_a_write_below_a_log_s_known_end_fails(topics, stack):
    name, settings = TopicPartition(topics.create("state"), 0), topics.settings("in")
    found = destinations(stack(new_admin(settings)), [name.topic])
    transactions = stack(Transactions(settings, topics.prefix, found))
    transactions.guard({name: 1})
    transactions.write(name.topic, Texts.of(["key"]), Texts.of(["row"]))
    with pytest.raises(GapError, match="from offset 0 on"):
        transactions.commit()


def test_a_second_owner_s_commit_is_noticed(topics):
    cluster = Cluster(topics, 1)
    ledger, key = cluster.kafka["changelog_topic"] + "-ledger", f"position:{cluster.input}:0"
    cluster.send(events(10))
    with cluster.instance("a.db") as instance:
        cluster.await_predictions(10)
        *_, last = (it.value() for it in topics.read(ledger) if it.key() == key.encode())
        topics.fill(ledger, [{"key": key, "value": last}])
        assert instance.process.wait(60) == 1
    for log in (instance.log, cluster.run(status=1).log):
        assert f"two instances have both committed {cluster.input}[0]" in log
    cluster.configure({"accept_gaps": True})
    cluster.run()


def test_a_topic_whose_settings_are_hidden_is_refused(topics, monkeypatch):
    monkeypatch.setattr(layout, "topic_config", lambda admin, name: {})
    settings = topics.settings("in", changelog_topic=topics.name("state"))
    with (
        closing(new_admin(settings)) as admin,
        pytest.raises(StreamerError, match="DescribeConfigs"),
    ):
        layout.ensure_layout(admin, settings, [1])


def test_input_waits_for_the_events_routed_before_it(topics):
    direct, routed = (TopicPartition(topics.create(name), 0) for name in ("in", "routed"))
    topics.fill(direct.topic, [b"later"])
    settings = topics.settings("in")
    with closing(new_consumer(settings, 2)) as consumer, closing(new_admin(settings)) as admin:
        consumer.assign([direct, routed])
        reader = TopicReader(consumer, urgent_topic=routed.topic)
        reader.resume(await_topics(admin, [direct.topic, routed.topic]), {}, False)
        reader.hold_until({routed: 1})
        assert not any(reader.read(0.1) for _ in range(8))
        topics.fill(routed.topic, [b"earlier"])
        taken = [wait_until(lambda: reader.read(0.1)) for _ in range(2)]
    assert [it.records.values.to_bytes() for it in taken] == [[b"earlier"], [b"later"]]
