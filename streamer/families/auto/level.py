"""What keeps the `normal` member true to a key's level. Each function takes the state's slice."""

import numpy as np

from streamer.columns import Floats
from streamer.families.normal import exact
from streamer.jit import inline_kernel
from streamer.maths import gaussian
from streamer.state.layout import length_of
from streamer.state.rows import HEADER, Rows

_ABOVE, _BELOW = range(2)  # Page's sums of standard deviations from the level, less the allowance
_ON_TRIAL = 2  # events left in which a new level may prove to have been a passing spike
_CLOSE = 3  # values in a row that lay close to the one before
_EXCESS, _EXCESS_SQUARES = 4, 5  # what clipping took from values that are usual for the key
LENGTH = 6

# A shift of s standard deviations takes 45 / (s - 1/8) events, and chance takes over a million.
_ALLOWANCE, _LIMIT = 0.125, 45.0
_MOST_DEVIATIONS = 4.5  # that one value can count for
_TRIAL, _CLOSE_RUN, _CLOSE_DEVIATIONS = 96.0, 6, 1 / 3


@inline_kernel
def has_moved(state: Floats, deviations: float) -> bool:
    """Learn how far a value lay from the level. After a yes, the test starts again."""
    deviations = min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)
    above = max(state[_ABOVE] + deviations - _ALLOWANCE, 0.0)
    below = max(state[_BELOW] - deviations - _ALLOWANCE, 0.0)
    moved: bool = max(above, below) > _LIMIT
    state[_ABOVE], state[_BELOW] = (0.0, 0.0) if moved else (above, below)
    return moved


@inline_kernel
def was_a_spike(state: Floats, step: float) -> bool:
    """Learn a value's distance from the last, in standard deviations.

    A level that started in a spike has a spread that the values after it come nowhere near.
    """
    if state[_ON_TRIAL] == 0:
        return False
    state[_ON_TRIAL] -= 1
    state[_CLOSE] = state[_CLOSE] + 1 if abs(step) < _CLOSE_DEVIATIONS else 0.0
    return bool(state[_CLOSE] >= _CLOSE_RUN)


@inline_kernel
def start_again(state: Floats, on_trial: bool) -> None:
    state[_ON_TRIAL] = _TRIAL if on_trial else 0.0
    state[_CLOSE] = state[_EXCESS] = state[_EXCESS_SQUARES] = 0.0


@inline_kernel
def keep_excess(state: Floats, deviation: float, clipped_deviation: float) -> None:
    state[_EXCESS] += deviation - clipped_deviation
    state[_EXCESS_SQUARES] += deviation * deviation - clipped_deviation * clipped_deviation


@inline_kernel
def fade(state: Floats, keep: float) -> None:
    state[_EXCESS] *= keep
    state[_EXCESS_SQUARES] *= keep


def as_normal(rows: Rows, at: int) -> Rows:
    """Return rows of the `normal` family, with the excess put back. `at` is the state's offset."""
    table = rows.data[rows.starts[:, None] + np.arange(length_of(exact.Row))]
    grown = np.flatnonzero((rows.lengths >= at + LENGTH) & (table[:, HEADER + gaussian.WEIGHT] > 0))
    excess, squares = (rows.data[rows.starts[grown] + at + i] for i in (_EXCESS, _EXCESS_SQUARES))
    shift = excess / table[grown, HEADER + gaussian.WEIGHT]
    table[grown, HEADER + gaussian.MEAN] += shift
    table[grown, HEADER + gaussian.SCATTER] += np.maximum(squares - shift * excess, 0)
    return Rows.from_lengths(table.ravel(), np.full(rows.size, length_of(exact.Row)))
