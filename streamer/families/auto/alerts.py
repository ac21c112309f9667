"""Turn surprises into a score, and scores into one alert for each incident.

Real streams surprise any model more often than it expects, so improbable is not enough. The
evidence, in nats, is the highest of three:

    improbable  the surprise of this value and the last few, less on a key that often surprises
    record      how far the value is outside the key's range, as far as it is also improbable
    run         the same for a short average of the values, or of their gaps from the season's
"""

import math

from streamer.columns import Floats
from streamer.families.auto import bursts, envelope, routine, runs
from streamer.families.auto import layout as at
from streamer.families.auto.bursts import on_side
from streamer.families.auto.envelope import RARE
from streamer.families.auto.members import LARGEST_LOG
from streamer.jit import inline_kernel, kernel
from streamer.state.rows import CLOCK, N

REASONS = (
    ("improbable", "the value was improbably {} for this key"),
    ("record", "the value was a record {}, well outside this key's range"),
    ("run", "a run of values averaged a record {} for this key"),
    ("season", "the key was running {} for the time of day or week"),
)
_IMPROBABLE, _RECORD, _RUN, _SEASON = 1.0, 2.0, 3.0, 4.0

SCORE_PER_NAT = 1 / math.log(10)

_JOLT = -math.log(2e-3)
_MOST_LENIENCY = 3.5  # nats
_SHARING = math.log(3)  # the three kinds of evidence share `alert_below`
_CALM_EVENTS = 24.0  # end an episode
_SETTLING_EVENTS = 64.0  # until then, staying at the level that alerted is not calm
_LULL = 4.0  # events
_LONGEST_EPISODE = 7 * 86400.0
_ENVELOPE_EVENTS, _ENVELOPE_SECONDS = 20_000.0, 14 * 86400.0  # a record lasts the longer of these


@inline_kernel
def _run(notes: Floats) -> tuple[int, float]:
    """Return the run that an event joins, and its reading there: by the season if there is one."""
    if math.isnan(notes[at.GAP]):
        return at.LEVEL_RUN, notes[at.TAME]
    return at.SEASON_RUN, notes[at.GAP]


@inline_kernel
def _keeps_routine(row: Floats, notes: Floats) -> bool:
    return len(row) >= at.DAILY_LENGTH and not math.isnan(notes[at.TIME])


@inline_kernel
def _leniency(novelty: float, trust: float) -> float:
    """A record need not be quite so improbable on a key whose surprises count for less."""
    return min((1 - trust) * (_MOST_LENIENCY + max(novelty - RARE, 0.0)), _MOST_LENIENCY)


@kernel
def jump(row: Floats, constant: float, value: float, of_logs: bool) -> float:
    """Return what the size of a constant key's first change adds to its surprise.

    The only scale is the constant's own size. Zero has none, so a change from it is measured
    against 1, and counts for half. A grown key's change is a record, and has that leniency.
    """
    if of_logs:
        constant, value = 1.0, math.exp(min(value - constant, LARGEST_LOG))
    if constant == 0:
        size = math.log1p(abs(value))
    else:
        size = math.log1p(min(abs(value / constant - 1), 1e100) ** 2)
    return max(size, _MOST_LENIENCY if len(row) >= at.GROWN_LENGTH else 0.0)


@inline_kernel
def _weigh_history(row: Floats, notes: Floats, value: float, expected: float, side: float) -> None:
    """Replace the evidence of a grown key's value alone by the highest of the three kinds."""
    surprise, reason, history = notes[at.OWN_SURPRISE], notes[at.REASON], row[at.BURSTS :]
    if notes[at.OUT_OF_HOURS] > surprise:
        surprise, reason = notes[at.OUT_OF_HOURS], math.copysign(_SEASON, reason)
    explained = bursts.is_recovery(history, value, expected)
    if _keeps_routine(row, notes):
        explained |= routine.covers(row[at.ROUTINE :], notes[at.TIME], abs(value - expected))
    notes[at.EXPLAINED] = explained
    surprise = bursts.with_carried(history, surprise, side) + notes[at.JUMP]
    surprise *= on_side(side, value - expected) and not explained
    trust, wildness = bursts.trust(history), bursts.wildness(history)
    alone = row[N] < at.MIXED_AT or notes[at.JUMP] > 0  # no run or record can alert yet
    evidence = max(surprise * trust - _SHARING * (not alone), 0.0)

    run, sharing = _run(notes)[0], _SHARING * (1 - wildness)
    run_surprise = runs.surprise(row, run, notes[at.RUN_STANDARD], wildness) - sharing
    novelty, direction = envelope.novelty(row, run + runs.ENVELOPE, notes[at.RUN_AVERAGE])
    if min(novelty, run_surprise) > evidence and on_side(side, direction) and not notes[at.UNRULY]:
        evidence = min(novelty, run_surprise)
        reason = math.copysign(_RUN if run == at.LEVEL_RUN else _SEASON, direction)

    novelty, direction = envelope.novelty(row, at.VALUE_ENVELOPE, value)
    rarity = max(surprise + _leniency(novelty, trust) - sharing, run_surprise)
    if novelty > RARE and not explained:
        by_size = envelope.record_surprise(row, at.VALUE_ENVELOPE, at.NORMAL_STATS, value)
        rarity = max(rarity, by_size - _SHARING)
    if min(novelty, rarity) > evidence and on_side(side, direction):
        evidence, reason = min(novelty, rarity), math.copysign(_RECORD, direction)
    notes[at.EVIDENCE], notes[at.REASON] = evidence, reason


@inline_kernel
def assess(row: Floats, notes: Floats, value: float, expected: float, side: float) -> None:
    """Note the event's evidence and its reason, which is negative if the value is low."""
    surprise = notes[at.OWN_SURPRISE] + notes[at.JUMP]
    notes[at.EVIDENCE] = surprise * on_side(side, value - expected)
    notes[at.REASON] = math.copysign(_IMPROBABLE, value - expected)
    if len(row) >= at.GROWN_LENGTH:
        run, reading = _run(notes)
        notes[at.RUN_AVERAGE], notes[at.RUN_STANDARD] = runs.averages(row, run, reading)
        if not math.isnan(surprise):
            _weigh_history(row, notes, value, expected, side)


@inline_kernel
def _calm_needed(row: Floats) -> float:
    return float(min(_CALM_EVENTS, 2 + row[N] // 4))


@inline_kernel
def _in_episode(row: Floats, notes: Floats) -> bool:
    """Whether this is old news. Far stronger evidence, after a lull, is a new incident."""
    alert = row[at.ALERT :]
    if abs(row[CLOCK] - alert[at.ALERT_TIME]) > _LONGEST_EPISODE:
        return False
    lull = row[at.QUIET] < _calm_needed(row) - _LULL
    return bool(
        row[at.QUIET] > 0 and not (lull and notes[at.EVIDENCE] > 2 * alert[at.ALERT_EVIDENCE])
    )


@inline_kernel
def news(row: Floats, notes: Floats, threshold: float) -> float:
    """Return the evidence, squeezed under the threshold if the incident has been reported."""
    evidence: float = notes[at.EVIDENCE]
    return evidence * threshold / (evidence + threshold) if _in_episode(row, notes) else evidence


@inline_kernel
def follow_episode(
    row: Floats, notes: Floats, value: float, expected: float, threshold: float
) -> None:
    alert = row[at.ALERT :]
    if not notes[at.EVIDENCE] > threshold:
        jump = alert[at.ALERT_VALUE] - alert[at.ALERT_EXPECTED]
        displaced = (value - alert[at.ALERT_EXPECTED] - jump / 3) * jump > 0
        if not (displaced and row[N] - alert[at.ALERT_N] < min(_SETTLING_EVENTS, row[N] / 4)):
            row[at.QUIET] = max(row[at.QUIET] - 1, 0.0)
        return
    if not _in_episode(row, notes):
        alert[at.ALERT_N], alert[at.ALERT_TIME] = row[N], row[CLOCK]
        alert[at.ALERT_VALUE], alert[at.ALERT_EXPECTED] = value, expected
        alert[at.ALERT_EVIDENCE], alert[at.ALERT_REASON] = notes[at.EVIDENCE], notes[at.REASON]
    row[at.QUIET] = _calm_needed(row)


@inline_kernel
def watch(row: Floats, notes: Floats, value: float, expected: float) -> None:
    """Learn what a grown key has been through."""
    if not math.isnan(notes[at.EVIDENCE]):
        history, surprise = row[at.BURSTS :], max(notes[at.OWN_SURPRISE], notes[at.OUT_OF_HOURS])
        if _keeps_routine(row, notes):
            jolted = bursts.with_carried(history, surprise, 0.0) > _JOLT
            routine.learn(row[at.ROUTINE :], notes[at.TIME], abs(value - expected) * jolted)
        history[bursts.COUNT] *= at.KEEP_LONG
        unexplained = not (notes[at.EXPLAINED] or notes[at.GLITCH])
        bursts.learn(history, surprise, value - expected, expected, unexplained)

    share = 1 / _ENVELOPE_EVENTS
    if row[CLOCK]:
        share = min(share, abs(row[CLOCK] - row[at.WATCHED_AT]) / _ENVELOPE_SECONDS)
        row[at.WATCHED_AT] = row[CLOCK]
    envelope.fade(row, at.VALUE_ENVELOPE, 1 - share)
    envelope.learn(row, at.VALUE_ENVELOPE, notes[at.TAME])
    run, reading = _run(notes)
    runs.fade(row, run, at.KEEP_LONG, 1 - share)
    runs.learn(row, run, reading, notes[at.RUN_AVERAGE], notes[at.RUN_STANDARD])


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    """For a grown key."""
    row[at.BURSTS + bursts.COUNT] *= keep
    envelope.fade(row, at.VALUE_ENVELOPE, keep)
    runs.fade(row, at.LEVEL_RUN, keep, keep)
    if len(row) >= at.DAILY_LENGTH:
        runs.fade(row, at.SEASON_RUN, keep, keep)
