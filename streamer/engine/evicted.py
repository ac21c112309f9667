"""A Bloom filter of the keys that have left RAM, so that a new key is not looked for on disk.

All of a key's bits are in one word (Putze, Sanders and Singler, 2007), for one cache miss.
"""

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Bools, Texts
from streamer.engine.keys import Hashes, tags_of
from streamer.jit import kernel

_BITS = 4  # for each key; best when the filter has about ten bits a key


@kernel
def _visit(words: NDArray[np.uint64], tags: Hashes, add: bool, found: Bools) -> None:
    for i, tag in enumerate(tags):
        word = np.uint64(tag) * np.uint64(len(words)) >> np.uint64(32)
        mixed, mask = np.uint64(tag) * np.uint64(0x9E3779B97F4A7C15), np.uint64(0)
        for bit in range(_BITS):
            mask |= np.uint64(1) << (mixed >> np.uint64(58 - 6 * bit) & np.uint64(63))
        found[i] = words[word] & mask == mask
        if add:
            words[word] |= mask


class Evicted:
    """It never misses a key that was added. The fuller it is, the more others it lets through."""

    def __init__(self, nbytes: int) -> None:
        self._words = np.zeros(nbytes // 8 + 1, np.uint64)

    @property
    def nbytes(self) -> int:
        return self._words.nbytes

    def add(self, keys: Texts) -> None:
        _visit(self._words, tags_of(keys), True, np.empty(keys.size, np.bool_))

    def may_hold(self, keys: Texts) -> Bools:
        _visit(self._words, tags_of(keys), False, found := np.empty(keys.size, np.bool_))
        return found
