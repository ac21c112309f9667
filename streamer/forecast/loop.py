"""The one loop that every family runs in: fade, predict, weigh the evidence, then learn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, copy
from streamer.detect import episodes
from streamer.detect.episodes import DELETED, QUIET, Episode, Log, Policy, has_episode
from streamer.detect.evidence import UNSAID, Evidence
from streamer.forecast.counters import Counter, rise
from streamer.forecast.settings import Settings, seconds
from streamer.jit import inline_kernel, kernel, prefetch
from streamer.state.layout import length_of
from streamer.state.rows import HEADER, Header, Heap, Rows, erase, exists, lengthen, own_length
from streamer.time import clock

# What `room` may return in place of a length.
REFUSED = -1  # the event does not fit its key's row; it is then its `n` too
OUTPUT_FULL = -2  # the call's outputs must grow first

_LOOK_AHEAD = 4  # events
_HOT_FLOATS = 24  # three cache lines, which hold a conjugate family's whole row
_SURPRISE_RATE = 0.25  # so that it tells of a key's last few events
_USUAL_TOLERANCE = 7 * 86400.0  # for a clock that only tells the season


class Fading(NamedTuple):
    """How a model's keys forget, and when they expire. Spans are in seconds, and inf is never."""

    keep_per_event: float
    half_life: float
    expire_after: float
    tolerance: float  # how wrong a time may be before it matters

    @staticmethod
    def of(settings: Settings) -> "Fading":
        half_life = settings.half_life
        keep = 0.5 ** (1 / half_life) if isinstance(half_life, int | float) else 1.0
        spans = half_life, settings.expire_after
        fades, expires = (seconds(it) if isinstance(it, str) else math.inf for it in spans)
        shortest = min(fades, expires)
        return Fading(keep, fades, expires, shortest if shortest < math.inf else _USUAL_TOLERANCE)


class Pass(NamedTuple):
    """One batch on its way through the loop."""

    slots: Ints
    times: Floats
    nows: Floats
    counters: Floats  # empty, or the family's input, in which each reading gives way to its rise
    horizon: float  # later times have not come yet
    learn: bool
    fading: Fading
    policy: Policy
    counts: Ints  # each event's `n`


class Loop(NamedTuple):
    """A family's compiled kernels: one runs a batch, and one fades silent rows for a query."""

    run: Callable[[Any, Heap, Pass, Log, int], tuple[int, int]]
    age: Callable[[Rows, float, float], None]


@inline_kernel
def note_surprise(key: Header, surprise: float) -> None:
    if not math.isnan(surprise):
        key.surprise += _SURPRISE_RATE * (surprise - key.surprise)


@inline_kernel
def _always(call: Any, i: int) -> bool:
    return True


@inline_kernel
def _unsaid(call: Any, i: int, row: Floats) -> float:
    return UNSAID


def compile_loop(
    room: Callable[[Any, int, Floats], int],
    fade: Callable[[Floats, float], None],
    predict: Callable[[Any, int, Floats], Evidence],
    learn: Callable[[Any, int, Floats], None],
    teaches: Callable[[Any, int], bool] = _always,
    calm: Callable[[Any, int, Floats], float] = _unsaid,
    hot_floats: int = _HOT_FLOATS,
) -> Loop:
    """Build a family's loop from its four kernels.

    `call` is the family's own tuple of settings, inputs, outputs and scratch for one batch, `i`
    the event's index in it, and `row` the state of the event's key.

    room(call, i, row): the length that the row needs for this event, REFUSED or OUTPUT_FULL. Only
        the header is sure to be there. A row that grows keeps its contents and gains zeros.
    fade(row, keep): scale the weight of all that the row has learned by 0 <= keep < 1.
    predict(call, i, row): write event i's outputs and return its evidence. Changes no state.
    learn(call, i, row): follows `predict` for the same event. The header's `n` does not count the
        event yet, but its `phase` does.

    These may be left out.

    teaches(call, i): false for an event that is only to be predicted.
    calm(call, i, row): after `learn` in an episode, the share of the way to its end that this event
        is, or one of the words in detect/evidence.py.
    hot_floats: how much of the start of a row most events read.
    """

    def run(call: Any, heap: Heap, batch: Pass, log: Log, first: int) -> tuple[int, int]:
        """Return the first event not handled, and the floats that it lacked or OUTPUT_FULL."""
        slots, times, nows, counters, horizon, may_learn, fading, policy, counts = batch
        data, spans = heap.data, heap.spans
        for i in range(max(first, 0), len(slots)):  # which spares each index a test of its sign
            if i + 2 * _LOOK_AHEAD < len(slots):  # with many keys, rows are not in the cache
                prefetch(spans, 2 * slots[i + 2 * _LOOK_AHEAD])
                soon, hot = spans[slots[i + _LOOK_AHEAD], 0], hot_floats
                if hot_floats > _HOT_FLOATS:
                    hot = min(hot, spans[slots[i + _LOOK_AHEAD], 1] + 7)
                for line in range(0, hot, 8):
                    prefetch(data, soon + line)
            learning = may_learn and teaches(call, i)
            slot, start, length = slots[i], spans[slots[i], 0], spans[slots[i], 1]
            if heap.used[0] + length + HEADER > len(data) or episodes.is_full(log):
                return i, length + HEADER
            if not learning:  # work on a copy, which no slot owns, in the heap's free space
                copy(data, start, start + length, data, heap.used[0])
                slot, start = -1, heap.used[0]
            if length and clock.has_expired(Header(data, start), nows[i], fading.expire_after):
                episodes.close(log, i, data[start : start + length], DELETED)
                erase(heap, slot)
                length = 0
            if length == 0:
                start, length = lengthen(heap, slot, start, 0, 0, HEADER), HEADER

            own = length - Header(data, start).tail
            needed = room(call, i, data[start : start + own])
            if needed == OUTPUT_FULL:
                return i, OUTPUT_FULL
            if needed == REFUSED:
                counts[i] = REFUSED
                continue
            longest = max(needed, own) + length_of(Counter) + length_of(Episode)
            if heap.used[0] + longest > len(data):
                return i, longest
            if learning and not exists(Header(data, start)):
                heap.keys[0] += 1
            if len(counters) and own == length:
                start = lengthen(heap, slot, start, length, length, length_of(Counter))
                Header(data, start).tail, length = length_of(Counter), own + length_of(Counter)
            if needed > own:
                start = lengthen(heap, slot, start, length, own, needed - own)
                length, own = length + needed - own, needed
            row, key = data[start : start + own], Header(data, start)

            if not math.isnan(times[i]):
                passed = clock.tick(key, times[i], nows[i], horizon, fading.tolerance)
                if passed / fading.half_life > 0:
                    fade(row, np.exp2(-passed / fading.half_life))
            counts[i] = key.n
            if len(counters):
                counters[i] = rise(Counter(data, start + own), counters[i], times[i])
                if math.isnan(counters[i]):
                    continue
            evidence = predict(call, i, row)
            weighed, calmness = evidence.score > policy.threshold or key.phase != QUIET, UNSAID
            if weighed:
                if not has_episode(key):
                    start = lengthen(heap, slot, start, length, length, length_of(Episode))
                    row, key = data[start : start + own], Header(data, start)
                    key.tail, length = key.tail + length_of(Episode), length + length_of(Episode)
                calmness = episodes.weigh(policy, log, i, data[start : start + length], evidence)
            if not learning:
                continue
            if fading.keep_per_event < 1:
                fade(row, fading.keep_per_event)
            learn(call, i, row)
            if weighed:
                said = calm(call, i, row)
                whole = data[start : start + length]
                episodes.settle(log, i, whole, calmness if math.isnan(said) else said)
            key.n += 1
            if not key.was_negative and evidence.value < 0 and not policy.logged:
                key.was_negative = 1
            note_surprise(key, evidence.surprise)
        return len(slots), 0

    def age(rows: Rows, now: float, half_life: float) -> None:
        for i in range(len(rows.starts)):
            row = rows.data[rows.starts[i] : rows.ends[i]]
            silence = clock.silence(Header(row), now)
            if silence > 0:
                fade(row[: own_length(row)], np.exp2(-silence / half_life))

    # Named after the family, so that each gets its own cache entry and symbol.
    for function in (run, age):
        function.__module__ = predict.__module__
        function.__qualname__ = f"{predict.__name__}_{function.__name__}"
    return Loop(kernel(run), kernel(age))
