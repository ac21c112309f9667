"""Rows and totals as they are stored, in SQLite and in the changelog.

A row is its floats, little-endian, and a checksum that starts from its family's fingerprint. Half
of a long row is often zeros, so each group of floats is led by a word that says which are left out.
Kernels trust a row's own account of its length, so one that is damaged, or has another layout,
must never reach them. Totals are msgpack, and carry the fingerprint itself.
"""

from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.codecs.machine import set_bits, trailing_zeros
from streamer.columns import Bools, Ints, Texts
from streamer.engine.snapshots import Totals
from streamer.errors import StreamerError
from streamer.forecast.family import Family
from streamer.jit import inline_kernel, kernel
from streamer.migrations import format_1
from streamer.state.rows import HEADER, Rows

Words: TypeAlias = NDArray[np.uint64]

_GROUP = (
    56  # floats; their leading word has a bit for each, set if it is kept, and then their count
)


class DamagedRowError(ValueError):
    """Stored bytes are not what any release of streamer wrote."""


@inline_kernel
def _checksum(words: Words, start: int, end: int, seed: int) -> np.uint64:
    state = np.uint64((end - start) ^ seed)
    for at in range(start, end):
        state = (state ^ words[np.uint64(at)]) * np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(32)
    return state


@kernel
def _pack(words: Words, starts: Ints, ends: Ints, seed: int, out: Words, bounds: Ints) -> None:
    at = 0
    for i in range(len(starts)):
        for first in range(starts[i], ends[i], _GROUP):
            count, leader, mask = min(_GROUP, ends[i] - first), at, 0
            at += 1
            for bit in range(count):
                out[np.uint64(at)] = word = words[np.uint64(first + bit)]
                mask |= (word != 0) << bit
                at += word != 0
            out[leader] = count << _GROUP | mask
        out[at] = _checksum(out, bounds[i], at, seed)
        at = bounds[i + 1] = at + 1


@kernel
def _check(words: Words, starts: Ints, ends: Ints, seed: int, passed: Bools) -> None:
    for i in range(len(starts)):
        passed[i] = _checksum(words, starts[i], ends[i], seed) == words[ends[i]]


@kernel
def _unpack(words: Words, starts: Ints, ends: Ints, out: Words, lengths: Ints) -> None:
    """With no `out`, only measure."""
    to = 0
    for i in range(len(starts)):
        at, lengths[i] = starts[i], 0
        while at < ends[i]:
            leader = int(np.int64(words[at]))
            count, kept = leader >> _GROUP & 0xFF, leader & (1 << _GROUP) - 1
            lengths[i] += count
            source, at = at + 1, at + 1 + set_bits(kept)
            while kept and len(out):
                out[np.uint64(to + trailing_zeros(kept))] = words[np.uint64(source)]
                source, kept = source + 1, kept & kept - 1
            to += count


def encode_rows(family: Family[Any], rows: Rows) -> Texts:
    out = np.empty(len(rows.data) + len(rows.data) // _GROUP + 2 * rows.size, np.uint64)
    bounds = np.zeros(rows.size + 1, np.int64)
    _pack(rows.data.view(np.uint64), rows.starts, rows.ends, family.fingerprint, out, bounds)
    return Texts(out[: bounds[-1]].view(np.uint8), 8 * bounds[:-1], 8 * bounds[1:])


def decode_rows(family: Family[Any], stored: Texts) -> Rows:
    blobs = stored.packed()
    if (blobs.lengths % 8).any() or (blobs.lengths <= 8).any():
        raise DamagedRowError
    words, starts, ends = blobs.data.view(np.uint64), blobs.starts // 8, blobs.ends // 8 - 1
    current, lengths = np.empty(blobs.size, np.bool_), np.empty(blobs.size, np.int64)
    _check(words, starts, ends, family.fingerprint, current)
    spans = starts, np.where(current, ends, starts)
    _unpack(words, *spans, words[:0], lengths)
    rows = Rows.from_lengths(np.zeros(lengths.sum()), lengths)
    _unpack(words, *spans, rows.data.view(np.uint64), lengths)
    if current.all():
        return rows
    starts, ends = starts[~current], ends[~current]  # format 1 left no float out
    _check(words, starts, ends, format_1.CHECKSUM_SEED, older := np.empty(len(starts), np.bool_))
    if not older.all() or (ends - starts < HEADER).any():
        raise DamagedRowError
    old = Rows.gathered(words.view(np.float64), starts, ends - starts)
    return rows.replaced(~current, format_1.upgrade_rows(family, old))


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
