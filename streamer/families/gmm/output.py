"""How a mixture's vectors are written out."""

from typing import Any

import msgspec
import numpy as np

from streamer.columns import Column, Floats, Json, Texts


def by_column(entries: Floats) -> Any:
    """Return a list with an entry for each column, or the entry itself if there is one column."""
    return entries[0].tolist() if len(entries) == 1 else entries.tolist()


def output_column(vectors: Floats) -> Column:
    """Write one-dimensional events as numbers, whatever else shares their batch."""
    if vectors.shape[1] == 1:
        return vectors[:, 0]
    if not np.isposinf(vectors[:, 1]).any():
        return vectors
    return Json(Texts.of(msgspec.json.encode(by_column(x[x != np.inf])) for x in vectors))
