"""Running a family's loop over a batch, on one thread or on several that each take some keys.

A key's events stay in order on one thread, and keys share nothing, so the results have the same
bits for any number of threads.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from streamer.columns import Floats, Ints
from streamer.detect.transitions import ENDED, Log, Transitions
from streamer.forecast.loop import OUTPUT_FULL, Loop, Pass
from streamer.state.rows import Arena, Heap

LEAST_SHARE = 2000  # events: about half a millisecond, against a tenth of one to start a thread
_SHARES_A_THREAD = 4  # so that a thread that must wait for a core holds no other up for long
_SAMPLE = 1000  # events, by which the keys are cut into ranges that are about as busy

_most: int = numba.config.NUMBA_NUM_THREADS  # unless that is set, the cores that we may use


def limit_threads(most: int | None) -> None:
    global _most
    _most = most or numba.config.NUMBA_NUM_THREADS


def groups_of(slots: Ints) -> NDArray[np.uint16]:
    """Return a number for each key that numpy sorts in linear time. Keys may share one."""
    return slots.astype(np.uint16)


def split_by_key(slots: Ints, threaded: bool) -> list[Ints]:
    """Return the events of each share that the batch is worth."""
    count = min(_SHARES_A_THREAD * _most, len(slots) // LEAST_SHARE)
    if not threaded or _most < 2 or count < 2:
        return [np.arange(len(slots))]
    groups = groups_of(slots)
    sample = np.sort(groups[:: len(slots) // _SAMPLE + 1])
    firsts = [int(sample[len(sample) * share // count]) for share in range(1, count)]
    ranges = pairwise([0, *firsts, 1 << 16])
    shares = (np.flatnonzero((groups >= first) & (groups < end)) for first, end in ranges)
    return [events for events in shares if len(events)]


@dataclass
class Share:
    """The events of some keys in a batch, and how far a thread has come with them."""

    call: Any
    events: Ints
    log: Log
    done: int = 0
    lacking: int = 0  # floats, or OUTPUT_FULL

    @property
    def left(self) -> int:
        return len(self.events) - self.done

    def beside(self, call: Any, events: Ints) -> "Share":
        """Before any work, return another share: with the same flags, and its own records."""
        alerts, away, records, traces, used = self.log
        return Share(call, events, Log(alerts, away, records.copy(), traces.copy(), used.copy()))

    def advance(self, loop: Loop, batch: Pass, heap: Heap) -> None:
        """Go on until it is done, or something other than its own log has to grow."""
        while True:
            log, first = self.log, self.done
            self.done, self.lacking = loop.run(self.call, heap, batch, log, self.events, first)
            self.log = log.with_room()
            grew = self.log.records is not log.records or self.log.traces is not log.traces
            if not (grew and self.left):
                return


def _held(arena: Arena) -> int:
    return int(arena.heap.used[0] - arena.heap.used[1])


def _work(loop: Loop, batch: Pass, queue: deque[Share], heap: Heap) -> None:
    while True:
        try:
            share = queue.popleft()
        except IndexError:
            return
        share.advance(loop, batch, heap)
        if share.left:
            return


def run_shares(
    loop: Loop, batch: Pass, shares: Sequence[Share], arena: Arena, grow_output: Callable[[], None]
) -> tuple[Transitions, Floats]:
    """Return the logs' records and traces. The loops pause whenever something has to grow."""
    waiting, held = shares, _held(arena)
    while True:
        if len(waiting) == 1:
            waiting[0].advance(loop, batch, arena.heap)
        else:
            threads, queue = min(_most, len(waiting)), deque(waiting)
            # Threads are not kept, as they would not survive a fork of the caller's process.
            with arena.divided(threads, batch.slots) as heaps, ThreadPoolExecutor(_most) as pool:
                others = [pool.submit(_work, loop, batch, queue, heap) for heap in heaps[1:]]
                _work(loop, batch, queue, heaps[0])
            for other in others:
                other.result()
        if not (waiting := [share for share in waiting if share.left]):
            break
        if any(share.lacking == OUTPUT_FULL for share in waiting):
            grow_output()
            continue
        # Pauses are costly, so expect the rest to grow as the first did, by up to half as much.
        left, grown = sum(share.left for share in waiting), _held(arena) - held
        expected = grown * left // max(len(batch.slots) - left, 2 * left)
        lacking = min(_most, len(waiting)) * max(share.lacking for share in waiting)
        arena.reserve(max(lacking, expected))
    return _in_order([share.log for share in shares])


def _in_order(logs: Sequence[Log]) -> tuple[Transitions, Floats]:
    records, traces = [log.transitions() for log in logs], [it.traces[: it.used[1]] for it in logs]
    if len(logs) == 1:
        return records[0], traces[0]
    joined = np.concatenate(records, dtype=records[0].dtype)  # or it compares every field
    order = np.argsort(joined["event"], kind="stable")
    ends = np.argsort(joined["event"][joined["news"] == ENDED], kind="stable")
    return joined[order], np.concatenate(traces)[ends]
