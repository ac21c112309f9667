"""Whether kernels are being compiled, so that the wait is not taken for a fault."""

from numba.core.compiler_lock import global_compiler_lock


def is_compiling() -> bool:
    """Ask from a thread that is not compiling."""
    lock = global_compiler_lock._lock
    if free := lock.acquire(blocking=False):
        lock.release()
    return not free
