"""Predictions to standard output."""

import os
import select

from streamer.columns import Texts
from streamer.errors import StreamerError
from streamer.transport.base import SinkClosedError
from streamer.transport.pipes import enlarge


class StdoutSink:
    """Unbuffered: what `write` has returned from is delivered."""

    def __init__(self, descriptor: int = 1) -> None:
        self._descriptor = descriptor
        enlarge(descriptor)

    def write(self, keys: Texts, lines: Texts) -> None:
        unwritten = lines.data.data
        while unwritten:
            try:
                unwritten = unwritten[os.write(self._descriptor, unwritten) :]
            except BlockingIOError:  # another process that shares it has made it non-blocking
                select.select([], [self._descriptor], [])
            except (BrokenPipeError, ConnectionResetError):
                raise SinkClosedError("the reader of stdout has gone") from None
            except OSError as error:
                raise StreamerError(
                    f"cannot write predictions to stdout: {error.strerror}; "
                    "send them elsewhere, or pass --emit none"
                ) from None

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass
