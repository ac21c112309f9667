"""Three brokers that fail, move and grow, and requests that go astray on the way to them."""

import signal
import time
from contextlib import closing
from functools import partial

import pytest
from confluent_kafka.admin import NewTopic

from testbed.kafka.helpers import Topics, wait_until
from testbed.kafka.operations import GROUP_COORDINATORS, Operator
from testbed.kafka.relay import Relay, Request, delayed, lose_reply, lose_request
from tests.kafka.clusters import EXPIRING, Cluster, events, ticking

ALONE = {"changelog_topic": None}


@pytest.fixture
def cluster(three_brokers):
    with closing(Topics(three_brokers.address)) as topics:
        yield Cluster(topics, partitions=4)


@pytest.fixture
def operator(three_brokers):
    return Operator(three_brokers.address)


@pytest.fixture
def relay(three_brokers, cluster):
    with closing(Relay(three_brokers.address)) as relay:
        cluster.kafka["bootstrap_servers"] = relay.address.split(",")
        cluster.configure()
        yield relay


def test_a_slow_rebalance_after_the_input_grows_doubles_no_event(cluster, relay):
    # Members are ranked by client id, so the group's leader has to give up its partitions.
    cluster.configure({"client": {"client_id": "b", "metadata_max_age_ms": 500}})
    with cluster.instance("leader.db") as leader:
        cluster.configure({"client": {"client_id": "a"}})
        with cluster.instance("other.db") as other:
            relay.faults[Request.SYNC_GROUP] += [delayed(1.2)] * 2
            cluster.topics.grow(cluster.input, 8)
            for seed in range(20):
                cluster.spread(events(100, keys=64, seed=seed))
                time.sleep(0.2)
            cluster.await_predictions(len(cluster.sent))
            assert not relay.faults[Request.SYNC_GROUP]
            other.stop(), leader.stop()
    cluster.assert_each_event_counted_once()


def test_each_kind_of_request_may_be_lost_or_late(cluster, relay, operator):
    client = {"session_timeout_ms": 6000, "heartbeat_interval_ms": 200}
    cluster.configure({"partitioned_by_key": True, "client": client})
    rebalancing = {Request.JOIN_GROUP, Request.SYNC_GROUP, Request.DESCRIBE_GROUPS}
    restoring = {Request.OFFSET_FETCH, Request.OFFSET_FOR_LEADER_EPOCH, Request.LIST_OFFSETS}
    connecting = {Request.FIND_COORDINATOR, Request.INIT_PRODUCER_ID, Request.API_VERSIONS}

    def was_made(kind):
        """Give the instances cause to make a request, and say whether its faults are used up."""
        assert first.process.poll() is second.process.poll() is None, first.log + second.log
        cluster.spread(events(20, seed=len(cluster.sent)))
        if kind in rebalancing:
            if len(operator.members(cluster.topics.prefix)) == 2:
                operator.expel_a_member(cluster.topics.prefix)
        elif kind in restoring | connecting and not relay.faults[Request.END_TXN]:
            relay.faults[Request.END_TXN].append(lose_reply)
        time.sleep(0.5 if kind in rebalancing else 0.1)
        return not relay.faults[kind]

    with cluster.instance("a.db") as first, cluster.instance("b.db") as second:
        for kind in Request:
            relay.faults[kind] += [lose_request, lose_reply, delayed(0.3)]
            wait_until(partial(was_made, kind))
        cluster.await_predictions(len(cluster.sent))
        assert first.stop() == second.stop() == 0
    cluster.assert_each_event_counted_once()


def test_an_instance_joins_after_the_ledger_s_leader_has_moved(cluster, operator):
    with cluster.instance("a.db") as first:
        cluster.spread(events(100))
        cluster.await_predictions(100)
        operator.move_leaders(cluster.kafka["changelog_topic"] + "-ledger")
        with cluster.instance("b.db") as second:
            cluster.spread(events(100, seed=1))
            cluster.await_predictions(200, seconds=25)
            assert first.stop() == second.stop() == 0
    assert "going back" not in first.log
    cluster.assert_each_event_counted_once()


def test_one_instance_follows_its_coordinator_and_a_growing_output(cluster, operator):
    topics = cluster.topics
    cluster.configure(ALONE, checkpoint_every="100ms")
    cluster.send(events(100))
    with cluster.instance("a.db") as instance:
        wait_until(lambda: topics.committed(cluster.input)[0] == 100)
        operator.move_leaders(GROUP_COORDINATORS)
        topics.grow(cluster.output, 5)
        cluster.send(events(100, seed=1))
        wait_until(lambda: topics.committed(cluster.input)[0] == 200, 30)

        def partitions_used():
            cluster.send(events(200, keys=200))
            time.sleep(0.5)
            return {message.partition() for message in topics.read(cluster.output)}

        wait_until(lambda: len(partitions_used()) == 5, 30)
        assert instance.stop() == 0


def test_time_waits_for_a_partition_whose_broker_is_down(cluster, three_brokers, operator):
    """Ten hours arrive while streamer stalls, and one partition's only broker dies."""
    topics, node = cluster.topics, three_brokers.nodes[3]
    cluster.input = topics.name("lone")
    lone = NewTopic(cluster.input, 2, replica_assignment=[[1], [3]])
    topics.admin.create_topics([lone])[cluster.input].result()
    cluster.kafka["topics"] = [cluster.input]
    cluster.configure(ALONE, **EXPIRING, checkpoint_every="200ms")

    cluster.spread(ticking(range(10), keys=40))
    with cluster.instance("streamer.db") as instance:
        cluster.await_predictions(400)
        instance.process.send_signal(signal.SIGSTOP)
        cluster.spread(ticking(range(10, 600, 5), keys=20))
        node.stop(signal.SIGKILL)
        instance.process.send_signal(signal.SIGCONT)
        time.sleep(7)  # longer than the other partitions wait for it
        node.start()
        cluster.await_predictions(len(cluster.sent))
        wait_until(lambda: len(cluster.export()) == 20, 60)  # the others have really gone silent
        assert instance.stop() == 0
    operator.await_replicas()
    assert {it["n"] for it in cluster.export().values()} == {128}


def test_a_backlog_is_worked_off_under_a_quota(cluster, operator):
    name = cluster.topics.prefix
    client = {"client_id": name, "transaction_timeout_ms": 3000}
    cluster.configure({"client": client, "commit_every": "1s", "partitioned_by_key": True})
    cluster.send_by_key(events(200_000))
    operator.limit_producers(name, 512 << 10)
    with cluster.instance("a.db") as instance:
        wait_until(lambda: sum(cluster.topics.committed(cluster.input)) > 80_000, 60)
        operator.limit_producers(name, None)
        wait_until(lambda: sum(cluster.topics.committed(cluster.input)) == 200_000)
        assert instance.stop() == 0
    cluster.assert_each_event_counted_once()
