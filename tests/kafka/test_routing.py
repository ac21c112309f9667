"""Which events go through the repartition topic, and that they come out of it unchanged."""

import math

import numpy as np
import pytest

from streamer.cluster.blocks import Parcel, pack, unpack
from streamer.columns import Texts
from streamer.engine.events import Events
from streamer.forecast.inputs import Observations
from tests.kafka.clusters import NORMAL, Cluster, alone, comparable, events


def test_by_default_nothing_is_routed_until_an_event_is_outside_its_shard_s_partition(topics):
    cluster = Cluster(topics)
    cluster.configure({"partitioned_by_key": None, "commit_every": None})

    def routed():
        consumer = topics.consumer(topics.name("state-repartition"))
        ends = [consumer.get_watermark_offsets(it, 60)[1] for it in consumer.assignment()]
        consumer.close()
        return [end > 0 for end in ends]

    def send(how, sent):
        how(sent)
        cluster.await_predictions(len(cluster.sent))

    with cluster.instance("one.db"):
        send(cluster.send_by_key, events(300, keys=100))
        assert routed() == [False, False, False]
        away = next(it for it in topics.read(cluster.input) if it.partition() == 1).key().decode()
        send(cluster.send, [{"key": away, "value": 0.5}])
        assert routed() == [False, True, False]
        send(cluster.send_by_key, events(300, keys=100, seed=1))
        assert routed() == [True, True, True]
    assert comparable(cluster.predictions()) == comparable(alone(cluster.sent, {"m": NORMAL}))


@pytest.mark.parametrize(
    ("times", "offsets"),
    [
        ([1.7e9, 1.7e9, 1.7e9], [7, 7, 7]),
        ([1.7e9 + 0.001, 1.7e9, 1.7e9 + 900], [2**40 + 256, 2**40, 2**40 + 1]),
        ([-math.inf, math.nan, 1e300], [2**63 - 1, -(2**63), 0]),
    ],
)
def test_a_block_keeps_every_bit(times, offsets):
    times, origin = np.array(times), {"offset": np.array(offsets)}
    seen = Observations(np.ones((3, 1)), (), times, fronts=times[::-1])
    (block,) = pack(Parcel("m", Events(Texts.of("abc"), seen), origin, slowest=-times))
    parcel = unpack(block)
    found = parcel.events.observations
    assert parcel.origin["offset"].tolist() == offsets
    for ours, sent in [(found.times, times), (found.fronts, times[::-1]), (parcel.slowest, -times)]:
        assert ours.tobytes() == sent.tobytes()
