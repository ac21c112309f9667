"""A short average of some quantity, in which a run of mildly odd readings stands out."""

from streamer.columns import Floats
from streamer.families import gaussian
from streamer.families.auto import envelope
from streamer.families.gaussian import REFERENCE
from streamer.jit import kernel

# From the offset `at`.
AVERAGE = 0
STANDARD = 1  # the same average, of readings in standard deviations from their mean
SWING = 2  # the mean square of STANDARD, over what independent readings would give
ENVELOPE = 3  # of AVERAGE
STATS = ENVELOPE + envelope.LENGTH  # of the readings, in the long run
LENGTH = STATS + gaussian.LENGTH

_READINGS = 32.0
# Readings that move together swing further than independent ones, so their runs count for less.
_SWING_SHARE, _LENIENCY = 0.25, 3.0
_MOST_DEVIATIONS = 3.0  # that one reading can count for


@kernel
def _averages(row: Floats, at: int, reading: float) -> tuple[float, float]:
    """Return AVERAGE and STANDARD as this reading leaves them."""
    average, standard = row[at + AVERAGE], row[at + STANDARD]
    weight = row[at + STATS + gaussian.WEIGHT]
    if weight < _READINGS:
        return average + (reading - average) / (weight + 1), 0.0
    centre, scale, _ = gaussian.predictive(row, at + STATS, REFERENCE)
    deviations = (reading - centre) / scale if scale > 0 else 0.0
    deviations = min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    return average + (reading - average) / _READINGS, standard + (deviations - standard) / _READINGS


@kernel
def assess(row: Floats, at: int, reading: float) -> tuple[float, float, float]:
    """Return the run's surprise, its novelty, and its direction."""
    average, standard = _averages(row, at, reading)
    novelty, direction = envelope.novelty(row, at + ENVELOPE, average)
    swing = max(_SWING_SHARE * row[at + SWING], 1.0)
    surprise = standard * standard * (_READINGS - 0.5) / swing + _LENIENCY * (1 - 1 / swing)
    return surprise, novelty, direction


@kernel
def fade(row: Floats, at: int, keep: float, keep_records: float) -> None:
    gaussian.fade(row, at + STATS, keep)
    envelope.fade(row, at + ENVELOPE, keep_records)


@kernel
def learn(row: Floats, at: int, reading: float) -> None:
    row[at + AVERAGE], row[at + STANDARD] = _averages(row, at, reading)
    gaussian.learn(row, at + STATS, reading)
    weight = row[at + STATS + gaussian.WEIGHT]
    if weight > _READINGS:
        swing = row[at + STANDARD] ** 2 * (2 * _READINGS - 1)
        row[at + SWING] += (swing - row[at + SWING]) / weight
        envelope.learn(row, at + ENVELOPE, row[at + AVERAGE])
