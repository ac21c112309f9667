"""Choose records' partitions and write the bodies of record batches."""

from collections.abc import Iterator

import numpy as np

from streamer.columns import Bytes, Ints, Texts, copy
from streamer.jit import inline_kernel, kernel

RECORD_OVERHEAD = 23  # at most: four varints of five bytes, and three single bytes
_MIX, _SEED, _WORD = 0x5BD1E995, 0x9747B28C, 0xFFFFFFFF


def partitions_of(keys: Texts, count: int) -> Ints:
    """Return the partition that Kafka's Java producer would give each key."""
    partitions = np.empty(keys.size, np.int64)
    _murmur2(keys, count, partitions)
    return partitions


def group(partitions: Ints, count: int) -> Iterator[tuple[int, Ints]]:
    """Yield each partition that occurs, with the indices of its records in order."""
    order = np.argsort(partitions.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(partitions)
    start = 0
    for partition in np.flatnonzero(sizes).tolist():
        yield partition, order[start : start + sizes[partition]]
        start += sizes[partition]


def encode(keys: Texts, values: Texts, which: Ints, space: Bytes) -> Iterator[tuple[int, Bytes]]:
    """Yield the record count and body of each batch. A body lies in `space`, until the next.

    An empty key or value is written as null. A record that does not fit `space` goes alone.
    """
    while len(which):
        target = space
        needed = sum(texts.ends[which[0]] - texts.starts[which[0]] for texts in (keys, values))
        if needed + RECORD_OVERHEAD > len(space):
            target = np.empty(needed + RECORD_OVERHEAD, np.uint8)
        count, size = _write_records(keys, values, which, target)
        yield count, target[:size]
        which = which[count:]


@kernel
def _murmur2(keys: Texts, count: int, partitions: Ints) -> None:
    data = keys.data
    for index in range(len(partitions)):
        at, end = keys.starts[index], keys.ends[index]
        state = _SEED ^ (end - at)
        while at + 4 <= end:
            word = np.int64(0)
            for i in range(4):
                word |= np.int64(data[np.uint64(at + i)]) << (8 * i)
            word = word * _MIX & _WORD
            state = (state * _MIX ^ (word ^ word >> 24) * _MIX) & _WORD
            at += 4
        if at < end:
            for i in range(end - at):
                state ^= np.int64(data[np.uint64(at + i)]) << (8 * i)
            state = state * _MIX & _WORD
        state = (state ^ state >> 13) * _MIX & _WORD
        partitions[index] = np.uint32((state ^ state >> 15) & 0x7FFFFFFF) % np.uint32(count)


@inline_kernel
def _varint_size(value: int) -> int:
    size = 1
    while value >= 64:
        value, size = value >> 7, size + 1
    return size


@inline_kernel
def _put_varint(target: Bytes, at: int, value: int) -> int:
    bits = (value << 1) ^ (value >> 63)
    while bits >= 0x80:
        target[np.uint64(at)] = bits & 0x7F | 0x80
        bits, at = bits >> 7, at + 1
    target[np.uint64(at)] = bits
    return at + 1


@inline_kernel
def _put_text(texts: Texts, index: int, target: Bytes, at: int) -> int:
    start, end = texts.starts[index], texts.ends[index]
    at = _put_varint(target, at, end - start if end > start else -1)
    return copy(texts.data, start, end, target, at)


@kernel
def _write_records(keys: Texts, values: Texts, which: Ints, target: Bytes) -> tuple[int, int]:
    at = count = 0
    for index in which:
        key, value = (
            keys.ends[index] - keys.starts[index],
            values.ends[index] - values.starts[index],
        )
        if at + key + value + RECORD_OVERHEAD > len(target):
            break
        numbers = _varint_size(count) + _varint_size(key) + _varint_size(value)
        at = _put_varint(target, at, key + value + numbers + 3)
        target[at] = target[at + 1] = 0  # no attributes, and the batch's own timestamp
        at = _put_varint(target, at + 2, count)
        at = _put_text(keys, index, target, at)
        at = _put_text(values, index, target, at)
        target[at] = 0  # no headers
        at, count = at + 1, count + 1
    return count, at
