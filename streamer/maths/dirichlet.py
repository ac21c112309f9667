"""Summaries of a Dirichlet posterior over labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.maths.belief import BetaBelief, interval


class Shares(BetaBelief):
    """Labels' shares of their totals. One with no rival is 1, and one of no weight is NaN."""

    @staticmethod
    def of(weights: Floats, totals: Floats | float) -> "Shares":
        return Shares(np.where(weights > 0, weights, np.nan), np.maximum(totals - weights, 0))

    def ppf(self, probability: Any) -> Any:
        return np.where(self.beta > 0, super().ppf(probability), self.mean)


def summarise(
    labels: Sequence[str], counts: Floats, alphas: Floats, level: float
) -> dict[str, Any]:
    """Return mle, map, mean and interval by label. Unlabelled entries may follow the labelled."""

    def normalised(weights: Floats) -> dict[str, float] | None:
        if weights.sum() <= 0 or weights.min() < 0:
            return None
        return dict(zip(labels, (weights / weights.sum()).tolist(), strict=False))

    lower, upper = interval(Shares.of(alphas, alphas.sum()), level)
    return {
        "mle": normalised(counts),
        "map": normalised(alphas - 1),
        "mean": normalised(alphas),
        "interval": dict(zip(labels, np.column_stack((lower, upper)).tolist(), strict=False)),
        "predictive_interval": None,
    }
