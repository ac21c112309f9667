"""What an instance checks, and waits for, before it learns anything."""

from contextlib import closing

import pytest
from kafka import TopicPartition

from streamer.cluster import layout
from streamer.cluster.tail import Tail
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import new_admin, new_consumer
from streamer.transport.kafka.reader import Reader
from streamer.transport.kafka.topics import await_topics
from testbed.kafka.helpers import wait_until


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
        reader = Reader(consumer, urgent_topic=routed.topic)
        reader.resume(await_topics(admin, [direct.topic, routed.topic]), {}, False)
        reader.hold_until({routed: 1})
        assert not any(reader.read(0.1) for _ in range(8))
        topics.fill(routed.topic, [b"earlier"])
        taken = [wait_until(lambda: reader.read(0.1)) for _ in range(2)]
    assert [it.records.values.to_bytes() for it in taken] == [[b"earlier"], [b"later"]]
