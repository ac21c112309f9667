"""A hash table from key text to slot numbers, which count up from 0 in order of first sight."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.codecs.machine import BLOCK, byte_at, word_at
from streamer.columns import Bytes, Ints, Texts, copy
from streamer.jit import inline_kernel, kernel, prefetch

_MAX_LOAD = 0.6
_GROWTH = 1.0625
_SORTED_BYTES = 12
_LOOK_AHEAD = 12
_SEED = secrets.randbits(63) | 1  # so that no stream can be made to collide
_TAG_SEED = 0x2545F4914F6CDD1D  # any odd number with well mixed bits
_MASKS = (np.tri(BLOCK + 1, BLOCK, -1, np.uint8) * np.uint8(255)).view(np.uint64)  # by length

Hashes = NDArray[np.uint32]


class _Arrays(NamedTuple):
    buckets: Hashes  # buckets x (hash, slot + 1); open addressing
    text: Bytes
    bounds: Ints  # slot i's key is text[bounds[i]:bounds[i + 1]]


@kernel
def _last_block(data: Bytes, at: int, length: int) -> tuple[np.uint64, np.uint64]:
    low = high = np.uint64(0)
    for i in range(min(length, BLOCK) - 1, -1, -1):
        high = high << np.uint64(8) | low >> np.uint64(56)
        low = low << np.uint64(8) | np.uint64(data[at + i])
    return low, high


@inline_kernel
def _block(data: Bytes, at: int, length: int) -> tuple[np.uint64, np.uint64]:
    """Return up to 16 of the `length` bytes that start here, padded with zeros."""
    if at + BLOCK > len(data):
        return _last_block(data, at, length)
    masks = _MASKS[np.uint64(min(length, BLOCK))]
    return np.uint64(word_at(data, at)) & masks[0], np.uint64(word_at(data, at + 8)) & masks[1]


@inline_kernel
def _hash(data: Bytes, start: int, length: int, seed: int) -> np.uint32:
    factor, state = np.uint64(seed), np.uint64(length) * np.uint64(seed)
    while True:  # most keys take one turn, so the branch is predictable
        low, high = _block(data, start, length)
        state = (state ^ low) * factor
        state = (state ^ state >> np.uint64(32)) * factor
        state = (state ^ high) * factor
        state = (state ^ state >> np.uint64(32)) * factor
        if length <= BLOCK:
            return np.uint32(state >> np.uint64(32))
        start, length = start + BLOCK, length - BLOCK


@kernel
def _hash_all(keys: Texts, seed: int, hashes: Hashes) -> None:
    for i in range(len(hashes)):
        prefetch(keys.data, keys.starts[min(i + 2 * _LOOK_AHEAD, len(hashes) - 1)])
        hashes[i] = _hash(keys.data, keys.starts[i], keys.ends[i] - keys.starts[i], seed)


def tags_of(keys: Texts) -> Hashes:
    """Return hashes that are the same in every process, to be stored."""
    tags = np.empty(keys.size, np.uint32)
    _hash_all(keys, _TAG_SEED, tags)
    return tags


@inline_kernel
def _same(left: Bytes, left_at: int, right: Bytes, right_at: int, length: int) -> bool:
    while True:
        ours, theirs = _block(left, left_at, length), _block(right, right_at, length)
        difference = (ours[0] ^ theirs[0]) | (ours[1] ^ theirs[1])
        if difference or length <= BLOCK:
            return not difference
        left_at, right_at, length = left_at + BLOCK, right_at + BLOCK, length - BLOCK


@kernel
def _probe(
    table: _Arrays, count: int, keys: Texts, seed: int, add: bool, hashes: Hashes, slots: Ints
) -> int:
    buckets, text, bounds = table
    mask = len(buckets) - 1
    _hash_all(keys, seed, hashes)
    for i in range(len(slots)):
        # Each step may miss the cache, so later keys' steps are begun early.
        if i + 3 * _LOOK_AHEAD < len(slots):
            prefetch(buckets, 2 * (hashes[i + 3 * _LOOK_AHEAD] & mask))
            prefetch(bounds, buckets[hashes[i + 2 * _LOOK_AHEAD] & mask, 1])
            prefetch(text, bounds[max(buckets[hashes[i + _LOOK_AHEAD] & mask, 1] - 1, 0)])
        start, length = keys.starts[i], keys.ends[i] - keys.starts[i]
        bucket = np.uint64(hashes[i] & mask)
        while True:
            number = np.int64(buckets[bucket, 1])
            if number == 0:
                break
            if buckets[bucket, 0] == hashes[i]:
                at, end = bounds[np.uint64(number - 1)], bounds[np.uint64(number)]
                if end - at == length and _same(text, at, keys.data, start, length):
                    break
            bucket = np.uint64((np.int64(bucket) + 1) & mask)
        if number == 0 and add:
            bounds[count + 1] = copy(keys.data, start, start + length, text, bounds[count])
            buckets[bucket, 0], buckets[bucket, 1] = hashes[i], count + 1
            count += 1
            slots[i] = count - 1
        else:
            slots[i] = number - 1
    return count


@kernel
def _rehash(old: Hashes, new: Hashes) -> None:
    mask = len(new) - 1
    for i in range(len(old)):
        if old[i, 1]:
            bucket = old[i, 0] & mask
            while new[bucket, 1]:
                bucket = (bucket + 1) & mask
            new[bucket, 0], new[bucket, 1] = old[i, 0], old[i, 1]


@kernel
def _add_prefixes(keys: Texts, indices: Ints, ranks: Ints, index_bits: int) -> None:
    """Put above each index the bytes that follow what all these keys start with."""
    data, starts, ends = keys
    first = starts[indices[0]]
    common = ends[indices[0]] - first
    for i in indices:
        common = min(common, ends[i] - starts[i])
        for at in range(common):
            if data[starts[i] + at] != data[first + at]:
                common = at
                break
    for i in indices:  # a byte counts by its rank among those that occur, so that more of them fit
        for at in range(starts[i] + common, min(ends[i], starts[i] + common + _SORTED_BYTES)):
            ranks[byte_at(data, at)] = 1
    base = 1
    for byte in range(len(ranks)):
        base += ranks[byte]
        ranks[byte] = base - 1
    digits = min(int((62 - index_bits) / np.log2(base + 0.5)), _SORTED_BYTES)
    for place, i in enumerate(indices):
        prefix = 0
        for at in range(starts[i] + common, starts[i] + common + digits):
            prefix = prefix * base + (ranks[byte_at(data, at)] if at < ends[i] else 0)
        indices[place] = prefix << index_bits | i


def sort_roughly(keys: Texts, indices: Ints) -> None:
    """Sort indices, in place, by the first few bytes in which their keys differ."""
    if len(indices):
        index_bits = keys.size.bit_length()
        _add_prefixes(keys, indices, np.zeros(256, np.int64), index_bits)
        indices.sort()
        indices &= (1 << index_bits) - 1


class KeyTable:
    """Gives each key a slot, by open addressing with a secret seed."""

    def __init__(self) -> None:
        self._table = _Arrays(
            np.zeros((64, 2), np.uint32), np.zeros(1024, np.uint8), np.zeros(64, np.int64)
        )
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._table)

    def find(self, keys: Texts) -> Ints:
        """Return each key's slot, or -1."""
        return self._probe(keys, add=False)

    def add(self, keys: Texts) -> Ints:
        """Return each key's slot, giving new keys the next ones."""
        self._reserve(self._count + keys.size, int(keys.lengths.sum()))
        return self._probe(keys, add=True)

    def texts(self, slots: Ints) -> Texts:
        return self.view().take(slots).packed()

    def view(self) -> Texts:
        """Every key, by slot. Valid until the next `add`."""
        _, text, bounds = self._table
        return Texts(text, bounds[: self._count], bounds[1 : self._count + 1])

    def _probe(self, keys: Texts, add: bool) -> Ints:
        hashes, slots = np.empty(keys.size, np.uint32), np.empty(keys.size, np.int64)
        self._count = _probe(self._table, self._count, keys, _SEED, add, hashes, slots)
        return slots

    def _reserve(self, count: int, more_text: int) -> None:
        buckets, text, bounds = self._table
        if count >= len(bounds):
            bounds.resize(int(count * _GROWTH) + 1, refcheck=False)
        if (text_size := bounds[self._count] + more_text) > len(text):
            text.resize(int(text_size * _GROWTH), refcheck=False)
        if count > _MAX_LOAD * len(buckets):
            larger = np.zeros((1 << int(count / _MAX_LOAD).bit_length(), 2), np.uint32)
            _rehash(buckets, larger)
            self._table = _Arrays(larger, text, bounds)
