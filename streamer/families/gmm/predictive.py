"""One key's predictive distribution, a mixture of Student-t's, for the questions put to it."""

import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from streamer.columns import Floats, Ints
from streamer.errors import ConfigError, suggest
from streamer.families.gmm.snapshot import Snapshot
from streamer.families.gmm.tuning import THINNEST
from streamer.maths.students import Part, quantile
from streamer.maths.transform import Transform, from_model, to_model
from streamer.state.rows import Rows

_JOINT_DRAWS = 1 << 16


class Predictive(NamedTuple):
    """Each field has an entry for each component. A column that has not varied has scale 0."""

    weights: Floats
    means: Floats
    scales: Floats  # matrices
    dof: Floats

    @staticmethod
    def of(state: Floats) -> "Predictive":
        seen = Snapshot.of(Rows.of(state))
        return Predictive(seen.counted / seen.counted.sum(), seen.means, seen.scales, seen.dof)

    @property
    def spreads(self) -> Floats:
        return np.sqrt(np.diagonal(self.scales, axis1=1, axis2=2))

    def marginal(self, columns: Ints | list[int]) -> "Predictive":
        scales = self.scales[:, columns][:, :, columns]
        return self._replace(means=self.means[:, columns], scales=scales)

    def cdf(self, x: Floats) -> float:
        """Return the probability that no column exceeds its value in x; NaN sets no limit."""
        limited = np.flatnonzero(~np.isnan(x))
        part, x = self.marginal(limited), x[limited]
        if not part.spreads.size or not part.spreads.all():
            return math.nan
        limits = (x - part.means) / part.spreads
        if len(x) == 1:
            return float(part.weights @ _special().stdtr(part.dof, limits[:, 0]))
        random, total = np.random.default_rng(0), 0.0
        normals = random.standard_normal((_JOINT_DRAWS, len(x)))
        for k, root in enumerate(part._correlation_roots()):
            widths = np.sqrt(random.chisquare(part.dof[k], (_JOINT_DRAWS, 1)) / part.dof[k])
            total += part.weights[k] * np.mean((normals @ root.T <= limits[k] * widths).all(axis=1))
        return float(total)

    def quantiles(self, probability: float) -> Floats:
        """Return this quantile of each column; NaN for one that has not varied."""
        quantiles = np.full(self.means.shape[1], np.nan)
        for j, spreads in enumerate(self.spreads.T):
            if len(spreads) and (spreads > 0).all():
                table = np.column_stack((self.weights, self.means[:, j], spreads, self.dof))
                quantiles[j] = quantile([Part(*part) for part in table.tolist()], probability)
        return quantiles

    def given(self, target: int, evidence: dict[int, float]) -> "Predictive":
        """Return one column's distribution, given others. A constant column tells nothing."""
        known = [j for j in evidence if self.spreads[:, j].all()]
        if not known or not self.spreads[:, target].all():
            return self.marginal([target])
        joint = self.marginal([*known, target])
        spreads, roots, count = joint.spreads, joint._correlation_roots(), len(known)
        offsets = (np.array([evidence[j] for j in known]) - joint.means[:, :-1]) / spreads[:, :-1]
        whitened = np.linalg.solve(roots[:, :-1, :-1], offsets[..., None])[..., 0]
        square = np.sum(np.clip(whitened, -1e100, 1e100) ** 2, axis=1)
        pivots, dof = np.diagonal(roots, axis1=1, axis2=2) * spreads, self.dof + count
        levels = (
            np.log(self.weights * _special().poch(self.dof / 2, count / 2))
            - count / 2 * np.log(self.dof)
            - np.log(pivots[:, :-1]).sum(axis=1)
            - dof / 2 * np.log1p(square / self.dof)
        )
        means = joint.means[:, -1] + spreads[:, -1] * np.sum(roots[:, -1, :-1] * whitened, axis=1)
        scales = pivots[:, -1] ** 2 * (self.dof + square) / dof
        return Predictive(_special().softmax(levels), means[:, None], scales[:, None, None], dof)

    def _correlation_roots(self) -> Floats:
        spreads = self.spreads
        correlations = self.scales / spreads[:, :, None] / spreads[:, None, :]
        roots = np.linalg.cholesky(correlations + THINNEST * np.eye(spreads.shape[1]))
        return np.asarray(roots, float)


def column_names(fields: list[str], d: int) -> list[str]:
    """The elements of an array `v` are `v[0]`, `v[1]` and so on."""
    return fields if len(fields) == d else [f"{fields[0]}[{j}]" for j in range(d)]


def conditional(
    fields: list[str],
    transform: Transform,
    state: Floats,
    target: str,
    evidence: Mapping[str, str],
    level: float,
) -> dict[str, Any]:
    """Answer `--target F --given G=x`."""
    joint = Predictive.of(state)
    if not len(joint.weights):
        raise ConfigError("this key has learned nothing to condition on")
    names = column_names(fields, joint.means.shape[1])
    for name in (target, *evidence):
        if name not in names:
            raise ConfigError(f"the model has no field {name!r}; {suggest(name, names)}")
    if target in evidence:
        raise ConfigError(f"{target!r} is the target, so leave it out of what is given")
    known = {names.index(name): _number(name, text, transform) for name, text in evidence.items()}
    law = joint.given(names.index(target), known)

    quantiles = [law.quantiles(q)[0] for q in ((1 - level) / 2, 0.5, (1 + level) / 2)]
    lower, median, upper = from_model(transform, np.array(quantiles)).tolist()
    parts = zip(law.weights, law.means[:, 0], law.spreads[:, 0], law.dof, strict=True)
    return {
        "mean": float(from_model(transform, law.weights @ law.means[:, 0])),
        "median": median,
        "interval": [lower, upper],
        "components": [
            dict(zip(("weight", "mean", "scale", "dof"), map(float, part), strict=True))
            for part in parts
        ],
    }


def _number(name: str, text: str, transform: Transform) -> float:
    try:
        value = float(to_model(transform, float(text)))
    except ValueError:
        value = math.nan
    if not abs(value) <= 1e100:
        kind = "a number above zero" if transform else "a number"
        raise ConfigError(f"{name} must be given as {kind}, not {text!r}")
    return value


def _special() -> Any:
    return import_module("scipy.special")  # only queries need it, so a run does not wait for it
