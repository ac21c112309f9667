"""What to draw for one key: its predictive and its posterior, as the panels of panels.py."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.forecast.family import Family
from streamer.forecast.inputs import Observations
from streamer.maths.belief import StudentBelief, interval
from streamer.maths.transform import Transform, from_model, to_model
from streamer.query import panels
from streamer.query.panels import TAILS, Panel
from streamer.query.posterior import Question, answer, observation, predict
from streamer.query.state import Found, State
from streamer.state.rows import HEADER

_NEXT = "The next value"
_MOST_COLUMNS = 4
_MOST_NODES = 8
_MOST_COUNTS = 200
_TRIALS = 100
_LOG_BOUNDS = (math.log(1e-300), math.log(1e100))


def picture(
    state: State, model: str, key: str, at: Sequence[str] = (), level: float = 0.95
) -> dict[str, Any]:
    """Return what `posterior` does, with `panels`. They mark the value `at`."""
    family, found = state.family(model), state.require(model, key)
    facts = answer(family, found, Question(level, at))
    drawn = list(_Artist(family, found, facts, at, level).panels())
    return {"model": model, "key": key, **facts, "panels": drawn}


class _Artist:
    def __init__(
        self,
        family: Family[Any],
        found: Found,
        facts: dict[str, Any],
        at: Sequence[str],
        level: float,
    ) -> None:
        self.family, self.found, self.facts, self.level = family, found, facts, level
        self.settings = family.settings
        self.transform: Transform = getattr(self.settings, "transform", None)
        self.bounds = _LOG_BOUNDS if self.transform else panels.LIMITS
        marked = observation(family, at, facts) if at else None
        self.mark: list[float] = marked.numbers[0].tolist() if marked else []
        self.label = marked.labels[0].to_strings()[0] or None if marked and marked.labels else None

    def panels(self) -> Iterator[Panel]:
        match self.family.name:
            case "beta":
                yield self._posterior("The chance of true", "probability", (0, 1))
                yield self._successes()
            case "poisson":
                yield self._posterior("The rate", "rate", (0, 1e100))
                yield self._counts(self.mark[1] if len(self.mark) > 1 else 1.0, math.inf)
            case "categorical":
                yield self._shares("The next label")
            case "classifier":
                yield from self._classes()
                yield self._shares("Each class's share")
            case "network":
                yield from self._tables()
            case "gmm" if np.ndim(self.facts["mean"]):
                yield from self._columns()
            case _:
                yield self._number()
                yield self._posterior("The mean", self.settings.value[0], self.bounds)
                if members := self.facts.get("members"):
                    yield panels.bars("The models that predict it", members)

    def _posterior(self, title: str, x_label: str, bounds: tuple[float, float]) -> Panel:
        belief = self.family.belief(*self.found)
        prior = self.family.belief(self.family.new_row(), self.found.shared)
        marks = {"recent": self.facts.get("recent_rate", math.nan)}
        wanted = [*marks.values(), *self._modelled(interval(prior, 0.8))]
        x = panels.grid(self._modelled(belief.ppf(TAILS)), wanted, bounds)
        if x is None:
            return self._without_spread(title)
        series = [
            ("posterior", "main", panels.density(belief, x, self.transform)),
            ("prior", "prior", panels.density(prior, x, self.transform)),
        ]
        band = self.facts["interval"]
        return panels.curves(title, x_label, x, series, marks, band, self.transform)

    def _number(self) -> Panel:
        quantiles = [self.family.quantile(*self.found, tail) for tail in TAILS]
        x = panels.grid(self._modelled(quantiles), self._modelled(self.mark), self.bounds)
        if x is None:
            return self._without_spread(_NEXT)
        parts: list[tuple[str, str, Floats]] = []
        if self.family.name == "gmm":
            x, parts = self._components(0, x)
        values = from_model(self.transform, x)
        heights = self._predictive(values[:, None]) * (values if self.transform else 1)
        series = [("predictive", "main", heights), *parts]
        marks, band = {"value": (self.mark or [math.nan])[0]}, self.facts["predictive_interval"]
        return panels.curves(_NEXT, self.settings.value[0], x, series, marks, band, self.transform)

    def _successes(self) -> Panel:
        if self.settings.trials:
            trials = self.mark[1] if self.mark else _TRIALS
            return self._counts(trials, trials)
        chance = self.facts["mean"]
        marked = ("true" if self.mark[0] else "false") if self.mark else None
        return panels.bars("The next event", {"true": chance, "false": 1 - chance}, marked=marked)

    def _counts(self, exposure: float, most: float) -> Panel:
        title = "The next count" + (f", in {exposure:g}" if exposure != 1 else "")
        rates = self.family.belief(*self.found).ppf(TAILS) * exposure
        quantiles = rates + np.array([-3.3, -1.7, 1.7, 3.3]) * np.sqrt(rates + 0.5)
        span = panels.grid(quantiles, self.mark[:1], (0, min(most, 2.0**53)))
        if span is None:
            return panels.note(title, "Too few events so far.")
        x = np.unique(np.linspace(span[0], span[-1], _MOST_COUNTS).round())
        numbers = np.column_stack((x, np.full(len(x), exposure)))[:, : len(self.family.inputs)]
        series = [("predictive", "main", self._predictive(numbers))]
        marks = {"value": (self.mark or [math.nan])[0]}
        return panels.curves(title, self.settings.value[0], x, series, marks, discrete=True)

    def _columns(self) -> Iterator[Panel]:
        components, fields = self.facts["components"], self.settings.value
        count = len(self.facts["mean"])
        names = fields if len(fields) == count else [f"{fields[0]}[{i}]" for i in range(count)]
        gaussians = {f"component {i + 1}": each for i, each in enumerate(components)}
        yield panels.plane(
            "The components", names, gaussians, self.mark, self.level, self.transform
        )
        quantiles = np.array([self.family.quantile(*self.found, tail) for tail in TAILS])
        for column, name in enumerate(names[:_MOST_COLUMNS]):
            title, mark = f"The next {name}", self.mark[column : column + 1] or [math.nan]
            x = panels.grid(self._modelled(quantiles[:, column]), self._modelled(mark), self.bounds)
            if x is None:
                yield panels.note(title, "It has not varied so far.")
                continue
            x, parts = self._components(column, x)
            series = [("predictive", "main", np.sum([y for *_, y in parts], axis=0)), *parts]
            band = self.facts["predictive_interval"][column]
            yield panels.curves(title, name, x, series, {"value": mark[0]}, band, self.transform)

    def _components(self, column: int, x: Floats) -> tuple[Floats, list[tuple[str, str, Floats]]]:
        """Return the grid, made finer around each component, and their curves on it."""
        from streamer.families.gmm.predictive import Predictive

        mixture = Predictive.of(self.found.row[HEADER:])
        means, spreads = mixture.means[:, column], mixture.spreads[:, column]
        near = (means[:, None] + spreads[:, None] * np.linspace(-4, 4, 33)).ravel()
        x = np.union1d(x, near[(x[0] < near) & (near < x[-1])])
        x = x[np.diff(x, prepend=-np.inf) > 1e-9 * (x[-1] - x[0])]
        parts = []
        for number, k in enumerate(np.argsort(mixture.means[:, 0], kind="stable"), 1):
            part = StudentBelief(means[k], spreads[k], mixture.dof[k])
            heights = mixture.weights[k] * panels.density(part, x)
            parts.append((f"component {number}", "part", heights))
        return x, parts

    def _shares(self, title: str) -> Panel:
        shares = dict(sorted((self.facts["mean"] or {}).items(), key=lambda share: -share[1]))
        if not shares:
            return panels.note(title, "No label has been learned yet.")
        return panels.bars(title, shares, self.facts["interval"], self.label)

    def _classes(self) -> Iterator[Panel]:
        classes, names = self.facts["posterior"]["classes"], self.facts["features"]
        largest = sorted(classes, key=lambda name: -classes[name]["count"])[: panels.MOST_BARS]
        gaussians = {name: classes[name] | {"weight": self.facts["mean"][name]} for name in largest}
        if len(names) > 1:
            yield panels.plane(
                "The classes", names, gaussians, self.mark, self.level, self.transform
            )
            return
        beliefs = {
            name: StudentBelief(each["mean"][0], math.sqrt(each["covariance"][0][0]), math.inf)
            for name, each in gaussians.items()
            if each["covariance"][0][0] > 0
        }
        ends = np.array([belief.ppf(TAILS) for belief in beliefs.values()] or [TAILS * math.nan])
        quantiles = np.append(ends.min(axis=0)[:2], ends.max(axis=0)[2:])
        x = panels.grid(quantiles, self._modelled(self.mark), self.bounds)
        if x is not None:
            series = [
                (name, "part", gaussians[name]["weight"] * panels.density(belief, x))
                for name, belief in beliefs.items()
            ]
            marks = {"value": (self.mark or [math.nan])[0]}
            yield panels.curves("The classes", names[0], x, series, marks, transform=self.transform)

    def _tables(self) -> Iterator[Panel]:
        for node, lines in list(self.facts["mean"].items())[:_MOST_NODES]:
            probabilities = {}
            for line in lines:
                given = ", ".join(f"{name}={value}" for name, value in line["given"].items())
                for value, probability in line["probs"].items():
                    probabilities[f"{value} | {given}" if given else value] = probability
            yield panels.bars(node, probabilities)

    def _predictive(self, numbers: Floats) -> Floats:
        events = Observations(np.ascontiguousarray(numbers), (), np.full(len(numbers), math.nan))
        heights: Floats = np.exp(np.asarray(predict(self.family, self.found, events)["log_prob"]))
        return heights

    def _modelled(self, values: Any) -> Floats:
        return np.asarray(to_model(self.transform, np.array(values, float)))

    def _without_spread(self, title: str) -> Panel:
        low, high = self.facts["interval"]
        if low == high:
            return panels.note(title, f"It is {low:g}, with no spread so far.")
        return panels.note(title, "Too few events so far.")
