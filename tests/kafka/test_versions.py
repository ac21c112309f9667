"""The oldest brokers that a cluster runs on, and their upgrade to the last of 3.x."""

import json
from contextlib import closing, suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from testbed.kafka.helpers import Topics, wait_until
from testbed.running import streamer
from tests.kafka.test_cluster import NORMAL, Cluster, alone, comparable, events
from tests.kafka.variants import OldCluster

OLDEST, LAST_OF_3 = "2.5.1", "3.9.1"


def one_instance(cluster, status=0):
    kafka = {name: cluster.kafka[name] for name in ("bootstrap_servers", "topics")}
    Path("one.yaml").write_text(json.dumps({"kafka": kafka, "models": {"m": NORMAL}}))
    flags = ("--config", "one.yaml", "--state", "one.db", "--stop-at-end")
    return streamer("run", *flags, status=status)


def made_again(topics):
    with suppress(KafkaException):  # ZooKeeper holds a deleted topic's name for a while
        return topics.create("in", 3)


def test_both_modes_run_on_old_brokers_and_go_on_through_an_upgrade(_java, tmp_path):
    old, printed = OldCluster(tmp_path), []
    with old.zookeeper(LAST_OF_3):
        with old.broker(OLDEST):
            cluster = Cluster(Topics(old.address))
            cluster.send(events(300))
            printed += one_instance(cluster).lines
            cluster.run()
            assert sum(row["n"] for row in cluster.export().values()) == 300

            # With no topic ids to go by, the first cluster's files must still not serve another.
            other = Cluster(Topics(old.address))
            other.send(events(2000, keys=1, seed=1))
            other.run()
            assert {key: row["n"] for key, row in other.export().items()} == {"k:0": 2000}

        with old.broker(LAST_OF_3), closing(cluster.topics) as topics:
            cluster.configure()
            cluster.send(events(300, seed=2))
            printed += one_instance(cluster).lines
            cluster.run()
            expected = comparable(alone(cluster.sent, {"m": NORMAL}))
            assert comparable(printed) == comparable(cluster.predictions()) == expected

            topics.delete(cluster.input)  # which only the id that came with the upgrade can show
            wait_until(lambda: made_again(topics))
            cluster.send(events(900))
            assert "deleted and made again" in one_instance(cluster, status=1).log
            assert "deleted and made again" in cluster.run(status=1).log


@pytest.mark.parametrize(("version", "status"), [("2.4", 2), ("2.6", 0)])
def test_a_cluster_refuses_a_protocol_that_cannot_fence(topics, version, status):
    cluster = Cluster(topics)
    cluster.configure({"client": {"api_version": version}})
    cluster.send(events(10))
    assert ("Kafka 2.5 or later" in cluster.run(status=status).log) == bool(status)
    assert len(cluster.predictions()) == (0 if status else 10)
