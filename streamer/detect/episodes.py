"""The one machine that turns evidence into episodes, alerts and records of them, for every family.

An episode opens when the evidence passes the threshold. It alerts once, and again when it gets far
worse. It closes once the key has been calm for a while, or has been away for so long that this is
its new usual. One on a side that `alert_on` leaves out is followed in silence, so that the recovery
from it does not alert either.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamer.columns import Bools, Floats, Ints, copy
from streamer.detect.evidence import STILL_AWAY, THE_NEW_USUAL, Evidence
from streamer.jit import inline_kernel, kernel
from streamer.maths.transform import LARGEST_LOG
from streamer.state.layout import Float, Layout, Part, length_of
from streamer.state.rows import Header
from streamer.time.clock import UNSET

# Header.phase. A family's `learn` sees ACCEPTING for one event, and takes up the new usual.
QUIET, SILENT, ALERTING, ACCEPTING = range(4)
# Transition.kind. The first three are alerts; only episodes that have alerted leave records.
OPENED, WORSENED, CONTINUED, RECOVERED, ACCEPTED, DELETED = range(6)

_FAR_WORSE = 3.0  # times the departure that last made news
_CALM_EVENTS = 5  # in a row, which noise alone seldom gives a key that is still away
_FEWEST_TO_ACCEPT = 20  # observations, so that a sparse key's two odd days are not its usual
_UNTIMED_SPAN = 1000  # events, which stand in for `accept_after` where there is no time
_MOST_AN_EVENT = 3  # records: one episode ends, and another opens and ends


class Alert(Layout):
    """An event that alerted, in the user's units."""

    n = Float()
    time = Float()  # by the key's clock; 0 if it has none
    value = Float()
    usual = Float()
    score = Float()  # 0 if the key has never alerted
    direction = Float()
    reason = Float()


class Episode(Layout):
    """A key's latest episode. It ends the row of a key that has had one, so others pay nothing."""

    n = Float()
    start = Float()
    direction = Float()
    reason = Float()  # this and `usual` are of when it opened
    usual = Float()
    value = Float()  # the worst so far
    score = Float()  # the highest so far
    least = Float()  # the smallest departure that has passed the threshold
    reported = Float()  # the departure that last made news
    calm = Float()  # it ends at 1
    alert = Part(Alert)  # the key's latest, which may be of an earlier episode


class Transition(Episode):
    """An episode as one event left it."""

    event = Float()  # its index in the batch
    kind = Float()


Transitions: TypeAlias = NDArray[Any]  # of Transition.dtype, in the order of their events


class Policy(NamedTuple):
    """A model's settings, as the machine takes them."""

    threshold: float
    side: float  # 1 for high, -1 for low, 0 for both
    pointwise: bool  # every improbable event alerts, and the family keeps no usual self apart
    logged: bool  # evidence is in logs of the user's units
    min_change: float
    min_share: float  # of the usual
    accept_after: float  # seconds
    accept_nothing_after: float  # for a key that has fallen to zero


class Log(NamedTuple):
    """Where the machine writes for one batch."""

    alerts: Bools
    records: Floats
    used: Ints  # one number: the records written

    @staticmethod
    def blank(events: int) -> "Log":
        records = np.empty((16, length_of(Transition)))
        return Log(np.zeros(events, np.bool_), records, np.zeros(1, np.int64))

    def with_room(self) -> "Log":
        if self.used[0] + _MOST_AN_EVENT <= len(self.records):
            return self
        return self._replace(records=np.concatenate([self.records] * 4))

    def transitions(self) -> Transitions:
        return self.records[: self.used[0]].view(Transition.dtype).ravel()


@inline_kernel
def is_full(log: Log) -> bool:
    return bool(log.used[0] + _MOST_AN_EVENT > len(log.records))


@inline_kernel
def has_episode(key: Header) -> bool:
    return key.tail >= length_of(Episode)


@inline_kernel
def _episode(row: Floats) -> Episode:
    return Episode(row[len(row) - length_of(Episode) :])


def latest_episode(row: Floats) -> Episode | None:
    return Episode(row[-length_of(Episode) :]) if Header(row).tail >= length_of(Episode) else None


@kernel
def _record(log: Log, i: int, row: Floats, kind: int) -> None:
    floats = log.records[log.used[0]]
    copy(row, len(row) - length_of(Episode), len(row), floats, 0)
    Transition(floats).event, Transition(floats).kind = i, kind
    log.used[0] += 1


@kernel
def close(log: Log, i: int, row: Floats, kind: int) -> None:
    key = Header(row)
    if key.phase == ALERTING:
        _record(log, i, row, kind)
    key.phase = QUIET


@inline_kernel
def _has_lasted(policy: Policy, key: Header, episode: Episode, value: float) -> bool:
    if key.clock_state == UNSET:  # other families say for themselves when a change has lasted
        return policy.pointwise and key.n - episode.n >= _UNTIMED_SPAN
    wait = policy.accept_nothing_after if value == 0 else policy.accept_after
    return key.n - episode.n >= _FEWEST_TO_ACCEPT and key.clock - episode.start >= wait


@kernel
def weigh(policy: Policy, log: Log, i: int, row: Floats, evidence: Evidence) -> float:
    """Between `predict` and `learn`, for an event that passes the threshold or is in an episode.

    Return how calm the event is, unless the family knows better.
    """
    key, episode = Header(row), _episode(row)
    _, score, direction, value, usual, reason, worse = evidence
    if policy.logged:
        value, usual = math.exp(min(value, LARGEST_LOG)), math.exp(min(usual, LARGEST_LOG))
    passes = score > policy.threshold
    # Another field than the episode's keeps it open, but is not measured against that one's usual.
    other = policy.pointwise and passes and key.phase != QUIET and reason != episode.reason
    if other and key.phase == SILENT:
        key.phase, other = QUIET, False
    # A family that learns incidents like all else is held to what it expected before this one.
    before = episode.usual if policy.pointwise and not other else usual
    beyond = not other and (before - value) * episode.direction > episode.least
    if key.phase != QUIET and passes and direction * episode.direction < 0 and beyond:
        close(log, i, row, RECOVERED)
    if key.phase == QUIET:
        key.phase, before, episode.reason = SILENT, usual, reason
        episode.n, episode.start, episode.direction = key.n, key.clock, direction
        episode.usual, episode.value, episode.score = usual, value, score
        episode.least, episode.calm = abs(value - usual), 0.0

    departure = (value - before) * episode.direction
    away = passes and direction * episode.direction >= 0 and not other
    if away:
        usual, episode.score = before, max(episode.score, score)
        episode.least = min(episode.least, abs(departure))
        episode.value = value if (value - episode.value) * direction > 0 else episode.value
    if math.isnan(worse):
        worse = away and departure > _FAR_WORSE * episode.reported
    kind = OPENED if key.phase == SILENT and away else WORSENED if worse else CONTINUED
    small = abs(value - usual) < max(policy.min_change, policy.min_share * abs(usual))
    covered = passes and policy.side * direction >= 0 and not small
    if covered and (policy.pointwise or kind != CONTINUED):
        alert, log.alerts[i] = episode.alert, True
        alert.n, alert.time, alert.value, alert.usual = key.n, key.clock, value, usual
        alert.score, alert.direction, alert.reason = score, direction, reason
        if kind != CONTINUED:
            key.phase, episode.reported = ALERTING, abs(departure)
        _record(log, i, row, kind)
    if _has_lasted(policy, key, episode, value):
        close(log, i, row, ACCEPTED)
        key.phase = ACCEPTING
    return STILL_AWAY if away or other or departure > episode.least / 2 else 1.001 / _CALM_EVENTS


@kernel
def settle(log: Log, i: int, row: Floats, calm: float) -> None:
    """After `learn`, for an event that was weighed."""
    episode = _episode(row)
    episode.calm = min(episode.calm + calm, 1.0) if calm >= 0 else 0.0
    if episode.calm == 1 or Header(row).phase == ACCEPTING:
        close(log, i, row, ACCEPTED if calm == THE_NEW_USUAL else RECOVERED)
