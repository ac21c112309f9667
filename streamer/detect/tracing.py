"""Which of a key's observations go into its trace, and putting them there."""

import math
from typing import TypeAlias

from streamer.detect import trace
from streamer.detect.episodes import Policy
from streamer.detect.evidence import Evidence
from streamer.detect.transitions import is_candidate
from streamer.jit import inline_kernel
from streamer.state.rows import Header, Heap
from streamer.state.sections import TRACE, row_at, section, widen_slot
from streamer.time import clock

Glimpse: TypeAlias = tuple[float, float, float, float]

TRACED_FROM = 16  # events; most keys of a large fleet have fewer, and stay small
_TRACED_EVERY, _UNTIMED_STRIDE = 60.0, 64  # seconds; events


@inline_kernel
def is_traced(policy: Policy, key: Header, before: float) -> bool:
    """Every window is. Events are once a key has some history, and then about once a minute."""
    if policy.window or key.n < TRACED_FROM:
        return policy.window > 0
    if key.n < TRACED_FROM + policy.points:
        return True
    if key.clock_state == clock.UNSET:
        return int(key.n) % _UNTIMED_STRIDE == 0
    return math.floor(key.clock * (1 / _TRACED_EVERY)) != math.floor(before * (1 / _TRACED_EVERY))


@inline_kernel
def add_point(
    heap: Heap, slot: int, policy: Policy, evidence: Evidence, seen: Glimpse, value: float
) -> None:
    """`value` is NaN, or stands for the one that the family saw."""
    if math.isnan(seen[0]):
        seen = evidence.value, evidence.usual, evidence.usual, evidence.usual
    if not math.isnan(value):
        seen = value, seen[1], seen[2], seen[3]
    if math.isnan(seen[0]) or evidence.reason * policy.pointwise > 0:  # it is of one field
        return
    if policy.logged:
        seen = math.exp(seen[0]), math.exp(seen[1]), math.exp(seen[2]), math.exp(seen[3])
    extra = trace.growth(section(row_at(heap, slot), TRACE), policy.points)
    if extra:
        widen_slot(heap, slot, TRACE, extra)
    row = row_at(heap, slot)
    time = Header(row).n if Header(row).clock_state == clock.UNSET else Header(row).clock
    trace.note(section(row, TRACE), time, seen, is_candidate(row), policy.pointwise)
