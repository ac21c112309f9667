"""What the two ends of a pipe share."""

import fcntl
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

READ_SIZE = 1 << 20


def enlarge(descriptor: int) -> None:
    """Let a pipe hold a whole batch, where it is a pipe and the system allows that."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_SIZE)


def by_lines(text: bytes, most: int, ending: bytes) -> Iterator[bytes]:
    """Yield the text in pieces of at most this many lines."""
    start = 0
    if len(text) > most:
        is_end = np.frombuffer(text, np.uint8) == ord(ending)
        if np.count_nonzero(is_end) > most:
            for end in np.flatnonzero(is_end)[most - 1 : -1 : most].tolist():
                yield text[start : end + 1]
                start = end + 1
    yield text[start:]
