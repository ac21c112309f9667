"""A short average of some quantity, in which a run of mildly odd readings stands out."""

from streamer.columns import Floats
from streamer.families.auto import envelope
from streamer.jit import inline_kernel
from streamer.maths import gaussian
from streamer.maths.gaussian import REFERENCE

# From the offset `at`.
AVERAGE = 0
STANDARD = 1  # the same average, of readings in standard deviations from their mean
SWING = 2  # the mean square of STANDARD, over what independent readings would give
ENVELOPE = 3  # of AVERAGE
STATS = ENVELOPE + envelope.LENGTH  # of the readings, in the long run
LENGTH = STATS + gaussian.LENGTH

_READINGS = 32.0
# On a key that surprises its members, a swing is partly old incidents, and so counts for less.
_SWING_DISCOUNT, _LENIENCY = 0.75, 3.0
_MOST_DEVIATIONS = 3.0  # that one reading can count for


@inline_kernel
def averages(row: Floats, at: int, reading: float) -> tuple[float, float]:
    """Return AVERAGE and STANDARD as this reading leaves them."""
    average, standard = row[at + AVERAGE], row[at + STANDARD]
    weight = row[at + STATS + gaussian.WEIGHT]
    if weight < _READINGS:
        return average + (reading - average) / (weight + 1), 0.0
    centre, scale, _ = gaussian.predictive(row, at + STATS, REFERENCE)
    deviations = (reading - centre) / scale if scale > 0 else 0.0
    deviations = min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    return average + (reading - average) / _READINGS, standard + (deviations - standard) / _READINGS


@inline_kernel
def surprise(row: Floats, at: int, standard: float, wildness: float) -> float:
    """Readings that move together swing further than independent ones, so surprise less."""
    steadiness = 1 / max((1 - _SWING_DISCOUNT * wildness) * row[at + SWING], 1.0)
    leniency = _LENIENCY * wildness * (1 - steadiness)
    return float(standard * standard * (_READINGS - 0.5) * steadiness + leniency)


@inline_kernel
def fade(row: Floats, at: int, keep: float, keep_records: float) -> None:
    gaussian.fade(row, at + STATS, keep)
    envelope.fade(row, at + ENVELOPE, keep_records)


@inline_kernel
def learn(row: Floats, at: int, reading: float, average: float, standard: float) -> None:
    row[at + AVERAGE], row[at + STANDARD] = average, standard
    gaussian.learn(row, at + STATS, reading)
    weight = row[at + STATS + gaussian.WEIGHT]
    if weight > _READINGS:
        swing = row[at + STANDARD] ** 2 * (2 * _READINGS - 1)
        row[at + SWING] += (swing - row[at + SWING]) / weight
        envelope.learn(row, at + ENVELOPE, row[at + AVERAGE])
