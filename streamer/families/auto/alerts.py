"""Turn surprises into a score, and scores into one alert for each incident.

Real streams surprise any model more often than it expects, so improbable is not enough. The score,
in nats, is the highest of three:

    improbable  the surprise of this value and the last few, less on a key that often surprises
    record      how far the value is outside the key's range, as far as it is also improbable
    run         the same for a short average of the gaps between the values and the usual ones
"""

import math

from streamer.columns import Floats
from streamer.families import gaussian
from streamer.families.auto import envelope
from streamer.families.auto import layout as at
from streamer.families.gaussian import REFERENCE
from streamer.families.numeric import on_side
from streamer.families.rows import CLOCK, N
from streamer.jit import inline_kernel, kernel

REASONS = (
    ("improbable", "the value was improbably {} for this key"),
    ("record", "the value was a record {}, well outside this key's range"),
    ("run", "a run of values was {}, further from the usual than this key has been"),
)
_IMPROBABLE, _RECORD, _RUN = 1.0, 2.0, 3.0

_RARE = -math.log(1e-4)

# A CUSUM carries surprise over to the next event. A steady key's surprises average 1.
_DRIFT, _MOST_CARRIED, _CARRIED_SHARE = 2.0, 10.0, 0.7

_MARGIN = 0.08  # widths outside an envelope that are worth _RARE
_NATS_PER_WIDTH = 20.0  # about what a Normal's tail would give
_MOST_LENIENCY = 3.0  # nats that a record is spared, on a key whose surprises are discounted
_RUN_EVENTS = 32.0
_MOST_DEVIATIONS = 3.0  # that one value can add to a run

_CALM_EVENTS = 24.0  # end an episode
_LONGEST_EPISODE = 7 * 86400.0
_ENVELOPE_EVENTS, _ENVELOPE_SECONDS = 20_000.0, 14 * 86400.0  # a record lasts the longer of these


@inline_kernel
def _novelty(excess: float) -> float:
    return _RARE + _NATS_PER_WIDTH * (abs(excess) - 0.5 - _MARGIN)


@inline_kernel
def _runs(row: Floats, gap: float) -> tuple[float, float]:
    """Return RUN and STANDARD_RUN as this gap leaves them."""
    centre, scale, dof = gaussian.predictive(row, at.GAP_STATS, REFERENCE)
    deviations = (gap - centre) / scale if scale > 0 and dof > at.GROWN_AT else 0.0
    deviations = min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    run, standard = row[at.RUN], row[at.STANDARD_RUN]
    return run + (gap - run) / _RUN_EVENTS, standard + (deviations - standard) / _RUN_EVENTS


@kernel
def assess(
    row: Floats, notes: Floats, value: float, expected: float, p_value: float, side: float
) -> None:
    """Note the event's evidence and its reason, which is negative if the value is low."""
    wanted = on_side(side, value - expected)
    surprise = notes[at.OWN_SURPRISE] = abs(math.log(max(p_value, 1e-300))) if wanted else 0.0
    evidence, reason = surprise, math.copysign(_IMPROBABLE, value - expected)
    if math.isnan(p_value):
        notes[at.OWN_SURPRISE], evidence = 0.0, math.nan
    elif len(row) >= at.GROWN_LENGTH:
        surprise += _CARRIED_SHARE * row[at.CARRIED] * wanted
        trust = 1 / (1 + (row[at.BURSTS] / 2) ** 2)
        evidence = surprise * trust

        run, standard = _runs(row, notes[at.TAME] - notes[at.USUAL])
        run_surprise = standard * standard * (_RUN_EVENTS - 0.5)
        place = envelope.place(row, at.VALUE_ENVELOPE, value)
        record = min(_novelty(place), max(surprise + _MOST_LENIENCY * (1 - trust), run_surprise))
        if record > evidence and on_side(side, place):
            evidence, reason = record, math.copysign(_RECORD, place)
        place = envelope.place(row, at.RUN_ENVELOPE, run)
        record = min(_novelty(place), run_surprise)
        if record > evidence and on_side(side, place):
            evidence, reason = record, math.copysign(_RUN, place)
    notes[at.EVIDENCE], notes[at.REASON] = evidence, reason


@inline_kernel
def _in_episode(row: Floats) -> bool:
    age = abs(row[CLOCK] - row[at.ALERT + at.ALERT_TIME])
    return bool(row[at.QUIET] > 0 and age < _LONGEST_EPISODE)


@inline_kernel
def score(row: Floats, evidence: float, threshold: float) -> float:
    """Within an episode the news is out, so the score stays under the threshold."""
    return evidence * threshold / (evidence + threshold) if _in_episode(row) else evidence


@kernel
def follow_episode(
    row: Floats, notes: Floats, value: float, expected: float, threshold: float
) -> None:
    if not notes[at.EVIDENCE] > threshold:
        row[at.QUIET] = max(row[at.QUIET] - 1, 0.0)
        return
    if not _in_episode(row):
        alert = row[at.ALERT :]
        alert[at.ALERT_N], alert[at.ALERT_TIME] = row[N], row[CLOCK]
        alert[at.ALERT_VALUE], alert[at.ALERT_EXPECTED] = value, expected
        alert[at.ALERT_SCORE], alert[at.ALERT_REASON] = notes[at.EVIDENCE], notes[at.REASON]
    row[at.QUIET] = min(_CALM_EVENTS, 2 + row[N] // 4)


@kernel
def watch(row: Floats, notes: Floats) -> None:
    """Learn what a grown key has been through."""
    surprise, tame = notes[at.OWN_SURPRISE], notes[at.TAME]
    row[at.BURSTS] *= at.KEEP_LONG
    row[at.BURST] = max(row[at.BURST] - 1, 0.0)
    if surprise + _CARRIED_SHARE * row[at.CARRIED] > _RARE:
        row[at.BURSTS] += row[at.BURST] == 0
        row[at.BURST] = _CALM_EVENTS
    row[at.CARRIED] = min(max(row[at.CARRIED] + surprise - _DRIFT, 0.0), _MOST_CARRIED)

    share = 1 / _ENVELOPE_EVENTS
    if row[CLOCK]:
        share = min(share, abs(row[CLOCK] - row[at.WATCHED_AT]) / _ENVELOPE_SECONDS)
        row[at.WATCHED_AT] = row[CLOCK]
    envelope.fade(row, at.VALUE_ENVELOPE, 1 - share)
    envelope.learn(row, at.VALUE_ENVELOPE, tame)
    gap = tame - notes[at.USUAL]
    if not math.isnan(gap):
        row[at.RUN], row[at.STANDARD_RUN] = _runs(row, gap)
        envelope.fade(row, at.RUN_ENVELOPE, 1 - share)
        envelope.learn(row, at.RUN_ENVELOPE, row[at.RUN])
        gaussian.fade(row, at.GAP_STATS, at.KEEP_LONG)
        gaussian.learn(row, at.GAP_STATS, gap)


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    """For a grown key."""
    row[at.BURSTS] *= keep
    envelope.fade(row, at.VALUE_ENVELOPE, keep)
    envelope.fade(row, at.RUN_ENVELOPE, keep)
    gaussian.fade(row, at.GAP_STATS, keep)
