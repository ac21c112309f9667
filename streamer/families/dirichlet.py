"""Summaries of a Dirichlet posterior over labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.families.base import Estimates


def shares(weights: Floats, totals: Floats | float, level: float) -> Estimates:
    """Return each label's share of its total. The share's posterior is a Beta."""
    from scipy.special import betaincinv

    rest = totals - weights
    with np.errstate(invalid="ignore"):
        mean = np.where(weights > 0, weights / totals, np.nan)
    lower, upper = (
        np.where(rest > 0, betaincinv(weights, rest, tail), mean)
        for tail in ((1 - level) / 2, (1 + level) / 2)
    )
    return Estimates(mean, lower, upper)


def summarise(
    labels: Sequence[str], counts: Floats, alphas: Floats, level: float
) -> dict[str, Any]:
    """Return mle, map, mean and interval by label. Unlabelled entries may follow the labelled."""

    def normalised(weights: Floats) -> dict[str, float] | None:
        if weights.sum() <= 0 or weights.min() < 0:
            return None
        return dict(zip(labels, (weights / weights.sum()).tolist(), strict=False))

    _, lower, upper = shares(alphas, alphas.sum(), level)
    return {
        "mle": normalised(counts),
        "map": normalised(alphas - 1),
        "mean": normalised(alphas),
        "interval": dict(zip(labels, np.column_stack((lower, upper)).tolist(), strict=False)),
        "predictive_interval": None,
    }
