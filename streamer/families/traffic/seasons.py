"""A key's usual rate at each hour of the day and of the week, and the departures that recur there.

Each hour of the week is shrunk towards its hour of the day, and that towards the key's mean, by
empirical Bayes (Clayton and Kaldor 1987). A slot learns once for each visit. Inside it the rate
follows van Leer's (1977) limited slope, which tracks a ramp and keeps a step sharp.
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
    Calendar,
    Outlook,
    Seasonal,
    Visit,
)
from streamer.jit import inline_kernel, kernel
from streamer.maths.special import deviance
from streamer.time.zones import DAY, HOUR

_PEAK_STEPS = 80.0  # a peak is stored as a byte: this times its root
_SATURDAY, _MONDAY = 2, 4  # 1970 began on a Thursday
_LARGEST = 1e30  # within a float32


@inline_kernel
def _places(calendar: Calendar, slot: float) -> tuple[int, int]:
    return int(slot) % calendar.slots, WEEK_SLOTS + int(slot) % (7 * calendar.slots)


@inline_kernel
def _windows(calendar: Calendar) -> float:
    return DAY / calendar.slots / calendar.window


@kernel
def _shrunk(key: Seasonal, calendar: Calendar, place: int, parent: float) -> tuple[float, float]:
    """Return a slot's rate, and the relative variance that counting leaves in it."""
    visits, scale = float(key.visits[place]), key.state.scale
    contrast = max(key.contrasts[int(place >= WEEK_SLOTS)], c.LEAST_CONTRAST)
    if visits == 0:
        return parent, 0.0
    own, events = float(key.rates[place]), scale * _windows(calendar)
    dispersion = rate.dispersion(key.state.noise, scale * max(own, parent / 10))
    worth = visits * events / (dispersion + min(key.state.pace, key.state.spread) * events * own)
    seen, expected = own * worth, parent * worth
    surprise = deviance(seen, expected, seen - expected)
    if surprise > c.PLAIN:  # a slot that plainly differs is not like the others
        contrast = max(contrast, math.log((seen + 0.5) / expected) ** 2 * (1 - c.PLAIN / surprise))
    prior = max(1 / contrast, 0.5)
    shrunk = parent * (prior + seen) / (prior + expected)
    return shrunk, 1 / (prior + own * visits * events / dispersion)


@kernel
def _estimate(key: Seasonal, calendar: Calendar, slot: float) -> tuple[float, float, float]:
    """Return the profile (NaN at an hour never seen), its variance, and the weekday's part."""
    hour, weekday = _places(calendar, slot)
    if key.visits[hour] == 0:
        return math.nan, 0.0, 0.0
    daily, error = _shrunk(key, calendar, hour, max(key.rates[ANY_SLOT], c.LEAST_RATE))
    weekly, more = _shrunk(key, calendar, weekday, daily)
    return math.log(weekly), max(error, more), math.log(weekly / daily)


@inline_kernel
def _routine(key: Seasonal, place: int, side: int) -> float:
    """A departure is routine once two of the last three visits have had it."""
    a, b, d = key.peaks[place, side, 0], key.peaks[place, side, 1], key.peaks[place, side, 2]
    return float(max(min(a, b), min(max(a, b), d)) / _PEAK_STEPS) ** 2


@kernel
def _remember(key: Seasonal, place: int, side: int, peak: float) -> None:
    """All that is known of a new slot is its first visit, which so counts twice."""
    peaks, stored = key.peaks[place, side], min(np.ceil(_PEAK_STEPS * math.sqrt(peak)), 255.0)
    peaks[2] = stored if key.visits[place] == 0 else peaks[1]
    peaks[1], peaks[0] = peaks[0], stored


@kernel
def _average(key: Seasonal, place: int, seen: float, memory: int, least: float) -> None:
    key.visits[place] = min(key.visits[place] + 1, memory)
    key.rates[place] += (seen - key.rates[place]) / max(key.visits[place], least)


@kernel
def _contrast(key: Seasonal, calendar: Calendar, place: int, parent: int, memory: float) -> None:
    usual = key.state.scale * max(key.rates[parent], c.LEAST_RATE)
    noise = rate.dispersion(key.state.noise, usual) / usual / _windows(calendar) / key.visits[place]
    gap, which = key.rates[place] * key.state.scale / usual - 1, int(place >= WEEK_SLOTS)
    step = 1 / min(key.visits[ANY_SLOT] + 1.0, memory) / (1 + noise) ** 2
    key.contrasts[which] += step * (min(gap**2 - noise, 4 + 9 * noise) - key.contrasts[which])


@kernel
def _leave(key: Seasonal, calendar: Calendar) -> None:
    visit, half = key.visit, _windows(calendar) / 2
    hour, weekday = _places(calendar, visit.slot)
    # A short job is left out of its hour's rate, so that the rest of the hour is not a fall.
    whole = visit.tallies[0, 0] < half / 3
    (windows, events, squares), learned = visit.tallies[int(whole)], visit.tallies[1, 0] >= half
    uneven = 0.0
    if learned and events:  # if a job is in the rate after all, both it and the rest will depart
        mean = events / windows
        noise = (1 + rate.dispersion(key.state.noise, mean)) / mean
        uneven = c.CHANCE * math.sqrt(max(squares / events / mean - 1 - noise - c.EVEN, 0.0))
    _remember(key, ANY_SLOT, 1, visit.burst * (half > 1))
    for side in range(2):
        absorbed = learned and whole and key.state.novelty == NEW_HOUR
        peak = uneven if absorbed else max(visit.peaks[side], uneven)
        _remember(key, hour, side, peak)
        if learned and whole and key.state.novelty == NEW_WEEKDAY and key.state.alerted:
            peak = max(peak, visit.peaks[1 - side])  # it may have been an incident after all
        _remember(key, weekday, side, peak * calendar.weekly)
    weekend = _SATURDAY <= (weekday - WEEK_SLOTS) // calendar.slots <= _MONDAY
    if hour == 0 and key.state.novelty <= (KNOWN if weekend else NEW_WEEKDAY):
        step = min(max(visit.peaks[0], visit.peaks[1]), c.STEP / 2)
        key.overnight += (step**2 - key.overnight) / key.visits[hour]
    if learned:
        seen = min(events / windows / key.state.scale, _LARGEST)
        least = c.SEASONAL_FROM / (key.state.scale * 2 * half)  # visits, for enough events
        _average(key, ANY_SLOT, seen, min(c.DAY_MEMORY * calendar.slots, 254), least)
        _average(key, hour, seen, c.DAY_MEMORY, 1.0)
        _contrast(key, calendar, hour, ANY_SLOT, 2.0 * calendar.slots)
        if (
            calendar.weekly and key.state.novelty != NEW_HOUR
        ):  # a first look is too rough to stand alone
            _average(key, weekday, seen, c.WEEK_MEMORY, 1.0)
            _contrast(key, calendar, weekday, hour, 7.0 * calendar.slots)


@kernel
def _enter(key: Seasonal, calendar: Calendar, slot: float) -> None:
    visit, (hour, weekday) = key.visit, _places(calendar, slot)
    visit.middle, visit.error, visit.weekday = _estimate(key, calendar, slot)
    visit.slot, visit.steepest = slot, _beyond_chance(visit, visit.steepest)
    visit.error += visit.bend**2
    if visit.slope:
        visit.middle -= math.log(
            2 * math.sinh(visit.slope / 2) / visit.slope
        )  # keeps the slot's total
    for side in range(2):
        routine = max(_routine(key, hour, side), _routine(key, weekday, side))
        visit.routines[side] = max(routine, _routine(key, ANY_SLOT, side))
        visit.peaks[side] = visit.burst = 0.0
        visit.tallies[side][:] = 0.0
    if math.isnan(visit.middle):  # the drift goes on alone, and may fall to any level known
        visit.middle = lowest = key.state.profile
        for other in range(calendar.slots):
            known = _estimate(key, calendar, slot + other)[0] - key.state.drift.mean
            lowest = known if known < lowest else lowest
        visit.routines[0] = max(visit.routines[0], visit.middle - lowest)


@kernel
def _tilt(key: Seasonal, calendar: Calendar, slot: float) -> None:
    """Take a slot's slope from slots of the same day, as a weekend may begin with a step."""
    visit, hour = key.visit, _places(calendar, slot)[0]
    visit.slope = visit.steepest = visit.bend = 0.0
    if _windows(calendar) == 1 or calendar.slots < 3:
        return
    slot += (hour == 0) - (hour == calendar.slots - 1)
    middle = _estimate(key, calendar, slot)[0]
    before = middle - _estimate(key, calendar, slot - 1)[0]
    after = _estimate(key, calendar, slot + 1)[0] - middle
    if before * after > 0:
        slope = min(abs(before + after) / 2, 2 * abs(before), 2 * abs(after))
        visit.slope = math.copysign(slope, after)
        visit.bend = c.BEND * min(abs(before - after), 2 * slope)
    for change in (abs(before), abs(after)):
        visit.steepest = change if change > visit.steepest else visit.steepest


@inline_kernel
def _beyond_chance(visit: Visit, change: float) -> float:
    return math.sqrt(max(change**2 - 4 * visit.error, 0.0))


@inline_kernel
def tally(sums: Floats, seen: float, windows: float) -> None:
    sums[0], sums[1], sums[2] = sums[0] + windows, sums[1] + seen, sums[2] + seen**2 / windows


@kernel
def read(key: Seasonal, calendar: Calendar, local: float, seconds: float, out: Outlook) -> None:
    """Move to the stretch of windows whose middle is at a local time, `seconds` after the last."""
    visit, state, position = key.visit, key.state, local * calendar.slots / DAY
    slot = np.floor(position)
    moved, before, unsure = slot != visit.slot, state.novelty, 0.0
    if visit.zone != calendar.zone:
        visit.zone, key.contrasts[0], key.contrasts[1] = calendar.zone, c.FIRST_CONTRAST, 0.0
        for place in range(ANY_SLOT + 1):
            key.visits[place] = 0
        key.rates[ANY_SLOT], moved = 1.0, True
        visit.slope = visit.steepest = visit.bend = 0.0
    elif moved:
        _tilt(key, calendar, slot)  # first, so that a change under way is not taken for a slope
        _leave(key, calendar)
    if moved:
        unsure = visit.weekday
        _enter(key, calendar, slot)
        hour, weekday = _places(calendar, slot)
        new_weekday = calendar.weekly and key.visits[weekday] == 0
        state.novelty = NEW_HOUR if key.visits[hour] == 0 else NEW_WEEKDAY if new_weekday else KNOWN
        # What sets a weekday's hour apart from the one before may be an accident of its few visits.
        unsure = _beyond_chance(visit, visit.weekday - unsure) / max(key.visits[weekday], 1)
        unsure *= hour > 0  # the error of midnight's step is learned apart
    tilt = visit.slope * (position - slot - 0.5)
    out.profile, out.shape, out.error = visit.middle + tilt, math.exp(tilt), visit.error
    out.routines[0], out.routines[1] = visit.routines[0], visit.routines[1]
    out.doubt = visit.steepest * seconds / HOUR * (1 if state.novelty else c.KNOWN_SLOPE_DOUBT)
    if state.novelty < before:
        rate.rejoin(state, state.profile - out.profile)
    elif moved and state.novelty:
        out.doubt += _beyond_chance(visit, out.profile - state.profile)
    else:
        out.doubt += unsure
        if moved:  # the profile's own step may be an accident, or a slope that it missed
            out.leaps[0] = out.leaps[1] = min(abs(out.profile - state.profile), c.MISSTEP)
    _allow_for_steps(key, calendar, position, moved, max(before, state.novelty), out)


@inline_kernel
def _allow_for_steps(
    key: Seasonal, calendar: Calendar, position: float, moved: bool, novelty: float, out: Outlook
) -> None:
    """A day may begin with a step, and so may a first weekend, perhaps in another time zone."""
    day, hour = divmod(int(np.floor(position)) % (7 * calendar.slots), calendar.slots)
    if moved and hour == 0:
        out.doubt += 2 * math.sqrt(key.overnight)
    if novelty == KNOWN or not calendar.weekly:
        return
    weekend = _SATURDAY <= day <= _MONDAY
    if hour == 0 and (weekend or novelty == NEW_WEEKDAY):
        out.leaps[0] = out.leaps[1] = c.STEP
        if moved and weekend:  # a key whose days vary has weekends that do
            out.doubt += 2 * math.sqrt(max(key.contrasts[0], 0.0))
    elif moved and weekend and novelty == NEW_WEEKDAY:
        out.leaps[0] = c.STEP
