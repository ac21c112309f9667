"""A key's usual rate at each hour of the day and of the week, and the departures that recur there.

Each hour of the week is shrunk towards its hour of the day, and that towards the key's mean, by
empirical Bayes (Clayton and Kaldor 1987). A slot learns one sample as it ends. Inside it the
rate follows van Leer's (1977) limited slope, which tracks a ramp and keeps a step sharp.
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.traffic import constants as c
from streamer.families.traffic import rate
from streamer.families.traffic.rows import (
    ANY_SLOT,
    KNOWN,
    NEW_HOUR,
    NEW_WEEKDAY,
    WEEK_SLOTS,
    CurrentSlot,
    Cycles,
    Seasonal,
    SeasonalTerm,
)
from streamer.jit import inline_kernel, kernel
from streamer.maths.special import deviance
from streamer.time.zones import DAY, HOUR

_PEAK_STEPS = 80.0  # a peak is stored as a byte: this times its root
_SATURDAY, _MONDAY = 2, 4  # 1970 began on a Thursday
_LARGEST = 1e30  # within a float32


@inline_kernel
def _places(cycles: Cycles, slot: float) -> tuple[int, int]:
    return int(slot) % cycles.slots, WEEK_SLOTS + int(slot) % (7 * cycles.slots)


@inline_kernel
def _windows(cycles: Cycles) -> float:
    return DAY / cycles.slots / cycles.window


@kernel
def _shrunk(key: Seasonal, cycles: Cycles, place: int, parent: float) -> tuple[float, float]:
    """Return a slot's rate, and the relative variance that counting leaves in it."""
    samples, scale = float(key.samples[place]), key.state.scale
    contrast = max(key.contrasts[int(place >= WEEK_SLOTS)], c.LEAST_CONTRAST)
    if samples == 0:
        return parent, 0.0
    own, events = float(key.rates[place]), scale * _windows(cycles)
    dispersion = rate.dispersion(key.state.noise, scale * max(own, parent / 10))
    drifting = min(key.state.diffusion, key.state.spread)
    worth = samples * events / (dispersion + drifting * events * own)
    seen, expected = own * worth, parent * worth
    surprise = deviance(seen, expected, seen - expected)
    if surprise > c.DISTINCT:  # a slot that plainly differs is not like the others
        contrast = max(
            contrast, math.log((seen + 0.5) / expected) ** 2 * (1 - c.DISTINCT / surprise)
        )
    prior = max(1 / contrast, 0.5)
    shrunk = parent * (prior + seen) / (prior + expected)
    return shrunk, 1 / (prior + own * samples * events / dispersion)


@kernel
def _estimate(key: Seasonal, cycles: Cycles, slot: float) -> tuple[float, float, float]:
    """Return the profile (NaN at an hour never seen), its variance, and the weekday's part."""
    hour, weekday = _places(cycles, slot)
    if key.samples[hour] == 0:
        return math.nan, 0.0, 0.0
    daily, error = _shrunk(key, cycles, hour, max(key.rates[ANY_SLOT], c.LEAST_RATE))
    weekly, more = _shrunk(key, cycles, weekday, daily)
    return math.log(weekly), max(error, more), math.log(weekly / daily)


@inline_kernel
def _routine(key: Seasonal, place: int, side: int) -> float:
    """A departure is routine once two of the last three samples have had it."""
    a, b, d = key.peaks[place, side, 0], key.peaks[place, side, 1], key.peaks[place, side, 2]
    return float(max(min(a, b), min(max(a, b), d)) / _PEAK_STEPS) ** 2


@kernel
def _store_peak(key: Seasonal, place: int, side: int, peak: float) -> None:
    """All that is known of a new slot is its first sample, which so counts twice."""
    peaks, stored = key.peaks[place, side], min(np.ceil(_PEAK_STEPS * math.sqrt(peak)), 255.0)
    peaks[2] = stored if key.samples[place] == 0 else peaks[1]
    peaks[1], peaks[0] = peaks[0], stored


@kernel
def _average(key: Seasonal, place: int, seen: float, memory: int, least: float) -> None:
    key.samples[place] = min(key.samples[place] + 1, memory)
    key.rates[place] += (seen - key.rates[place]) / max(key.samples[place], least)


@kernel
def _contrast(key: Seasonal, cycles: Cycles, place: int, parent: int, memory: float) -> None:
    usual = key.state.scale * max(key.rates[parent], c.LEAST_RATE)
    noise = rate.dispersion(key.state.noise, usual) / usual / _windows(cycles) / key.samples[place]
    gap, which = key.rates[place] * key.state.scale / usual - 1, int(place >= WEEK_SLOTS)
    step = 1 / min(key.samples[ANY_SLOT] + 1.0, memory) / (1 + noise) ** 2
    key.contrasts[which] += step * (min(gap**2 - noise, 4 + 9 * noise) - key.contrasts[which])


@kernel
def _leave(key: Seasonal, cycles: Cycles) -> None:
    current, half = key.current, _windows(cycles) / 2
    hour, weekday = _places(cycles, current.slot)
    # A short job is left out of its hour's rate, so that the rest of the hour is not a fall.
    whole = current.tallies[0, 0] < half / 3
    (windows, events, squares), learned = current.tallies[int(whole)], current.tallies[1, 0] >= half
    uneven = 0.0
    if learned and events:  # if a job is in the rate after all, both it and the rest will depart
        mean = events / windows
        noise = (1 + rate.dispersion(key.state.noise, mean)) / mean
        uneven = c.CHANCE * math.sqrt(max(squares / events / mean - 1 - noise - c.EVEN, 0.0))
    _store_peak(key, ANY_SLOT, 1, current.burst * (half > 1))
    for side in range(2):
        absorbed = learned and whole and key.state.novelty == NEW_HOUR
        peak = uneven if absorbed else max(current.peaks[side], uneven)
        _store_peak(key, hour, side, peak)
        if learned and whole and key.state.novelty == NEW_WEEKDAY and key.state.alerted:
            peak = max(peak, current.peaks[1 - side])  # it may have been an incident after all
        _store_peak(key, weekday, side, peak * cycles.weekly)
    weekend = _SATURDAY <= (weekday - WEEK_SLOTS) // cycles.slots <= _MONDAY
    if hour == 0 and key.state.novelty <= (KNOWN if weekend else NEW_WEEKDAY):
        step = min(max(current.peaks[0], current.peaks[1]), c.WEEKEND_JUMP / 2)
        key.overnight += (step**2 - key.overnight) / key.samples[hour]
    if learned:
        seen = min(events / windows / key.state.scale, _LARGEST)
        least = c.SEASONAL_FROM / (key.state.scale * 2 * half)  # samples, for enough events
        _average(key, ANY_SLOT, seen, min(c.DAY_MEMORY * cycles.slots, 254), least)
        _average(key, hour, seen, c.DAY_MEMORY, 1.0)
        _contrast(key, cycles, hour, ANY_SLOT, 2.0 * cycles.slots)
        if cycles.weekly and key.state.novelty != NEW_HOUR:  # a first sample is too rough alone
            _average(key, weekday, seen, c.WEEK_MEMORY, 1.0)
            _contrast(key, cycles, weekday, hour, 7.0 * cycles.slots)


@kernel
def _enter(key: Seasonal, cycles: Cycles, slot: float) -> None:
    current, (hour, weekday) = key.current, _places(cycles, slot)
    current.middle, current.error, current.weekday = _estimate(key, cycles, slot)
    current.slot, current.steepest = slot, _beyond_chance(current, current.steepest)
    current.error += current.bend**2
    if current.slope:  # keep the slot's total
        current.middle -= math.log(2 * math.sinh(current.slope / 2) / current.slope)
    for side in range(2):
        routine = max(_routine(key, hour, side), _routine(key, weekday, side))
        current.routines[side] = max(routine, _routine(key, ANY_SLOT, side))
        current.peaks[side] = current.burst = 0.0
        current.tallies[side][:] = 0.0
    if math.isnan(current.middle):  # the drift goes on alone, and may fall to any level known
        current.middle = lowest = key.state.profile
        for other in range(cycles.slots):
            known = _estimate(key, cycles, slot + other)[0] - key.state.drift.mean
            lowest = known if known < lowest else lowest
        current.routines[0] = max(current.routines[0], current.middle - lowest)


@kernel
def _set_slope(key: Seasonal, cycles: Cycles, slot: float) -> None:
    """Take a slot's slope from slots of the same day, as a weekend may begin with a step."""
    current, hour = key.current, _places(cycles, slot)[0]
    current.slope = current.steepest = current.bend = 0.0
    if _windows(cycles) == 1 or cycles.slots < 3:
        return
    slot += (hour == 0) - (hour == cycles.slots - 1)
    middle = _estimate(key, cycles, slot)[0]
    before = middle - _estimate(key, cycles, slot - 1)[0]
    after = _estimate(key, cycles, slot + 1)[0] - middle
    if before * after > 0:
        slope = min(abs(before + after) / 2, 2 * abs(before), 2 * abs(after))
        current.slope = math.copysign(slope, after)
        current.bend = c.BEND * min(abs(before - after), 2 * slope)
    for change in (abs(before), abs(after)):
        current.steepest = change if change > current.steepest else current.steepest


@inline_kernel
def _beyond_chance(current: CurrentSlot, change: float) -> float:
    return math.sqrt(max(change**2 - 4 * current.error, 0.0))


@inline_kernel
def tally(sums: Floats, seen: float, windows: float) -> None:
    sums[0], sums[1], sums[2] = sums[0] + windows, sums[1] + seen, sums[2] + seen**2 / windows


@kernel
def read(key: Seasonal, cycles: Cycles, local: float, seconds: float, out: SeasonalTerm) -> None:
    """Move to the stretch of windows whose middle is at a local time, `seconds` after the last."""
    current, state, position = key.current, key.state, local * cycles.slots / DAY
    slot = np.floor(position)
    moved, before, unsure = slot != current.slot, state.novelty, 0.0
    if current.zone != cycles.zone:
        current.zone, key.contrasts[0], key.contrasts[1] = cycles.zone, c.FIRST_CONTRAST, 0.0
        for place in range(ANY_SLOT + 1):
            key.samples[place] = 0
        key.rates[ANY_SLOT], moved = 1.0, True
        current.slope = current.steepest = current.bend = 0.0
    elif moved:
        _set_slope(key, cycles, slot)  # first, so that a change under way is not taken for a slope
        _leave(key, cycles)
    if moved:
        unsure = current.weekday
        _enter(key, cycles, slot)
        hour, weekday = _places(cycles, slot)
        new_weekday = cycles.weekly and key.samples[weekday] == 0
        state.novelty = (
            NEW_HOUR if key.samples[hour] == 0 else NEW_WEEKDAY if new_weekday else KNOWN
        )
        # What sets a weekday's hour apart from the one before may be an accident of few samples.
        unsure = _beyond_chance(current, current.weekday - unsure) / max(key.samples[weekday], 1)
        unsure *= hour > 0  # the error of midnight's step is learned apart
    tilt = current.slope * (position - slot - 0.5)
    out.profile, out.shape, out.error = current.middle + tilt, math.exp(tilt), current.error
    out.routines[0], out.routines[1] = current.routines[0], current.routines[1]
    out.bias = current.steepest * seconds / HOUR * (1 if state.novelty else c.KNOWN_SLOPE_BIAS)
    if state.novelty < before:
        rate.reset_drift(state, state.profile - out.profile)
    elif moved and state.novelty:
        out.bias += _beyond_chance(current, out.profile - state.profile)
    else:
        out.bias += unsure
        if moved:  # the profile's own step may be an accident, or a slope that it missed
            out.jumps[0] = out.jumps[1] = min(abs(out.profile - state.profile), c.PROFILE_JUMP)
    _allow_for_jumps(key, cycles, position, moved, max(before, state.novelty), out)


@inline_kernel
def _allow_for_jumps(
    key: Seasonal, cycles: Cycles, position: float, moved: bool, novelty: float, out: SeasonalTerm
) -> None:
    """A day may begin with a step, and so may a first weekend, perhaps in another time zone."""
    day, hour = divmod(int(np.floor(position)) % (7 * cycles.slots), cycles.slots)
    if moved and hour == 0:
        out.bias += 2 * math.sqrt(key.overnight)
    if novelty == KNOWN or not cycles.weekly:
        return
    weekend = _SATURDAY <= day <= _MONDAY
    if hour == 0 and (weekend or novelty == NEW_WEEKDAY):
        out.jumps[0] = out.jumps[1] = c.WEEKEND_JUMP
        if moved and weekend:  # a key whose days vary has weekends that do
            out.bias += 2 * math.sqrt(max(key.contrasts[0], 0.0))
    elif moved and weekend and novelty == NEW_WEEKDAY:
        out.jumps[0] = c.WEEKEND_JUMP
