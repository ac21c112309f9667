"""The loops of `beta`."""

import math
from functools import partial
from typing import NamedTuple

from streamer.columns import Floats
from streamer.detect.evidence import Evidence
from streamer.detect.tracing import Glimpse
from streamer.families.rates import changes, dispersion, shifts
from streamer.families.rates import row as rates
from streamer.families.rates.changes import Cusums
from streamer.families.rates.row import CountRow, RateRow
from streamer.forecast.loop import compile_loop
from streamer.jit import inline_kernel
from streamer.maths.counts import Counts
from streamer.state.layout import length_of


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    alpha: float
    beta: float
    pool: Floats  # empty unless the prior is pooled
    paired: bool  # whether a success comes in the same event as its trial
    successes: Floats
    trials: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    own_p_value: Floats  # one number: the event's, before it was recalibrated
    test: Cusums


@inline_kernel
def _posterior(call: Call, row: Floats) -> tuple[float, float]:
    total = RateRow(row).total
    return call.alpha + total.count, call.beta + max(total.exposure - total.count, 0.0)


@inline_kernel
def _start_test(call: Call, row: Floats) -> None:
    """Take the prior as a new key's past, so that it need not be long-lived to show a change."""
    key = RateRow(row)
    if key.n == 0:
        key.current.count = max(call.alpha - 1, 0.0)
        key.current.exposure = key.current.count + max(call.beta - 1, 0.0)


@inline_kernel
def room_for_trial(call: Call, i: int, row: Floats) -> int:
    if len(call.pool) or not call.paired:
        return length_of(RateRow)
    return changes.length_for_trial(call.test, row)


@inline_kernel
def room_for_count(call: Call, i: int, row: Floats) -> int:
    return length_of(CountRow)


@inline_kernel
def predict_trial(call: Call, i: int, row: Floats) -> Evidence:
    alpha, beta = _posterior(call, row)
    share, success = 1 / (alpha + beta), call.successes[i]
    call.predicted[i] = alpha / (alpha + beta)
    log_prob = p_value = math.nan  # for a trial whose outcome is another event
    if call.paired:
        seen, other = (alpha, beta) if success else (beta, alpha)
        log_prob, p_value = math.log(seen * share), seen * share if seen < other else 1.0
    call.log_prob[i], call.p_value[i] = log_prob, p_value
    changes.weigh_trial(call.test, i, row, success, call.trials[i])
    return changes.evidence(call.test, i, row, success, call.trials[i], p_value)


@inline_kernel
def learn_trial(call: Call, i: int, row: Floats) -> None:
    _start_test(call, row)
    changes.learn_trial(call.test, row, call.successes[i], call.trials[i])
    rates.report(call.pool, row)


@inline_kernel
def predict_count(call: Call, i: int, row: Floats) -> Evidence:
    successes, trials = call.successes[i], call.trials[i]
    if trials == 1:
        return predict_trial(call, i, row)
    changes.weigh(call.test, i, row, successes, trials)
    alpha, beta = _posterior(call, row)
    log_prob, p_value = 0.0, 1.0
    if trials > 0:
        law = Counts(alpha, beta, trials)
        log_prob, p_value, call.own_p_value[0] = dispersion.score(row, law, successes)
    call.predicted[i], call.log_prob[i], call.p_value[i] = alpha / (alpha + beta), log_prob, p_value
    return changes.evidence(call.test, i, row, successes, trials, p_value)


@inline_kernel
def learn_count(call: Call, i: int, row: Floats) -> None:
    if call.trials[i] == 1:
        learn_trial(call, i, row)
    else:
        _start_test(call, row)
        if call.trials[i] > 0:
            alpha, beta = _posterior(call, row)
            law = Counts(alpha, beta, call.trials[i])
            dispersion.learn(row, law, call.successes[i], call.own_p_value[0])
        changes.learn(call.test, row, call.successes[i], call.trials[i], call.p_value[i])
        rates.report(call.pool, row)


@inline_kernel
def glimpse(call: Call, i: int, row: Floats) -> Glimpse:
    return shifts.seen(row, call.successes[i], call.trials[i], True)


@inline_kernel
def backing(call: Call, i: int, row: Floats) -> tuple[float, float]:
    return shifts.support(row, call.successes[i], call.trials[i], True)


_loop = partial(compile_loop, calm=shifts.calm, glimpse=glimpse, backing=backing)
TRIAL_LOOP = _loop(room_for_trial, rates.fade, predict_trial, learn_trial)
COUNT_LOOP = _loop(room_for_count, rates.fade, predict_count, learn_count)
