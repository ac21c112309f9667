"""A regular file's content as blocks of UTF-8, and what becomes of it under rotation."""

import fcntl
import gzip
import io
import os
import re
import signal
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, cast

from streamer.codecs.codec import Codec
from streamer.codecs.settings import InputSettings
from streamer.errors import StreamerError
from streamer.transport.pipes import READ_SIZE

_REMEMBERED = 1024  # bytes
_QUIET_SECONDS = 1.0  # after which a writer is taken to have finished


def unreadable(path: Path, error: Exception) -> StreamerError:
    return StreamerError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")


def is_archive(path: Path, live: Path) -> bool:
    """Whether it is named as app.log.1 or app.log-20240213 is to app.log."""
    named = re.match(rf"{re.escape(live.name)}[-._]\d", path.name)
    return bool(named) and path.parent == live.parent


def archives_of(live: Path) -> list[Path]:
    """Return a log's rotated copies, the newest first."""
    try:
        found = [
            path for path in live.parent.iterdir() if is_archive(path, live) and path.is_file()
        ]
        return sorted(found, key=lambda path: -path.stat().st_mtime_ns)
    except OSError:
        return []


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
    """An open file, unpacked and decoded by its codec. It can be read from the start many times."""

    def __init__(self, path: Path, codec: Codec, archive_of: Path | None = None) -> None:
        self.path, self.written_as = path, archive_of or path
        self.bytes_read = 0
        self._codec = codec
        self._size = int(READ_SIZE * codec.settings.batch_share)
        self._compressed = path.suffix.lower() == ".gz"
        self.followed = (
            codec.settings.follow and codec.followable and not (self._compressed or archive_of)
        )
        self.rotates = self.followed or archive_of is not None  # so its last line may be cut off
        try:
            self._file = io.FileIO(path)
            self._status = os.fstat(self._file.fileno())
        except OSError as error:
            raise unreadable(path, error) from None

    def blocks(self, codec: Codec | None = None) -> Iterator[bytes]:
        """Yield it from the start. A followed file yields b"" while idle, until it is rotated."""
        try:
            self.bytes_read = self._file.seek(0)
            file = cast(IO[bytes], gzip.open(self._file) if self._compressed else self._file)  # noqa: SIM115
            raw = self._tail() if self.followed else iter(lambda: file.read(self._next_size()), b"")
            for block in (codec or self._codec).unpack(file, raw, self._size):
                self.bytes_read = self._file.tell()
                yield block
        except (OSError, EOFError, zlib.error) as error:
            raise unreadable(self.path, error) from None

    def as_utf8(self) -> Iterator[bytes]:
        """Yield it as a run with no `encoding` took it."""
        with (
            closing(Content(self.path, Codec([], InputSettings()))) as plain,
            suppress(StreamerError),
        ):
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

    def _tail(self) -> Iterator[bytes]:
        """After a rename, some of a server's workers may write to the old file for a moment."""
        last, busy = b"", time.monotonic()
        while True:
            replaced = self._is_replaced()
            # Reading the last bytes again shows a truncation, even if the file has since regrown.
            self._file.seek(-len(last), os.SEEK_CUR)
            raw = self._file.read(len(last) + self._next_size())
            if not raw.startswith(last):
                return
            if raw != last or not replaced:
                busy = time.monotonic()
            elif time.monotonic() - busy >= _QUIET_SECONDS:
                return
            yield raw[len(last) :]
            last = raw[-_REMEMBERED:]

    def _next_size(self) -> int:
        """The first block is whole, because it shows how numbers and dates are written."""
        return self._size if self.bytes_read else READ_SIZE

    def _is_replaced(self) -> bool:
        """Whether the writer has moved on to a new file of this name."""
        try:
            named = self.path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, self._status)
