"""When a silent key expires, and how one that comes back starts a new life.

Keys are deleted between batches, so one may come back before its expiry is carried out. It then
starts as a new key would, behind its old life's windows, so that batching changes nothing.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel, kernel
from streamer.state.sections import COUNTER, WINDOWS, section, section_of
from streamer.time.clock import paused_between
from streamer.windows.plan import Plan
from streamer.windows.rows import NEVER, Windows, floor


@kernel
def expiry_after(plan: Plan, window: float) -> float:
    """Return the window that a key does not live to see, if it is silent after this one."""
    heard = (window + 1) * plan.every
    end = heard + plan.expire_after
    for _ in range(len(plan.pauses) + 1):
        end = heard + plan.expire_after + paused_between(plan.pauses, heard, max(end, heard))
        for j in range(len(plan.pauses)):
            end = plan.pauses[j, 1] if plan.pauses[j, 0] < end < plan.pauses[j, 1] else end
    return -floor(-end / plan.every)


@inline_kernel
def has_expired(plan: Plan, key: Windows) -> bool:
    if plan.expire_after == math.inf or key.opened == 0 or key.closed <= key.latest:
        return False
    return expiry_after(plan, key.latest) <= key.closed


@inline_kernel
def clear_clock(key: Windows) -> None:
    key.earliest = NEVER
    key.latest = key.closed = key.clock = key.last_times[0] = key.last_times[1] = -NEVER
    key.opened = key.stride = key.lag = key.unplaced = key.lates = 0.0


@kernel
def begin_next_life(row: Floats) -> None:
    key, counter = Windows(section(row, WINDOWS)), section(row, COUNTER)
    clear_clock(key)
    key.life, key.awaited = key.life + 1, -NEVER
    for j in range(len(counter)):
        counter[j] = 0.0


def has_come_back(row: Floats) -> bool:
    """Of a key whose expiry is being carried out. A counter's first reading opens no window."""
    key = Windows(section_of(row, WINDOWS))
    return bool(key.open > 0 or key.opened == 0)
