"""Posteriors and predictives as scipy.stats distributions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from streamer.columns import Floats
from streamer.errors import ConfigError, StreamerError
from streamer.forecast.family import Family
from streamer.maths.belief import StudentBelief
from streamer.query.state import Found
from streamer.state.rows import HEADER


def posterior_of(family: Family[Any], found: Found, parameters: dict[str, Any]) -> Any:
    if family.name == "categorical":
        return stats.dirichlet([*parameters["counts"].values(), parameters["other"]])
    return _frozen(family.belief(*found))


def predictive_of(family: Any, found: Found, parameters: dict[str, Any], size: float) -> Any:
    match family.name:
        case "beta":
            return stats.betabinom(size, parameters["alpha"], parameters["beta"])
        case "poisson":
            if not parameters["rate"]:
                raise StreamerError("this key has had no exposure yet, so it predicts nothing")
            return stats.nbinom(parameters["shape"], 1 / (1 + size / parameters["rate"]))
        case "normal":
            of_mean = family.belief(*found)
            widening = math.sqrt(parameters["kappa"] + 1)
            return _frozen(replace(of_mean, scale=of_mean.scale * widening))
        case "auto" | "gmm":
            weights, parts = (_auto_parts if family.name == "auto" else _gmm_parts)(family, found)
            logged = family.settings.transform
            frozen = [_frozen(replace(p, transform=p.transform or logged)) for p in parts]
            return _mixture(weights, frozen, lambda q: family.quantile(*found, q))
    raise ConfigError(f"a {family.name} model predicts labels; use `mean` or `given`")


def _frozen(belief: Any) -> Any:
    if isinstance(belief, StudentBelief) and not belief.scale > 0:
        raise StreamerError("this key's values have not varied yet, so it has no density")
    return belief.scipy()


def _auto_parts(family: Any, found: Found) -> tuple[Floats, list[StudentBelief]]:
    from streamer.families.auto.predictive import Predictive

    parts = Predictive.of(found.row, family.forecasts(*found)).parts
    students = [StudentBelief(p.centre, p.scale, p.dof, "log" if p.of_log else None) for p in parts]
    return np.array([part.weight for part in parts]), students


def _gmm_parts(family: Any, found: Found) -> tuple[Floats, list[StudentBelief]]:
    from streamer.families.gmm.predictive import Predictive

    mixture = Predictive.of(found.row[HEADER:])
    if mixture.means.shape[1] > 1:
        raise ConfigError("scipy has no mixture of several dimensions; use `parameters` or `given`")
    students = zip(mixture.means[:, 0], mixture.spreads[:, 0], mixture.dof, strict=True)
    return mixture.weights, [StudentBelief(*student) for student in students]


def _mixture(weights: Floats, parts: list[Any], quantile: Any) -> Any:
    if not parts:
        raise StreamerError("this key has learned too little to have a density")
    weights = weights / weights.sum()

    def averaged(method: str) -> Any:
        return staticmethod(
            lambda x: np.tensordot(weights, [getattr(p, method)(x) for p in parts], 1)
        )

    class Mixture(stats.rv_continuous):  # type: ignore[misc]
        _pdf, _cdf, _sf = map(averaged, ("pdf", "cdf", "sf"))
        _ppf = staticmethod(np.vectorize(quantile, [float]))

        def _rvs(self, size: Any = None, random_state: Any = None) -> Any:
            chosen = np.asarray(random_state.choice(len(parts), size, p=weights))
            draws = np.empty(chosen.shape)
            for index, part in enumerate(parts):
                mine = chosen == index
                draws[mine] = part.rvs(size=mine.sum(), random_state=random_state)
            return draws

    return Mixture(a=min(part.support()[0] for part in parts), shapes="")()
