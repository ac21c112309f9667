"""Kafka's codecs, which give up soon after a batch has grown past `LARGEST_BATCH`."""

from collections.abc import Callable, Sequence
from gzip import GzipFile
from io import BytesIO

from kafka import codec
from lz4.frame import LZ4FrameFile  # type: ignore[import-untyped]
from zstandard import ZstdDecompressor

LARGEST_BATCH = 128 << 20
_PIECE = 1 << 16
_LZ4_BEST_RATIO = 255


def _bounded(read: Callable[[int], bytes]) -> bytes:
    pieces, size = [], 0
    while size <= LARGEST_BATCH and (piece := read(_PIECE)):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def _gzip(body: bytes) -> bytes:
    return _bounded(GzipFile(fileobj=BytesIO(body)).read)


def _lz4(body: bytes) -> bytes:
    if len(body) * _LZ4_BEST_RATIO <= LARGEST_BATCH:  # one call is much faster than a stream
        return bytes(codec.lz4_decode(body))
    return _bounded(LZ4FrameFile(BytesIO(body)).read)


def _zstd(body: bytes) -> bytes:
    return _bounded(ZstdDecompressor().stream_reader(body, read_across_frames=True).read)


# By a batch's codec number. Snappy has no stream here, but cannot grow more than 22-fold.
DECOMPRESS: Sequence[Callable[[bytes], bytes]] = (bytes, _gzip, codec.snappy_decode, _lz4, _zstd)
