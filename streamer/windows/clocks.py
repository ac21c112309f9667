"""The clock by which a key's windows close. It depends only on the events and on now.

It is the key's latest time, plus how far now has moved since. A leap moves it once three of the
key's events agree, and it never passes a partition that has unread records.
"""

import math

from streamer.detect.budget import Budget
from streamer.jit import inline_kernel, kernel
from streamer.windows.plan import Plan
from streamer.windows.rows import KNOWN, NEVER, Windows, floor

_LAST_BIT = 2.4e-7  # seconds, of a time of today, so that 0.3 is in the window that starts at 0.3
_AGREED = 3  # events in a row
_STRIDES = 4.0  # a step of up to so many times a key's last is no leap
_ROUNDING = 2e-6  # seconds: more than a time's, so that a window which is due is also closed


@inline_kernel
def window_of(plan: Plan, time: float) -> float:
    return floor((time + _LAST_BIT) / plan.every)


@inline_kernel
def reading(plan: Plan, key: Windows, shard: Budget, now: float) -> float:
    """Return what a key's clock reads. If it came before the stream had a now, the first counts."""
    if now > -NEVER:
        shard.began = shard.began or now
        if key.unplaced:
            behind, key.unplaced = shard.began - max(key.last_times[0], key.last_times[1]), 0.0
            key.lag = behind if behind > plan.lateness + plan.every else 0.0
    if key.lead != shard.lead and key.earliest < NEVER:
        key.closed = max(key.closed, closed_at(plan, shard.led_at - key.lag))
        key.lag += shard.lead
    key.lead = shard.lead
    return max(key.clock, now - key.lag) if key.earliest < NEVER else -NEVER


@inline_kernel
def closed_at(plan: Plan, clock: float) -> float:
    """Return the first window that is still open when a key's clock reads so."""
    return floor((clock - plan.lateness + _ROUNDING) / plan.every)


@inline_kernel
def due_at(plan: Plan, key: Windows, window: float) -> float:
    """Return the now at which all windows before this one are closed."""
    return -NEVER if window <= key.closed else window * plan.every + plan.lateness + key.lag


@inline_kernel
def tick(
    plan: Plan, key: Windows, time: float, clock: float, now: float, limit: float, behind: float
) -> None:
    """`clock` is the key's before this event. `behind` is how far the event trails its own
    partition, which a held now does not show."""
    last, before = key.last_times[1], key.last_times[0]
    trusted = time
    if key.earliest == NEVER:
        trusted, key.lag = min(time, now), max(now - time, behind)
    elif time - clock > max(plan.lateness, _STRIDES * key.stride):
        trusted = min(time, last, before)
        if trusted > clock:
            key.lag = max(now - trusted, behind)
    else:
        key.lag = max(now - max(time, key.clock), behind)
    key.lag, trusted = max(key.lag, behind), min(trusted, limit - behind)
    if trusted > key.clock:
        key.clock, key.stride = trusted, trusted - key.clock if key.clock > -NEVER else 0.0
    key.last_times[0], key.last_times[1], key.lates = last, time, 0.0
    key.unplaced = now == -NEVER and limit > -math.inf
    key.earliest = min(key.earliest, time)


@kernel
def behind_at_first(plan: Plan, key: Windows, shard: Budget, time: float, now: float) -> float:
    """Until enough keys have voted, now may be the time of one that is behind the rest.

    Return how far this event trails the others. If a new key is far ahead of them, they trail it.
    """
    new = key.earliest == NEVER  # also once it has expired, whether or not its row is gone yet
    if shard.heard == 0 or (shard.heard == 1 and not new):  # the first key is still alone
        shard.heard, shard.foremost = 1.0, time
        return 0.0
    far, lead = plan.lateness + plan.every, time - max(shard.foremost, now)
    if new and lead > far and now > -NEVER and shard.lead == 0:
        key.lead, shard.lead, shard.led_at = lead, lead, now
    shard.heard, shard.foremost = shard.heard + 1, max(shard.foremost, time)
    return shard.foremost - time if shard.foremost - time > far else 0.0


@kernel
def note_late(plan: Plan, key: Windows, behind: float) -> None:
    """If several agree, the key's clock has fallen behind, and its windows wait for it."""
    key.lates += 1
    if key.lates >= _AGREED:
        key.lag = max(behind, key.lag)
        if key.opened < KNOWN:  # it has given no empty window, so those can open again
            latest = max(key.last_times[0], key.last_times[1], key.clock)
            key.closed = min(key.closed, window_of(plan, latest) + 1)
