"""Correcting p-values for a model whose tails are too light, by how often a key has passed them.

An event is *unforeseen* if its p-value is under a tenth of one over the events seen, which a right
model seldom gives. They are taken to come from a second, heavy-tailed population, as in the
two-groups model of multiple testing. Its share is learned twice over, out of calm and within a run
of such events (the runs method of extreme-value theory), so that a long excursion counts once.
A key with none keeps its p-values exactly.
"""

import math

from streamer.jit import inline_kernel
from streamer.state.layout import Float, Layout

_MARGIN = 10.0  # so a right model has about 0.1 unforeseen events in memory
_OUTLIERS = 2.0  # this many are forgiven, so that they put no floor under later p-values
_RUN = 10.0  # events after an unforeseen one that are part of its run


class Unforeseen(Layout):
    """Counts of a key's unforeseen events. They fade as the events that it has seen double."""

    runs = Float()  # begun out of calm
    further = Float()  # within runs
    exposed = Float()  # all events within runs
    left = Float()  # events until the present run is over


@inline_kernel
def recalibrated(counts: Unforeseen, p_value: float, events: float, expected: float) -> float:
    """Return the chance of a p-value this small. `expected` runs are counted before any is seen."""
    if not (counts.runs > _OUTLIERS or counts.left or expected):
        return p_value
    events = max(events, 1.0)
    share = min((max(counts.runs - _OUTLIERS, 0.0) + expected) / events, 1.0)
    if counts.left:
        share = max(share, (counts.further - 1) / (counts.exposed + 1))
    tail = 1.0
    if share > 0 and p_value * _MARGIN * events < 1:
        # -ln p goes as a squared distance, so this is a power law of index 4 in the distance.
        tail = (math.log(_MARGIN * events) / math.log(max(p_value, 1e-300))) ** 2
    return p_value + share * (tail - p_value)


@inline_kernel
def is_habit(counts: Unforeseen) -> bool:
    return counts.runs > _OUTLIERS


@inline_kernel
def learn(counts: Unforeseen, p_value: float, events: float) -> None:
    """Take the model's own p-value, before any correction."""
    events = max(events, 1.0)
    unforeseen, within = p_value * _MARGIN * events < 1, counts.left > 0
    if unforeseen or within or counts.runs > 1e-3:
        keep = 1 - 1 / events
        counts.runs = keep * counts.runs + (unforeseen and not within)
        counts.further = keep * counts.further + (unforeseen and within)
        counts.exposed = keep * counts.exposed + within
        counts.left = _RUN if unforeseen else max(counts.left - 1, 0.0)
