"""How much room a batch's predictions take."""

from collections.abc import Iterator

import numpy as np

from streamer.columns import Column, Ints, Json, LabelProbs, Texts

_ENTRY = 24  # bytes: a label's span and its probability


def held_bytes(column: Column) -> int:
    """Return the bytes that a column keeps in RAM, without looking at each event."""
    match column:
        case np.ndarray():
            return column.nbytes
        case (Texts() as texts) | Json(texts):  # the text is the batch's, or that of the labels
            return texts.starts.nbytes + texts.ends.nbytes
        case LabelProbs(labels, probs, _):
            return labels.data.nbytes + _ENTRY * len(probs)
    return 0


def event_bytes(column: Column, count: int) -> Ints:
    """Return each event's part of a column."""
    match column:
        case (Texts() as texts) | Json(texts):
            return texts.lengths
        case LabelProbs(labels, _, bounds):
            return np.diff(np.append(0, np.cumsum(labels.lengths + _ENTRY))[bounds])
    return np.full(count, held_bytes(column) // max(count, 1))


def runs_within(sizes: Ints, limit: float) -> Iterator[Ints]:
    """Yield the indices in runs, each of which passes `limit` by less than its last item."""
    before = np.cumsum(sizes) - sizes
    yield from np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(before // limit)) + 1)
