"""Now, in event time: the latest time that half of the 64 most recently heard keys have reached.

It is a watermark that no one key can move, as each key has one vote however much it sends. It never
passes the machine's clock, nor the slowest partition that has unread records.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Floats
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Array, Float, Layout, length_of

VOTERS = 64
NEAR = 300.0  # seconds by which an honest clock may differ from the machine's
_CROWD = 3  # with fewer keys, one is half of them
_TICKS = 1024  # in a second; votes are whole ticks, since integers' minima vectorise
_NEVER = -(1 << 62)

Tags = NDArray[np.uint32]  # hashes of keys


class Poll(Layout):
    """What `Now` stores."""

    now = Float()  # -inf until there is one
    vote = Float()  # as `now`, before a slow partition holds it back
    voters = Float()
    known_keys = Float()  # that have yet to vote: those of a migrated state
    live_at = Float()  # the machine's time at the last event that was near it; or inf
    last_times = Array(2)  # of the stream's two latest events
    first_keys = Array(_CROWD - 1, 2)  # the same for each key, until there is a crowd
    reached = Array(VOTERS, dtype=np.int64)
    tags = Array(VOTERS, dtype=np.uint32)
    ranks = Array(VOTERS, dtype=np.uint8)  # 0 for the most recently heard


class Now:
    """The stage that tells each event what time it is, for fading, expiry and queries."""

    def __init__(self, state: Floats | None = None) -> None:
        self.state = np.zeros(length_of(Poll)) if state is None else state
        self._poll = poll = Poll(self.state)
        if state is None:
            poll.now = poll.vote = poll.last_times[:] = poll.first_keys[:] = -math.inf
            poll.reached[:], poll.live_at = _NEVER, math.inf

    @property
    def time(self) -> float:
        """It is -inf until enough events have had a time."""
        return float(self.state[Poll.now])

    def advance(
        self, tags: Tags, times: Floats, arrived: float, slowest: float, tolerance: float
    ) -> Floats:
        """Hear a batch's records, of which there may be none, and return now as each one sees it.

        `arrived` is the machine's time. `slowest` is the time that the slowest partition with
        unread records has reached, or inf. `tolerance` is the span in which keys fade or expire.
        """
        nows = np.empty(len(times))
        _advance(self.state, tags, times, arrived, slowest, min(tolerance / 2, NEAR), nows)
        return nows

    def votes(self) -> tuple[Tags, Floats]:
        """Return the voters and their times, oldest first, for another `Now` to hear."""
        poll = self._poll
        order = np.argsort(poll.ranks[: int(poll.voters)])[::-1]
        order = order[poll.reached[order] > _NEVER]
        return poll.tags[order], poll.reached[order] / _TICKS


@inline_kernel
def _ticks(time: float) -> int:
    return math.floor(max(time * _TICKS, _NEVER))


@inline_kernel
def _seat(poll: Poll, tag: int) -> int:
    """Return the key's place, which a newcomer takes from the key that was heard longest ago."""
    voters, tags, ranks = np.uint64(poll.voters), poll.tags, poll.ranks
    found = np.uint32(0)
    for j in range(voters):
        found |= np.uint32(j + 1) if tags[j] == tag else np.uint32(0)
    if not found and voters < VOTERS:
        found, ranks[voters] = np.uint32(voters + 1), voters
        poll.voters += 1
    elif not found:
        last = np.uint8(0)
        for j in range(voters):
            last |= np.uint8(j + 1) if ranks[j] == VOTERS - 1 else np.uint8(0)
        found = np.uint32(last)
    seat = int(found) - 1
    rank = ranks[seat]
    for j in range(voters):
        ranks[j] += ranks[j] < rank
    ranks[seat], tags[seat] = 0, tag
    return seat


@inline_kernel
def _ahead(poll: Poll, vote: int) -> tuple[int, int]:
    """Return how many voters are past the vote, and the earliest time among those."""
    count, earliest, reached = 0, -_NEVER, poll.reached
    for j in range(np.uint64(poll.voters)):
        count += reached[j] > vote
        earliest = min(earliest, reached[j] if reached[j] > vote else -_NEVER)
    return count, earliest


@inline_kernel
def _third_in_a_row(last: Floats, time: float) -> float:
    """Return the earliest of this time and the two before it, which no lone wild time can be."""
    agreed = min(last[0], last[1], time)
    last[0], last[1] = last[1], time
    return float(agreed)


@kernel
def _advance(
    state: Floats,
    tags: Tags,
    times: Floats,
    arrived: float,
    slowest: float,
    longest_stride: float,
    nows: Floats,
) -> None:
    poll = Poll(state)
    # A live event moves the vote alone, so no faster than the machine's clock has moved.
    stride_end = poll.vote + min(arrived - poll.live_at, longest_stride)
    vote, live = _ticks(poll.vote), -math.inf
    ahead = _ahead(poll, vote)[0]
    poll.now = max(poll.now, min(poll.vote, slowest))
    for i, time in enumerate(times):
        if math.isnan(time):
            nows[i] = poll.now
            continue
        reached = min(time, arrived)
        plausible = reached if time <= arrived + NEAR else -math.inf
        live = max(live, plausible if time >= arrived - NEAR else -math.inf)
        was_crowd = max(poll.voters, poll.known_keys) >= _CROWD
        seat = _seat(poll, tags[i])
        electorate = max(poll.voters, poll.known_keys)
        if electorate < _CROWD:
            reached = _third_in_a_row(poll.first_keys[seat], plausible)
        elif not was_crowd:  # what one or two keys decided is open again
            vote, poll.vote, poll.now = _NEVER, -math.inf, -math.inf
            ahead, stride_end = _ahead(poll, vote)[0], -math.inf
        ahead += (_ticks(reached) > vote) - (poll.reached[seat] > vote)
        poll.reached[seat] = _ticks(reached)
        while 2 * ahead >= electorate:
            vote = _ahead(poll, vote)[1]
            ahead, poll.vote = _ahead(poll, vote)[0], vote / _TICKS
            poll.now = max(poll.now, min(poll.vote, slowest))
        # Three events in a row may bring one key's now as far as its own time, and no other's.
        nows[i] = max(poll.now, min(_third_in_a_row(poll.last_times, plausible), slowest))
    if live > -math.inf:
        poll.vote, poll.live_at = max(poll.vote, min(live, stride_end)), arrived
        poll.now = max(poll.now, min(poll.vote, slowest))
