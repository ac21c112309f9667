"""Telling glibc which blocks to reuse, and which to hand back."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_blocks_under(size: int) -> None:
    """A batch's buffers should fit, or their pages are faulted in again for each batch.

    The keys' arrays should not, since each leaves a hole in the heap whenever it grows.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, size)
    mallopt(_M_TRIM_THRESHOLD, 4 * size)
