"""How the process gets memory and gives it back."""

import atexit
import ctypes
import gc

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_BLOCK = 8 << 20


def reuse_blocks(batch_share: float = 1.0) -> None:
    """A batch's buffers should fit a block, or their pages are faulted in again for each batch.

    The keys' arrays should not, since each leaves a hole in the heap whenever it grows.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # macOS has none
        block = int(_BLOCK * max(batch_share, 1))
        mallopt(_M_MMAP_THRESHOLD, block)
        mallopt(_M_TRIM_THRESHOLD, 4 * block)


def collect_seldom() -> None:
    """numba's imports leave many objects and no garbage; looking for some slows start and exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_promptly() -> None:
    """For a process that stays. kafka-python leaves cycles of few objects that hold megabytes."""
    gc.freeze()
    gc.set_threshold(700)
