"""Avro's object container file: a header with the schema, and then blocks of records."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from streamer.codecs.avro.program import Program, SchemaError
from streamer.codecs.avro.records import Spans, as_lines
from streamer.codecs.json.records import JsonDecoder
from streamer.columns import Texts
from streamer.errors import StreamerError

_MAGIC = b"Obj\x01"
_MARKER_LENGTH = 16
_LARGEST_BLOCK = 1 << 30  # some writers put a whole table in one
_PIECE = 1 << 17


class _UnfinishedError(Exception):
    """More bytes must come."""


class AvroFile(JsonDecoder):
    """Avro's container files. Their records are written as JSON Lines, and read as such."""

    followable = False

    def unpacker(self, size: int) -> "Container":
        return Container(self.name, size)


class Container:
    """Takes a file's bytes in pieces of any size. Several files may come end to end."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self._size = size
        self._held = bytearray()
        self._at = 0
        self._marker = b""

    @property
    def held(self) -> int:
        """How many bytes belong to no whole block yet."""
        return len(self._held)

    def lines(self, raw: bytes) -> Iterator[bytes]:
        """Yield the records that these bytes complete, as JSON Lines. No bytes mean the end."""
        self._held += raw
        try:
            while self._held:
                if self._marker and not _MAGIC.startswith(self._held[: len(_MAGIC)]):
                    yield from self._some_blocks()
                else:
                    self._read_header()
                    self._drop_read()
        except _UnfinishedError:
            self._at = 0
            if not raw:
                raise self._damaged("it ends too soon") from None

    def _read_header(self) -> None:
        if not _MAGIC.startswith(self._held[: len(_MAGIC)]):
            raise StreamerError(f"{self._name} is not an Avro container file")
        self._take(len(_MAGIC))
        metadata = {}
        while count := self._integer():
            if count < 0:
                self._integer()
            for _ in range(abs(count)):
                name = self._take(self._integer())
                metadata[name] = self._take(self._integer())
        self._marker = self._take(_MARKER_LENGTH)
        try:
            self._program = Program.of(metadata.get(b"avro.schema", b""))
        except SchemaError:
            raise self._damaged("its schema is not valid") from None
        codec = metadata.get(b"avro.codec", b"null").decode(errors="replace")
        if codec not in _CODECS:
            raise StreamerError(
                f"{self._name} has the codec {codec[:20]!r}; use one of {', '.join(_CODECS)}"
            )
        self._decompress = _CODECS[codec]

    def _some_blocks(self) -> Iterator[bytes]:
        """Blocks may be tiny, so take several. What stops that waits for those before it."""
        counts, blocks, size = list[int](), list[bytes](), 0
        try:
            while size < self._size and not self._held.startswith(_MAGIC):
                count, block = self._block()
                self._drop_read()
                counts.append(count)
                blocks.append(block)
                size += len(block) + _MARKER_LENGTH
        except (_UnfinishedError, StreamerError):
            yield from self._lines_of(counts, blocks)
            raise
        yield from self._lines_of(counts, blocks)

    def _lines_of(self, counts: list[int], blocks: list[bytes]) -> Iterator[bytes]:
        spans = Spans.of(Texts.of(blocks), np.array(counts, np.int64))
        blocks.clear()
        yield from filter(None, map(bytes, as_lines(self._program, spans, self._size, False)))
        if spans.broken.any():
            raise self._damaged("a record does not fit the schema")

    def _block(self) -> tuple[int, bytes]:
        count, body = self._integer(), self._take(self._integer())
        if self._take(_MARKER_LENGTH) != self._marker or not 0 <= count <= _LARGEST_BLOCK:
            raise self._damaged("a block does not end with the file's marker")
        try:
            return count, self._decompress(body)
        except Exception:  # each codec has errors of its own
            raise self._damaged("a block cannot be unpacked into 1 GiB") from None

    def _integer(self) -> int:
        bits = 0
        for shift, byte in enumerate(self._held[self._at : self._at + 10]):
            bits |= (byte & 0x7F) << 7 * shift
            if byte < 0x80:
                self._at += shift + 1
                return bits >> 1 ^ -(bits & 1)
        if len(self._held) < self._at + 10:
            raise _UnfinishedError
        raise self._damaged("a length does not end")

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= _LARGEST_BLOCK:
            raise self._damaged("a block's length is negative, or over 1 GiB")
        if self._at + size > len(self._held):
            raise _UnfinishedError
        self._at += size
        return bytes(memoryview(self._held)[self._at - size : self._at])

    def _drop_read(self) -> None:
        del self._held[: self._at]
        self._at = 0

    def _damaged(self, cause: str) -> StreamerError:
        return StreamerError(f"{self._name} is a damaged Avro file: {cause}")


def _whole(stream: Any, body: bytes) -> bytes:
    block: bytes = stream.decompress(body, _LARGEST_BLOCK)
    if not stream.eof:
        raise ValueError
    return block


def _snappy(body: bytes) -> bytes:
    import snappy  # type: ignore[import-untyped]

    block: bytes = snappy.decompress(body[:-4])
    if zlib.crc32(block) != int.from_bytes(body[-4:]):
        raise ValueError
    return block


def _zstandard(body: bytes) -> bytes:
    from zstandard import ZstdDecompressor

    pieces = ZstdDecompressor().read_to_iter(io.BytesIO(body), write_size=_PIECE)
    return b"".join(islice(pieces, _LARGEST_BLOCK // _PIECE))


def _lz4(body: bytes) -> bytes:
    from lz4.block import decompress  # type: ignore[import-untyped]

    return bytes(decompress(body))


_CODECS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda body: _whole(zlib.decompressobj(-zlib.MAX_WBITS), body),
    "snappy": _snappy,
    "zstandard": _zstandard,
    "bzip2": lambda body: _whole(bz2.BZ2Decompressor(), body),
    "xz": lambda body: _whole(lzma.LZMADecompressor(), body),
    "lz4": _lz4,  # fastavro's own
}
