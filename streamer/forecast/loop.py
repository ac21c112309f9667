"""The one loop that every family runs in: forget, predict, then learn, event by event."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, copy
from streamer.forecast.settings import Settings, seconds
from streamer.jit import inline_kernel, kernel, prefetch
from streamer.state.rows import (
    HEADER,
    KEYS,
    SEEN,
    SURPRISE,
    Heap,
    N,
    Rows,
    resize_row,
)
from streamer.time import clock, watermark

REFUSED = -1  # from `room`, and then in `n`: the event does not fit its key's row
SMALLEST_P_VALUE = 1e-300  # that surprise tells apart

_LOOK_AHEAD = 4
_SHORT_ROW = 24  # floats
_SURPRISE_RATE = 0.25
_CLOCK_SKEW = 86400.0  # times further ahead of the machine's count for their own key alone
_USUAL_TOLERANCE = 7 * 86400.0  # for a clock that only tells the season


class Forgetting(NamedTuple):
    keep_per_event: float
    half_life: float  # seconds; inf for none
    expire_after: float  # seconds; inf for never

    @staticmethod
    def of(settings: Settings) -> "Forgetting":
        half_life, expire_after = settings.half_life, settings.expire_after
        return Forgetting(
            0.5 ** (1 / half_life) if isinstance(half_life, int | float) else 1.0,
            seconds(half_life) if isinstance(half_life, str) else math.inf,
            seconds(expire_after) if expire_after else math.inf,
        )


class Loop(NamedTuple):
    run: Callable[[Any, Heap, Ints, Floats, Forgetting, float, bool, Ints, int], tuple[int, int]]
    age: Callable[[Rows, float, float], None]


@inline_kernel
def note_surprise(data: Floats, start: int, surprise: float) -> None:
    """Average -ln(p_value) into the row that starts here."""
    at = np.uint64(start + SURPRISE)
    data[at] += _SURPRISE_RATE * (surprise - data[at])


@inline_kernel
def _always(call: Any, i: int) -> bool:
    return True


def compile_loop(
    room: Callable[[Any, int, Floats], int],
    fade: Callable[[Floats, float], None],
    predict: Callable[[Any, int, Floats], float],
    learn: Callable[[Any, int, Floats], None],
    teaches: Callable[[Any, int], bool] = _always,
    hot_floats: int = _SHORT_ROW,
) -> Loop:
    """Build a family's loop from its four kernels.

    `call` is the family's own tuple of settings, inputs, outputs and scratch for one batch, `i`
    the event's index in it, and `row` the state of the event's key.

    room(call, i, row): the length that the row needs for this event, or REFUSED. Only the header
        is sure to be there. A row that grows keeps its contents and gains zeros.
    fade(row, keep): scale the weight of all that the row has learned by 0 <= keep < 1.
    predict(call, i, row): write event i's outputs and return its p-value for the row's SURPRISE, or
        NaN. Changes no state.
    learn(call, i, row): follows `predict` for the same event; row[N] does not count it yet.
    teaches(call, i): false for an event that is only to be predicted.
    hot_floats: how much of the start of a row most events read.
    """

    def run(
        call: Any,
        heap: Heap,
        slots: Ints,
        times: Floats,
        forgetting: Forgetting,
        present: float,
        may_learn: bool,
        counts: Ints,
        first: int,
    ) -> tuple[int, int]:
        """Return the first event not handled, and the floats that the heap lacked for it."""
        data, spans, census = heap.data, heap.spans, heap.census
        _, half_life, expiry = forgetting
        horizon, tolerance = present + _CLOCK_SKEW, min(half_life, expiry)
        if tolerance == math.inf:
            tolerance = _USUAL_TOLERANCE
        for i in range(first, len(slots)):
            if i + 2 * _LOOK_AHEAD < len(slots):  # with many keys, rows are not in the cache
                prefetch(spans, 2 * slots[i + 2 * _LOOK_AHEAD])
                soon, hot = spans[slots[i + _LOOK_AHEAD], 0], hot_floats
                if hot_floats > _SHORT_ROW:
                    hot = min(hot, spans[slots[i + _LOOK_AHEAD], 1] + 7)
                for line in range(0, hot, 8):
                    prefetch(data, soon + line)
            slot, time, learning = slots[i], times[i], may_learn and teaches(call, i)
            if spans[slot, 1] == 0 and not resize_row(heap, slot, HEADER):
                return i, HEADER
            start, length = spans[slot, 0], spans[slot, 1]
            expired = watermark.has_expired(census, data[start + SEEN], time, expiry)
            if expired and learning:
                census[KEYS] -= data[start + N] > 0
                data[start : start + HEADER] = 0.0
                heap.used[1] += length - HEADER
                spans[slot, 1] = length = HEADER

            top = heap.used[0]
            if not learning:  # work on a copy, in the heap's free space
                if top + length > len(data):
                    return i, length
                copy(data, start, start + length, data, top)
                start = top
                if expired:
                    length = HEADER
                    data[start : start + HEADER] = 0.0

            needed = room(call, i, data[start : start + length])
            if needed == REFUSED:
                counts[i] = REFUSED
                continue
            if needed > length:
                if top + needed > len(data):
                    return i, needed
                if not learning:
                    data[start + length : start + needed] = 0.0
                elif start + length == top:  # the last row grows where it is
                    data[top : start + needed] = 0.0
                    spans[slot, 1], heap.used[0] = needed, start + needed
                else:
                    resize_row(heap, slot, needed)
                    start = top
                length = needed
            row = data[start : start + length]

            if not math.isnan(time):
                elapsed = clock.advance(row, time, watermark.current(census), horizon, tolerance)
                if elapsed / half_life > 0:
                    fade(row, np.exp2(-elapsed / half_life))
            counts[i] = row[N]
            p_value = predict(call, i, row)
            if learning:
                if forgetting.keep_per_event < 1:
                    fade(row, forgetting.keep_per_event)
                learn(call, i, row)
                if row[N] == 0:
                    census[KEYS] += 1
                row[N] += 1
                if clock.is_trusted(row, time):
                    watermark.advance(census, time, present, tolerance)
                if not math.isnan(time):
                    watermark.advance_expiry(census, time, present, expiry)
                if not math.isnan(p_value):
                    note_surprise(row, 0, -math.log(max(p_value, SMALLEST_P_VALUE)))
        return len(slots), 0

    def age(rows: Rows, now: float, half_life: float) -> None:
        for i in range(len(rows.starts)):
            row = rows.data[rows.starts[i] : rows.ends[i]]
            if row[SEEN] != 0 and now > row[SEEN]:
                fade(row, np.exp2((row[SEEN] - now) / half_life))

    # Named after the family, so that each gets its own cache entry and symbol.
    for function in (run, age):
        function.__module__ = predict.__module__
        function.__qualname__ = f"{predict.__name__}_{function.__name__}"
    return Loop(kernel(run), kernel(age))
