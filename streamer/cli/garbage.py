"""Telling Python when to collect garbage."""

import atexit
import gc


def collect_seldom() -> None:
    """numba's imports leave many objects and no garbage; looking for some slows start and exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def collect_promptly() -> None:
    """For a process that stays. kafka-python leaves cycles of few objects that hold megabytes."""
    gc.freeze()
    gc.set_threshold(700)
