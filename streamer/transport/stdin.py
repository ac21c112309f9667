"""Events from standard input, or from any other pipe."""

import logging
import os
import select
from collections.abc import Iterator, Mapping

from streamer.codecs.batch import Batch, Wanted
from streamer.codecs.settings import InputSettings
from streamer.codecs.sniff import sniff_stream
from streamer.codecs.stream import RecordStream
from streamer.errors import StreamerError
from streamer.transport.pipes import READ_SIZE, by_lines, enlarge

log = logging.getLogger(__name__)

_SMALLEST_PIPE = 1 << 16  # bytes that the system lets it hold
_REFILL_SECONDS = 0.001


class StdinSource:
    """A `Source` over a pipe. It hands out whatever whole records have arrived."""

    replayable = False
    trouble = None

    def __init__(self, settings: InputSettings, descriptor: int = 0, name: str = "stdin") -> None:
        self.finished = self.idle = False
        self._stream = RecordStream(name, settings)
        self._descriptor = descriptor
        self._name = name
        self._bytes_read = 0
        self._read_size = int(READ_SIZE * settings.batch_share)
        self._most_records = settings.batch_records
        self._unpacker = self._stream.codec.unpacker(self._read_size)
        self._unpacked: Iterator[bytes] = iter(())  # what was received may be many batches
        self._stopping = self._ended = self._sniffed = False
        self._failure: StreamerError | None = None
        enlarge(descriptor)

    def want(self, models: Mapping[str, Wanted], keep: list[str]) -> None:
        self._stream.want(models, keep)

    def read(self, timeout: float) -> Batch | None:
        if self.finished:
            return None
        if text := next(self._unpacked, b""):
            records = self._stream.feed(text)
        elif self._ended:
            records, self.finished = self._stream.finish(), True
        elif self._stopping:
            self.finished = True
            records = self._stream.feed(b"", more=False) if self._stream.started else None
            if self._unpacker.held:
                log.warning("%s was in mid block when it stopped; that is dropped", self._name)
            if self._stream.held:
                log.warning("%s was in mid line when it stopped; that line is dropped", self._name)
        else:
            raw = self._receive(timeout)
            self.idle = raw is None
            if raw is None:
                return None
            self._bytes_read += len(raw)
            self._ended = not raw
            self._unpacked = self._batches_of(raw)
            records = self._stream.feed(next(self._unpacked, b""))
        if records and len(records.lines) and not self._sniffed:
            self._sniffed = True
            sniff_stream(self._stream.codec, records.table)
        return Batch(records.table, {"line": records.lines}) if records else None

    def stop(self) -> None:
        self._stopping = True

    def progress(self) -> dict[str, float]:
        return {"bytes_read": self._bytes_read}

    def checkpointed(self, positions: Mapping[tuple[str, str], object]) -> None:
        pass

    def close(self) -> None:
        if self._descriptor != 0:
            os.close(self._descriptor)

    def _batches_of(self, raw: bytes) -> Iterator[bytes]:
        for text in self._unpacker.lines(raw):
            yield from by_lines(text, self._most_records, self._stream.line_ending(text))

    def _receive(self, timeout: float) -> bytes | None:
        """A pipe holds less than a batch, so a writer that had filled it gets a moment for more."""
        if self._failure:  # only now, so that what came before it has been learned
            raise self._failure
        chunks, room = [], self._read_size
        try:
            while room and select.select([self._descriptor], [], [], max(timeout, 0))[0]:
                chunks.append(os.read(self._descriptor, room))
                room, timeout = room - len(chunks[-1]), _REFILL_SECONDS
                if len(chunks[-1]) < _SMALLEST_PIPE:
                    break
        except BlockingIOError:
            pass
        except OSError as error:
            self._failure = StreamerError(f"cannot read {self._name}: {error.strerror}")
        return b"".join(chunks) if chunks else None
