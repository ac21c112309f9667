"""A row as it is stored, in SQLite and in the changelog: its floats, little-endian, and a checksum.

Kernels trust a row's own account of its length, so a damaged one must never reach them.
"""

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Ints, Texts
from streamer.jit import kernel
from streamer.state.rows import HEADER, Rows


class DamagedRowError(ValueError):
    pass


@kernel
def _checksums(
    words: NDArray[np.uint64], starts: Ints, ends: Ints, out: NDArray[np.uint64]
) -> None:
    for i in range(len(starts)):
        state = np.uint64(ends[i] - starts[i])
        for at in range(starts[i], ends[i]):
            state = (state ^ words[at]) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        out[i] = state


def _checksums_of(rows: Rows) -> NDArray[np.uint64]:
    out = np.empty(rows.size, np.uint64)
    _checksums(rows.data.view(np.uint64), rows.starts, rows.ends, out)
    return out


def encode_rows(rows: Rows) -> Texts:
    words = np.insert(rows.data.view("<u8"), rows.ends, _checksums_of(rows))
    return Texts.from_lengths(words.view(np.uint8), 8 * (rows.lengths + 1))


def decode_rows(stored: Texts) -> Rows:
    blobs = stored.packed()
    if (blobs.lengths % 8).any() or (blobs.lengths <= 8 * HEADER).any():
        raise DamagedRowError
    words = blobs.data.view("<f8")
    rows = Rows.gathered(words, blobs.starts // 8, blobs.lengths // 8 - 1)
    if (_checksums_of(rows) != words.view("<u8")[blobs.ends // 8 - 1]).any():
        raise DamagedRowError
    return rows
