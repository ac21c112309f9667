"""What a key's row says of its past, its next value and the days to come."""

import math
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.detect import wording
from streamer.families.auto import batches, mixture, seasons, usual
from streamer.families.auto import constants as c
from streamer.families.auto.conjugates import LOG_NORMAL, MIXTURE, NORMAL
from streamer.families.auto.regression import present_level
from streamer.families.auto.rows import Call, Grown, Notes, Seasonal, is_grown
from streamer.families.normal import exact
from streamer.jit import kernel
from streamer.maths.students import Part
from streamer.state.layout import length_of
from streamer.state.rows import Rows, own_length

# By the codes in detectors.py: each reason's name, and what it adds to the size of the departure.
REASONS = (
    ("improbable", "{}"),
    ("spike", "{}"),
    ("extreme", "{}"),
    ("fall", "{}, after several low values"),
    ("record", "{}, and a record"),
    ("shift", "{}, and the average is a record"),
    ("stuck", "the value has stopped changing: {}"),
    ("shift", "{}, after several like it"),
    ("shift", "{}, after many like it"),
    ("drift", "{}, after a slow drift"),
    ("spread", "values have become far more or far less variable: {}"),
)
GAP_DOF = 7.0  # of the gaps from the usual, in a forecast's band


def why(value: float, expected: float, reason: float) -> str:
    return REASONS[int(reason)][1].format(wording.departure(value, expected))


@kernel
def _summarise(rows: Rows, table: Floats, levels: Floats) -> None:
    for i in range(len(rows.starts)):
        row = rows.data[rows.starts[i] : rows.ends[i]]
        key, plain = Grown(row), exact.Row(table[i]).moments
        levels[i] = key.values.mean if key.values.weight else math.nan
        if is_grown(row[: own_length(row)]):
            weight, fit = batches.effective_weight(key.batches, key.totals), key.fit
            plain.weight, plain.mean = weight, key.totals.mean
            plain.scatter = key.totals.scatter * weight / key.totals.weight
            levels[i] = usual.unscaled(key.usual, present_level(fit) + fit.effects[0])


def summarise(rows: Rows) -> tuple[Rows, Floats]:
    """Return rows of the `normal` family that are worth as much, and each key's present level."""
    table = rows.data[rows.starts[:, None] + np.arange(length_of(exact.Row))]
    levels = np.empty(rows.size)
    _summarise(rows, table, levels)
    return Rows.from_lengths(table.ravel(), np.full(rows.size, table.shape[1])), levels


def parts(row: Floats, notes: Notes) -> dict[str, list[Part]]:
    """Return the next value's density, by member, from what predicting any value has noted."""
    it, found = notes.members, dict[str, list[Part]]()
    for name, k in (("normal", NORMAL), ("log_normal", LOG_NORMAL)):
        if it.weights[k] > 0:
            found[name] = [Part(it.weights[k], it.centres[k], it.scales[k], it.dofs[k], float(k))]
    if it.weights[MIXTURE] > 0:
        mixed, knee = notes.parts, Grown(row).usual.knee
        weights = mixed.weights * it.weights[MIXTURE] / mixed.weights.sum()
        table = zip(weights, mixed.centres, np.sqrt(mixed.variances), strict=True)
        each = [Part(*part, mixture.DOF, knee=knee) for part in table]
        k = mixture.REPEAT
        found |= {"forecast": each[:k], "repeat": each[k : k + 1], "modes": each[k + 1 :]}
    return found


def is_intermittent(row: Floats) -> bool:
    """Whether a key often repeats a value and nothing foretells its others, so no band fits."""
    key = Seasonal(row)
    foretold = key.tests.miss_spread < c.SLOT_FLOOR * key.tests.spread
    if len(row) >= length_of(Seasonal):  # by chance, the ratio is 2 (von Neumann 1941)
        hours = key.seasons.slots[: seasons.SLOTS[seasons.HOURS], seasons.MEAN]
        foretold |= np.var(hours - np.roll(hours, 1)) < np.var(hours)
    return key.fit.moves < c.SLOT_FLOOR * key.fit.weight and not foretold


@kernel
def project(call: Call, row: Floats, reach: float, bands: Any) -> None:
    """Fill in the usual value at each of the call's times, and `reach` spreads either side of it.

    The part of the present gap that lasts is carried forward, and fades. A slot's spread is the
    larger of two estimates, so it is shrunk a little.
    """
    key, reading = Seasonal(row), Notes(call.notes).reading
    fit, spread = key.fit, key.usual.spread
    lasting = max(1 - (fit.error / spread) ** 2, 0.0)
    gap = 0.0 if key.away.events else present_level(fit) - key.usual.level
    for i in range(len(call.times)):
        reading.effect, reading.spread = 0.0, spread
        if len(row) >= length_of(Seasonal) and key.seasons.zone == call.zone:
            seasons.read(key.seasons, call.cycles, call.times[i] + call.offsets[i], spread, reading)
        events = (call.times[i] - key.clock) / max(key.usual.interval, usual.FINEST)
        centre = key.usual.level + reading.effect + gap * lasting * math.exp(-events / c.LONG)
        width = (
            reach
            * c.SLOT_FLOOR
            * reading.spread
            * math.sqrt(1 - lasting * math.exp(-events / c.SHORT))
        )
        for j, side in enumerate((0, -1, 1)):
            bands[j, i] = usual.unscaled(key.usual, centre + side * width)
