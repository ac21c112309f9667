"""The one loop that every family runs in: fade, predict, weigh the evidence, then learn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Bools, Floats, Ints, copy
from streamer.detect import episodes, lapses, trace
from streamer.detect.episodes import Context, Policy
from streamer.detect.evidence import UNSAID, Evidence, with_value
from streamer.detect.tracing import Glimpse, add_point, is_traced
from streamer.detect.transitions import DELETED, QUIET, Episode, Log, close, is_candidate, is_full
from streamer.forecast.counters import Counter, rise
from streamer.forecast.prefetching import LOOK_AHEAD, prefetch_tail, prefetch_third, short_row
from streamer.forecast.settings import Settings, seconds
from streamer.jit import inline_kernel, kernel, prefetch
from streamer.state.layout import length_of
from streamer.state.rows import HEADER, Header, Heap, Rows, erase, exists, lengthen, own_length
from streamer.state.sections import (
    COUNTER,
    DIRECTORY,
    EPISODE,
    section,
    widen,
)
from streamer.time import clock
from streamer.time.now import NEAR
from streamer.time.zones import WEEK

# What `room` may return in place of a length.
REFUSED = -1  # the event does not fit its key's row; it is then its `n` too
OUTPUT_FULL = -2  # the call's outputs must grow first


_SURPRISE_RATE = 0.25  # so that it tells of a key's last few events
_USUAL_TOLERANCE = WEEK  # for a clock that only tells the season


class Fading(NamedTuple):
    """How a model's keys forget, and when they expire. Spans are in seconds, and inf is never."""

    keep_per_event: float
    half_life: float
    expire_after: float
    tolerance: float  # how wrong a time may be before it matters
    pauses: Floats  # the start and end of each span of maintenance, in which no key expires

    @staticmethod
    def of(settings: Settings) -> "Fading":
        half_life = settings.half_life
        keep = 0.5 ** (1 / half_life) if isinstance(half_life, int | float) else 1.0
        spans = half_life, settings.expire_after
        fades, expires = (seconds(it) if isinstance(it, str) else math.inf for it in spans)
        shortest = min(fades, expires)
        tolerance = shortest if shortest < math.inf else _USUAL_TOLERANCE
        pauses = [it.seconds(settings.timezone) for it in settings.maintenance]
        return Fading(keep, fades, expires, tolerance, np.array(pauses).reshape(-1, 2))


class Pass(NamedTuple):
    """One batch on its way through the loop."""

    slots: Ints
    times: Floats
    nows: Floats
    counters: Floats  # empty, or the family's input, in which each reading gives way to its rise
    paces: Floats  # these four are as in `Observations`, or empty
    paused: Bools
    spans: Floats
    measured: Floats
    arrived: float
    learn: bool
    fading: Fading
    policy: Policy
    counts: Ints  # each event's `n`
    fields: Floats  # the events' numbers, if there may be several


class Loop(NamedTuple):
    """A family's compiled kernels: one runs a batch, and one fades silent rows for a query."""

    run: Callable[[Any, Heap, Pass, Log, Ints, int], tuple[int, int]]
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


@inline_kernel
def _unbacked(call: Any, i: int, row: Floats) -> tuple[float, float]:
    return 0.0, 0.0


@inline_kernel
def _unseen(call: Any, i: int, row: Floats) -> Glimpse:
    return math.nan, math.nan, math.nan, math.nan


@inline_kernel
def sections_length(policy: Policy) -> int:
    """Return the most floats that the loop adds to a family's own."""
    return length_of(Counter) + length_of(Episode) + trace.length_for(policy.points) + DIRECTORY


def compile_loop(
    room: Callable[[Any, int, Floats], int],
    fade: Callable[[Floats, float], None],
    predict: Callable[[Any, int, Floats], Evidence],
    learn: Callable[[Any, int, Floats], None],
    teaches: Callable[[Any, int], bool] = _always,
    calm: Callable[[Any, int, Floats], float] = _unsaid,
    glimpse: Callable[[Any, int, Floats], Glimpse] = _unseen,
    backing: Callable[[Any, int, Floats], tuple[float, float]] = _unbacked,
    foresee: Callable[[Any, int, Floats, int, int], int] = short_row,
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
    glimpse(call, i, row): after `predict`, the value, the usual and its band, for the key's trace.
    backing(call, i, row): after `predict` in an episode, the powers of ten that the event adds to
        its evidence, where scores do not add up by themselves; and the seconds since it began.
    foresee(call, i, data, start, length): how much of its row a coming event will read.
    """

    def run(
        call: Any, heap: Heap, batch: Pass, log: Log, events: Ints, first: int
    ) -> tuple[int, int]:
        """Return how many of `events` are done, and the floats the next lacked, or OUTPUT_FULL."""
        slots, times, nows, counters, paces, paused, _, measured, arrived = batch[:9]
        may_learn, fading, policy, counts = batch[9:13]
        data, spans, horizon, pauses = heap.data, heap.spans, arrived + NEAR, fading.pauses
        expire_after = math.inf if policy.window else fading.expire_after  # timers see to windows
        sections, wait = sections_length(policy), lapses.patience(policy, fading.expire_after)
        foreseen, coming, hot = -1, 0, 0  # a later event's slot and row, and how much it will read
        last_traced = -LOOK_AHEAD  # a turn
        for turn in range(max(first, 0), len(events)):
            i = max(events[turn], 0)  # which spares each index a test of its sign
            if turn + 2 * LOOK_AHEAD < len(events):
                prefetch(spans, 2 * slots[max(events[turn + 2 * LOOK_AHEAD], 0)])
                soon = max(events[turn + LOOK_AHEAD], 0)
                hot, fetched, foreseen = 0, foreseen, slots[soon]
                if foreseen != fetched:
                    coming, length = prefetch_tail(heap, foreseen, turn - last_traced < LOOK_AHEAD)
                    hot = foresee(call, soon, data, coming, length)
            prefetch_third(data, coming, hot, 0)
            learning = may_learn and teaches(call, i) and not (len(paused) and paused[i])
            slot, start, length = slots[i], spans[slots[i], 0], spans[slots[i], 1]
            if heap.used[0] + length + HEADER > len(data) or is_full(log):
                return turn, length + HEADER
            if not learning:  # work on a copy, which no slot owns, in the heap's free space
                copy(data, start, start + length, data, heap.used[0])
                slot, start = -1, heap.used[0]
            key = Header(data, start)
            if length and key.phase != QUIET:
                lapses.lapse(log, i, data[start : start + length], times[i], nows[i], wait, pauses)
            if length and clock.has_expired(key, nows[i], expire_after, pauses):
                close(log, i, data[start : start + length], DELETED)
                erase(heap, slot)
                length = 0
            if length == 0:
                start, length = lengthen(heap, slot, start, 0, 0, HEADER), HEADER

            own = length - int(np.int64(Header(data, start).tail))
            needed = room(call, i, data[start : start + own])
            if needed == OUTPUT_FULL:
                return turn, OUTPUT_FULL
            if needed == REFUSED:
                counts[i] = REFUSED
                continue
            longest = length + max(needed - own, 0) + sections
            if heap.used[0] + longest > len(data):
                return turn, longest
            if learning and not exists(Header(data, start)):
                heap.keys[0] += 1
            if len(counters) and own == length:
                start, length = widen(heap, slot, start, length, COUNTER, length_of(Counter))
            if needed > own:
                start = lengthen(heap, slot, start, length, own, needed - own)
                length, own = length + needed - own, needed
            row, key = data[start : start + own], Header(data, start)

            before, span = key.clock, batch.spans[i] if len(batch.spans) else 1.0
            if not math.isnan(times[i]):
                passed = clock.tick(key, times[i], nows[i], horizon, fading.tolerance)
                if passed / fading.half_life > 0:
                    fade(row, np.exp2(-passed / fading.half_life))
            counts[i] = key.n + span - 1
            if len(counters):
                counters[i] = rise(Counter(data, start + own), counters[i], times[i])
                if math.isnan(counters[i]):
                    continue
            evidence = predict(call, i, row)
            prefetch_third(data, coming, hot, 1)
            weighed, calmness = evidence.score > policy.threshold or key.phase != QUIET, UNSAID
            weighed, traced = weighed and not (len(paused) and paused[i]), False
            value = measured[i] if len(measured) else math.nan
            if weighed:
                if len(section(data[start : start + length], EPISODE)) == 0:
                    start, length = widen(heap, slot, start, length, EPISODE, length_of(Episode))
                    row, key = data[start : start + own], Header(data, start)
                if len(measured) and not math.isnan(value):
                    evidence = with_value(evidence, value)
                whole = data[start : start + length]
                if len(batch.fields) and math.isnan(evidence.value) and key.phase != QUIET:
                    evidence = episodes.of_its_field(policy, whole, evidence, batch.fields[i])
                support, lead = backing(call, i, row)
                context = Context(paces[i] if len(paces) else math.inf, arrived, support, lead)
                calmness = episodes.weigh(policy, log, i, whole, evidence, context)
                traced = is_candidate(whole)
            if not learning:
                continue
            traced = traced or is_traced(policy, key, before)
            if traced:
                last_traced = turn
                add_point(heap, slot, policy, evidence, glimpse(call, i, row), value)
                start, length = spans[slot, 0], spans[slot, 1]
                row, key = data[start : start + own], Header(data, start)
            if fading.keep_per_event < 1:
                fade(row, fading.keep_per_event if span == 1 else fading.keep_per_event**span)
            learn(call, i, row)
            if weighed:
                said = calm(call, i, row)
                whole = data[start : start + length]
                episodes.settle(log, i, whole, calmness if math.isnan(said) else said)
            prefetch_third(data, coming, hot, 2)
            key.n += span
            if not key.was_negative and evidence.value < 0 and not policy.logged:
                key.was_negative = 1
            note_surprise(key, evidence.surprise)
        return len(events), 0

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
