"""One key's forecast of its next value, for the questions put to it."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.families.auto import layout as at
from streamer.families.auto.members import in_logs
from streamer.families.belief import StudentBelief
from streamer.families.gmm.summary import Predictive as MixturePredictive
from streamer.families.numeric import Transform


class Predictive(NamedTuple):
    """A mixture of Student-t's, some of them over the log of the value."""

    weights: Floats
    parts: list[StudentBelief]

    @staticmethod
    def of(row: Floats, forecasts: Floats) -> "Predictive":
        weights, parts = [], []
        for member in np.flatnonzero(forecasts[:, at.WEIGHT]).tolist():
            shares, students = np.ones(1), forecasts[None, member, : at.DOF + 1]
            if member == at.MIXTURE:
                inner = MixturePredictive.of(row[at.MIXTURE_STATE : at.MIXED_LENGTH])
                shares = inner.weights
                students = np.column_stack((inner.means, inner.spreads, inner.dof))
            transform: Transform = "log" if in_logs(row, member) else None
            weights += list(forecasts[member, at.WEIGHT] * shares)
            parts += [
                StudentBelief(centre, scale, dof, transform) for centre, scale, dof in students
            ]
        if not parts:  # a constant is a point mass; before that, all is NaN
            return Predictive(np.ones(1), [StudentBelief(*forecasts[at.NORMAL, : at.DOF + 1])])
        return Predictive(np.array(weights), parts)

    def cdf(self, value: float) -> float:
        return float(self.weights @ [part.cdf(value) for part in self.parts])

    def quantile(self, probability: float) -> float:
        """Bisect between the parts' own quantiles, over the floats in their order."""
        own = np.array([part.ppf(probability) for part in self.parts])
        if np.isnan(own).any():
            return math.nan
        low, high = _rank(own.min()), _rank(own.max())
        while low < high:
            middle = (low + high) // 2
            if self.cdf(_ranked(middle)) < probability:
                low = middle + 1
            else:
                high = middle
        return _ranked(low)


def _rank(value: float) -> int:
    return int(math.copysign(1, value)) * int(np.float64(abs(value)).view(np.int64))


def _ranked(rank: int) -> float:
    return math.copysign(np.int64(abs(rank)).view(np.float64), rank)
