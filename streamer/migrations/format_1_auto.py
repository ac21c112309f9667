"""Format 1's rows of `auto`, whose models were not today's.

A key's statistics and last alert are copied. The rest is handed over by teaching: the old models
make up a past with the shape, seasons and autocorrelation that they knew, and today's learn it.
"""

import math
from typing import Any

import numpy as np
from msgspec import structs

from streamer.columns import Floats
from streamer.detect.evidence import SCORE_PER_NAT
from streamer.detect.transitions import ALERTING, QUIET, Episode
from streamer.families.auto import constants, detectors, records
from streamer.families.auto.conjugates import DROPPED, LOG_NORMAL, Young
from streamer.families.auto.rows import Grown, Seasonal, is_grown
from streamer.families.auto.seasons import MEAN
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.maths.transform import from_model
from streamer.state.layout import length_of
from streamer.state.rows import Arena, Header
from streamer.state.sections import EPISODE, section_of, with_sections

_VALUES, _LOGS, _QUIET, _ALERT, _CREDITS, _RANGE, _IN_LOGS = 5, 11, 19, 20, 26, 58, 78
_CLIPPED, _RECENT_STATS, _STEP_LINE, _MIXTURE_STATE, _SEASON_STEP_LINE = 44, 79, 85, 91, 463
_COMPONENTS, _COMPONENT_LENGTH = _MIXTURE_STATE + 97, 9
_NORMAL, _LOG_NORMAL, _RECENT, _STEP, _SEASON_STEP, _DAY, _WEEK, _HEAVY, _MIXTURE = range(9)
_SEASONS = {_DAY: (469, 24, 3600.0), _WEEK: (641, 84, 7200.0)}  # offset, slots, a slot's seconds
_REASONS = 0, records.VALUE, records.LONG_VALUE, records.MEDIUM_GAP  # from detectors.CHART, but one

_MOST_EVENTS, _LONGEST_PAST = 6000, 28 * 86400.0
_WARM = 64  # events, before which the mixture made no forecast
_TRUST = 200.0  # real events that a made-up past is worth: real tails are heavier


def upgrade(family: Family[Any], old: Floats) -> Floats:
    """The header is upgraded already. The row ends with an episode if the key has ever alerted."""
    row = np.zeros(length_of(Young))
    if len(old) > _MIXTURE_STATE and old[_VALUES + 4] > 0 and old[_RECENT_STATS] > 1:
        row = _taught(family, old)
    row[:_QUIET] = old[:_QUIET]
    key = Young(row)
    if not is_grown(row):
        credits = old[_CREDITS : _CREDITS + 2]
        key.credits = np.maximum(credits - credits.max() + constants.LEAD - constants.CLIP, DROPPED)
    if _lacks_logs(old):
        key.credits[LOG_NORMAL] = DROPPED
    if len(old) > _RANGE:
        excess, squares = old[_CLIPPED : _CLIPPED + 2]  # what clipping took from the statistics
        shift = excess / (key.values.weight or math.inf)
        key.values.mean += shift
        key.values.scatter += max(squares - shift * excess, 0.0)
        key.was_negative = int(old[_RANGE + 1] < 0 and not family.policy.logged)
    if is_grown(row):
        row[Grown.totals : Grown.batches] = row[_VALUES:_LOGS]

    n, time, value, expected, evidence, reason = old[_ALERT:_CREDITS]
    if not evidence:
        return row
    row = with_sections(row, {EPISODE: np.zeros(length_of(Episode))})
    episode, Young(row).phase = (
        Episode(section_of(row, EPISODE)),
        ALERTING if old[_QUIET] else QUIET,
    )
    value, expected = from_model(family.settings.transform, np.array([value, expected]))
    for it in (episode, episode.alert):
        it.n, it.value, it.usual, it.direction = n, value, expected, np.sign(reason)
        it.score = evidence * SCORE_PER_NAT
    episode.start = episode.alert.time = time
    episode.usual_then = expected
    episode.least = episode.reported = abs(value - expected)
    if (code := int(abs(reason)) - 1) > 0:
        episode.alert.reason = detectors.CHART + _REASONS[code]
    return row


def _learned(family: Family[Any], times: Floats, values: Floats) -> Floats:
    quiet = {"half_life": None, "expire_after": None, "prior": None, "alert_below": 1e-300}
    pupil = type(family)(structs.replace(family.settings, **quiet))
    arena, slots = Arena(np.zeros(0)), np.zeros(len(times), np.int64)
    arena.reserve_slots(1)
    numbers = from_model(family.settings.transform, values)[:, None]
    pupil.feed(arena, slots, Observations(numbers, (), times), True)
    row = arena.read(slots[:1]).data
    return row[: len(row) - int(Header(row).tail)]


def _taught(family: Family[Any], old: Floats) -> Floats:
    times, values = _past(old, 1.0)
    row = _learned(family, times, values)
    if len(row) == length_of(Seasonal):  # a past with the opposite noise cancels it in the seasons
        youth = int(constants.YOUTH) + 1  # it must choose the same scale
        mirror = _learned(family, times, np.append(values[:youth], _past(old, -1.0)[1][youth:]))
        ours, theirs = Seasonal(row), Seasonal(mirror)
        ours.usual.level = (ours.usual.level + theirs.usual.level) / 2
        ours.seasons.base = (ours.seasons.base + theirs.seasons.base) / 2
        ours.seasons.slots[:, MEAN] = (ours.seasons.slots + theirs.seasons.slots)[:, MEAN] / 2
    if is_grown(row):
        key, past = Grown(row), Grown(row).tests.records
        past.weight = key.usual.weight = _TRUST
        row[Grown.away : Grown.usual] = 0.0  # a made-up episode, and made-up batch means
        for tails in (key.tests.errors, key.tests.values, key.tests.misses):
            tails.weight = min(old[0], _TRUST)
        past.lowest[records.VALUE] = past.low_edge[records.VALUE] = old[_RANGE + 1]
        past.highest[records.VALUE] = past.high_edge[records.VALUE] = old[_RANGE + 2]
    return row


def _credits(old: Floats) -> Floats:
    """A member that made no forecasts kept a credit of 0, which is also the best member's."""
    credits = old[_CREDITS : _CREDITS + _MIXTURE + 1].copy()
    if _lacks_logs(old):
        credits[_LOG_NORMAL] = -math.inf
    for member in _SEASONS:
        if not _since(old, member):
            credits[member] = -math.inf
    if max(credits[_DAY], credits[_WEEK]) == -math.inf:
        credits[_SEASON_STEP] = -math.inf
    if old[_MIXTURE_STATE + 1] < _WARM:
        credits[_MIXTURE] = -math.inf
    return credits


def _lacks_logs(old: Floats) -> bool:
    """Whether most of its values had no log to learn, so that the log-normal member was idle."""
    return bool(old[_LOGS] < old[_VALUES] / 2)


def _since(old: Floats, season: int) -> float:
    """Return when a season's learning began, or 0 if it has not."""
    start = _SEASONS[season][0]
    return float(old[start + 3]) if len(old) > start else 0.0


def _past(old: Floats, sign: float) -> tuple[Floats, Floats]:
    """Return times and values that end with the key's last event."""
    random, credits = np.random.default_rng(0), _credits(old)
    count, clock = int(min(4 * old[0], _MOST_EVENTS)), Header(old).clock
    since = _since(old, _DAY) or _since(old, _WEEK)
    times = np.full(count, math.nan)
    if 0 < since < clock:
        interval = (clock - since) / max(old[0] - constants.YOUTH - 1, 1)
        interval = max(interval, min(clock - since, _LONGEST_PAST) / count)
        times = clock - interval * np.arange(count)[::-1]

    heavy = credits[_HEAVY] > credits.max() - 1
    noise = random.standard_t(4, count) * 0.75 if heavy else random.normal(size=count)
    logs = bool(old[_IN_LOGS])
    last = old[_RECENT_STATS + 3]
    weight, mean, scatter = old[_LOGS if logs else _VALUES :][:3]
    centres, spreads = np.full(count, mean), np.full(count, math.sqrt(scatter / max(weight, 1)))
    line, timeless = old[_STEP_LINE:][:6], credits[:_RECENT].max()
    for member, cycle in _SEASONS.items():
        if credits[member] > timeless and 0 < since < clock:
            line, timeless = old[_SEASON_STEP_LINE:][:6], credits[member]
            _follow_season(old[cycle[0] :], *cycle[1:], times, centres, spreads)

    # An autoregression is the same backwards, so it can start from the last value.
    weight, _, _, xx, xy, yy = line
    slope = float(np.clip(xy / xx, -0.99, 0.99)) if xx > 0 else 0.0
    spreads *= math.sqrt(1 - slope**2)
    if weight > constants.SHORT and abs(slope) > 0.5:
        typical = math.sqrt(max(yy - slope * xy, 0.0) / weight)
        spreads *= typical / max(math.sqrt(np.mean(spreads**2)), 1e-300)
    gaps = [last - centres[-1]]
    for shock in (sign * noise * spreads)[-2::-1].tolist():
        gaps.append(slope * gaps[-1] + shock)
    values = centres + gaps[::-1]

    parts = int(old[_MIXTURE_STATE + 2])
    if credits.argmax() == _MIXTURE:  # its shape, in that order
        table = old[_COMPONENTS:][: parts * _COMPONENT_LENGTH].reshape(parts, -1)
        chosen = table[random.choice(parts, count, p=table[:, 0] / table[:, 0].sum())]
        values[values.argsort()] = np.sort(random.normal(chosen[:, 1], np.sqrt(chosen[:, 2])))
    values = np.exp(np.minimum(values, 230.0)) if logs else values
    end, step, tied = old[_VALUES + 3 : _VALUES + 6]
    values = np.clip(values, *old[_RANGE + 1 : _RANGE + 3])
    values = end + step * np.round((values - end) / step) if tied else values
    return times, np.append(values[:-1], end)


def _follow_season(
    state: Floats, slots: int, seconds: float, times: Floats, centres: Floats, spreads: Floats
) -> None:
    """Each slot held a line in the time within it, and the whole season a squared error."""
    whole, phase = np.divmod(times / seconds, 1)
    lines = state[4 : 4 + 7 * slots].reshape(slots, 7)[whole.astype(np.int64) % slots]
    weight, mean_phase, mean, xx, xy, yy, _ = lines.T
    slope, known = xy / (xx + 0.1), weight > 0
    variance = (np.maximum(yy - slope * xy, 0) + 2 * state[2]) / (np.maximum(weight - 2, 0) + 2)
    centres[known] = (mean + slope * (phase - mean_phase))[known]
    spreads[known] = np.sqrt(variance[known])
