"""Whole batches on a real broker, against librdkafka and the public consumer."""

from contextlib import closing

import numpy as np
import pytest
from kafka import KafkaConsumer, TopicPartition

from streamer.columns import Texts
from streamer.errors import StreamerError
from streamer.transport.kafka.clients import new_admin, new_consumer
from streamer.transport.kafka.positions import Position
from streamer.transport.kafka.reader import TopicReader
from streamer.transport.kafka.sink import KafkaSink
from streamer.transport.kafka.topics import await_topics
from testbed.kafka.helpers import wait_until
from tests.kafka.test_codec import listed
from tests.seeds import python_rng

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def read_batches(topics, topic, start=0, **client):
    partitions = [TopicPartition(topic, number) for number in range(topics.size(topic))]
    settings = topics.settings(topic, client=client)
    with closing(new_consumer(settings, 1)) as consumer:
        consumer.assign(partitions)
        with closing(new_admin(settings)) as admin:
            found = await_topics(admin, [topic])
        reader, records = TopicReader(consumer), []
        reader.resume(
            found, dict.fromkeys(partitions, Position(start, found[topic].identity)), False
        )
        ends = reader.ends
        while reader.offsets != ends:
            if taken := reader.read(0.1):
                records += listed(taken.records)
    return records


def by_librdkafka(topics, topic):
    return [(m.offset(), m.timestamp()[1], m.key() or b"", m.value()) for m in topics.read(topic)]


def by_the_public_consumer(topics, topic):
    partition, records = TopicPartition(topic, 0), []
    options = {"bootstrap_servers": topics.address, "isolation_level": "read_committed"}
    with closing(KafkaConsumer(**options)) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        end = consumer.end_offsets([partition])[partition]
        while consumer.position(partition) < end:
            records += consumer.poll(100).get(partition, [])
    return [(it.offset, it.timestamp, it.key or b"", it.value) for it in records]


def assorted(rng, count):
    return [
        {
            "key": rng.choice([None, b"k%d" % rng.randrange(50)]),
            "value": rng.choice([None, b"", b"abc" * rng.randrange(99), rng.randbytes(20)]),
            "headers": rng.choice([[], [("a", b"1"), ("b", b"")]]),
            "timestamp": rng.randrange(1, 10**12),
        }
        for _ in range(count)
    ]


def test_every_codec_and_batch_size_reads_as_other_clients_read_it(topics):
    topic, rng = topics.create("in", config={"retention.ms": "-1"}), python_rng(1)
    for codec in CODECS:
        for size, count in ((1, 20), (1000, 1500)):
            producer = topics.producer(compression_type=codec, batch_num_messages=size)
            topics.fill(topic, assorted(rng, count), producer)
    expected = by_librdkafka(topics, topic)
    assert len(expected) == 5 * 1520
    assert read_batches(topics, topic) == expected == by_the_public_consumer(topics, topic)
    assert read_batches(topics, topic, 777, max_partition_fetch_bytes="5000") == expected[777:]


def test_aborted_transactions_are_left_out(topics):
    topic, rng, kept = topics.create("in", config={"retention.ms": "-1"}), python_rng(2), 0
    producers = [topics.producer(transactional_id=topics.name(name)) for name in "ab"]
    for producer in producers:
        producer.init_transactions(60)
    for _ in range(8):
        for producer in producers:
            producer.begin_transaction()
        for producer in producers * 2:
            topics.fill(topic, assorted(rng, 10), producer)
        for producer in producers:
            commit = rng.random() < 0.5
            (producer.commit_transaction if commit else producer.abort_transaction)(60)
            kept += 20 * commit
    wait_until(lambda: len(by_librdkafka(topics, topic)) == kept)
    expected = by_librdkafka(topics, topic)
    assert read_batches(topics, topic) == expected == by_the_public_consumer(topics, topic)
    assert read_batches(topics, topic, max_partition_fetch_bytes=300) == expected


def test_a_compacted_log_with_the_broker_s_timestamps(topics):
    config = {
        "cleanup.policy": "compact",
        "segment.ms": "50",
        "min.cleanable.dirty.ratio": "0",
        "message.timestamp.type": "LogAppendTime",
    }
    topic = topics.create("in", config=config)
    producer = topics.producer(transactional_id=topics.prefix)
    producer.init_transactions(60)
    for round_ in range(4):
        producer.begin_transaction()
        records = [{"key": b"%d" % (i * round_ % 37), "value": b"%d" % i} for i in range(100)]
        topics.fill(topic, records, producer)
        (producer.abort_transaction if round_ == 2 else producer.commit_transaction)(60)

    def compacted():
        topics.fill(topic, [{"key": b"roll", "value": b"!"}])
        return sum(key != b"roll" for _, _, key, _ in by_librdkafka(topics, topic)) == 37

    wait_until(compacted)
    ours, theirs = read_batches(topics, topic), by_librdkafka(topics, topic)
    assert [it for it in ours if it[2] != b"roll"] == [it for it in theirs if it[2] != b"roll"]


def test_partitions_are_merged_by_timestamp(topics):
    topic, rng = topics.create("in", 3, {"retention.ms": "-1"}), python_rng(3)
    # Dense, sparse and late-starting partitions, each over many fetches.
    partitions = [rng.choice([0] * 8 + [1] + [2] * 5 * (i > 9000)) for i in range(20_000)]
    records = [
        {"value": b"x", "partition": p, "timestamp": i + 1} for i, p in enumerate(partitions)
    ]
    topics.fill(topic, records, topics.producer(batch_num_messages=200))
    merged = read_batches(topics, topic, max_partition_fetch_bytes=4000)
    assert [timestamp for _, timestamp, _, _ in merged] == list(range(1, 20_001))


@pytest.mark.parametrize("codec", CODECS)
def test_librdkafka_reads_what_the_sink_writes(topics, codec):
    topic = topics.create("out", 3, {"max.message.bytes": "20000"})
    client = {} if codec == "none" else {"compression_type": codec}
    keys, values = [b"key-%d" % (i % 97) for i in range(6000)], [b"%d" % i for i in range(6000)]
    with closing(KafkaSink(topics.settings("in", output_topic=topic, client=client))) as sink:
        for part in np.split(np.arange(6000), [1, 2, 2, 50]):
            sink.write(Texts.of(keys).take(part), Texts.of(values).take(part))
        sink.flush()
    reference = topics.create("reference", 3)
    topics.fill(reference, [{"key": k, "value": v} for k, v in zip(keys, values, strict=True)])
    ours, theirs = (
        sorted((m.partition(), m.offset(), m.key(), m.value()) for m in topics.read(name))
        for name in (topic, reference)
    )
    assert ours == theirs


def test_a_failed_write_fails_every_later_flush(topics):
    topic = topics.create("out", config={"max.message.bytes": "1000"})
    with closing(KafkaSink(topics.settings("in", output_topic=topic))) as sink:
        sink.write(Texts.of(["k"]), Texts.of(["x" * 2000]))
        for _ in range(2):
            with pytest.raises(StreamerError, match=r"raise its max\.message\.bytes"):
                sink.flush()
