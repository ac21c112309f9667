"""What the two ends of a pipe share."""

import fcntl
from contextlib import suppress

READ_SIZE = 1 << 20


def enlarge(descriptor: int) -> None:
    """Let a pipe hold a whole batch, where it is a pipe and the system allows that."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, READ_SIZE)
