"""The jolts that a key gets at the same hour every day, such as a nightly job's."""

import numpy as np

from streamer.columns import Floats
from streamer.jit import inline_kernel

# For each hour of the day: when it was last seen, and its largest jolt on that day and two before.
_HOUR, _LATEST, _BEFORE, _EARLIEST = range(4)
LENGTH = 24 * 4

_TOLERANCE = 1.25
_FAR_HOURS = 11  # a prime, so that a job that runs every few hours is not there too


@inline_kernel
def _locate(time: float) -> tuple[int, float]:
    hour = np.floor(time / 3600)
    return 4 * (int(hour) % 24), hour


@inline_kernel
def covers(state: Floats, time: float, jolt: float) -> bool:
    """Whether this hour had about as large a jolt on each of its last two days, and another not."""
    at, hour = _locate(time)
    other = state[at + (_EARLIEST if hour == state[at + _HOUR] else _LATEST)]
    usual, far = min(state[at + _BEFORE], other), (at + 4 * _FAR_HOURS) % LENGTH
    elsewhere = max(state[far + _LATEST], state[far + _BEFORE])
    return bool(jolt < _TOLERANCE * usual and usual > 2 * elsewhere)


@inline_kernel
def learn(state: Floats, time: float, jolt: float) -> None:
    at, hour = _locate(time)
    if hour != state[at + _HOUR]:
        state[at + _EARLIEST], state[at + _BEFORE] = state[at + _BEFORE], state[at + _LATEST]
        state[at + _HOUR], state[at + _LATEST] = hour, 0.0
    state[at + _LATEST] = max(state[at + _LATEST], jolt)
