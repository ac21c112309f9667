"""One key's forecast of its next value, for the questions put to it."""

import math
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats
from streamer.families.auto import layout as at
from streamer.families.gmm.predictive import Predictive as MixturePredictive
from streamer.maths import students
from streamer.maths.students import Part

_NEGLIGIBLE = 1e-16  # a member's weight


class Predictive(NamedTuple):
    parts: list[Part]  # heaviest first; none while the key has no spread
    constant: float  # the only value that such a key has shown, or NaN if it is too young

    @staticmethod
    def of(row: Floats, forecasts: Floats) -> "Predictive":
        parts = []
        fields = at.WEIGHT, at.CENTRE, at.SCALE, at.DOF, at.OF_LOG
        for member in range(at.MEMBERS):
            weight, centre, scale, dof, of_log = (forecasts.item(f + member) for f in fields)
            if weight > _NEGLIGIBLE and member == at.MIXTURE:
                inner = MixturePredictive.of(row[at.MIXTURE_STATE : at.MIXED_LENGTH])
                table = np.column_stack((inner.weights, inner.means, inner.spreads, inner.dof))
                parts += [Part(weight * w, m, s, d, of_log) for w, m, s, d in table.tolist()]
            elif weight > _NEGLIGIBLE:
                parts.append(Part(weight, centre, scale, dof, of_log))
        centre, scale = forecasts.item(at.CENTRE + at.NORMAL), forecasts.item(at.SCALE + at.NORMAL)
        return Predictive(sorted(parts, reverse=True), centre if scale == 0 else math.nan)

    def cdf(self, value: float) -> float:
        if not self.parts:
            return math.nan if math.isnan(self.constant) else float(value >= self.constant)
        return students.cdf(self.parts, value)

    def quantile(self, probability: float) -> float:
        return students.quantile(self.parts, probability) if self.parts else self.constant
