"""The steps of the family's loop, which put forecasts and detectors together."""

import math

from streamer.columns import Floats, copy
from streamer.detect import evidence as said
from streamer.detect import trace
from streamer.detect.evidence import SCORE_PER_NAT, UNSAID, Evidence, surprise_at
from streamer.detect.tracing import Glimpse
from streamer.detect.transitions import ACCEPTING, ALERTING, QUIET
from streamer.families.auto import (
    batches,
    conjugates,
    detectors,
    mixture,
    records,
    regression,
    seasons,
    tails,
    usual,
)
from streamer.families.auto import constants as c
from streamer.families.auto.conjugates import DROPPED, LOG_NORMAL, MIXTURE, NORMAL, Young
from streamer.families.auto.rows import Away, Call, Grown, Notes, Seasonal, is_grown
from streamer.families.auto.usual import FINEST, Facts, clip
from streamer.forecast.loop import compile_loop
from streamer.jit import inline_kernel, kernel
from streamer.maths import gaussian
from streamer.state.layout import length_of
from streamer.state.rows import HEADER
from streamer.time.clock import UNSET
from streamer.time.zones import DAY

_FEWEST = 8  # events that the larger model can start from; a daily key's does, to learn its week
_PUNCTUAL = 600.0  # seconds by which a daily event may be early or late
_NO_ZONE = -1.0  # so that the seasons start again
_AWAY, _TOTALS, _SLOTS = Grown.away, Grown.totals, Seasonal.seasons + seasons.Seasons.slots


@inline_kernel
def room(call: Call, i: int, row: Floats) -> int:
    if len(row) < length_of(Young):
        return length_of(Young)
    key = Young(row)
    daily = abs(call.times[i] - key.clock - DAY) < _PUNCTUAL
    if key.values.step == 0 or key.values.weight < (_FEWEST if daily else c.YOUTH):
        return length_of(Young)
    seasonal = call.cycles[1] > 0 and not math.isnan(call.times[i])
    return length_of(Seasonal) if seasonal else length_of(Grown)


@kernel
def fade(row: Floats, keep: float) -> None:
    key = Grown(row)
    for moments in (key.values, key.logs):
        moments.weight, moments.scatter = moments.weight * keep, moments.scatter * keep
    if not is_grown(row):
        return
    gaussian.fade(row, _TOTALS, keep)
    key.batches.weight, key.batches.squares = key.batches.weight * keep, key.batches.squares * keep
    key.fit.weight, key.usual.weight = max(key.fit.weight * keep, 1.0), key.usual.weight * keep
    key.mixture.weight *= keep
    # Tails and ranges stay: a short memory cannot tell what is rare.
    if key.totals.weight < _FEWEST / 2:  # too little is left: it is young again
        copy(row, _TOTALS, _TOTALS + length_of(gaussian.Moments), row, HEADER)
        row[length_of(Young) : length_of(Grown)] = 0.0
        key.credits[:] = 0.0


@inline_kernel
def _forecast(call: Call, i: int, row: Floats) -> tuple[float, float, float]:
    """Return the mixture's centre, log density and p-value, and note the facts."""
    key, notes = Seasonal(row), Notes(call.notes)
    it, reading, fit = notes.facts, notes.reading, key.fit
    reading.effect, reading.spread, reading.volatility = 0.0, key.usual.spread, 1.0
    if len(row) >= length_of(Seasonal) and key.seasons.zone == call.zone:
        offset = key.seasons.offset if math.isnan(call.offsets[i]) else call.offsets[i]
        seasons.read(key.seasons, call.cycles, key.clock + offset, key.usual.spread, reading)
    it.modelled, it.stretch = usual.scaled(key.usual, it.value)
    it.effect, it.volatility = reading.effect, reading.volatility
    it.step = min(key.values.step, it.move or math.inf)
    step = max(it.step / it.stretch, FINEST)
    it.floor = step / math.sqrt(12)
    it.gap = it.modelled - key.usual.level - it.effect
    it.gap_spread = max(reading.spread, fit.error, it.floor)
    level = regression.present_level(fit) if key.away.events else key.usual.level
    centre = regression.predict(fit, level, it.effect, notes.terms)
    recent = max(fit.recent_error * it.volatility, it.floor)
    it.error = it.modelled - centre
    it.error_spread = it.usual_error = max(fit.error * it.volatility, it.floor)
    if key.away.lull >= c.MEDIUM:  # a settled episode has its own noise, and little is known of it
        it.error_spread = recent / c.SLOT_FLOOR
    mixture.place(key.mixture, centre, recent, step, key.values.tied > 0, notes.parts)
    density = mixture.score(key.mixture, notes.parts, it.modelled)
    centre = _in_units(call, key, centre)
    it.miss = 0.0 if key.away.events else it.value - centre  # at another level, its units differ
    detectors.measure(key.tests, it, notes.found)  # here it overlaps the mixture's long divisions
    p_value = mixture.calibrated(key.mixture, notes.parts.p_value)
    return centre, math.log(density / it.stretch + 1e-300), p_value


@inline_kernel
def _in_units(call: Call, key: Grown, modelled: float) -> float:
    signed = key.was_negative or call.logged
    return usual.unscaled(key.usual, modelled if signed else max(modelled, 0.0))


@inline_kernel
def _weigh(call: Call, key: Grown, surprise: float) -> tuple[float, float, int, float]:
    """Return the evidence, its direction and reason, and whether it is news within an episode."""
    notes = Notes(call.notes)
    it, found, away = notes.facts, notes.found, key.away
    improbable = surprise - c.DOUBT * notes.members.weights[MIXTURE]
    settled = away.lull >= c.MEDIUM
    improbable = improbable if settled or key.phase == QUIET else 0.0
    evidence, side, reason = detectors.assess(key.tests, it, found, key.fit, improbable)
    sudden = found.sudden > call.threshold
    # A wider spread is not a new episode at each swing.
    if away.side and not ((sudden and settled) or found.fall - c.SHARING > call.threshold):
        side = away.side
    apart = abs(it.gap - away.gap) > c.CLIP * away.spread
    apart = apart or notes.members.weights[MIXTURE] < 0.5  # a textbook model has found it steady
    if settled and apart and found.spike - c.SHARING > call.threshold:
        return evidence, side, reason, 1.0
    return evidence, side, reason, UNSAID if sudden else 0.0


@inline_kernel
def predict(call: Call, i: int, row: Floats) -> Evidence:
    key, notes, value, grown = Grown(row), Notes(call.notes), call.values[i], is_grown(row)
    if abs(value - key.values.last) <= usual.ROUNDING_ERROR * abs(value):
        value = key.values.last
    it, members = notes.facts, notes.members
    it.value, it.move = value, abs(value - key.values.last)
    logs = value > 0 and not call.logged and (key.credits[LOG_NORMAL] > DROPPED or not grown)
    notes.log_value = math.log(value) if logs else math.nan
    members.weights[NORMAL], members.weights[LOG_NORMAL], members.weights[MIXTURE] = 0.0, 0.0, grown
    centre = log_prob = p_value = math.nan
    if grown:
        centre, log_prob, p_value = _forecast(call, i, row)
        members.centres[MIXTURE], members.log_densities[MIXTURE] = centre, log_prob
        members.p_values[MIXTURE] = p_value
    if not grown or max(key.credits[NORMAL], key.credits[LOG_NORMAL]) > DROPPED:
        centre, log_prob, p_value = conjugates.average(
            row, call.priors, call.shared, value, notes.log_value, members
        )
    call.predicted[i], call.log_prob[i], call.p_value[i] = centre, log_prob, p_value

    evidence = surprise = surprise_at(p_value)
    side, reason, worse = math.copysign(1.0, value - centre), detectors.IMPROBABLE, UNSAID
    if grown:
        evidence, side, reason, worse = _weigh(call, key, surprise)
        if evidence > call.threshold or key.phase != QUIET:  # or nothing reads it
            centre = _in_units(call, key, key.usual.level + it.effect)
    elif math.isnan(log_prob) and p_value < 1:
        evidence = conjugates.first_change(key, value, call.logged)
    notes.evidence, notes.side, call.score[i] = evidence, side, evidence * SCORE_PER_NAT
    return Evidence(surprise, call.score[i], side, value, centre, float(reason), worse)


@kernel
def _start(key: Grown, signed: bool) -> None:
    usual.start(key.usual, key.values, key.logs, signed)
    level, spread, key.usual.last_time = key.usual.level, key.usual.spread, key.clock
    regression.start(key.fit, level, spread)
    mixture.start(key.mixture, level, spread)
    tails.start(key.tests.errors)
    tails.start(key.tests.values)
    tails.start(key.tests.misses)
    detectors.centre_on(key.tests, key.usual)


@kernel
def relearn(row: Floats, weight: float) -> None:
    """Trust what the key has learned no more than this many events."""
    key = Grown(row)
    key.fit.weight, key.usual.weight = min(key.fit.weight, weight), min(key.usual.weight, weight)
    key.tests.records.weight = min(key.tests.records.weight, weight)


@kernel
def _follow_episode(row: Floats, notes: Notes, threshold: float, windowed: bool) -> float:
    """Return what the machine is to be told of the episode's end."""
    key, it = Grown(row), notes.facts
    away = key.away
    away.since, away.events = away.since or key.clock, away.events + 1
    away.side = notes.side if notes.evidence > threshold else away.side
    away.gap += (it.gap - away.gap) / away.events
    away.spread += (abs(it.gap - away.gap) + FINEST - away.spread) / away.events
    if away.events == c.SHORT and abs(away.gap) > c.CLIP * it.gap_spread:  # no mere wandering
        records.retract(key.tests.records)
    if away.events == c.LONG:  # the densities must follow a change that lasts
        key.mixture.weight = key.values.weight = key.logs.weight = 0.0
        key.values.scatter = key.logs.scatter = 0.0
        key.credits[:] = -c.CLIP
    away.lull = 0.0 if notes.found.spike - c.SHARING > c.CALM else away.lull + 1
    far = notes.evidence > c.CALM or abs(it.gap) > 2 * c.CLIP * it.gap_spread
    away.calm = 0.0 if far else away.calm + 1
    # A change that has outlasted all before it is the usual; with no clock, events measure it too.
    # One that has alerted on a clock waits for `accept_after`, as people have been told of it.
    longest = key.tests.records.weight + c.MEDIUM
    longest = min(longest, c.SPREAD_MEMORY) if key.clock_state == UNSET else longest
    waits = key.phase == ALERTING and key.clock_state != UNSET
    accepted = key.phase == ACCEPTING or (away.events >= longest and it.value != 0 and not waits)
    # Windows are slow to come, and after a large change a few show well enough that it is over.
    band = trace.BAND * detectors.NORMAL_SPREADS * it.gap_spread
    away.inside = away.inside + 1 if abs(it.gap) < band else 0.0
    returned = windowed and away.inside >= c.SHORT and abs(away.gap) > 2 * band
    if not (accepted or returned or away.calm >= c.MEDIUM):
        return said.STILL_AWAY
    if accepted:
        relearn(row, c.YOUTH)
        key.usual.level, key.usual.spread = key.usual.level + away.gap, away.spread
        if len(row) >= length_of(Seasonal) and key.clock - Seasonal(row).seasons.since < 7 * DAY:
            # Seasons this young are made mostly of the change itself.
            key.usual.level, key.usual.spread = key.fit.values[3], key.fit.recent_error
            key.fit.effects[:], Seasonal(row).seasons.zone = 0.0, _NO_ZONE
        key.fit.error, key.tests.records.weight = key.fit.recent_error, 0.0
        detectors.centre_on(key.tests, key.usual)
    detectors.end_episode(key.tests)
    row[_AWAY : _AWAY + length_of(Away)] = 0.0
    return said.THE_NEW_USUAL if accepted else said.RECOVERED_NOW


@inline_kernel
def _learn_seasons(call: Call, i: int, row: Floats, it: Facts) -> None:
    key = Seasonal(row)
    if key.seasons.zone != call.zone:  # they are new, or were learned in another time zone
        row[length_of(Grown) :] = 0.0
        key.seasons.zone = call.zone
        relearn(row, c.YOUTH)
        return
    if not math.isnan(call.offsets[i]):
        key.seasons.offset = call.offsets[i]
    spread, error = max(key.usual.spread, it.floor), abs(it.error) / max(key.fit.error, it.floor)
    # The start of an episode is learned, in case it is a new routine.
    held = key.away.events > c.SHORT and key.clock - key.away.since > DAY / 2
    reading = Notes(call.notes).reading
    seasons.learn(key.seasons, call.cycles, reading, it.gap + it.effect, spread, error, held)


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    key, notes = Seasonal(row), Notes(call.notes)
    it, fit, notes.calm = notes.facts, key.fit, UNSAID
    values, logs = key.values, key.logs
    before = values.weight, values.mean, values.scatter, logs.weight, logs.mean, logs.scatter
    conjugates.learn(row, call.shared, it.value, notes.log_value, call.log_prob[i], notes.members)
    if not is_grown(row):
        if len(row) >= length_of(Grown) and key.values.weight >= _FEWEST:
            copy(row, HEADER, HEADER + length_of(gaussian.Moments), row, _TOTALS)
            _start(key, call.logged or key.was_negative > 0 or it.value < 0)
        return
    held, due = key.away.events > 0, int(key.n) % regression.REFIT_EVERY == 0
    if key.phase != QUIET and not held:  # one spike must not blind the textbook models
        values.weight, values.mean, values.scatter, logs.weight, logs.mean, logs.scatter = before
    gaussian.learn(row, _TOTALS, it.value)
    batches.learn(key.batches, key.totals, it.value)
    passed, key.usual.last_time = key.clock - key.usual.last_time, key.clock
    key.usual.interval += (passed - key.usual.interval) / min(fit.weight, c.LONG)
    if len(row) >= length_of(Seasonal):
        _learn_seasons(call, i, row, it)
    move = 0.0 if held else usual.learn(key.usual, clip(it.gap, c.CLIP * it.gap_spread))
    if len(row) >= length_of(Seasonal):
        seasons.follow_level(key.seasons, key.clock, move)
    mixture.learn(key.mixture, notes.parts, it.modelled, due)
    detectors.learn(key.tests, it, notes.found, fit, held)
    regression.learn(fit, it, notes.terms.each, held, due, notes.columns)
    if key.phase != QUIET:
        notes.calm = _follow_episode(row, notes, call.threshold, call.windowed)


@inline_kernel
def calm(call: Call, i: int, row: Floats) -> float:
    return Notes(call.notes).calm


@inline_kernel
def glimpse(call: Call, i: int, row: Floats) -> Glimpse:
    key, it = Grown(row), Notes(call.notes).facts
    lowest = -math.inf if key.was_negative or call.logged else 0.0
    if not is_grown(row):
        centre, moments = call.predicted[i], key.values
        reach = trace.BAND * math.sqrt(moments.scatter / (moments.weight - 1))
        return it.value, centre, max(centre - reach, lowest), centre + reach
    reach = trace.BAND * detectors.NORMAL_SPREADS * it.gap_spread
    centre, lower, upper = usual.band(key.usual, key.usual.level + it.effect, reach, lowest)
    return it.value, centre, lower, upper


@inline_kernel
def foresee(call: Call, i: int, data: Floats, start: int, length: int) -> int:
    if length >= length_of(Seasonal):
        seasons.foresee(Seasonal(data, start).seasons, call.times[i] + call.offsets[i])
    return min(length, _SLOTS)


LOOP = compile_loop(room, fade, predict, learn, calm=calm, glimpse=glimpse, foresee=foresee)
