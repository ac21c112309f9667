"""The answer to `--target F --given G=x`: one field's distribution, given the values of others."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.columns import Floats
from streamer.errors import ConfigError, suggest
from streamer.families.gmm.predictive import Predictive
from streamer.maths.transform import Transform, from_model, to_model


def conditional(
    fields: list[str],
    transform: Transform,
    state: Floats,
    target: str,
    evidence: Mapping[str, str],
    level: float,
) -> dict[str, Any]:
    """The elements of an array `v` are named `v[0]`, `v[1]` and so on."""
    joint = Predictive.of(state)
    if not len(joint.weights):
        raise ConfigError("this key has learned nothing to condition on")
    d = joint.means.shape[1]
    names = fields if len(fields) == d else [f"{fields[0]}[{j}]" for j in range(d)]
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
