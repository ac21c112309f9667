"""Windows on Kafka equal a group-by, however the events are spread."""

import json
import signal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from streamer.cluster.headway import Headway
from streamer.config.daemon import load
from streamer.engine.model import ShardedModel
from streamer.time.partitions import Backlog
from streamer.transport.kafka.reader import BATCH_RECORDS
from testbed.kafka.helpers import wait_until
from tests.kafka.clusters import MODES, NORMAL, Cluster, ticking
from tests.seeds import python_rng

MEANS = {"time": "at", "models": {"m": NORMAL | {"every": "5m"}}}


def windows(cluster):
    found = pd.DataFrame(cluster.predictions())
    found["at"] = (pd.to_datetime(found["window"]) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    assert not found.duplicated(["key", "at"]).any()
    return found.set_index(["key", "at"]).sort_index()


def assert_equal_a_group_by(cluster, closed):
    """`closed` says of the expected windows which must have been written."""
    sent, found = pd.DataFrame(cluster.sent), windows(cluster)
    expected = sent.groupby(["key", sent["at"] // 300 * 300])["value"].agg(["mean", "size"])
    assert (
        expected.reset_index().pipe(closed).to_numpy()[~expected.index.isin(found.index)].sum() == 0
    )
    assert (found["events"] == expected["size"][found.index]).all()
    assert np.allclose(found["value"], expected["mean"][found.index])


@pytest.mark.parametrize("mode", MODES)
def test_only_an_event_that_is_really_late_is_rejected(topics, mode):
    """Partitions are written one after another. One key is an hour slow, and the others roam."""
    cluster, dead, rng = Cluster(topics), topics.create("dead"), python_rng()
    cluster.configure(MODES[mode] | {"dead_letter_topic": dead}, **MEANS)
    for minutes in (range(123), range(123, 300)):
        sent = [it | {"at": it["at"] - 3600 * (it["key"] == "k:0")} for it in ticking(minutes, 30)]
        places = (1 if it["key"] == "k:0" else rng.randrange(3) for it in sent)
        records = [{"value": json.dumps(it), "partition": next(places)} for it in sent]
        for partition in range(3):
            topics.fill(cluster.input, [it for it in records if it["partition"] == partition])
        cluster.sent += sent
        cluster.run()
    late = json.dumps({"key": "k:1", "value": 1e9, "at": 1.7e9})
    topics.fill(cluster.input, [late])
    cluster.run()

    end = cluster.sent[-1]["at"] - 600
    assert_equal_a_group_by(cluster, lambda it: it["at"] < end - 3600 * (it["key"] == "k:0"))
    letters = [json.loads(message.value()) for message in topics.read(dead)]
    assert [(it["reason"], it["record"]) for it in letters] == [("late", late)]


def test_what_was_read_ahead_of_a_failed_commit_is_dropped_and_read_again(topics):
    """The instance wakes up fenced, to a backlog of many small fetches."""
    cluster = Cluster(topics)
    client = {"group_instance_id": "a", "max_partition_fetch_bytes": 4000}
    cluster.configure({"partitioned_by_key": None, "client": client}, threads=2, **MEANS)
    cluster.send_by_key(ticking(range(10), keys=30))

    def has_read_all():
        return sum(topics.committed(cluster.input) or ()) == len(cluster.sent)

    with cluster.instance("one.db") as instance:
        wait_until(has_read_all)
        instance.process.send_signal(signal.SIGSTOP)
        topics.producer(transactional_id=topics.name("state-a")).init_transactions(60)
        cluster.send_by_key(ticking(range(10, 200), keys=30), batch_num_messages=20)
        instance.process.send_signal(signal.SIGCONT)
        wait_until(has_read_all)
        assert instance.stop() == 0
    assert "going back to the last commit" in instance.log
    cluster.run()
    assert_equal_a_group_by(cluster, lambda it: it["at"] < cluster.sent[-1]["at"] - 600)


@pytest.mark.parametrize("direct", [False, True])
def test_a_shard_whose_keys_all_fall_silent_still_counts_their_silence(topics, direct):
    """Most keys stop, so that only a long run of the others' events shows that time goes on."""
    cluster = Cluster(topics)
    counts = NORMAL | {"every": "5m", "measure": "count"}
    cluster.configure({"partitioned_by_key": direct}, time="at", models={"m": counts})
    cluster.send_by_key(ticking(range(100), keys=30))
    cluster.run()
    busy = {it.key().decode() for it in topics.read(cluster.input) if it.partition() == 0}
    cluster.send_by_key([it for it in ticking(range(100, 500), keys=30) if it["key"] in busy])
    cluster.run("--state", "empty.db")

    last = windows(cluster).reset_index().groupby("key").last()
    assert len(last) == 30
    assert (last["at"] >= 1.7e9 + 60 * 160).all()
    assert (last["value"] == np.where(last.index.isin(busy), 5, 0)).all()


@pytest.mark.parametrize("written", ["side by side", "the later one first"])
def test_a_partition_that_is_months_ahead_waits_and_its_rows_stay_small(topics, written):
    """Every event of the later one opens a window."""
    cluster, count = Cluster(topics, partitions=2), 12_000
    small = {"cleanup.policy": "compact", "max.message.bytes": 200_000}
    topics.create("state", 2, small)
    cluster.configure({"client": {"max_partition_fetch_bytes": 16_000}}, **MEANS)
    records = []
    for step in range(count):
        for partition, at in enumerate((1.6e9 + step, 1.7e9 + 300 * step)):
            cluster.sent.append({"key": f"k:{3 * partition + step % 3}", "value": 1, "at": at})
            records.append({"value": json.dumps(cluster.sent[-1]), "partition": partition})
    records.append({"value": None, "partition": 0})  # now waits only for what is still unread
    for part in [records] if written == "side by side" else [records[1::2], records[::2]]:
        topics.fill(cluster.input, part, topics.producer(batch_num_messages=100))
    cluster.run()
    end = cluster.sent[-1]["at"] - 1800
    assert_equal_a_group_by(cluster, lambda it: it["at"].between(1.7e9, end))


def test_reading_waits_for_a_now_that_is_far_behind_but_never_stops():
    model = ShardedModel.new(load(None, MEANS, {}).models["m"])
    clock, tags = SimpleNamespace(seconds=0.0), np.arange(3, dtype=np.uint32)
    headway = Headway([model], lambda: clock.seconds)
    backlog = Backlog(["in"], np.zeros(3, np.int64), np.array([True]))

    def read_to(window):
        model.partitions.advance(backlog, tags, np.full(3, 1e9 + 300 * window), 2e9, 1e9)
        headway.note(backlog)
        return "in" in headway.too_far()

    assert [read_to(window) for window in (0, 0, 1000)] == [False, False, False]
    assert not read_to(4000)
    times = 1e9 + 300 * np.arange(10_000)
    assert headway.most_records(np.append(times[:4000].repeat(9), [2e9] * 100)) > 100_000
    assert headway.most_records(times[:8000]) == headway.most_records() == BATCH_RECORDS
    assert headway.most_records(times) == 0
    assert read_to(5000)
    model.hear(1e9 + 300 * 1000, votes=(np.tile(tags, 2), np.full(6, 1.1e9)))
    assert [read_to(window) for window in (5000, 6000)] == [False, True]
    clock.seconds += 20
    assert not headway.too_far()
    assert read_to(1_000_000)
    clock.seconds += 600
    assert not headway.too_far()
