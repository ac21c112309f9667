"""Rows and totals as they are stored, in SQLite and in the changelog.

A row is its floats, little-endian, and a checksum that starts from its family's fingerprint.
Kernels trust a row's own account of its length, so one that is damaged, or has another layout,
must never reach them. Totals are msgpack, and carry the fingerprint itself.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.columns import Ints, Texts
from streamer.engine.snapshots import Totals
from streamer.errors import StreamerError
from streamer.forecast.family import Family
from streamer.jit import kernel
from streamer.migrations import format_1
from streamer.state.rows import HEADER, Rows


class DamagedRowError(ValueError):
    """Stored bytes are not what any release of streamer wrote."""


@kernel
def _checksums(
    words: NDArray[np.uint64], starts: Ints, ends: Ints, seed: int, out: NDArray[np.uint64]
) -> None:
    for i in range(len(starts)):
        state = np.uint64((ends[i] - starts[i]) ^ seed)
        for at in range(starts[i], ends[i]):
            state = (state ^ words[at]) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(32)
        out[i] = state


def _checksums_of(rows: Rows, seed: int) -> NDArray[np.uint64]:
    out = np.empty(rows.size, np.uint64)
    _checksums(rows.data.view(np.uint64), rows.starts, rows.ends, seed, out)
    return out


def encode_rows(family: Family[Any], rows: Rows) -> Texts:
    words = np.insert(rows.data.view("<u8"), rows.ends, _checksums_of(rows, family.fingerprint))
    return Texts.from_lengths(words.view(np.uint8), 8 * (rows.lengths + 1))


def decode_rows(family: Family[Any], stored: Texts) -> Rows:
    blobs = stored.packed()
    if (blobs.lengths % 8).any() or (blobs.lengths <= 8 * HEADER).any():
        raise DamagedRowError
    rows = Rows.gathered(blobs.data.view("<f8"), blobs.starts // 8, blobs.lengths // 8 - 1)
    checksums = blobs.data.view("<u8")[blobs.ends // 8 - 1]
    if not (older := _checksums_of(rows, family.fingerprint) != checksums).any():
        return rows
    old = rows.take(older)
    if (_checksums_of(old, format_1.CHECKSUM_SEED) != checksums[older]).any():
        raise DamagedRowError
    return rows.replaced(older, format_1.upgrade_rows(family, old))


def encode_totals(family: Family[Any], totals: Totals) -> bytes:
    keys, longest_row, *arrays = totals
    floats = [array.astype("<f8").tobytes() for array in arrays]
    return msgspec.msgpack.encode([family.fingerprint, keys, longest_row, floats])


def decode_totals(family: Family[Any], stored: bytes) -> Totals:
    if format_1.is_totals(stored):
        return format_1.upgrade_totals(family, stored)
    try:
        parts = msgspec.msgpack.decode(stored, type=tuple[int, int, int, list[bytes]])
    except msgspec.DecodeError:
        raise DamagedRowError from None
    fingerprint, keys, longest_row, floats = parts
    if fingerprint != family.fingerprint:
        raise StreamerError(
            f"a {family.name} model's state has a layout that this streamer does not know;"
            " open it with the version that wrote it, or a later release"
        )
    return Totals(keys, longest_row, *(np.frombuffer(it, "<f8").copy() for it in floats))
