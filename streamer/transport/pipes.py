"""What the two ends of a pipe share."""

import fcntl
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from streamer.codecs.machine import BLOCK
from streamer.codecs.text import count_of

READ_SIZE = 1 << 20


def enlarge(descriptor: int) -> None:
    """Let a pipe hold a whole batch, where it is a pipe and the system allows that."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_SIZE)


def by_lines(text: bytes, most: int, ending: bytes) -> Iterator[bytes]:
    """Yield the text in pieces of at most this many lines."""
    start, data = 0, np.frombuffer(text, np.uint8)
    # The kernel reads whole blocks, and this text has no padding.
    if count_of(data, 0, max(len(data) - BLOCK, 0), ord(ending)) + BLOCK > most:
        for end in np.flatnonzero(data == ord(ending))[most - 1 : -1 : most].tolist():
            yield text[start : end + 1]
            start = end + 1
    yield text[start:]
