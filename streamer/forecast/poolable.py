"""What the families that take `prior: pooled` share: the prior in force, and when it is fitted."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from streamer.columns import Column, Floats, Ints, Sparse
from streamer.forecast import pooling
from streamer.forecast.family import Family, S
from streamer.forecast.inputs import Observations
from streamer.forecast.pooling import Pool
from streamer.state.rows import Arena

_LONGEST_STRETCH = 16384


class Poolable(Family[S]):
    """With a pooled prior, `shared` starts with a pool."""

    default_prior: Sequence[float]  # also stands in until a pooled one can be fitted

    def __init__(self, settings: S, prior: Sequence[float] | Literal["pooled"] | None) -> None:
        super().__init__(settings)
        self.pooled = prior == "pooled"
        self._fixed = self.default_prior if prior is None or isinstance(prior, str) else prior

    def new_shared(self) -> Floats:
        return pooling.new_pool(self.default_prior) if self.pooled else np.zeros(0)

    def prior(self, shared: Floats) -> list[float]:
        prior = Pool(shared).prior[: len(self._fixed)] if self.pooled else self._fixed
        return list(map(float, prior))

    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        if not (self.pooled and learn and len(slots)):
            return self._feed(arena, slots, observations, learn)
        parts: list[dict[str, Any]] = []
        start, pool = 0, Pool(arena.shared)
        while start < len(slots):
            events = int(pool.events)
            # It is fitted after every event at first, then 16 times for each doubling.
            stretch = min(1 << max(events.bit_length() - 5, 0), _LONGEST_STRETCH)
            part = slice(start, min(start + stretch - events % stretch, len(slots)))
            parts.append(self._feed(arena, slots[part], observations.take(part), learn))
            pool.events += part.stop - start
            if pool.events % stretch == 0:
                self._refit(arena.shared)
            start = part.stop
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part["n"]) for part in parts[:-1])])
        return {name: _joined([part[name] for part in parts], starts) for name in parts[0]}

    @abstractmethod
    def _feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        """As `Family.feed`, for events that all have the same prior."""

    @abstractmethod
    def _refit(self, shared: Floats) -> None:
        """Fit the pool's prior to the keys that it lists."""


def _joined(parts: list[Any], starts: Ints) -> Column:
    if not isinstance(parts[0], Sparse):
        return np.concatenate(parts)
    events = [part.events + start for part, start in zip(parts, starts, strict=True)]
    return Sparse(np.concatenate(events), np.concatenate([part.values for part in parts]))
