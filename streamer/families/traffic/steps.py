"""The kernels of the model of counts.

A run of empty windows is learned an hour at a time, and each hour's forecast depends on the last.
So `predict` takes every step on a draft of the row, and `learn` keeps the draft.
"""

import math

import numpy as np

from streamer.columns import Floats, copy
from streamer.detect.evidence import (
    RECOVERED_NOW,
    SCORE_PER_NAT,
    STILL_AWAY,
    UNSAID,
    Evidence,
    surprise_at,
)
from streamer.detect.trace import BAND
from streamer.detect.tracing import Glimpse
from streamer.detect.transitions import ACCEPTING, QUIET
from streamer.families.traffic import constants as c
from streamer.families.traffic import rate, stretches
from streamer.families.traffic.rows import (
    KNOWN,
    Call,
    Finding,
    Flat,
    Seasonal,
    SeasonalTerm,
    Totals,
)
from streamer.forecast.loop import compile_loop
from streamer.jit import inline_kernel, kernel
from streamer.maths import counts
from streamer.maths.counts import Counts
from streamer.state.layout import length_of
from streamer.time.zones import HOUR

_STATE = Flat.state
_BATCHES = 16  # a batch is this part of all windows so far, so it outgrows any cycle
_MOST_STEPS = 24 * 7 * 8  # for a run of empty windows: eight weeks of hours


@inline_kernel
def room(call: Call, i: int, row: Floats) -> int:
    if len(row) < length_of(Flat) or call.cycles.slots == 0:
        return length_of(Flat)
    grows = Flat(row).state.events >= c.SEASONAL_FROM
    return length_of(Seasonal) if grows else len(row)


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    totals = Flat(row).totals
    totals.windows, totals.events = keep * totals.windows, keep * totals.events
    totals.batched, totals.squares = keep * totals.batched, keep * totals.squares


@inline_kernel
def law_of(usual: float, variance: float) -> Counts:
    odds = usual / max(variance - usual, 1e-9 * usual)
    return Counts(usual * odds, odds, math.inf)


@inline_kernel
def predict(call: Call, i: int, row: Floats) -> Evidence:
    draft, finding, window = call.draft[: len(row)], Finding(call.finding), call.cycles.window
    copy(row, _STATE, len(row), draft, _STATE)
    call.finding[:] = 0.0
    state, seen, left = Flat(draft).state, call.counts[i], call.spans[i]
    start, is_new = state.time, state.scale == 0
    if not math.isnan(call.times[i]):
        start, state.offset = call.times[i] - (left - 1) * window, call.offsets[i]
    if is_new:
        rate.start(state, start, seen)
    if start > state.time + window / 2:  # windows were left out, which need not have been empty
        state.last_event = start
    if state.alerted and Flat(row).phase == QUIET:
        stretches.end_excursion(state)
    seasonal = len(row) == length_of(Seasonal)
    fewest = np.ceil(left / _MOST_STEPS) if seasonal else 1.0
    while left > 0:
        rest = HOUR - (start + state.offset + window / 2) % HOUR
        rest = rest if seasonal else (start - state.born) / 2  # with no seasons, steps can grow
        windows = min(max(np.ceil(rest / window), fewest), left)
        stretches.step(call, draft, start, windows, seen)
        start, left = start + windows * window, left - windows
    if seen:
        state.last_event = state.time

    usual = log_prob = p_value = math.nan
    if not is_new:
        usual = finding.usual / call.spans[i]
        log_prob, p_value = counts.score(law_of(finding.usual, finding.variance), seen)
    call.predicted[i], call.log_prob[i], call.p_value[i] = usual, log_prob, p_value
    call.score[i] = finding.evidence * SCORE_PER_NAT
    silence, usual = state.time - state.last_event, usual + finding.restored / call.spans[i]
    return Evidence(surprise_at(p_value), call.score[i], finding.side, seen, usual, silence, UNSAID)


@inline_kernel
def _add(totals: Totals, seen: float, windows: float) -> None:
    totals.windows, totals.events = totals.windows + windows, totals.events + seen
    totals.batch_windows += windows
    totals.batch_excess += seen - windows * totals.events / totals.windows
    if totals.batch_windows * _BATCHES >= totals.windows:
        totals.batched += totals.batch_windows
        totals.squares += totals.batch_excess**2
        totals.batch_windows = totals.batch_excess = 0.0


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    copy(call.draft, _STATE, len(row), row, _STATE)
    state = Flat(row).state
    _add(Flat(row).totals, call.counts[i], call.spans[i])
    if Flat(row).phase == ACCEPTING and state.side:
        state.scale *= math.exp(state.drift.mean) * (state.seen + 0.5) / (state.expected + 0.5)
        state.scale = min(max(state.scale, c.LEAST_RATE), counts.LARGEST_COUNT)
        state.drift.mean = state.recent = 0.0
        state.drift.variance = state.spread + 1 / (state.seen + 0.5)
        stretches.end_excursion(state)


@inline_kernel
def calm(call: Call, i: int, row: Floats) -> float:
    return STILL_AWAY if Flat(row).state.alerted else RECOVERED_NOW


@inline_kernel
def glimpse(call: Call, i: int, row: Floats) -> Glimpse:
    """The band is a gamma's, by Wilson and Hilferty's cube root."""
    finding, usual = Finding(call.finding), call.predicted[i]
    ninth = min(finding.variance * call.spans[i] / finding.usual**2 / 9, 1 / 3)
    lower, upper = 1 - ninth - BAND * math.sqrt(ninth), 1 - ninth + BAND * math.sqrt(ninth)
    return call.counts[i], usual, usual * max(lower, 0.0) ** 3, max(usual * upper**3, 1.0)


@inline_kernel
def backing(call: Call, i: int, row: Floats) -> tuple[float, float]:
    state = Flat(call.draft).state
    return 0.0, max(state.time - call.cycles.window - state.since, 0.0)


@inline_kernel
def foresee(call: Call, i: int, data: Floats, start: int, length: int) -> int:
    return min(length, length_of(Seasonal))


LOOP = compile_loop(
    room, fade, predict, learn, calm=calm, glimpse=glimpse, backing=backing, foresee=foresee
)


@kernel
def project(call: Call, row: Floats, means: Floats, variances: Floats) -> None:
    """Forecast the window at each of the call's times, which rise, on a row that may be spoiled."""
    state, at, bias = Flat(row).state, SeasonalTerm(call.term), 0.0
    for i in range(len(means)):
        start = state.time if math.isnan(call.times[i]) else call.times[i]
        state.offset = state.offset if math.isnan(call.times[i]) else call.offsets[i]
        plain, dispersion = stretches.forecast(call, row, start, 1.0)
        bias = min(bias * (state.novelty != KNOWN) + at.bias, c.MOST_BIAS)
        means[i] = plain * math.exp(state.drift.mean)
        error = state.drift.variance + at.error + bias**2 + c.LEAST_ERROR
        variances[i] = means[i] * (dispersion + error * means[i])
