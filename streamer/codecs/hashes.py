"""Hashes of records. Stored positions hold them, so they can never change."""

import numpy as np

from streamer.codecs.machine import word_at
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import kernel

ODD = 0x1E3779B97F4A7C15  # a multiplier that spreads a word's bits


def hashes_of(texts: Texts) -> Ints:
    """The buffer needs `SLACK`."""
    _hash(*texts, hashes := np.empty(texts.size, np.int64))
    return hashes


@kernel
def _hash(data: Bytes, starts: Ints, ends: Ints, hashes: Ints) -> None:
    for i in range(len(hashes)):
        state = np.uint64(ends[i] - starts[i])
        for at in range(starts[i], ends[i], 8):
            past_end = np.uint64(8 * max(at + 8 - ends[i], 0))
            state = (state ^ np.uint64(word_at(data, at)) << past_end) * np.uint64(ODD)
            state ^= state >> np.uint64(32)
        hashes[i] = state
