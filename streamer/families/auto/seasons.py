"""What a key usually adds to its level at each time of day and of week.

Three cycles each keep a Holt-Winters profile, with a deviation for every slot (Brutlag 2000). Their
forecasts are weighted by how little each misses there (Bates and Granger 1969), so a short job is
told by the five minutes and a weekend by the week. A slot learns once for each visit.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from streamer.families.auto import constants as c
from streamer.families.auto.usual import FINEST, clip, minmod
from streamer.jit import inline_kernel, kernel, prefetch, slicing_kernel
from streamer.state.layout import Array, Float, Layout

HOURS, WEEK, CYCLES = 0, 2, 3  # the five minutes of the day come between
Cycles: TypeAlias = tuple[int, int]  # the range of them that a model uses
SECONDS = np.array([3600, 300, 3600])  # in a slot
SLOTS = np.array([24, 288, 168])
FIRST = np.cumsum(SLOTS) - SLOTS
_FARTHEST = 1e18  # seconds from 1970 that an integer holds
# A slot's mean above the level; its deviation from that, which is 0 before any visit; and the error
# of the next-event forecast there, as a multiple of the key's.
MEAN, DEVIATION, ERROR, EVENTS = range(4)


class Seasons(Layout):
    """Arrays have an entry for each cycle, or for each slot of them all."""

    zone = Float()  # a checksum of the time zone's name
    offset = Float()  # its latest, in seconds ahead of UTC
    since = Float()  # the time of the first event
    events = Float()
    visiting = Array(CYCLES)  # the slot, counted from 1970
    visit = Array(CYCLES, 4)  # its summed misses, their sizes and forecast errors, and its events
    visits = Array(CYCLES)
    known = Array(CYCLES)  # slots that have had a visit
    typical = Array(CYCLES)  # deviation
    phase = Array(CYCLES)  # how far through its slot the mean event comes
    base = Array(CYCLES)  # how far the level moved while the profile was first filled
    slots = Array(int(SLOTS.sum()), 3, dtype=np.float32)


class Reading(Layout):
    """What the seasons say of one time."""

    effect = Float()
    spread = Float()  # of gaps from the usual
    volatility = Float()  # of forecast errors, as a multiple of the key's
    means = Array(CYCLES)
    wholes = Array(CYCLES, dtype=np.int64)  # slots since 1970
    places = Array(CYCLES, dtype=np.int64)  # of those in their profiles
    phases = Array(CYCLES)  # how far through its slot it is


@inline_kernel
def _second(time: float) -> int:
    return int(np.floor(min(_FARTHEST, max(-_FARTHEST, time))))


@slicing_kernel
def _slot(seasons: Seasons, cycle: int, place: int) -> Any:
    return seasons.slots[np.uint64(FIRST[cycle] + place)]


@inline_kernel
def foresee(seasons: Seasons, time: float) -> None:
    for k in range(CYCLES):
        before = 3 * (FIRST[k] + _second(time) // SECONDS[k] % SLOTS[k] - 1)
        prefetch(seasons.slots, before)
        prefetch(seasons.slots, before + 8)  # the end of the slot after


@inline_kernel
def read(seasons: Seasons, cycles: Cycles, time: float, spread: float, out: Reading) -> None:
    """`time` is local, and `spread` is that of the key's gaps at all times."""
    total, effect, least, volatility = 1e-9, 0.0, math.inf, 1.0
    for k in range(CYCLES):
        whole = out.wholes[k] = _second(time) // SECONDS[k]
        j, last = whole % SLOTS[k], SLOTS[k] - 1
        out.places[k], out.phases[k] = j, time * (1 / SECONDS[k]) - whole
        before = _slot(seasons, k, j - 1 if j else last)
        slot, after = _slot(seasons, k, j), _slot(seasons, k, j + 1 if j < last else 0)
        mean = slot[MEAN] - seasons.base[k]
        if before[DEVIATION] > 0 and after[DEVIATION] > 0:  # follow a ramp, but keep a step sharp
            slope = minmod(after[MEAN] - slot[MEAN], slot[MEAN] - before[MEAN])
            mean += slope * (out.phases[k] - seasons.phase[k])
        out.means[k] = mean
        if slot[DEVIATION] > 0:
            deviation = max(slot[DEVIATION], c.SLOT_FLOOR * seasons.typical[k], FINEST)
            weight = (spread / deviation) ** 2
            total, effect, least = total + weight, effect + weight * mean, min(least, deviation)
            if k == HOURS:
                volatility = max(slot[ERROR], c.SLOT_FLOOR)
            volatility = max(volatility, c.SLOT_TRUST * slot[ERROR])
    k = cycles[0]
    noise = spread**2 * (seasons.known[k] + 1) / (seasons.visits[k] + 1)
    out.effect = effect**3 / (total * effect**2 + total**3 * noise)  # none, if it is likely chance
    out.spread = max(least if least < math.inf else 0.0, volatility * spread)
    out.volatility = volatility


@kernel
def _end_visit(seasons: Seasons, k: int) -> None:
    visit, whole = seasons.visit[k], seasons.visiting[k]
    slot = _slot(seasons, k, int(whole) % SLOTS[k])
    first, events = slot[DEVIATION] == 0, visit[EVENTS]
    seasons.visits[k] += 1
    seasons.known[k] += first
    visits = 1.0 if first else min(np.ceil(seasons.visits[k] / seasons.known[k]), c.SEASON_MEMORY)
    slot[MEAN] += visit[MEAN] / events / visits
    for field in (DEVIATION, ERROR):  # the first visit could not miss, so the second replaces it
        slot[field] += (visit[field] / events - slot[field]) / max(visits - 1, 1.0)
    slot[DEVIATION] = max(slot[DEVIATION], FINEST)
    slot[ERROR] = max(slot[ERROR], c.SLOT_TRUST * visit[ERROR] / events)
    seasons.typical[k] += (slot[DEVIATION] - seasons.typical[k]) / seasons.known[k]
    visit[:] = 0.0


@inline_kernel
def learn(
    seasons: Seasons,
    cycles: Cycles,
    at: Reading,
    rise: float,
    spread: float,
    error: float,
    held: bool,
) -> None:
    """Learn a value's rise above the level. While `held`, only a cycle with few visits does.

    What a slot learns is clipped by what it has seen, so one odd day is an incident, and the same
    on the next few is a routine.
    """
    seasons.events = min(seasons.events + 1, c.SPREAD_MEMORY)
    for k in range(cycles[0], cycles[1]):
        whole, visit = at.wholes[k], seasons.visit[k]
        slot = _slot(seasons, k, at.places[k])
        miss, reach = rise - at.means[k], max(slot[DEVIATION], spread)
        if whole != seasons.visiting[k] and visit[EVENTS] > 0:
            mean = slot[MEAN]
            _end_visit(seasons, k)
            miss -= slot[MEAN] - mean  # a daily key is in the same slot again
        seasons.visiting[k] = whole
        seasons.phase[k] += (at.phases[k] - seasons.phase[k]) / seasons.events
        if slot[DEVIATION] == 0:
            miss = rise + seasons.base[k]
            within = miss - visit[MEAN] / visit[EVENTS] if visit[EVENTS] else 0.0
            size = max(abs(rise - at.effect), abs(within), spread)
        elif held and seasons.visits[k] > c.SEASON_MEMORY / 2 * seasons.known[k]:
            continue
        else:
            miss, size = clip(miss, c.CLIP * reach), min(abs(miss), c.CLIP**2 * reach)
        visit[MEAN] += miss
        visit[DEVIATION] += size
        visit[ERROR] += min(error, c.CLIP * max(slot[ERROR], 1.0) ** 2)
        visit[EVENTS] += 1


@inline_kernel
def follow_level(seasons: Seasons, time: float, move: float) -> None:
    """Until a profile is full, the level moves with the season that it has yet to learn."""
    seasons.since = seasons.since or time
    for k in range(CYCLES):
        if time - seasons.since <= SECONDS[k] * SLOTS[k]:
            seasons.base[k] += move
