"""What a grown key's surprises say together: how they add up, and how much they are worth.

Nothing here depends on the alert settings, since it decides what the mixture learns.
"""

import math

from streamer.columns import Floats
from streamer.families.auto.envelope import RARE
from streamer.jit import inline_kernel

CARRIED = 0  # a CUSUM of surprise, negative if the values were low
SINCE_SURPRISE = 1  # events
SINCE_START = 2  # of the latest burst
COUNT = 3  # of bursts, fading
LEVEL_BEFORE = 4  # what was expected when the latest began
HOLD = 5  # events for which the key still counts as in an exceptional incident
COUNTED = 6  # what the latest has added to COUNT: under 1 while it could be chance
LENGTH = 7

_DRIFT = 2.0  # a steady key's surprises average 1
_MOST_CARRIED, _CARRIED_SHARE = 10.0, 0.7
_BURST_GAP = 24.0  # events
_LONGEST_INCIDENT = 256.0  # events; after this, its level is the key's own
_CHANCE = 4.0  # nats over RARE
_HABIT = 2.5  # bursts
_HOLD_EVENTS = 64.0


@inline_kernel
def on_side(side: float, deviation: float) -> bool:
    return side * deviation >= 0


@inline_kernel
def with_carried(state: Floats, surprise: float, side: float) -> float:
    carried: float = state[CARRIED]
    return surprise + _CARRIED_SHARE * abs(carried) * on_side(side, carried)


@inline_kernel
def trust(state: Floats) -> float:
    """Return the share of its surprise that counts: less on a key that often surprises."""
    return float(1 / (1 + (1.5 * max(state[COUNT] - 1, 0.0)) ** 2))


@inline_kernel
def wildness(state: Floats) -> float:
    """Return 0 for a key that its members explain, rising to 1 with a surprise a nat over RARE."""
    return float(min(_CHANCE * state[COUNT], 1.0))


@inline_kernel
def is_recovery(state: Floats, value: float, expected: float) -> bool:
    """Whether a value surprises only by going back to where it was before a recent incident."""
    before = state[LEVEL_BEFORE]
    recent = state[COUNT] > 0 and state[SINCE_START] < _LONGEST_INCIDENT
    return bool(recent and abs(value - before) < 0.5 * abs(expected - before))


@inline_kernel
def learn(state: Floats, surprise: float, deviation: float, expected: float, news: bool) -> None:
    """`news` is false for a surprise that has an explanation."""
    carried = abs(state[CARRIED])
    state[SINCE_SURPRISE] += 1
    state[SINCE_START] += 1
    state[HOLD] = max(state[HOLD] - 1, 0.0)
    excess = with_carried(state, surprise, 0.0) - RARE
    if news and excess > 0:
        if state[SINCE_SURPRISE] > _BURST_GAP or state[COUNT] == 0:
            state[SINCE_START], state[COUNTED], state[LEVEL_BEFORE] = 0.0, 0.0, expected
        more = min(excess / _CHANCE, 1 - state[COUNTED])
        state[COUNT] += more
        state[COUNTED] += more
        state[SINCE_SURPRISE] = 0.0
        if surprise > RARE / 2 and carried > _MOST_CARRIED / 2 and state[COUNT] < _HABIT:
            state[HOLD] = max(_HOLD_EVENTS - state[SINCE_START], 0.0)
    direction = deviation if 2 * surprise > carried else state[CARRIED]
    carried = min(max(carried + surprise - _DRIFT, 0.0), _MOST_CARRIED)
    state[CARRIED] = math.copysign(carried, direction)
