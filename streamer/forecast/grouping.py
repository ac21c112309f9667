"""Learning a batch key by key, so that a long row is fetched from memory once for all its events.

Each thread then also has a stretch of the outputs to itself. A key's events keep their order, so
the results are the same.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from streamer.columns import Column, Ints, Sparse
from streamer.forecast import threads
from streamer.forecast.inputs import Observations
from streamer.state.rows import Arena

Feed: TypeAlias = Callable[[Arena, Ints, Observations, bool], dict[str, Column]]


def feed_by_key(
    feed: Feed, arena: Arena, slots: Ints, observations: Observations, learn: bool
) -> dict[str, Column]:
    """As `feed`, whose columns must be arrays or sparse."""
    if len(slots) < threads.LEAST_SHARE or len(arena.shared):  # a pool learns in the order given
        return feed(arena, slots, observations, learn)
    order = np.argsort(threads.groups_of(slots), kind="stable")
    grouped, places = observations.take(order), np.empty_like(order)
    columns = feed(arena, slots[order], grouped, learn)
    places[order] = np.arange(len(order))
    if observations.cumulative:  # its readings have given way to their rises
        observations.numbers[:] = grouped.numbers[places]
    restored = {name: _restored(column, order, places) for name, column in columns.items()}
    restored["episode"].values["event"] = restored["episode"].events
    return restored


def _restored(column: Any, order: Ints, places: Ints) -> Any:
    if not isinstance(column, Sparse):
        return column.take(places, axis=0)
    events = order[column.events]
    ascending = np.argsort(events, kind="stable")
    return Sparse(events[ascending], column.values[ascending])
