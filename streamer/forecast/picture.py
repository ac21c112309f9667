"""The drawings that several families have, as the panels of panels.py."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.forecast import panels
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.forecast.panels import TAILS, Panel
from streamer.maths.belief import interval
from streamer.maths.counts import LARGEST_COUNT, Counts, quantile
from streamer.maths.transform import Transform, from_model, to_model

_NEXT = "The next value"
_MOST_COUNTS = 200
_LOG_BOUNDS = (math.log(1e-300), math.log(1e100))


Series = list[tuple[str, str, Floats]]  # each has a name, a role and heights


class Picture:
    """One key as `Family.panels` draws it: its row, what queries say of it, and a value to mark."""

    def __init__(
        self,
        family: Family[Any],
        row: Floats,
        shared: Floats,
        facts: dict[str, Any],
        marked: Observations | None,
        level: float,
    ) -> None:
        self.family, self.row, self.shared = family, row, shared
        self.facts, self.level = facts, level
        self.settings = family.settings
        self.transform: Transform = getattr(self.settings, "transform", None)
        self.bounds = _LOG_BOUNDS if self.transform else panels.LIMITS
        self.mark: list[float] = marked.numbers[0].tolist() if marked else []
        self.label = marked.labels[0].to_strings()[0] or None if marked and marked.labels else None

    def posterior(self, title: str, x_label: str, bounds: tuple[float, float]) -> Panel:
        belief = self.family.belief(self.row, self.shared)
        prior = self.family.belief(self.family.new_row(), self.shared)
        marks = {"recent": self.facts.get("recent_rate", math.nan)}
        wanted = [*marks.values(), *self.modelled(interval(prior, 0.8))]
        x = panels.grid(self.modelled(belief.ppf(TAILS)), wanted, bounds)
        if x is None:
            return self._without_spread(title)
        series = [
            ("posterior", "main", panels.density(belief, x, self.transform)),
            ("prior", "prior", panels.density(prior, x, self.transform)),
        ]
        band = self.facts["interval"]
        return panels.curves(title, x_label, x, series, marks, band, self.transform)

    def next_number(
        self, components: Callable[[Floats], tuple[Floats, Series]] = lambda x: (x, [])
    ) -> Panel:
        quantiles = [self.family.quantile(self.row, self.shared, tail) for tail in TAILS]
        x = panels.grid(self.modelled(quantiles), self.modelled(self.mark), self.bounds)
        if x is None:
            return self._without_spread(_NEXT)
        x, parts = components(x)
        values = from_model(self.transform, x)
        heights = self._predictive(values[:, None]) * (values if self.transform else 1)
        series = [("predictive", "main", heights), *parts]
        marks, band = {"value": (self.mark or [math.nan])[0]}, self.facts["predictive_interval"]
        return panels.curves(_NEXT, self.settings.value[0], x, series, marks, band, self.transform)

    def counts(self, law: Counts, exposure: float) -> Panel:
        title = "The next count" + (f", in {exposure:g}" if exposure != 1 else "")
        quantiles = np.array([quantile(law, tail) if law.b > 0 else math.nan for tail in TAILS])
        quantiles += [-2, -1, 1, 2]  # so that a count that is nearly certain has neighbours
        span = panels.grid(quantiles, self.mark[:1], (0, min(law.n, LARGEST_COUNT)))
        if span is None:
            return panels.note(title, "Too few events so far.")
        x = np.unique(np.linspace(span[0], span[-1], _MOST_COUNTS).round())
        numbers = np.column_stack((x, np.full(len(x), exposure)))[:, : len(self.family.inputs)]
        series = [("predictive", "main", self._predictive(numbers))]
        marks = {"value": (self.mark or [math.nan])[0]}
        return panels.curves(title, self.settings.value[0], x, series, marks, discrete=True)

    def shares(self, title: str) -> Panel:
        shares = dict(sorted((self.facts["mean"] or {}).items(), key=lambda share: -share[1]))
        if not shares:
            return panels.note(title, "No label has been learned yet.")
        return panels.bars(title, shares, self.facts["interval"], self.label)

    def _predictive(self, numbers: Floats) -> Floats:
        events = Observations(np.ascontiguousarray(numbers), (), np.full(len(numbers), math.nan))
        heights: Floats = np.exp(
            np.asarray(self.family.score(self.row, self.shared, events)["log_prob"])
        )
        return heights

    def modelled(self, values: Any) -> Floats:
        return np.asarray(to_model(self.transform, np.array(values, float)))

    def _without_spread(self, title: str) -> Panel:
        low, high = self.facts["interval"]
        if low == high:
            return panels.note(title, f"It is {low:g}, with no spread so far.")
        return panels.note(title, "Too few events so far.")
