"""The loops of `beta`. Its row is that of rates.py."""

import math
from typing import NamedTuple

from streamer.columns import Floats
from streamer.families.rates import changes
from streamer.families.rates import row as rates
from streamer.families.rates.changes import Watch
from streamer.families.rates.row import COUNT, CURRENT, EXPOSURE
from streamer.forecast.loop import compile_loop
from streamer.jit import inline_kernel
from streamer.maths import counts
from streamer.state.rows import N


class Call(NamedTuple):
    alpha: float
    beta: float
    pool: Floats  # empty unless the prior is pooled
    paired: bool  # whether a success comes in the same event as its trial
    successes: Floats
    trials: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    watch: Watch


@inline_kernel
def _posterior(call: Call, row: Floats) -> tuple[float, float]:
    return call.alpha + row[COUNT], call.beta + max(row[EXPOSURE] - row[COUNT], 0.0)


@inline_kernel
def _start_watch(call: Call, row: Floats) -> None:
    """Take the prior as a new key's past, so that it need not be long-lived to show a change."""
    if row[N] == 0:
        row[CURRENT] = max(call.alpha - 1, 0.0)
        row[CURRENT + 1] = row[CURRENT] + max(call.beta - 1, 0.0)


@inline_kernel
def room_for_trial(call: Call, i: int, row: Floats) -> int:
    return rates.LENGTH if len(call.pool) else changes.length_for_trial(call.watch, row)


@inline_kernel
def room_for_count(call: Call, i: int, row: Floats) -> int:
    return rates.LENGTH


@inline_kernel
def predict_trial(call: Call, i: int, row: Floats) -> float:
    alpha, beta = _posterior(call, row)
    share, success = 1 / (alpha + beta), call.successes[i]
    call.predicted[i] = alpha / (alpha + beta)
    log_prob = p_value = math.nan  # for a trial whose outcome is another event
    if call.paired:
        seen, other = (alpha, beta) if success else (beta, alpha)
        log_prob, p_value = math.log(seen * share), seen * share if seen < other else 1.0
    call.log_prob[i], call.p_value[i] = log_prob, p_value
    changes.weigh_trial(call.watch, i, row, success, call.trials[i])
    return p_value


@inline_kernel
def learn_trial(call: Call, i: int, row: Floats) -> None:
    _start_watch(call, row)
    changes.learn_trial(call.watch, row, call.successes[i], call.trials[i])
    rates.report(call.pool, row)


@inline_kernel
def predict_count(call: Call, i: int, row: Floats) -> float:
    successes, trials = call.successes[i], call.trials[i]
    if trials == 1:
        return predict_trial(call, i, row)
    alpha, beta = _posterior(call, row)
    log_prob, p_value = 0.0, 1.0
    if trials > 0:
        log_prob, p_value = counts.score(counts.Counts(alpha, beta, trials), successes)
    call.predicted[i], call.log_prob[i], call.p_value[i] = alpha / (alpha + beta), log_prob, p_value
    changes.weigh(call.watch, i, row, successes, trials)
    return p_value


@inline_kernel
def learn_count(call: Call, i: int, row: Floats) -> None:
    if call.trials[i] == 1:
        learn_trial(call, i, row)
    else:
        _start_watch(call, row)
        changes.learn(call.watch, row, call.successes[i], call.trials[i])
        rates.report(call.pool, row)


TRIAL_LOOP = compile_loop(room_for_trial, rates.fade, predict_trial, learn_trial)
COUNT_LOOP = compile_loop(room_for_count, rates.fade, predict_count, learn_count)
