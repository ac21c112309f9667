"""Giving a key's closed windows as observations, and setting its timer for the next.

Empty windows are given in pieces that depend only on the key's past, whenever they are asked for.
A key that usually has events gives each one as it closes. A sparser key gives them with its next
event, and at ever longer waits once its silence is unusual. A key that was hardly there sets no
timer, and costs nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Bools, Floats, Ints, copy
from streamer.detect.budget import Budget
from streamer.detect.explain import SHARE, Shares
from streamer.detect.transitions import QUIET
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Float, Layout, length_of
from streamer.state.rows import Header, Heap
from streamer.state.sections import WINDOWS, narrow, row_at, section
from streamer.windows import sketches
from streamer.windows.clocks import (
    closed_at,
    due_at,
    reading,
)
from streamer.windows.expiry import expiry_after
from streamer.windows.opening import payload
from streamer.windows.plan import COUNT, DISTINCT, MAX, MEAN, MIN, PERCENTILE, Plan
from streamer.windows.rows import (
    KNOWN,
    NEVER,
    Entry,
    Windows,
    first_window,
    floor,
    head_length,
    is_averaged,
)

_DENSE_GAP = 2.0  # under this, most of a key's windows have events
_GAP_MEMORY = 64.0
_UNUSUAL_GAPS = 8.0  # a Poisson key is silent for so many once in 3,000
_NEXT_WAIT = 1.25  # times the silence so far
_PATIENCE = 10.0  # empty windows given singly, for each that had events: it bounds their cost
_MOST_ZEROS = 1e6  # of one silence, for a family that must learn each; more is a wrong time
_STRAY_WINDOWS = 1000.0
_THIN = 0.5  # a window with under this share of a key's usual events is trusted less
_MISSED = 3.0  # events that a key's first window would have had, had the key been there earlier


class Closed(Layout):
    """What is known of one observation besides its numbers."""

    slot = Float()
    window = Float()  # the last that it stands for
    span = Float()
    events = Float()
    due = Float()  # the now at which it closed
    pace = Float()
    expected = Float()  # 1 if it has events, or is of a key that usually has
    partial = Float()  # 1 if the key was there for only part of it
    trust = Float()


class Harvest(NamedTuple):
    """The observations of one step."""

    facts: Floats  # a `Closed` for each
    numbers: Floats
    centres: Floats  # towards which a thin window is shrunk
    shares: Shares
    used: Ints  # observations, and shares

    @staticmethod
    def blank(plan: Plan, size: int, shares: int) -> "Harvest":
        numbers, centres = np.empty((2, size, plan.width))
        listed = Shares(np.empty((shares, SHARE)), *np.empty((2, size), np.int64))
        facts = np.empty((size, length_of(Closed)))
        return Harvest(facts, numbers, centres, listed, np.zeros(2, np.int64))


@inline_kernel
def _is_dense(key: Windows) -> bool:
    return key.filled >= KNOWN and key.gap < _DENSE_GAP


@inline_kernel
def _piece_end(plan: Plan, key: Windows) -> float:
    """Return the window before which the next piece of a silence ends, unless an event ends it."""
    silent = key.given - key.last_filled - 1
    longest = max(plan.acceptance, floor(_UNUSUAL_GAPS**2 * key.gap))
    if not plan.zeros or key.filled < KNOWN or silent >= 2 * longest:
        return NEVER
    if _is_dense(key) and silent < min(_PATIENCE * key.filled, longest):
        return key.given + 1
    end = floor(max(_UNUSUAL_GAPS * key.gap, _NEXT_WAIT * silent)) + 1
    return key.last_filled + 1 + (min(end, longest) if silent < longest else end)


@inline_kernel
def _expiry(plan: Plan, key: Windows) -> float:
    """Return the window that a silent key does not live to see."""
    if key.filled == 0 or plan.expire_after == math.inf:
        return NEVER
    return expiry_after(plan, key.last_filled)


@inline_kernel
def _before_pause(plan: Plan, start: float, end: float) -> float:
    """A run of windows is wholly under maintenance, or not at all."""
    for j in range(len(plan.pauses)):
        for edge in (
            floor(plan.pauses[j, 0] / plan.every),
            -floor(-plan.pauses[j, 1] / plan.every),
        ):
            end = edge if start < edge < end else end
    return end


@inline_kernel
def _give(plan: Plan, out: Harvest, slot: int, key: Windows, end: float, span: float) -> Closed:
    i, out.used[0] = out.used[0], out.used[0] + 1
    facts, key.given = Closed(out.facts[i]), end
    facts.slot, facts.window, facts.span, facts.pace = slot, end - 1, span, key.pace
    facts.due, facts.trust = end * plan.every + plan.lateness + key.lag, 1.0
    facts.events = facts.partial = 0.0
    facts.expected = _is_dense(key) and end - 1 - key.last_filled <= key.filled
    out.shares.starts[i] = out.shares.ends[i] = out.used[1]
    for j in range(plan.width):
        absent = 0.0 if plan.measure <= DISTINCT else math.nan
        out.numbers[i, j] = math.inf if plan.ragged and j >= key.dimensions else absent
    return facts


@kernel
def _measure(plan: Plan, floats: Floats, place: int) -> float:
    entry, cells = Entry(floats, place), payload(floats, place).view(np.int64)
    if plan.measure == COUNT:
        return entry.events
    if entry.weight == 0:
        return 0.0 if plan.measure <= DISTINCT else math.nan
    if plan.measure == DISTINCT:
        return sketches.distinct(entry, cells)
    if plan.measure == PERCENTILE:
        return sketches.percentile(entry, cells, plan.quantile)
    if plan.measure in (MIN, MAX):
        return entry.lowest if plan.measure == MIN else entry.highest
    if plan.measure == MEAN:  # rounding must not make equal values differ
        return min(max(entry.total / entry.weight, entry.lowest), entry.highest)
    return entry.total


@inline_kernel
def _weigh(plan: Plan, floats: Floats, out: Harvest, i: int) -> None:
    """An average of few events is shrunk until it varies about as little as the key's others."""
    key, facts, centres = Windows(floats), Closed(out.facts[i]), floats[length_of(Windows) :]
    weight = min(facts.events / (_THIN * key.size), 1.0) if key.size else 1.0
    facts.trust = math.sqrt(weight)
    for j in range(plan.width):
        out.centres[i, j] = centres[j]
        if math.isfinite(out.numbers[i, j]):
            rate = weight / 4 if key.size and centres[j] else 1.0
            centres[j] += rate * (out.numbers[i, j] - centres[j])
    key.size += (facts.events - key.size) * (0.5 if facts.events > key.size else 1 / 16)


@kernel
def _give_window(plan: Plan, floats: Floats, at: int, out: Harvest, slot: int) -> int:
    """Return the place of the next window's first entry."""
    key, first, i = Windows(floats), Entry(floats, head_length(plan) + at), out.used[0]
    window, key.pace = first.window, first.pace
    facts = _give(plan, out, slot, key, window + 1, 1.0)
    facts.events, facts.expected = first.events, 1.0
    while first_window(plan, floats, at) == window:
        place = head_length(plan) + at
        entry = Entry(floats, place)
        if entry.field < plan.width:
            out.numbers[i, int(entry.field)] = _measure(plan, floats, place)
        elif entry.taken <= plan.most_shares:  # or `explain_by` has lost a field since
            for k in range(int(entry.taken)):
                row = out.shares.records[out.used[1] + k]
                copy(payload(floats, place), k * SHARE, (k + 1) * SHARE, row, 0)
            out.shares.ends[i] = out.used[1] = out.used[1] + int(entry.taken)
        at += int(entry.length)
    if key.filled:  # one outage must not make a key look sparse
        gap = window - key.last_filled
        gap = min(gap, _UNUSUAL_GAPS * key.gap) if key.gap else gap
        key.gap += (gap - key.gap) / min(key.filled, _GAP_MEMORY)
    elif plan.zeros:
        missed = min(max(first.earliest / plan.every - window, 0.0), 1.0)
        facts.partial = facts.events * missed > _MISSED * (1 - missed) and facts.events > _MISSED
    key.open, key.filled, key.last_filled = key.open - 1, key.filled + 1, window
    if is_averaged(plan):
        _weigh(plan, floats, out, i)
    return at


@inline_kernel
def _has_room(plan: Plan, out: Harvest) -> bool:
    shares = len(out.shares.records) - out.used[1]
    return bool(out.used[0] < len(out.facts) and shares >= plan.most_shares)


@inline_kernel
def _was_stray(plan: Plan, key: Windows, coming: Entry) -> bool:
    """Whether a busy key's one earlier window is so old that its time was wrong. It starts anew."""
    long_ago = coming.window - key.last_filled > max(plan.acceptance, _STRAY_WINDOWS)
    return plan.zeros and key.filled == 1 and long_ago and coming.events > _MISSED


@kernel
def _give_all(plan: Plan, floats: Floats, out: Harvest, slot: int) -> tuple[int, bool]:
    """Return the floats of the entries that were given, and whether the key expired after them."""
    key, at = Windows(floats), 0
    closed = key.closed if key.giving == key.life else NEVER
    while _has_room(plan, out):
        coming, expiry = first_window(plan, floats, at), _expiry(plan, key)
        ends_life = coming == NEVER and key.giving < key.life
        if ends_life and expiry == NEVER:  # `expire_after` has been removed since
            expiry = key.given
        # A window that is still open ends no silence, as an earlier one may yet have events.
        until = min(coming if coming < closed else NEVER, expiry)
        end = min(_piece_end(plan, key), until)
        if coming < closed and _was_stray(plan, key, Entry(floats, head_length(plan) + at)):
            return at, True
        if plan.zeros and key.filled and key.given < end <= closed:
            end = _before_pause(plan, key.given, end)
            if not plan.runs:
                key.given = max(key.given, end - _MOST_ZEROS)
                end = key.given + 1
            _give(plan, out, slot, key, end, end - key.given)
        elif expiry <= min(coming, closed):
            key.giving += ends_life
            return at, True
        elif coming < closed:
            at = _give_window(plan, floats, at, out, slot)
        else:
            break
    return at, False


@kernel
def close(
    plan: Plan, heap: Heap, slots: Ints, shard: Floats, now: float, out: Harvest, expired: Bools
) -> int:
    """Give what these keys have, as far as there is room. Return how many were visited."""
    for j, slot in enumerate(slots):
        if not _has_room(plan, out):
            return j
        floats = section(row_at(heap, slot), WINDOWS)
        key, head = Windows(floats), head_length(plan)
        key.closed = max(key.closed, closed_at(plan, reading(plan, key, Budget(shard), now)))
        before = out.used[0]
        given, expired[j] = _give_all(plan, floats, out, slot)
        copy(floats, head + given, head + int(key.used), floats, head)
        key.used, key.cursor, key.earlier = key.used - given, 0.0, 0.0
        if expired[j]:
            key.filled = key.gap = key.size = 0.0
        if given:  # give back the room that a backlog took
            kept = head + int(key.used) + 2 * given // (out.used[0] - before)
            floats[head + int(key.used) : head + int(key.used) + given] = 0.0
            if len(floats) - kept > max(kept, heap.spans[slot, 1] // 4):  # growing again moves all
                narrow(heap, slot, WINDOWS, len(floats) - kept)
    return len(slots)


@kernel
def schedule(plan: Plan, heap: Heap, slots: Ints, dues: Floats) -> None:
    """Set these keys' timers, once their families have seen what they gave."""
    for slot in slots:
        if heap.spans[slot, 1] == 0:
            continue
        row = row_at(heap, slot)
        floats = section(row, WINDOWS)
        key, end = Windows(floats), _piece_end(plan, Windows(floats))
        if not plan.runs and key.given - key.last_filled > _PATIENCE * key.filled * key.gap:
            end = NEVER if Header(row).phase == QUIET else end  # each zero would cost a visit
        end = min(end, first_window(plan, floats, 0) + 1, _expiry(plan, key))
        key.awaited = end = end if key.giving == key.life else -NEVER
        dues[slot] = key.due = min(due_at(plan, key, end), NEVER) if end < NEVER else NEVER
