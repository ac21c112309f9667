"""Stopping a file that is too far out of order for its windows."""

import numpy as np

from streamer.engine.engine import Outcome
from streamer.errors import StreamerError

_STRETCH, _MOST_LATE = 10**6, 10**5  # bytes of records


class LateCheck:
    """A stream's late events can only be reported. A file can be sorted, and read again."""

    def __init__(self) -> None:
        self._read = 0
        self._late: dict[int, float] = {}  # of the latest stretch that has had any

    def watch(self, outcome: Outcome) -> None:
        lengths = outcome.batch.table.raw.lengths.clip(1)
        start, self._read = self._read, self._read + int(lengths.sum())
        late = [it.problem for it in outcome.rejections if it.problem.reason == "late"]
        if not late:
            return
        first, passed = divmod(start, _STRETCH)
        stretches = (passed + lengths.cumsum() - lengths) // _STRETCH
        sizes = np.bincount(stretches, lengths * np.any([it.records for it in late], axis=0))
        sizes[0] += self._late.get(first, 0)
        self._late = {first + len(sizes) - 1: sizes[-1]}
        if sizes.max() >= _MOST_LATE:
            raise StreamerError(
                f"the file is not in order of time, as when it is newest first: {late[-1].message}"
                "\nsort it by time, oldest first, or give that --lateness"
            )
