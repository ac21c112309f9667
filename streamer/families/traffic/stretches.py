"""One window of counts, or several empty ones: its forecast, its evidence, and what it teaches.

An excursion begins when a run is improbable for the key's usual self, which then stands still. It
is an episode too, unless it is a routine.
"""

import math

from streamer.columns import Floats
from streamer.families.traffic import constants as c
from streamer.families.traffic import rate, runs, seasons
from streamer.families.traffic.rows import (
    KNOWN,
    NEW_HOUR,
    Call,
    Finding,
    Flat,
    Run,
    Seasonal,
    SeasonalTerm,
    State,
    Stretch,
)
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import length_of
from streamer.time.zones import DAY, HOUR


@kernel
def forecast(call: Call, row: Floats, start: float, windows: float) -> tuple[float, float]:
    """Move a row on to some windows. Return the count with no drift, and its dispersion."""
    state, at, cycles = Flat(row).state, SeasonalTerm(call.term), call.cycles
    end = start + windows * cycles.window
    seconds = max(end - state.time, cycles.window)
    call.term[:] = 0.0
    if len(row) == length_of(Seasonal):
        seasons.read(Seasonal(row), cycles, (start + end) / 2 + state.offset, seconds, at)
    elif state.novelty and end - state.born > DAY:
        fall = 0.0 if state.events < c.SEASONAL_FROM else state.drift.mean
        state.scale, state.novelty = state.scale * math.exp(fall), KNOWN
        state.drift.variance = min(state.drift.variance, state.spread)
        rate.reset_drift(state, -state.drift.mean)
    if state.events < c.SEASONAL_FROM:
        at.error = 1 / max(state.events, 0.5)
    if state.novelty != KNOWN:
        at.jumps[1] = c.ANY_JUMP
    if state.novelty == NEW_HOUR:
        at.bias += c.FIRST_DAY_SLOPE * seconds / HOUR
        brief = start - state.born < c.BRIEF * cycles.window and state.events < c.LIGHT
        at.jumps[0] = c.ANY_JUMP if brief else max(at.jumps[0], min(at.routines[0], c.MOST_BIAS))
        if start - state.born < c.FIRST_BURST:
            at.jumps[0] = max(at.jumps[0], c.WEEKEND_JUMP)
    if state.alerted:  # what began an episode does not change
        at.jumps[int(state.side > 0)] = _run(state, state.side).jump
    state.time, state.profile, at.bias = end, at.profile, min(at.bias, c.MOST_BIAS)
    rate.advance(state, seconds)
    plain = max(state.scale * math.exp(at.profile), c.LEAST_RATE)
    return plain * windows, rate.dispersion(state.noise, plain * math.exp(state.drift.mean))


@inline_kernel
def _test(call: Call, state: State, it: Stretch, side: float) -> float:
    """Add a stretch to one side's run, or start the run there. Return its raw evidence."""
    run, at, found = _run(state, side), SeasonalTerm(call.term), 0.0
    if run.expected > 0:
        runs.extend(run, at, side, it)
        found = runs.evidence(run, side, it.power, run.routine, 0.0)
        # A weak run would dilute the evidence of the next silence.
        weak = side < 0 and it.seen > 0 and state.last_event < it.start and found < c.TAIL_FROM / 2
        if weak or (run.seen - run.expected) * side <= 0:
            run.expected = found = 0.0
    if (it.seen - it.expected) * side > 0:
        # A return to where the key was an hour ago is no news.
        mean, trial = side * max(side * state.recent, side * state.drift.mean), Run(call.trial)
        if side < 0 and at.routines[1]:  # nor is the end of a job that the drift followed
            mean = min(mean, 2 * math.sqrt(state.spread))
        runs.restart(trial, mean, state.drift.variance, it.start)
        runs.extend(trial, at, side, it)
        alone = runs.evidence(trial, side, it.power, trial.routine, 0.0)
        idle = found == 0 and state.side != side and runs.peak(run, side, False) == 0
        if alone > found or idle:
            runs.restart(run, mean, state.drift.variance, it.start)
            runs.extend(run, at, side, it)
            return alone
    return found


@inline_kernel
def _weigh_run(call: Call, state: State, it: Stretch, side: float, found: float) -> None:
    """For the side to which a stretch leans: note its evidence, and perhaps begin an excursion."""
    run, at, finding = _run(state, side), SeasonalTerm(call.term), Finding(call.finding)
    bare = runs.evidence(run, side, it.power, 0.0, 0.0) if run.routine else found
    nats, bare = runs.calibrated(state, run, found), runs.calibrated(state, run, bare)
    jump = max(run.jump, run.bias * (state.novelty != KNOWN))
    cost = c.JUST_AN_ALERT if side < 0 and jump == c.ANY_JUMP else c.JUMP_COST
    if jump and nats > cost:
        nats = min(nats, cost + runs.evidence(run, side, it.power, run.routine, jump))
    hold = min(call.threshold, c.HOLD)
    if state.side == 0 and not finding.recovered:
        drifted = runs.drift_evidence(state, run, at, side)
        if side > 0 and rate.breaks_record(state, it.expected / it.windows) and not run.routine:
            drifted = max(drifted, c.JUST_AN_ALERT)
        if drifted > max(hold, bare):
            runs.restart(run, 0.0, state.spread, it.start)
            runs.extend(run, at, side, it)
            run.first_variance, nats, bare = 0.0, drifted, drifted
        if bare > hold:
            runs.begin_excursion(state, run, side)
            finding.restored = it.plain * math.exp(state.drift.mean) - it.expected
    nats = nats if state.side == side else min(nats, 0.99 * hold)
    if nats > finding.evidence:
        finding.evidence, finding.side = nats, side
        state.alerted = state.alerted or nats > call.threshold


@inline_kernel
def _add_to_slot(call: Call, key: Seasonal, it: Stretch, side: float) -> None:
    """Add a stretch to the current slot. An incident teaches no rate, unless its time is new."""
    state, current, run = key.state, key.current, _run(key.state, side)
    began = state.since if state.side else run.start
    if it.start - began < DAY:  # so that one long outage is no routine
        peak = runs.peak(run, side, state.novelty == NEW_HOUR and not state.alerted)
        current.peaks[int(side > 0)] = max(current.peaks[int(side > 0)], peak)
        if side > 0 and (began + state.offset) * call.cycles.slots >= current.slot * DAY:
            current.burst = max(current.burst, peak)
    new = state.novelty != KNOWN and _run(state, state.side).jump >= c.WEEKEND_JUMP and it.seen > 0
    suspect = state.alerted or (it.seen == 0 and Finding(call.finding).evidence > c.HOLD / 2)
    for j in range(int(state.side != 0), 2 * int(new or not suspect)):
        seasons.tally(current.tallies[j], it.seen, it.windows * SeasonalTerm(call.term).shape)


@kernel
def step(call: Call, row: Floats, start: float, windows: float, seen: float) -> None:
    """Forecast, judge and learn some windows that lie in one slot."""
    state, at, finding = Flat(row).state, SeasonalTerm(call.term), Finding(call.finding)
    plain, dispersion = forecast(call, row, start, windows)
    expected, seconds = plain * math.exp(state.drift.mean), windows * call.cycles.window
    power = state.noise.power * expected / (expected + dispersion * windows)
    it = Stretch(start, windows, seen, plain, expected, dispersion, power)
    error = state.drift.variance + at.error + at.bias**2 + c.LEAST_ERROR
    finding.usual += expected
    finding.variance += expected * (dispersion + error * finding.usual)

    leaning, calmness = 1.0 if seen > expected else -1.0, 0.0
    if state.side:
        calmness = runs.calmness(state, it, error)
        leaning = -state.side if calmness > 0 else state.side
    for side in (-1.0, 1.0):
        found, run = _test(call, state, it, side), _run(state, side)
        if side == leaning:
            _weigh_run(call, state, it, side, found)
        if state.side == 0:
            runs.learn_tail(run, found, seconds / (state.time - min(run.start, start)))
    if len(row) == length_of(Seasonal):
        _add_to_slot(call, Seasonal(row), it, leaning)

    _learn(call, state, it, error, calmness)


@inline_kernel
def _learn(call: Call, state: State, it: Stretch, error: float, calmness: float) -> None:
    """A stretch teaches the key's usual self or, in an excursion, whether that is over."""
    _, windows, seen, _, expected, dispersion, _ = it
    at, finding = SeasonalTerm(call.term), Finding(call.finding)
    seconds = windows * call.cycles.window
    silent = seen == 0 and state.time - state.last_event > DAY and state.noise.blocks > c.FEW
    if silent and state.side == 0 and finding.evidence > c.HOLD / 2:
        return  # or a slow silence would teach the noise that hides it
    long = state.time - state.since > max(HOUR, c.FEWEST_CALM * seconds)
    state.drift.variance += at.bias * (at.bias + c.TRACKED)
    if state.events < c.SEASONAL_FROM and state.side == 0:  # too few for more than their mean
        lived = max((state.time - state.born) / call.cycles.window, 1.0)
        state.scale = max(state.events + seen, 0.5) / lived
    state.events += seen
    if state.side == 0:
        rate.learn_noise(state, seen, expected, windows)
        most = expected + math.sqrt(c.CLIP * expected * (dispersion + error * expected))
        rate.follow(state.drift, min(seen, max(most, c.BLOCK)), expected, dispersion)
        if state.novelty == KNOWN:
            rate.learn_level(state, seconds)
    elif runs.has_returned(state, it, calmness, seconds):
        finding.recovered, finding.evidence = state.alerted, 0.0
        runs.learn_tail(_run(state, state.side), math.inf, state.alerted)
        end_excursion(state)
    elif not state.alerted and long and (seen or _run(state, state.side).routine):
        state.drift.variance += min(runs.peak(_run(state, state.side), state.side, False), 1.0) ** 2
        end_excursion(state)  # it is too long for a job, so the drift follows it
    elif state.alerted:  # an episode's windows pass the threshold only while the key is away
        finding.side, finding.evidence = state.side, max(finding.evidence, 1.001 * call.threshold)
        finding.evidence *= state.calm == 0


@inline_kernel
def _run(state: State, side: float) -> Run:
    return state.high if side > 0 else state.low


@inline_kernel
def end_excursion(state: State) -> None:
    _run(state, state.side).expected = 0.0
    state.side = state.alerted = 0.0
