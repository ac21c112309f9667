"""The four steps of the family's loop, which put members, calibration and alerts together."""

import math

from streamer.columns import Floats
from streamer.detect.evidence import RECOVERED_NOW, SMALLEST_P_VALUE, STILL_AWAY, Evidence
from streamer.families.auto import (
    alerts,
    averaging,
    bursts,
    calibration,
    envelope,
    learning,
    members,
    mixture,
)
from streamer.families.auto import layout as at
from streamer.families.auto.layout import CENTRE, LOG_DENSITY, PLAN, SCALE, TAIL, WEIGHT, Call
from streamer.forecast import pooling
from streamer.forecast.loop import compile_loop
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian
from streamer.state.rows import CLOCK, SURPRISE, N

_GLITCH_BELOW = 1e-6
_PARDON_EVERY = 10_000  # events; a second wild value within them is part of the stream
_UNSETTLED = 2.5  # after surprises of this size, an event is no fair sample of the tails
_VOTE_AT = 4  # the event at which a key votes


@inline_kernel
def room(call: Call, i: int, row: Floats) -> int:
    if row[N] < at.MIXED_AT:
        return at.YOUNG_LENGTH if row[N] < at.GROWN_AT else at.GROWN_LENGTH
    if math.isnan(call.times[i]) or not (call.daily or call.weekly):
        return at.MIXED_LENGTH
    weekly = call.weekly and (row[N] >= at.WEEKLY_AT or not call.daily)
    return at.WEEKLY_LENGTH if weekly else at.DAILY_LENGTH


@kernel
def fade(row: Floats, keep: float) -> None:
    learning.fade(row, keep)
    if len(row) >= at.GROWN_LENGTH:
        alerts.fade(row, keep)
        calibration.fade(row[at.CALIBRATION :], keep)
    if len(row) >= at.MIXED_LENGTH:
        mixture.fade(row[at.MIXTURE_STATE : at.MIXED_LENGTH], keep)


@inline_kernel
def _season_times(call: Call) -> tuple[float, float]:
    time = call.notes[at.TIME]
    return time if call.daily else math.nan, time if call.weekly else math.nan


@inline_kernel
def _is_glitch(row: Floats, p_value: float, log_prob: float) -> bool:
    """Whether this is a lone wild value, or a constant key's first other one."""
    wild = p_value < (1 / at.GROWN_AT if math.isnan(log_prob) else _GLITCH_BELOW)
    return bool(wild and row[N] >= row[at.NEXT_PARDON])


@inline_kernel
def _forecast_mixture(call: Call, row: Floats) -> float:
    """Fill in the mixture's centre, odds and log density. Return that on its own scale."""
    forecasts, notes = call.forecasts, call.notes
    forecasts[WEIGHT + at.MIXTURE] = forecasts[TAIL + at.MIXTURE] = 0.0
    forecasts[LOG_DENSITY + at.MIXTURE] = -math.inf
    if len(row) < at.MIXED_LENGTH:
        return math.nan
    state, x = row[at.MIXTURE_STATE : at.MIXED_LENGTH], notes[at.MODELLED : at.MODELLED + 1]
    level = mixture.log_density(state, x, call.scratch)
    if mixture.is_warm(state) and forecasts[SCALE + at.NORMAL] > 0 and mixture.has_density(state):
        forecasts[CENTRE + at.MIXTURE] = mixture.centre(state, call.scratch, 0)
        forecasts[WEIGHT + at.MIXTURE] = math.exp(row[at.CREDITS + at.MIXTURE])
        if not math.isnan(level):
            forecasts[LOG_DENSITY + at.MIXTURE] = level - x[0] * row[at.IN_LOGS]
    return level


@inline_kernel
def _centre_and_p_value(
    call: Call, row: Floats, value: float, mixture_level: float
) -> tuple[float, float]:
    forecasts, notes = call.forecasts, call.notes
    state, x = row[at.MIXTURE_STATE : at.MIXED_LENGTH], notes[at.MODELLED : at.MODELLED + 1]
    mixed = averaging.matters(forecasts, at.MIXTURE) and not math.isnan(mixture_level)
    if mixed:
        forecasts[TAIL + at.MIXTURE] = mixture.p_value(state, x, mixture_level, call.scratch)
    centre, p_value = averaging.centre_and_tail(forecasts, value, notes[at.LOG_VALUE])
    notes[at.RAW_P_VALUE] = p_value
    if len(row) >= at.GROWN_LENGTH:
        counts = row[at.CALIBRATION :]
        p_value = calibration.correct(counts, p_value, members.is_coarse(row, forecasts))
        if mixed and calibration.is_past_the_data(counts, p_value):
            doubt = forecasts[WEIGHT + at.MIXTURE] * mixture.tail_doubt(state, call.scratch)
            p_value = calibration.extrapolate(counts, p_value, doubt)
    return centre, p_value


@inline_kernel
def predict(call: Call, i: int, row: Floats) -> Evidence:
    value, forecasts, notes = call.values[i], call.forecasts, call.notes
    grown = len(row) >= at.GROWN_LENGTH
    log_value = notes[at.LOG_VALUE] = math.log(value) if value > 0 and call.may_log else math.nan
    notes[at.MODELLED] = log_value if grown and row[at.IN_LOGS] else value
    notes[at.TIME] = row[CLOCK] if math.isnan(call.times[i]) and row[CLOCK] else call.times[i]
    daily_time, weekly_time = _season_times(call)
    members.forecast(row, call.prior, call.log_prior, daily_time, weekly_time, forecasts)
    if grown:
        members.forecast_heavy(row, forecasts)
    mixture_level = _forecast_mixture(call, row)

    log_prob = averaging.weigh(forecasts, call.shared, value, log_value)
    notes[at.JUMP] = 0.0
    if math.isnan(log_prob):
        centre, _, p_value = gaussian.score(row, at.NORMAL_STATS, call.prior, value)
        notes[at.RAW_P_VALUE] = p_value
        if p_value < 1:
            notes[at.JUMP] = alerts.jump(row, centre, value, not call.may_log)
    else:
        centre, p_value = _centre_and_p_value(call, row, value, mixture_level)

    least = SMALLEST_P_VALUE if p_value < SMALLEST_P_VALUE else p_value  # NaN stays
    notes[at.OWN_SURPRISE] = abs(math.log(least))
    if grown:
        glitch = notes[at.GLITCH] = _is_glitch(row, notes[at.RAW_P_VALUE], log_prob)
        notes[at.TAME] = envelope.tame(row, at.VALUE_ENVELOPE, value, centre if glitch else value)
        notes[at.OUT_OF_HOURS] = 0.0
        if averaging.matters(forecasts, at.MIXTURE):
            notes[at.OUT_OF_HOURS] = members.out_of_hours(row, forecasts, notes[at.MODELLED])
        notes[at.GAP], notes[at.UNRULY] = members.seasonal_gap(row, forecasts, notes[at.TAME])
    alerts.assess(row, notes, value, centre, call.side)
    news = alerts.news(row, notes, call.threshold)
    call.predicted[i], call.log_prob[i], call.p_value[i] = centre, log_prob, p_value
    score = call.score[i] = news * alerts.SCORE_PER_NAT
    direction = math.copysign(1.0, notes[at.REASON])
    return Evidence(notes[at.OWN_SURPRISE], score, direction, value, centre, 0.0, 1.0)


@inline_kernel
def calm(call: Call, i: int, row: Floats) -> float:
    return STILL_AWAY if row[at.QUIET] else RECOVERED_NOW


@kernel
def _pool(shared: Floats, row: Floats, forecasts: Floats) -> None:
    for member in range(at.YOUNG_MEMBERS):
        stats = row[at.NORMAL_STATS + member * gaussian.LENGTH :]
        weight, mean, scatter = (
            stats[gaussian.WEIGHT],
            stats[gaussian.MEAN],
            stats[gaussian.SCATTER],
        )
        if weight > 1:
            pool = shared[member * at.LOG_POOL :]
            pooling.report(pool, row, at.TICKETS + member, weight, mean, scatter)
    if row[N] == _VOTE_AT:
        averaging.vote(shared, forecasts)


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    value, forecasts, notes = call.values[i], call.forecasts, call.notes
    log_value, raw_p_value, log_prob = notes[at.LOG_VALUE], notes[at.RAW_P_VALUE], call.log_prob[i]
    grown = len(row) >= at.GROWN_LENGTH
    alerts.follow_episode(row, notes, value, call.predicted[i], call.threshold)
    if grown:
        alerts.watch(row, notes, value, call.predicted[i])
        if notes[at.GLITCH]:
            row[at.NEXT_PARDON] = row[N] + _PARDON_EVERY
            return

    learning.learn_long_run(row, forecasts, value, log_value, call.p_value[i] > _GLITCH_BELOW)
    if not math.isnan(log_prob):
        averaging.reward(row, forecasts, log_prob, row[SURPRISE] < _UNSETTLED)
    if len(call.shared):
        _pool(call.shared, row, forecasts)
    if not grown:
        return

    if row[SURPRISE] < _UNSETTLED and not math.isnan(log_prob):
        calibration.fade(row[at.CALIBRATION :], at.KEEP_LONG)
        calibration.learn(row[at.CALIBRATION :], raw_p_value)
    if learning.change_scale(row, log_value):
        return
    if row[N] == 2 * at.GROWN_AT:
        learning.mend_youth(row)
    learning.learn_short_run(row, forecasts, log_value if row[at.IN_LOGS] else value)
    # An incident that became a mode of the mixture would make the next one look ordinary.
    if len(row) >= at.MIXED_LENGTH and not row[at.BURSTS + bursts.HOLD]:
        state, x = row[at.MIXTURE_STATE : at.MIXED_LENGTH], notes[at.MODELLED : at.MODELLED + 1]
        mixture.learn(PLAN, state, x, call.scratch)
        mixture.fade(state, at.KEEP_LONG)
    if len(row) >= at.DAILY_LENGTH:
        daily_time, weekly_time = _season_times(call)
        tame = math.log(notes[at.TAME]) if row[at.IN_LOGS] else notes[at.TAME]
        learning.learn_seasons(row, forecasts, daily_time, weekly_time, tame)


LOOP = compile_loop(room, fade, predict, learn, calm=calm, hot_floats=at.MIXED_LENGTH)
