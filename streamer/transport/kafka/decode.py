"""Decode one partition's part of a fetch response: record batches in message format 2.

The format is described under "Record Batch" in Kafka's documentation.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from crc32c import crc32c

from streamer.codecs import compression
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import inline_kernel, kernel
from streamer.transport.kafka.records import (
    END,
    FIELDS,
    KEY_END,
    KEY_START,
    OFFSET,
    ORIGIN,
    TIMESTAMP,
    TOMBSTONE,
    VALUE_END,
    VALUE_START,
    Records,
)

HEADER_BYTES = 61
_CHECKED_FROM = 21  # the checksum covers a batch from its attributes on
_SMALLEST_RECORD = 7
_CODEC, _LOG_APPEND_TIME, _TRANSACTIONAL, _CONTROL = 0x07, 0x08, 0x10, 0x20
_CODECS = (
    compression.stored,
    compression.gzip,
    compression.snappy,
    compression.lz4_frame,
    compression.zstandard,
)
_RECORD_BYTES = 8 * FIELDS  # what a record takes once decoded, apart from its text
LARGEST_BATCH = 128 << 20  # decoded

# The columns of the table of batches.
_START, _END, _BASE, _NEXT, _EPOCH, _CRC, _FLAGS, _TIME, _PRODUCER, _COUNT = range(10)
_DAMAGED, _OLD_FORMAT = -1, -2


class DamagedBatchError(Exception):
    """The bytes are not record batches that can be read."""


class Decoded(NamedTuple):
    """One fetch's records, and where the next fetch starts."""

    records: Records
    next_offset: int
    leader_epoch: int  # of the last batch; -1 with none


def decode(
    fetched: bytes,
    from_offset: int,
    aborted: Sequence[tuple[int, int]] = (),
    enough: int = LARGEST_BATCH,
) -> Decoded:
    """Return the committed records from an offset on. A batch cut off at the end is left unread.

    `aborted` has the (first offset, producer id) of each aborted transaction in these batches.
    Once the records take `enough` bytes, the rest are left to be fetched again.
    """
    data = np.frombuffer(bytearray(fetched), np.uint8)
    batches = np.empty((len(data) // HEADER_BYTES, _COUNT + 1), np.int64)
    count = _read_headers(data, batches)
    if count == _OLD_FORMAT:
        raise DamagedBatchError("a batch is damaged, or in a format from before Kafka 0.11")
    if count == _DAMAGED:
        raise DamagedBatchError("a batch has a damaged header")
    if count == 0:
        return Decoded(Records.none(), from_offset, -1)
    batches = batches[:count]
    checked = _slices(memoryview(fetched), batches[:, _START] + _CHECKED_FROM, batches[:, _END])
    # Getting the interpreter's lock back for each batch would take longer than its sum.
    if [crc32c(it, gil_release_mode=0) for it in checked] != batches[:, _CRC].tolist():
        raise DamagedBatchError("a batch fails its checksum")

    _empty_unwanted(batches, np.array(sorted(aborted), np.int64).reshape(-1, 2))
    bodies = Texts(data, batches[:, _START] + HEADER_BYTES, batches[:, _END].copy())
    sizes = np.where(batches[:, _COUNT], bodies.lengths + _RECORD_BYTES * batches[:, _COUNT], 0)
    batches = batches[: 1 + sizes.cumsum().searchsorted(enough)]
    bodies = bodies.take(slice(len(batches)))
    codecs = np.where(batches[:, _COUNT], batches[:, _FLAGS] & _CODEC, 0)
    if codecs.any():
        bodies = _decompress(bodies, codecs, batches[:, _COUNT], enough)
        batches = batches[: bodies.size]
    if (batches[:, _COUNT] * _SMALLEST_RECORD > bodies.lengths).any():
        raise DamagedBatchError("a batch is too short for its records")
    table = np.empty((FIELDS, batches[:, _COUNT].sum()), np.int64)
    count = _read_records(bodies, batches, from_offset, table)
    if count == _DAMAGED:
        raise DamagedBatchError("a batch holds a damaged record")
    records = Records(bodies.data, table[:, :count])
    if bodies.lengths.sum() + table.nbytes > 2 * enough and count:  # one batch was that large
        kept = records.count_within(enough, _RECORD_BYTES)
        if kept < count:
            batch = batches[batches[:, _NEXT].searchsorted(records.offsets[kept - 1], "right")]
            return Decoded(
                records.cut(0, kept).copy(), int(records.offsets[kept]), int(batch[_EPOCH])
            )
        records = records.copy()
    return Decoded(records, max(from_offset, int(batches[-1, _NEXT])), int(batches[-1, _EPOCH]))


def _slices(view: memoryview, starts: Ints, ends: Ints) -> Iterator[memoryview]:
    return map(view.__getitem__, map(slice, starts.tolist(), ends.tolist()))


def _decompress(bodies: Texts, codecs: Ints, counts: Ints, enough: int) -> Texts:
    """Return the first bodies: at least one, and no more once they are `enough`."""
    plain: list[compression.Plain] = []
    size = 0
    compressed = map(bytes, _slices(bodies.data.data, bodies.starts, bodies.ends))
    for codec, count, body in zip(codecs.tolist(), counts.tolist(), compressed, strict=True):
        try:
            plain.append(
                _CODECS[codec](body, LARGEST_BATCH - count * _RECORD_BYTES) if count else b""
            )
        except compression.TooLargeError:
            if plain:  # so that the error comes at the batch's own offset
                break
            raise DamagedBatchError(
                f"a batch decompresses to over {LARGEST_BATCH >> 20} MiB"
            ) from None
        except Exception as error:  # each codec's library has errors of its own
            raise DamagedBatchError("a batch cannot be decompressed") from error
        size += len(plain[-1]) + count * _RECORD_BYTES
        if size >= enough:
            break
    return compression.joined(plain)


@inline_kernel
def _signed(data: Bytes, at: int, size: int) -> int:
    value = np.int64(np.int8(data[at]))
    for i in range(1, size):
        value = (value << 8) | np.int64(data[at + i])
    return value  # type: ignore[return-value]


@inline_kernel
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return a zigzag number and the place after it, which is past `end` if there is none."""
    bits, shift = np.uint64(0), np.uint64(0)
    while at < end and shift < 64:
        byte = np.uint64(data[np.uint64(at)])
        at += 1
        bits |= (byte & np.uint64(0x7F)) << shift
        if byte < 0x80:
            value = np.int64(bits >> np.uint64(1)) ^ -np.int64(bits & np.uint64(1))
            return value, at  # type: ignore[return-value]
        shift += np.uint64(7)
    return 0, end + 1


@kernel
def _read_headers(data: Bytes, batches: Ints) -> int:
    at = count = 0
    while at + 17 <= len(data):
        end = at + 12 + _signed(data, at + 8, 4)
        if data[at + 16] != 2:
            return _OLD_FORMAT
        if end < at + HEADER_BYTES:
            return _DAMAGED
        if end > len(data):
            break
        batch = batches[count]
        batch[_START], batch[_END] = at, end
        batch[_BASE] = _signed(data, at, 8)
        batch[_EPOCH] = _signed(data, at + 12, 4)
        batch[_CRC] = _signed(data, at + 17, 4) & 0xFFFFFFFF
        batch[_FLAGS] = _signed(data, at + 21, 2)
        batch[_NEXT] = batch[_BASE] + _signed(data, at + 23, 4) + 1
        batch[_TIME] = _signed(data, at + (35 if batch[_FLAGS] & _LOG_APPEND_TIME else 27), 8)
        batch[_PRODUCER] = _signed(data, at + 43, 8)
        batch[_COUNT] = _signed(data, at + 57, 4)
        if batch[_COUNT] < 0:
            return _DAMAGED
        at, count = end, count + 1
    return count


@kernel
def _empty_unwanted(batches: Ints, aborted: Ints) -> None:
    """Give markers and aborted batches a count of 0. A producer's next marker ends its abort."""
    first_open = 0
    for batch in batches:
        if batch[_FLAGS] & _CONTROL:
            batch[_COUNT] = 0
        if not batch[_FLAGS] & _TRANSACTIONAL:
            continue
        while first_open < len(aborted) and aborted[first_open, 1] < 0:
            first_open += 1
        for i in range(first_open, len(aborted)):
            if aborted[i, 0] >= batch[_NEXT]:
                break
            if aborted[i, 1] == batch[_PRODUCER]:
                batch[_COUNT] = 0
                if batch[_FLAGS] & _CONTROL:
                    aborted[i, 1] = -1


@kernel
def _read_records(bodies: Texts, batches: Ints, from_offset: int, table: Ints) -> int:
    data, count = bodies.data, 0
    for index in range(len(batches)):
        batch, at, body_end = batches[index], bodies.starts[index], bodies.ends[index]
        for _ in range(batch[_COUNT]):
            length, at = varint(data, at, body_end)
            if length < 0 or length > body_end - at:
                return _DAMAGED
            end = at + length
            elapsed, at = varint(data, at + 1, end)
            step, at = varint(data, at, end)
            key_length, key_at = varint(data, at, end)
            if key_length < -1 or max(key_length, 0) > end - key_at:
                return _DAMAGED
            value_length, value_at = varint(data, key_at + max(key_length, 0), end)
            if value_length < -1 or max(value_length, 0) > end - value_at:
                return _DAMAGED
            at = end
            if batch[_BASE] + step < from_offset:
                continue
            table[KEY_START, count] = key_at
            table[KEY_END, count] = key_at + max(key_length, 0)
            table[VALUE_START, count] = value_at
            table[VALUE_END, count] = value_at + max(value_length, 0)
            table[END, count] = end
            table[OFFSET, count] = batch[_BASE] + step
            table[TIMESTAMP, count] = batch[_TIME]
            if not batch[_FLAGS] & _LOG_APPEND_TIME:
                table[TIMESTAMP, count] += elapsed
            table[TOMBSTONE, count] = value_length < 0
            table[ORIGIN, count] = 0
            count += 1
        if batch[_COUNT] and at != body_end:
            return _DAMAGED
    return count
