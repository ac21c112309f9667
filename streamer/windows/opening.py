"""Adding events to their windows."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.detect import budget, explain
from streamer.detect.budget import Budget
from streamer.detect.explain import SHARE, Shares
from streamer.forecast.counters import Counter, rise
from streamer.jit import inline_kernel, kernel, prefetch, slicing_kernel
from streamer.state.layout import length_of
from streamer.state.rows import Header, Heap, exists, lengthen, open_gap
from streamer.state.sections import COUNTER, WINDOWS, bounds, lacking, row_at, section, widen_slot
from streamer.time.now import VOTERS
from streamer.time.zones import DAY
from streamer.windows import sketches
from streamer.windows.clocks import (
    behind_at_first,
    closed_at,
    due_at,
    note_late,
    reading,
    tick,
    window_of,
)
from streamer.windows.expiry import begin_next_life, clear_clock, has_expired
from streamer.windows.plan import COUNT, DISTINCT, PERCENTILE, Plan
from streamer.windows.rows import (
    ENTRY,
    NEVER,
    Entry,
    Windows,
    head_length,
)
from streamer.windows.sketches import FEWEST_CELLS, MOST_CELLS, Cells

# In place of a lateness: the time is over a day ahead of the machine's; an array does not fit.
TOO_EARLY, UNFIT = -1.0, -2.0

_LOOK_AHEAD = 8  # events


class Arrivals(NamedTuple):
    """A batch of events, with times on the calendar's clock."""

    slots: Ints
    times: Floats
    nows: Floats
    limits: Floats  # empty if there is none
    numbers: Floats
    shares: Shares  # empty with no `explain_by`
    arrived: float
    budget: Floats
    scratch: Cells
    dues: Floats  # by slot
    lateness: Floats  # out: 0, or what would have let a late event in, or one of those
    fronts: Floats  # empty if there are none


@inline_kernel
def _start_of(heap: Heap, slot: int) -> int:
    return int(heap.spans[slot, 0] + bounds(row_at(heap, slot), WINDOWS)[0])


@kernel
def _begin(plan: Plan, heap: Heap, slot: int) -> None:
    start, length = heap.spans[slot, 0], heap.spans[slot, 1]
    heap.keys[0] += length == 0 or not exists(Header(heap.data, start))
    if length == 0:
        lengthen(heap, slot, start, 0, 0, plan.row_length)
    if plan.counter:
        widen_slot(heap, slot, COUNTER, length_of(Counter))
    widen_slot(heap, slot, WINDOWS, head_length(plan))
    key = Windows(heap.data, _start_of(heap, slot))
    key.due = key.awaited = NEVER
    clear_clock(key)


@kernel
def _insert(plan: Plan, heap: Heap, slot: int, at: int, extra: int) -> int:
    """Put zeros at a place among the entries, and return where in the heap that now is."""
    floats = section(row_at(heap, slot), WINDOWS)
    used, head = int(Windows(floats).used), head_length(plan)
    if head + used + extra > len(floats):
        # A long row has more to spare, since all of it moves.
        spare = max(used // 2, heap.spans[slot, 1] // 32 // ENTRY * ENTRY)
        widen_slot(heap, slot, WINDOWS, head + used + spare + extra - len(floats))
        floats = section(row_at(heap, slot), WINDOWS)
    open_gap(floats, head + at, head + used, extra)
    Windows(floats).used += extra
    return _start_of(heap, slot) + head + at


@kernel
def _entry(plan: Plan, heap: Heap, slot: int, window: float, field: int) -> int:
    """Return an entry's place in the heap. It may be new. A window's first field comes first."""
    start = _start_of(heap, slot)
    key, entries = Windows(heap.data, start), start + head_length(plan)
    at = int(key.cursor)
    if at >= key.used or Entry(heap.data, entries + at).window > window:
        at = int(key.earlier)
        at = at if at < key.used and Entry(heap.data, entries + at).window <= window else 0
    found = False
    while at < key.used:
        entry = Entry(heap.data, entries + at)
        reached = entry.window > window or (entry.window == window and entry.field >= field)
        if reached and entry.life == key.life:
            found = entry.window == window and entry.field == field
            break
        at += int(entry.length)
    if field == 0 and at != key.cursor:
        key.earlier, key.cursor = min(key.cursor, at), at
    if found:
        return entries + at
    life = key.life  # the row may move
    place = _insert(plan, heap, slot, at, ENTRY)
    entry = Entry(heap.data, place)
    entry.life, entry.window, entry.field, entry.length = life, window, field, ENTRY
    return place


@kernel
def _extend(plan: Plan, heap: Heap, slot: int, place: int, extra: int) -> int:
    """Lengthen an entry of the cursor's window, and return its new place."""
    length = int(Entry(heap.data, place).length)
    Entry(heap.data, place).length += extra
    end = place + length - _start_of(heap, slot) - head_length(plan)
    return _insert(plan, heap, slot, end, extra) - length


@slicing_kernel
def payload(floats: Floats, place: int) -> Floats:
    return floats[place + ENTRY : place + int(Entry(floats, place).length)]


@kernel
def _sketch(plan: Plan, heap: Heap, slot: int, place: int, value: float, scratch: Cells) -> None:
    hashes, size = plan.measure == DISTINCT, len(payload(heap.data, place))
    while sketches.is_full(Entry(heap.data, place), size):
        if size < MOST_CELLS:
            place = _extend(plan, heap, slot, place, max(size, FEWEST_CELLS))
        else:
            Entry(heap.data, place).coarseness += 1
        size = len(payload(heap.data, place))
        cells = payload(heap.data, place).view(np.int64)
        sketches.refill(Entry(heap.data, place), cells, scratch, hashes)
    entry, cells = Entry(heap.data, place), payload(heap.data, place).view(np.int64)
    if hashes:
        sketches.put_hash(entry, cells, int(value))
    else:
        sketches.put(entry, cells, sketches.bin_of(value, int(entry.coarseness)), 1)


@kernel
def _share(plan: Plan, heap: Heap, slot: int, window: float, shares: Shares, i: int) -> None:
    place = _entry(plan, heap, slot, window, plan.width)
    room, used = len(payload(heap.data, place)) // SHARE, int(Entry(heap.data, place).taken)
    if room < min(used + shares.ends[i] - shares.starts[i], plan.most_shares):
        wanted = min(2 * used + shares.ends[i] - shares.starts[i], plan.most_shares)
        place = _extend(plan, heap, slot, place, (wanted - room) * SHARE)
    for k in range(shares.starts[i], shares.ends[i]):
        used = explain.add(payload(heap.data, place), used, SHARE, shares.records[k])
    Entry(heap.data, place).taken = used


@kernel
def _fits(key: Windows, array: Floats) -> bool:
    length = len(array)
    while length and array[length - 1] == math.inf:
        length -= 1
    key.dimensions = key.dimensions or length
    return 0 < length == key.dimensions


@inline_kernel
def _foresee(heap: Heap, coming: Ints) -> None:
    """Each of a row's span, its directory and its windows tells where the next is."""
    prefetch(heap.spans, 2 * coming[3 * _LOOK_AHEAD])
    later, soon = coming[2 * _LOOK_AHEAD], coming[_LOOK_AHEAD]
    prefetch(heap.data, heap.spans[later, 0] + 3)
    prefetch(heap.data, heap.spans[later, 0] + heap.spans[later, 1] - 2)
    if heap.spans[soon, 1]:
        start = _start_of(heap, soon)
        for line in range(0, length_of(Windows) + 2 * ENTRY + 8, 8):
            prefetch(heap.data, start + line)


@kernel
def add_events(plan: Plan, heap: Heap, batch: Arrivals, first: int) -> tuple[int, int]:
    """Return the first event not handled, and the floats that it lacked."""
    slots, times, nows, limits, numbers, shares = batch[:6]
    sketched = plan.measure in (DISTINCT, PERCENTILE)
    growth = plan.width * (ENTRY + MOST_CELLS * sketched) + ENTRY + SHARE * plan.most_shares
    growth += plan.row_length + length_of(Counter) + head_length(plan)
    for i in range(max(first, 0), len(slots)):
        if i + 3 * _LOOK_AHEAD < len(slots):
            _foresee(heap, slots[i:])
        slot, time, now = slots[i], times[i], max(nows[i], -NEVER)
        behind = max(batch.fronts[i] - time, 0.0) if len(batch.fronts) else 0.0
        if time > batch.arrived + DAY:
            batch.lateness[i] = TOO_EARLY
            continue
        needed = lacking(heap, slot, heap.spans[slot, 1] + 2 * growth)
        if needed:
            return i, needed
        if heap.spans[slot, 1] == 0 or len(section(row_at(heap, slot), WINDOWS)) == 0:
            _begin(plan, heap, slot)
        start, window = _start_of(heap, slot), window_of(plan, time)
        key = Windows(heap.data, start)
        if plan.ragged and not _fits(key, numbers[i]):
            batch.lateness[i] = UNFIT
            continue
        clock = reading(plan, key, Budget(batch.budget), now)
        if clock + 1 >= (key.closed + 1) * plan.every + plan.lateness:
            key.closed = max(key.closed, closed_at(plan, clock))
        if has_expired(plan, key):
            begin_next_life(row_at(heap, slot))
            clock = -NEVER
        if Budget(batch.budget).heard < VOTERS:
            behind = max(behind, behind_at_first(plan, key, Budget(batch.budget), time, now))
        if window < key.closed:
            batch.lateness[i] = max(clock - (window + 1) * plan.every, plan.lateness) + 1e-3
            note_late(plan, key, max(now - time, behind))
            continue
        tick(plan, key, time, clock, now, limits[i] if len(limits) else math.inf, behind)
        key.closed = max(key.closed, closed_at(plan, key.clock))
        # It may be early, and then the key is found to have nothing to give yet.
        key.awaited, earliest = min(key.awaited, window + 1), key.earliest
        batch.dues[slot] = key.due = min(key.due, due_at(plan, key, key.awaited))

        risen = math.nan
        if plan.counter:
            counter = Counter(section(row_at(heap, slot), COUNTER))
            risen = rise(counter, numbers[i, 0], time)
            if math.isnan(risen):
                continue
        place = start + head_length(plan) + int(key.cursor)
        entry = Entry(heap.data, place)
        if not (
            key.used and entry.window == window and entry.field == 0 and entry.life == key.life
        ):
            place = _entry(plan, heap, slot, window, 0)
            entry = Entry(heap.data, place)
        if entry.events == 0:
            entry.pace = budget.count(Budget(batch.budget), now, True)
            Budget(batch.budget).open_windows += 1
            key = Windows(heap.data, _start_of(heap, slot))
            key.open, key.opened, key.latest = key.open + 1, key.opened + 1, max(key.latest, window)
        entry.events, entry.earliest = entry.events + 1, earliest
        for field in range(0 if plan.measure == COUNT else numbers.shape[1]):
            value = risen if plan.counter else numbers[i, field]
            if value == math.inf or math.isnan(value):
                continue
            place = _entry(plan, heap, slot, window, field) if field else place
            entry = Entry(heap.data, place)
            entry.lowest = min(entry.lowest, value) if entry.weight else value
            entry.highest = max(entry.highest, value) if entry.weight else value
            entry.weight, entry.total = entry.weight + 1, entry.total + value
            if sketched:
                _sketch(plan, heap, slot, place, value, batch.scratch)
        if len(shares.starts):
            _share(plan, heap, slot, window, shares, i)
    return len(slots), 0
