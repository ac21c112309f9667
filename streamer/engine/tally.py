"""Running totals over a model's predictions: how much it has seen, and how well it predicts."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.jit import kernel

P_VALUE_BOUNDS = (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0)
_AGES = 32  # a key's age is the bit length of its `n`
_ROUNDER = 1.5 * 2**28  # adding it leaves multiples of 2^-24, whose sums are exact up to 2^29

# The array's layout, which is stored.
_OBSERVATIONS = 0
_ALERTS = 1
_P_VALUE_SUM = 2
_P_VALUE_COUNTS = 3
_SCORED_BY_AGE = _P_VALUE_COUNTS + len(P_VALUE_BOUNDS)
_LOG_PROB_BY_AGE = _SCORED_BY_AGE + _AGES
LENGTH = _LOG_PROB_BY_AGE + _AGES


@kernel
def _add(
    totals: Floats, counts: Ints, log_probs: Floats, p_values: Floats, alerts: Bools, rounder: float
) -> None:
    """Sums in event order, so that the totals do not depend on batching."""
    observations = alerted = 0
    for i in range(len(counts)):
        observations += counts[i] >= 0
        alerted += (counts[i] >= 0) & alerts[i]
    totals[_OBSERVATIONS] += observations
    totals[_ALERTS] += alerted

    before = 0
    for bucket, bound in enumerate(P_VALUE_BOUNDS):
        within = 0
        for i in range(len(counts)):
            within += (counts[i] >= 0) & (p_values[i] <= bound)
        totals[_P_VALUE_COUNTS + bucket] += within - before
        before = within

    p_value_sum = totals[_P_VALUE_SUM]
    for i in range(len(counts)):
        if counts[i] >= 0 and math.isfinite(log_probs[i]):
            exponent: Any = np.float64(counts[i]).view(np.int64) >> 52
            age = min(max(exponent - 1022, 0), _AGES - 1)
            totals[_SCORED_BY_AGE + age] += 1
            totals[_LOG_PROB_BY_AGE + age] += log_probs[i] + rounder - rounder
        if counts[i] >= 0 and not math.isnan(p_values[i]):
            p_value_sum += p_values[i] + rounder - rounder
    totals[_P_VALUE_SUM] = p_value_sum


class Tally:
    """Counts of events, alerts and p-values, and sums of log_prob by a key's age."""

    def __init__(self, totals: Floats | None = None) -> None:
        self.totals = np.zeros(LENGTH) if totals is None else totals

    def add(self, predictions: Mapping[str, Column], ordered: bool = True) -> None:
        """Where batching may change the order, terms are rounded so that their sums are exact."""
        columns = (predictions[name] for name in ("n", "log_prob", "p_value", "alert"))
        counts, log_probs, p_values, alerts = map(np.ascontiguousarray, columns)
        _add(self.totals, counts, log_probs, p_values, alerts, 0.0 if ordered else _ROUNDER)

    @property
    def observations(self) -> int:
        return int(self.totals[_OBSERVATIONS])

    @property
    def alerts(self) -> int:
        return int(self.totals[_ALERTS])

    @property
    def scored(self) -> int:
        """How many predictions had a log_prob."""
        return int(self.totals[_SCORED_BY_AGE:_LOG_PROB_BY_AGE].sum())

    @property
    def log_prob_sum(self) -> float:
        return float(self.totals[_LOG_PROB_BY_AGE:].sum())

    @property
    def mean_log_prob(self) -> float:
        return self.log_prob_sum / self.scored if self.scored else math.nan

    @property
    def p_value_sum(self) -> float:
        return float(self.totals[_P_VALUE_SUM])

    def p_value_counts(self) -> list[int]:
        """Return how many p-values were at or below each of P_VALUE_BOUNDS."""
        return [int(n) for n in np.cumsum(self.totals[_P_VALUE_COUNTS:_SCORED_BY_AGE])]

    def learning_curve(self) -> list[dict[str, float]]:
        """Return the mean log_prob by how many events the key had seen, in doubling steps."""
        scored, sums = self.totals[_SCORED_BY_AGE:].reshape(2, _AGES).tolist()
        return [
            {"n": (1 << age) // 2, "events": int(count), "mean_log_prob": sums[age] / count}
            for age, count in enumerate(scored)
            if count
        ]
