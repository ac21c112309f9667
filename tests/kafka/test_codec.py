"""The codec against kafka-python's own record classes, on crafted and on damaged bytes."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest
from crc32c import crc32c
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.partitioner.default import murmur2
from kafka.protocol.consumer import IsolationLevel
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from streamer.columns import Texts
from streamer.transport.kafka import decode as decoding
from streamer.transport.kafka.decode import HEADER_BYTES, DamagedBatchError, decode
from streamer.transport.kafka.encode import encode, partitions_of
from tests.seeds import python_rng


def sealed(batch):
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(bytes(batch[21:])))
    return bytes(batch)


def build(base, records, codec=0, producer=-1, flags=0):
    """Return a batch of (offset step, timestamp, key, value, headers)."""
    sequence = min(producer, 0)
    builder = DefaultRecordBatchBuilder(
        2, codec, producer >= 0, producer, sequence, sequence, 10**7
    )
    for record in records:
        builder.append(*record)
    batch = builder.build()
    struct.pack_into(">q", batch, 0, base)
    batch[22] |= flags
    return sealed(batch)


def marker(offset, producer, commit):
    record = (0, 0, struct.pack(">hh", 0, commit), bytes(6), [])
    return build(offset, [record], producer=producer, flags=0x20)


def random_log(rng, codecs=(0, 0, 1, 2, 3, 4)):
    """Return batches with offset gaps and interleaved transactions, and those that aborted."""

    def blob():
        return rng.choice([None, b"", rng.randbytes(rng.randrange(70)), b"x" * rng.randrange(300)])

    batches, aborted, begun, offset = [], [], {}, rng.choice([0, 2**40])
    for _ in range(rng.randrange(1, 20)):
        producer = rng.choice([-1, 1, 2, 3])
        if producer in begun and rng.random() < 0.5:
            first, commit = begun.pop(producer), rng.random() < 0.5
            aborted += [] if commit else [(first, producer)]
            batches.append(marker(offset, producer, commit))
            offset += 1
            continue
        if producer > 0:
            begun.setdefault(producer, offset)
        steps = sorted(rng.sample(range(200), rng.choice([1, 1, 3, 80])))
        headers = [("h", blob() or b"")] * rng.randrange(3)
        records = [(step, rng.randrange(2**41), blob(), blob(), headers) for step in steps]
        batches.append(build(offset, records, rng.choice(codecs), producer, rng.choice([0, 0, 8])))
        offset += steps[-1] + rng.randrange(1, 4)
    return batches, aborted


def listed(records):
    values = [
        None if gone else value
        for value, gone in zip(records.values.to_bytes(), records.tombstones, strict=True)
    ]
    columns = records.offsets.tolist(), records.timestamps.tolist(), records.keys.to_bytes(), values
    return list(zip(*columns, strict=True))


def by_the_library(data, offset, aborted):
    part = Fetcher.PartitionRecords(
        offset,
        TopicPartition("t", 0),
        MemoryRecords(data),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=[SimpleNamespace(first_offset=o, producer_id=p) for o, p in aborted],
    )
    records = [(it.offset, it.timestamp, it.key or b"", it.value) for it in part.take()]
    return records, max(offset, part.next_fetch_offset)


def test_random_logs_decode_as_the_library_decodes_them():
    rng = python_rng(1)
    for _ in range(300):
        batches, aborted = random_log(rng)
        data = b"".join(batches)
        data = data[: len(data) - rng.choice([0, rng.randrange(len(batches[-1]))])]
        offset = struct.unpack_from(">q", batches[0])[0] + rng.choice([0, 50])
        decoded = decode(data, offset, aborted)
        expected = by_the_library(data, offset, aborted)
        assert (listed(decoded.records), decoded.next_offset) == expected


def test_batches_that_compaction_emptied_are_passed():
    emptied = bytearray(marker(5, 1, commit=True)[:HEADER_BYTES])
    struct.pack_into(">i", emptied, 57, 0)
    decoded = decode(sealed(emptied) + build(9, [(0, 1, b"k", b"v", [])]), 0)
    assert listed(decoded.records) == [(9, 1, b"k", b"v")]
    assert decode(sealed(emptied), 0).next_offset == 6


def test_any_flipped_bit_under_the_checksum_is_refused():
    batch = build(0, [(0, 1, b"key", b"value", [])])
    for bit in range(16 * 8, len(batch) * 8):
        damaged = bytearray(batch)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(DamagedBatchError):
            decode(bytes(damaged), 0)


def test_damage_with_a_good_checksum_never_reads_outside_the_batch():
    rng, refused = python_rng(2), 0
    pool = [batch for _ in range(20) for batch in random_log(rng)[0]]
    for _ in range(5000):
        batch = bytearray(rng.choice(pool))
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(21, min(len(batch), rng.choice([80, 10**6])))
            junk = rng.choice([b"\xff" * 9 + b"\x01", b"\xfe" + b"\xff" * 8, rng.randbytes(1)])
            batch[at : at + len(junk)] = junk
        try:
            records = decode(sealed(batch), 0).records
        except DamagedBatchError:
            refused += 1
            continue
        for texts in (records.keys, records.values):
            assert ((texts.starts >= 0) & (texts.starts <= texts.ends)).all()
            assert (texts.ends <= len(texts.data)).all()
    assert 500 < refused < 4900


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_fetch_is_decompressed_only_so_far(codec, monkeypatch):
    monkeypatch.setattr(decoding, "LARGEST_BATCH", 1 << 20)
    sizes = [100_000] * 4 + [5 << 20]
    batches = [build(i, [(0, 1, b"k", bytes(size), [])], codec) for i, size in enumerate(sizes)]
    for start, offsets in [(0, [0, 1, 2]), (3, [3])]:
        decoded = decode(b"".join(batches[start:]), start, enough=250_000)
        assert (decoded.records.offsets.tolist(), decoded.next_offset) == (offsets, offsets[-1] + 1)
    with pytest.raises(DamagedBatchError, match="over 1 MiB"):
        decode(batches[4], 4)


@pytest.mark.parametrize("codec", [0, 4])
@pytest.mark.parametrize("length", [0, 500])
def test_a_large_batch_is_kept_a_part_at_a_time(codec, length):
    values = [b"%d" % i + bytes(length) for i in range(1000)]
    fetched = build(7, [(i, 1, b"k", value, []) for i, value in enumerate(values)], codec)
    offset, read = 7, []
    while offset < 1007:
        records, offset, _ = decode(fetched, offset, enough=10_000)
        assert records.data.nbytes + records.table.nbytes < 11_000
        read += records.values.to_bytes()
    assert read == values


def test_the_old_message_format_is_named():
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(0, 1, b"k", b"v")
    with pytest.raises(DamagedBatchError, match=r"before Kafka 0\.11"):
        decode(bytes(builder.build()), 0)


def test_encoded_bodies_are_the_library_s_bytes():
    rng = python_rng(3)
    sizes = [0, 1, 63, 64, 8191, 8192, 30_000] + [5] * 9000
    keys = [rng.randbytes(rng.choice([0, 3, 64])) for _ in sizes]
    values = [rng.randbytes(size) for size in sizes]
    for room in (20_000, 10**6):
        done, space = 0, np.empty(room, np.uint8)
        for count, body in encode(Texts.of(keys), Texts.of(values), np.arange(len(keys)), space):
            records = [
                (i, 0, keys[done + i] or None, values[done + i] or None, []) for i in range(count)
            ]
            assert body.tobytes() == build(0, records)[HEADER_BYTES:]
            assert len(body) <= room or count == 1
            done += count
        assert done == len(keys)


def test_keys_go_where_the_java_producer_sends_them():
    rng = python_rng(4)
    keys = [rng.randbytes(rng.randrange(40)) for _ in range(2000)]
    expected = [(murmur2(key) & 0x7FFFFFFF) % 1009 for key in keys]
    assert partitions_of(Texts.of(keys), 1009).tolist() == expected
