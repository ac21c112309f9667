"""Moving averages (Roberts 1959), each judged by how far it leaves the range that it has covered.

A range needs no model of how a key wanders. Its edges trail the records, so that a slow climb is
measured from its foot.
"""

import numpy as np

from streamer.families.auto import constants as c
from streamer.jit import inline_kernel
from streamer.state.layout import Array, Float, Layout

CHARTS = 7
VALUE, LONG_VALUE, REPEATS, SHORT_GAP, MEDIUM_GAP, LONG_GAP, ERRORS = range(CHARTS)
WINDOWS = np.array([1.0, c.LONG, 1.0, c.SHORT, c.MEDIUM, c.LONG, c.MEDIUM])
_TRAILS = c.MEDIUM + c.SHORT * np.array([0, 0, c.LONG, *WINDOWS[SHORT_GAP:]])
_NARROWEST = 3 / np.sqrt(WINDOWS)  # that a range is taken to be, in spreads of its inputs


class Records(Layout):
    """Arrays have an entry for each chart."""

    weight = Float()
    averages = Array(CHARTS)
    lowest = Array(CHARTS)
    highest = Array(CHARTS)
    low_edge = Array(CHARTS)
    high_edge = Array(CHARTS)


class Step(Layout):
    """What one event does to each chart."""

    inputs = Array(CHARTS)
    units = Array(CHARTS)  # about the spread of the inputs
    averages = Array(CHARTS)
    excess = Array(CHARTS)  # beyond the nearer edge, in widths of the range


@inline_kernel
def measure(records: Records, step: Step) -> None:
    for k in range(CHARTS):
        window = min(WINDOWS[k], records.weight + 1)
        average = step.inputs[k] + (records.averages[k] - step.inputs[k]) * (1 - 1 / window)
        step.averages[k] = average
        low, high = records.low_edge[k], records.high_edge[k]
        width = max(high - low, step.units[k] * _NARROWEST[k])
        step.excess[k] = abs(average - (low + high) / 2) / width - 0.5


@inline_kernel
def retract(records: Records) -> None:
    """Unlearn the run-up to an alert, or each incident would have to go further than the last."""
    for k in range(SHORT_GAP, CHARTS):
        records.lowest[k], records.highest[k] = records.low_edge[k], records.high_edge[k]


@inline_kernel
def learn(records: Records, step: Step, held: bool) -> None:
    """While `held`, the ranges of gaps and errors stand still, for the next incident to leave."""
    records.weight += not held
    for k in range(CHARTS):
        inward = (records.highest[k] - records.lowest[k]) / (2 * c.RECORD_MEMORY)
        records.lowest[k] += inward
        records.highest[k] -= inward
        average = records.averages[k] = step.averages[k] + 1e-300
        if records.weight <= c.SHORT:
            records.lowest[k] = records.highest[k] = average
        if k < SHORT_GAP or not held:
            records.lowest[k] = min(records.lowest[k], average)
            records.highest[k] = max(records.highest[k], average)
        lag = 1 - 1 / min(_TRAILS[k], max(records.weight / c.SHORT, 1.0))
        low, high = records.lowest[k], records.highest[k]
        records.low_edge[k] = low + lag * (records.low_edge[k] - low)
        records.high_edge[k] = high + lag * (records.high_edge[k] - high)
