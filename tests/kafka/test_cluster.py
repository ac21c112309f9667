"""Scale-out, as users run it."""

import json
import re
import shutil
from collections import Counter

import pytest

from testbed.kafka.helpers import wait_until
from testbed.running import PATIENCE, running, sql
from tests.kafka.clusters import NORMAL, Cluster, alone, comparable, events, exported_alone, get


@pytest.fixture
def cluster(topics):
    return Cluster(topics)


def test_models_with_different_keys_predict_as_one_process_does(cluster):
    models = {
        "m": NORMAL | {"half_life": "1m"},
        "m2": {"family": "beta", "key": ["route", "key"], "true_when": "> 0"},
        "each": NORMAL | {"value": ["value", "route"]},
    }
    settings = {"time": "at", "keep": ["note"]}
    cluster.configure(models=models, **settings)
    more = ({"at": 1.7e9 + i, "route": i % 3, "note": {"i": [i, "é" * 400]}} for i in range(4000))
    cluster.send([event | extra for event, extra in zip(events(4000), more, strict=True)])
    cluster.run()
    predictions = cluster.predictions()
    assert comparable(predictions) == comparable(alone(cluster.sent, models, **settings))
    assert all(it["offset"] == it["note"]["i"][0] and it["topic"] for it in predictions)
    assert cluster.export("m2") == exported_alone("m2")
    assert not list(cluster.topics.read(f"{cluster.kafka['changelog_topic']}-repartition"))


def test_a_checkpoint_seeds_the_cluster_and_an_empty_disk_restores_it(cluster):
    cluster.configure({"changelog_topic": None})
    cluster.send(events(500))
    cluster.run()
    cluster.configure()
    cluster.send(events(500, seed=1))
    assert "seeding m with 20 keys" in cluster.run().log
    cluster.send(events(500, seed=2))
    assert "restored 0 rows" in cluster.run().log
    cluster.send(events(500, seed=3))
    assert "restored 0 rows" not in cluster.run("--no-state").log
    assert comparable(cluster.predictions()) == comparable(alone(cluster.sent, {"m": NORMAL}))
    assert cluster.export() == exported_alone()

    scored = cluster.run("--no-learn")
    assert "read 2,000 records" in scored.log
    assert cluster.export() == exported_alone()
    shutil.copy("streamer.db.cluster", "copy.db")
    cluster.configure({"changelog_topic": None})
    assert "only the cluster may change" in cluster.run("--state", "copy.db", status=2).log


def test_two_instances_share_the_work_and_a_server_sees_all_of_it(cluster):
    flags, sent = ("--config", "c.yaml", "--listen", "0"), events(3000)
    with running("run", *flags, "--state", "a.db") as first:
        wait_until(lambda: "holding shards [0, 1, 2]" in first.log, PATIENCE)
        # A model that only the second instance knows of is fed from every partition.
        added = NORMAL | {"value": "twice"}
        cluster.configure(models={"m": NORMAL, "added": added}, fields={"twice": "value * 2"})
        with (
            running("run", *flags, "--state", "b.db") as second,
            running("serve", *flags) as server,
        ):
            wait_until(lambda: "holding shards" in second.log and first.log.count("holding") > 1)
            spread = [{"value": json.dumps(it), "partition": i % 3} for i, it in enumerate(sent)]
            cluster.topics.fill(cluster.input, spread)
            for key, count in Counter(event["key"] for event in sent).items():
                path = f"/v1/models/m/posterior?key={key}"
                wait_until(lambda: f'"n":{count},' in get(server, path))  # noqa: B023
            assert sum(it["n"] for it in cluster.export().values()) == 3000
            assert re.match("404 .*streamer serve", get(first, path))
            assert "streamer_consumer_lag" in get(first, "/metrics")
            assert first.stop() == second.stop() == 0
            added = cluster.export("added")
            # A server that can no longer follow must end, or it would lock queries out.
            cluster.topics.grow(cluster.kafka["changelog_topic"], 4)
            assert server.process.wait(30) == 1
            assert "was resized" in server.log
    predictions = Counter(it["model"] for it in cluster.predictions())
    assert predictions["m"] == 3000
    assert predictions["added"] == 3000
    assert sum(it["n"] for it in added.values()) == predictions["added"]
    assert len(added) == 20
    assert 0 < sql("a.db.shards", "SELECT count(*) FROM posterior_m")[0][0] < 20


def test_a_rolling_restart_adds_a_model_whole_and_retires_one_at_its_end(cluster):
    def start(name, *models):
        client = {"group_instance_id": name, "heartbeat_interval_ms": 100}
        cluster.configure({"client": client}, models=dict.fromkeys(models, NORMAL))
        return cluster.instance(f"{name}.db")

    def models_fed(count):
        before = Counter(it["model"] for it in cluster.predictions())
        cluster.spread(events(100, seed=len(cluster.sent)))
        cluster.await_predictions(before.total() + 100 * count)
        return Counter(it["model"] for it in cluster.predictions()) - before

    with start("a", "m", "old") as first:
        with start("b", "m", "old") as second:
            assert second.stop() == 0
        with start("b", "m", "new"):
            assert models_fed(3) == {"m": 100, "old": 100, "new": 100}
            assert first.stop() == 0
            with start("a", "m", "new"):
                assert models_fed(2) == {"m": 100, "new": 100}
    assert sum(it["n"] for it in cluster.export("old").values()) == 100


def test_a_static_member_takes_its_shards_back_without_waiting(cluster):
    never = {"session_timeout_ms": 900_000, "max_poll_interval_ms": 900_000}
    cluster.configure({"client": {"group_instance_id": "a", **never}})
    cluster.send(events(100))
    with running("run", "--config", "c.yaml") as killed:
        wait_until(lambda: "holding shards [0, 1, 2]" in killed.log, PATIENCE)
    cluster.run()
    assert sorted(it["offset"] for it in cluster.predictions()) == list(range(100))


def test_a_failed_commit_is_rolled_back_and_done_again(cluster):
    cluster.configure({"client": {"group_instance_id": "a"}, "partitioned_by_key": True})
    cluster.send(events(100))
    with running("run", "--config", "c.yaml") as instance:
        wait_until(lambda: len(cluster.predictions()) == 100)
        usurper = cluster.topics.producer(transactional_id=f"{cluster.kafka['changelog_topic']}-a")
        usurper.init_transactions(30)
        cluster.send(events(100, seed=1))
        wait_until(lambda: len(cluster.predictions()) >= 200)
        assert instance.stop() == 0
    assert "going back to the last commit" in instance.log
    assert comparable(cluster.predictions()) == comparable(alone(cluster.sent, {"m": NORMAL}))


def test_cold_keys_leave_memory_and_come_back(cluster):
    cluster.configure(memory="1MB")
    for seed in (0, 1):
        cluster.send(events(20_000, keys=15_000, seed=seed))
        assert "memory is full" in cluster.run("--state", f"{seed}.db").log
    assert comparable(cluster.predictions()) == comparable(alone(cluster.sent, {"m": NORMAL}))


def test_batches_that_are_cut_and_committed_in_pieces_count_each_event_once(cluster):
    models = {"m": {"family": "gmm"}}
    cluster.configure(models=models, memory="1MB")
    cluster.send(
        [it | {"value": [it["value"] ** n for n in range(16)]} for it in events(2500, 120)]
    )
    assert "memory is full" in cluster.run().log
    assert comparable(cluster.predictions()) == comparable(alone(cluster.sent, models))


def test_forgotten_and_expired_keys_leave_the_changelog(cluster):
    expiring = {"time": "at", "models": {"m": NORMAL | {"expire_after": "1h"}}}
    cluster.configure({"partitioned_by_key": True}, checkpoint_every="50ms", **expiring)
    cluster.send_by_key([{"key": f"old{i}", "value": 1, "at": 1.7e9} for i in range(10)])
    cluster.run("--state", "stale.db")
    assert len(cluster.export()) == 10
    with running("run", "--config", "c.yaml") as instance:
        cluster.send_by_key([it | {"at": 1.7e9 + 7200} for it in events(400)])
        wait_until(lambda: cluster.export().keys() == {f"k:{i}" for i in range(20)})
        cluster("forget", "m", "k:3", "k:4", "unknown")
        assert instance.stop() == 0
    assert cluster("query").lines[0]["models"][0]["keys"] == 18
    cluster.send_by_key([{"key": key, "value": 1, "at": 1.7e9 + 7200} for key in ("k:3", "old1")])
    cluster.run("--state", "stale.db")
    found = cluster.export()
    assert (len(found), found["k:3"]["n"], found["old1"]["n"]) == (20, 1, 1)


def test_strict_stops_before_a_bad_record_and_loses_nothing(cluster):
    dead = cluster.topics.create("dead")
    cluster.configure({"dead_letter_topic": dead})
    cluster.send([*events(5), {"key": "k", "value": "bad"}, *events(4)])
    assert "offset 5" in cluster.run("--strict", status=1).log
    cluster.run()
    assert sorted(it["offset"] for it in cluster.predictions()) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    assert len(list(cluster.topics.read(dead))) == 1


def test_positions_outlive_the_group_s_offsets_but_not_the_records(cluster):
    topics = cluster.topics
    cluster.send(events(50))
    cluster.run()
    assert topics.committed(cluster.input) == [50, 0, 0]
    topics.admin.delete_consumer_groups([topics.prefix])[topics.prefix].result()
    cluster.send(events(30))
    topics.expire(cluster.input, 75)
    log = cluster.run(status=1).log
    assert "offset 50, but its log now starts at 75" in log
    cluster.configure({"accept_gaps": True})
    cluster.run()
    assert sorted(it["offset"] for it in cluster.predictions()) == [*range(50), *range(75, 80)]


def test_what_would_corrupt_the_state_is_refused(cluster):
    topics, changelog = cluster.topics, cluster.kafka["changelog_topic"]
    cluster.send(events(5))
    with running("run", "--config", "c.yaml", "--state", "first.db") as instance:
        wait_until(lambda: "holding shards" in instance.log)
        for kafka, message in [
            ({"group_id": "other"}, "belongs to group"),
            ({"shards": 5}, "cannot change"),
            ({"changelog_topic": topics.name("second")}, "choose another group_id"),
            ({"client": {"transaction_timeout_ms": 20}}, "well over commit_every"),
            ({"changelog_topic": topics.create("plain", 3)}, "cleanup.policy=delete"),
        ]:
            cluster.configure(kafka)
            assert message in cluster.run(status=2).log
        assert not list(topics.read(topics.name("second-ledger")))  # so the advice can be taken
        cluster.configure(models={"m": NORMAL | {"transform": "log"}})
        assert "transform was null" in cluster.run(status=2).log
        assert instance.stop() == 0
    cluster.configure()
    topics.delete(changelog)
    assert "deleted and made again" in cluster.run(status=2).log
