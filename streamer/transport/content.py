"""A regular file's content as blocks of UTF-8, and what becomes of it under rotation."""

import fcntl
import gzip
import io
import os
import signal
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Literal, cast

from streamer.codecs.avro.container import Container
from streamer.codecs.charsets import Transcoder
from streamer.codecs.settings import InputSettings
from streamer.errors import StreamerError
from streamer.transport.pipes import READ_SIZE

Format = Literal["jsonl", "csv", "avro"]

_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".avro": "avro",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_REMEMBERED = 1024  # bytes
_QUIET_SECONDS = 1.0  # a file that has not changed for this long may end in mid line


def format_of(path: Path, settings: InputSettings) -> Format:
    """Go by the last extension that names a format, so that `day.csv.1.gz` is CSV."""
    named = [_FORMATS[suffix] for suffix in map(str.lower, path.suffixes) if suffix in _FORMATS]
    return settings.format or (named[-1] if named else "jsonl")


def unreadable(path: Path, error: Exception) -> StreamerError:
    return StreamerError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def _is_open_for_writing(file: io.FileIO) -> bool:
    """Linux tells a file's owner, by refusing a read lease. Elsewhere the answer is no."""
    try:
        # Whoever opens the file during the lease sends a signal, and the usual one would kill.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except (OSError, AttributeError) as error:
        return isinstance(error, BlockingIOError)
    return False


class Content:
    def __init__(self, path: Path, settings: InputSettings) -> None:
        self.path = path
        self.bytes_read = 0
        self._settings = settings
        self._compressed = path.suffix.lower() == ".gz"
        self._is_avro = format_of(path, settings) == "avro"
        self.followed = settings.follow and not self._compressed and not self._is_avro
        try:
            self._file = io.FileIO(path)
            self._status = os.fstat(self._file.fileno())
        except OSError as error:
            raise unreadable(path, error) from None

    def blocks(self) -> Iterator[bytes]:
        """Yield it from the start. A followed file yields b"" while idle, until it is rotated."""
        try:
            self.bytes_read = self._file.seek(0)
            file = cast(IO[bytes], gzip.open(self._file) if self._compressed else self._file)  # noqa: SIM115
            for block in self._avro(file) if self._is_avro else self._text(file):
                self.bytes_read = self._file.tell()
                yield block
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(self.path, error) from None

    def as_utf8(self) -> Iterator[bytes]:
        """Yield it as a run with no `encoding` took it."""
        with closing(Content(self.path, InputSettings())) as plain, suppress(StreamerError):
            yield from plain.blocks()

    def is_being_written(self) -> bool:
        """Whether more may follow what has been read. It waits a moment for a fresh file."""
        if self._compressed:  # gzip marks its own end
            return False
        age = time.time() - os.fstat(self._file.fileno()).st_mtime
        time.sleep(min(max(_QUIET_SECONDS - age, 0), _QUIET_SECONDS))
        return (
            _is_open_for_writing(self._file)
            or os.fstat(self._file.fileno()).st_size > self._file.tell()
        )

    def is_open_on(self, path: Path) -> bool:
        try:
            return not self._file.closed and os.path.samestat(path.stat(), self._status)
        except OSError:
            return False

    def close(self) -> None:
        self._file.close()

    def _avro(self, file: IO[bytes]) -> Iterator[bytes]:
        container = Container(str(self.path), int(READ_SIZE * self._settings.batch_share))
        while raw := file.read(READ_SIZE):
            yield from container.lines(raw)
        yield from container.lines(b"")

    def _text(self, file: IO[bytes]) -> Iterator[bytes]:
        transcoder = Transcoder(str(self.path), self._settings.encoding)
        for raw in (
            self._tail() if self.followed else iter(lambda: file.read(self._read_size()), b"")
        ):
            if (text := transcoder.convert(raw)) or not raw:
                yield text
        if text := transcoder.convert(b"", last=True):
            yield text

    def _tail(self) -> Iterator[bytes]:
        last = b""
        while True:
            replaced = self._is_replaced()
            # Reading the last bytes again shows a truncation, even if the file has since regrown.
            self._file.seek(-len(last), os.SEEK_CUR)
            raw = self._file.read(len(last) + self._read_size())
            if not raw.startswith(last) or (replaced and raw == last):
                return
            yield raw[len(last) :]
            last = raw[-_REMEMBERED:]

    def _read_size(self) -> int:
        """The first block is whole, because it shows how numbers and dates are written."""
        return int(READ_SIZE * self._settings.batch_share) if self.bytes_read else READ_SIZE

    def _is_replaced(self) -> bool:
        """Whether the writer has moved on to a new file of this name."""
        try:
            named = self.path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, self._status)
