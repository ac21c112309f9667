"""Decompression that gives up as soon as its output passes a limit.

Each function takes the compressed bytes and the limit. Damage raises its library's own errors.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable
from gzip import GzipFile
from io import BytesIO
from typing import Any, TypeAlias

import cramjam
import lz4.block  # type: ignore[import-untyped]
import lz4.frame  # type: ignore[import-untyped]
import numpy as np
from zstandard import ZstdDecompressor

from streamer.columns import Texts

Plain: TypeAlias = bytes | bytearray
Decompress: TypeAlias = Callable[[bytes, int], Plain]

_PIECE = 1 << 16
_LZ4_BEST_RATIO = 255
_XERIAL_MAGIC, _XERIAL_HEADER = b"\x82SNAPPY\0", 16


class TooLargeError(Exception):
    """The output would pass the limit."""


def stored(body: bytes, limit: int) -> Plain:
    _check(len(body), limit)
    return body


def gzip(body: bytes, limit: int) -> Plain:
    return _read(GzipFile(fileobj=BytesIO(body)), limit)


def bzip2(body: bytes, limit: int) -> Plain:
    return _whole(bz2.BZ2Decompressor(), body, limit)


def xz(body: bytes, limit: int) -> Plain:
    return _whole(lzma.LZMADecompressor(), body, limit)


def deflate(body: bytes, limit: int) -> Plain:
    return _whole(zlib.decompressobj(-zlib.MAX_WBITS), body, limit)


def zstandard(body: bytes, limit: int) -> Plain:
    return _read(ZstdDecompressor().stream_reader(body, read_across_frames=True), limit)


def lz4_frame(body: bytes, limit: int) -> Plain:
    if len(body) * _LZ4_BEST_RATIO <= limit:  # one call is much faster than a stream
        return bytes(lz4.frame.decompress(body))
    return _read(lz4.frame.LZ4FrameFile(BytesIO(body)), limit)


def lz4_block(body: bytes, limit: int) -> Plain:
    _check(int.from_bytes(body[:4], "little"), limit)
    return bytes(lz4.block.decompress(body))


def snappy(body: bytes, limit: int) -> Plain:
    """One raw block; or blocks that each follow their length, as Java's Kafka clients write."""
    if not body.startswith(_XERIAL_MAGIC):
        _check(size := cramjam.snappy.decompress_raw_len(body), limit)
        cramjam.snappy.decompress_raw_into(body, block := bytearray(size))
        return block
    plain, at = bytearray(), _XERIAL_HEADER
    while at < len(body):
        start, at = at + 4, at + 4 + int.from_bytes(body[at : at + 4])
        plain += snappy(body[start:at], limit - len(plain))
    return plain


def joined(blocks: list[Plain]) -> Texts:
    """Lay blocks end to end. A lone one may be large, so it is not copied if it is writable."""
    alone = blocks[0] if len(blocks) == 1 else None
    data = alone if isinstance(alone, bytearray) else bytearray().join(blocks)
    lengths = np.fromiter(map(len, blocks), np.int64, len(blocks))
    return Texts.from_lengths(np.frombuffer(data, np.uint8), lengths)


def _read(stream: Any, limit: int) -> Plain:
    plain = bytearray()
    while piece := stream.read(_PIECE):
        plain += piece
        _check(len(plain), limit)
    return plain


def _whole(decompressor: Any, body: bytes, limit: int) -> Plain:
    plain: bytes = decompressor.decompress(body, limit + 1)
    _check(len(plain), limit)
    if not decompressor.eof:
        raise EOFError
    return plain


def _check(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError
