"""Cutting a batch so that learning it cannot take more memory than there is.

A few bytes of input can bring a large row into RAM, make it grow, or be answered with a long list
of probabilities. Each family bounds those, so the cut is made before anything is learned. Results
never depend on it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from streamer.codecs.batch import Batch, Extract
from streamer.columns import Ints
from streamer.detect import trace
from streamer.detect.tracing import TRACED_FROM
from streamer.engine.keys import KeyTable
from streamer.engine.model import ShardedModel
from streamer.forecast.loop import sections_length

_KEY_BYTES = 64  # a key's place in the key table and the heap, apart from its text
_OPENED_FLOATS = 48
_AIM = 0.9  # of the allowance, so that a piece sized like the last one mostly fits at the first try
_ROW_COPIES = 1.5  # a row that grows leaves its old place behind, until the heap is compacted


def pieces(
    batch: Batch, models: Iterable[ShardedModel], allowance: Callable[[], float]
) -> Iterator[Batch]:
    """Yield the batch in order, in pieces that each need no more bytes than are allowed just then.

    A piece has at least one record, whatever that needs.
    """
    size, start = batch.table.raw.size, 0
    if size <= 1:
        yield batch
        return
    demands = [
        _Demand(model, batch.table.extract(wanted))
        for model in models
        if batch.models is None or model.name in batch.models
        for _, wanted in model.selector.parts
    ]
    if sum(demand.if_all_keys_differ() for demand in demands) <= allowance():
        yield batch
        return
    count = size
    while start < size:
        end, allowed = min(start + count, size), allowance()
        needed = sum(demand.of(slice(start, end)) for demand in demands)
        fitting = int(_AIM * allowed / max(needed, 1) * (end - start))
        if needed > allowed and end - start > 1:
            count = max(fitting, 1)
        else:
            yield batch.cut(start, end)
            start, count = end, max(min(fitting, 2 * count), count)


class _Demand:
    """The most bytes that one model can need for some of a batch's records."""

    def __init__(self, model: ShardedModel, extract: Extract) -> None:
        self._model, self._extract = model, extract

    def if_all_keys_differ(self) -> float:
        """A looser bound on the whole batch, which spares most batches a look at their keys."""
        count = int(np.count_nonzero(self._extract.usable))
        return count * (self._row_bytes(np.array([count])) + self._prediction_bytes(slice(None)))

    def of(self, records: slice) -> float:
        keys = self._key_numbers[records][self._extract.usable[records]]
        events = np.bincount(keys)
        return self._row_bytes(events[events > 0]) + len(keys) * self._prediction_bytes(records)

    @cached_property
    def _key_numbers(self) -> Ints:
        return KeyTable().add(self._extract.keys)

    def _row_bytes(self, events: Ints) -> float:
        """Of keys that have these numbers of events. Their texts are no longer than the batch."""
        row = self._model.family.longest_row(
            self._extract.observations, self._model.longest_row, events
        )
        family = self._model.family
        # A window's events may bring in a whole row, and each may open a window or add a label.
        entries = _OPENED_FLOATS * (bool(family.settings.every) + len(family.settings.explain_by))
        policy, longest = family.policy, self._model.longest_row
        untraced = (events <= TRACED_FROM) & (longest == 0) & (policy.window == 0)
        row = row + sections_length(policy) - untraced * trace.length_for(policy.points)
        row = np.maximum(row, longest)
        rows = np.broadcast_to(8 * _ROW_COPIES * row + _KEY_BYTES, len(events)).sum()
        return float(rows + 8 * _ROW_COPIES * entries * len(events))

    def _prediction_bytes(self, records: slice) -> int:
        observations = self._extract.observations.take(records)
        return self._model.family.prediction_size(observations, self._model.longest_row)
