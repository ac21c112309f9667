"""The one machine that turns evidence into episodes, alerts and records of them, for every family.

An episode opens when the evidence passes the threshold. It alerts once, and again when it gets far
worse. It closes once the key has been calm for a while, or has been away for so long that this is
its new usual. One on a side that `alert_on` leaves out is followed in silence, so that the recovery
from it does not alert either.

One that has alerted, has lasted, and whose evidence passes the model's bar is a candidate for an
incident. From then on its records are news, which budget.py and the ledger take up.
"""

import math
from typing import NamedTuple

from streamer.columns import Floats
from streamer.detect.evidence import STILL_AWAY, THE_NEW_USUAL, Evidence
from streamer.detect.transitions import (
    ACCEPTED,
    ACCEPTING,
    ALERTING,
    AMENDED,
    CONTINUED,
    OPENED,
    QUIET,
    RECOVERED,
    REVIEWED,
    SILENT,
    WENT_ON,
    WORSENED,
    Episode,
    Log,
    close,
    episode_of,
    record,
)
from streamer.jit import inline_kernel, kernel
from streamer.maths.transform import LARGEST_LOG
from streamer.state.rows import Header
from streamer.time.clock import UNSET

_FAR_WORSE = 3.0  # times the departure that last made news
_CALM_EVENTS = 5  # in a row, which noise alone seldom gives a key that is still away
_STREAK = 8  # which noise gives once in 256
_PRESENCE_RATE, _LATELY_RATE = 1 / 4, 1 / 32
_SELDOM = 0.25  # a key that is away for less of the time has recovered, whatever its family says
_FEWEST_TO_ACCEPT = 20  # observations, so that a sparse key's two odd days are not its usual
_UNTIMED_SPAN = 1000  # events, which stand in for `accept_after` where there is no time
# A candidate is looked at again at its first passes, as they double up to this, and as it rises.
_LAST_REVIEW, _REVIEWED_RISE = 64, 1.25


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
    min_duration: float
    window: float  # 0 where each event is an observation
    points: int  # in a key's trace
    silences: bool = False  # `reason` is the seconds for which the key has been silent


class Context(NamedTuple):
    """What the machine needs to know of an event, beyond its family's evidence."""

    pace: float  # the observations in which one false incident is allowed
    arrived: float  # the machine's time
    support: float  # these two are as a family's `backing` gives them
    lead: float


@inline_kernel
def _has_lasted(policy: Policy, key: Header, episode: Episode, value: float, away: bool) -> bool:
    if key.clock_state == UNSET:  # other families say for themselves when a change has lasted
        return policy.pointwise and key.n - episode.n >= _UNTIMED_SPAN
    wait = policy.accept_nothing_after if value == 0 else policy.accept_after
    # Evidence lingers after a return. But young seasons may only have learned the change.
    learned = away and (value - episode.usual) * episode.direction > episode.least / 2
    if episode.back and episode.lately > _SELDOM and not learned:
        wait *= 2
    return key.n - episode.n >= _FEWEST_TO_ACCEPT and key.clock - episode.start >= wait


@inline_kernel
def _time(policy: Policy, key: Header, context: Context) -> float:
    """A row with no event time depends on the machine's clock only if `min_duration` needs it."""
    return context.arrived if key.clock_state == UNSET and policy.min_duration else key.clock


@inline_kernel
def _gather(episode: Episode, score: float, support: float) -> bool:
    """Add an event's evidence, and return whether there is now more than ever."""
    episode.evidence = max(episode.evidence + support, score)
    grown, episode.score = episode.evidence > episode.score, max(episode.score, episode.evidence)
    return grown


@inline_kernel
def _review(policy: Policy, key: Header, episode: Episode, context: Context, passed: bool) -> bool:
    """Whether an episode that has alerted becomes a candidate, or is due another look."""
    if episode.reviewed:
        passes = int(episode.passes)
        due = passes <= _STREAK or (passes <= _LAST_REVIEW and passes & (passes - 1) == 0)
        return passed and (due or episode.score > _REVIEWED_RISE * episode.reviewed)
    episode.bar = math.log10(min(context.pace, 1e300))
    lasted = _time(policy, key, context) + policy.window - episode.start >= policy.min_duration
    if policy.min_duration or episode.n > episode.alert.n:  # it may be over, or it has lapsed
        lasted = lasted and episode.presence > 0.5 and episode.back == 0
    return episode.score >= episode.bar and lasted and (passed or episode.direction != 0)


@inline_kernel
def _open(policy: Policy, key: Header, episode: Episode, it: Evidence, context: Context) -> None:
    key.phase, episode.n, episode.direction, episode.reason = SILENT, key.n, it.direction, it.reason
    episode.start = _time(policy, key, context) - context.lead
    episode.usual, episode.usual_then, episode.value = it.usual, it.usual, it.value
    episode.least, episode.presence, episode.lately = abs(it.value - it.usual), 1.0, 1.0
    episode.score = episode.evidence = episode.passes = episode.streak = 0.0
    episode.reviewed = episode.calm = 0.0


@inline_kernel
def _is_present(
    policy: Policy,
    key: Header,
    episode: Episode,
    usual: float,
    departure: float,
    away: bool,
    other: bool,
) -> bool:
    """Whether the departure shows in this event's value. It also notes since when it has not."""
    episode.streak = episode.streak + 1 if departure > 0 else 0.0
    if away and policy.pointwise:
        episode.least = min(episode.least, abs(departure))
    elif away and episode.streak >= _STREAK:  # a test with a memory passes a while after a return
        episode.least = min(episode.least, max(departure, episode.least / 2))
    present = other or departure > episode.least / 2 or (away and episode.direction == 0)
    episode.presence += _PRESENCE_RATE * (present - episode.presence)
    if not (episode.direction < 0 <= usual < episode.least):  # at night no fall can show
        episode.lately += _LATELY_RATE * ((present or away) - episode.lately)
    still = present and (away or episode.presence > 0.5)
    episode.back = 0.0 if still else episode.back or key.clock
    return present


@inline_kernel
def _is_worst(policy: Policy, episode: Episode, value: float, usual: float, reason: float) -> bool:
    """Keep the worst so far. A season may make an ordinary value the most extreme."""
    worst = (value - episode.value) * episode.direction > 0
    worst = worst and 2 * (value - usual) * episode.direction > abs(
        episode.value - episode.usual_then
    )
    if worst:
        episode.value, episode.usual_then = value, usual
    if policy.silences and reason > episode.reason:  # the longest is stored as it grows by tenths
        worst = worst or int(10 * math.log1p(reason)) > int(10 * math.log1p(episode.reason))
        episode.reason = reason
    return worst


@inline_kernel
def _alerts(
    policy: Policy, key: Header, episode: Episode, it: Evidence, usual: float, kind: int
) -> bool:
    small = abs(it.value - usual) < max(policy.min_change, policy.min_share * abs(usual))
    covered = it.score > policy.threshold and policy.side * it.direction >= 0 and not small
    if not (covered and (policy.pointwise or kind != CONTINUED)):
        return False
    alert = episode.alert
    alert.n, alert.time, alert.value, alert.usual = key.n, key.clock, it.value, usual
    alert.score, alert.direction, alert.reason = it.score, it.direction, it.reason
    return True


@kernel
def of_its_field(policy: Policy, row: Floats, it: Evidence, fields: Floats) -> Evidence:
    """An event that no field is blamed for is measured by the one that opened its episode."""
    episode = episode_of(row)
    value, usual = fields[min(int(episode.reason), len(fields) - 1)], episode.usual
    if policy.logged:
        value, usual = math.log(value), math.log(usual)
    return Evidence(it.surprise, it.score, it.direction, value, usual, episode.reason, it.worse)


@kernel
def weigh(
    policy: Policy, log: Log, i: int, row: Floats, evidence: Evidence, context: Context
) -> float:
    """Between `predict` and `learn`, for an event that passes the threshold or is in an episode.

    Return how calm the event is, unless the family knows better.
    """
    key, episode = Header(row), episode_of(row)
    surprise, score, direction, value, usual, reason, worse = evidence
    if policy.logged:
        value, usual = math.exp(min(value, LARGEST_LOG)), math.exp(min(usual, LARGEST_LOG))
    evidence, passes = (
        Evidence(surprise, score, direction, value, usual, reason, worse),
        score > policy.threshold,
    )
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
        _open(policy, key, episode, evidence, context)
        before = usual

    departure = (value - before) * episode.direction
    away = passes and direction * episode.direction >= 0 and not other
    # A label soon stops being improbable, as it is learned, so its few surprises add up.
    again = away and policy.pointwise and direction == 0 and episode.passes > 0
    support = score - 1 if again else context.support
    counted = _gather(episode, score if away else 0.0, support) or away
    episode.passes += counted
    present = _is_present(policy, key, episode, before, departure, away, other)
    worst = not other and _is_worst(policy, episode, value, before, reason)
    if math.isnan(worse):
        worse = away and departure > _FAR_WORSE * episode.reported
    kind = OPENED if key.phase == SILENT and away else WORSENED if worse else CONTINUED
    log.away[i], log.alerts[i] = (
        True,
        _alerts(policy, key, episode, evidence, before if away else usual, kind),
    )
    if not log.alerts[i]:
        kind = WENT_ON
    elif kind != CONTINUED:
        key.phase, episode.reported = ALERTING, abs(departure)

    news = 0
    if key.phase == ALERTING:
        if _review(policy, key, episode, context, counted) or (
            episode.reviewed and kind == WORSENED
        ):
            news, episode.reviewed = REVIEWED, episode.score
        elif episode.reviewed and worst:
            news = AMENDED
    if news or kind != WENT_ON:
        record(log, i, row, kind, news)
    if (away or not policy.silences) and _has_lasted(policy, key, episode, value, away):
        close(log, i, row, ACCEPTED if episode.lately > _SELDOM else RECOVERED)
        key.phase = ACCEPTING
    return STILL_AWAY if away or present else 1.001 / _CALM_EVENTS


@kernel
def settle(log: Log, i: int, row: Floats, calm: float) -> None:
    """After `learn`, for an event that was weighed."""
    episode = episode_of(row)
    episode.calm = min(episode.calm + calm, 1.0) if calm >= 0 else 0.0
    if episode.calm == 1 or Header(row).phase == ACCEPTING:
        close(log, i, row, ACCEPTED if calm == THE_NEW_USUAL else RECOVERED)
