"""Only a key's later observations can end its incident, so one whose key falls silent lapses.

The ledger learns that from now, and the row from the key's next observation, if one comes. Either
gives the same record, so batching changes nothing. With no event time, only the ledger can tell, by
times of arrival.
"""

import math

from streamer.columns import Floats
from streamer.detect.episodes import Policy
from streamer.detect.transitions import ALERTING, LAPSED, Log, close, episode_of, is_candidate
from streamer.jit import inline_kernel, kernel
from streamer.state.rows import Header
from streamer.time.clock import paused_between, silence
from streamer.time.zones import WEEK

_WINDOWS = 20


@inline_kernel
def patience(policy: Policy, expire_after: float) -> float:
    """Return the seconds of silence after which an incident lapses, unless its key has expired."""
    # A short `accept_after` must not end a sparse key's incident at every gap.
    span = max(WEEK, policy.accept_nothing_after, _WINDOWS * policy.window)
    return span if span < expire_after else math.inf


@kernel
def time_left(row: Floats, now: float, span: float, pauses: Floats) -> float:
    return span + paused_between(pauses, Header(row).heard, now) - silence(Header(row), now)


@kernel
def resume(row: Floats, time: float) -> None:
    """The episode goes on, and is a candidate again if the key comes back unwell."""
    key, episode = Header(row), episode_of(row)
    key.phase, episode.n, episode.start = ALERTING, key.n, time if time > key.clock else key.clock
    episode.value, episode.presence, episode.reviewed = episode.usual_then, 0.0, 0.0


@kernel
def lapse(
    log: Log, i: int, row: Floats, time: float, now: float, span: float, pauses: Floats
) -> None:
    if is_candidate(row) and time_left(row, now, span, pauses) < 0:
        close(log, i, row, LAPSED)
        resume(row, time)
