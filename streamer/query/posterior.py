"""One key's posterior, and what it predicts."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from streamer.codecs.batch import Wanted
from streamer.codecs.json.records import JsonDecoder
from streamer.codecs.settings import InputSettings
from streamer.columns import Column, Texts
from streamer.errors import ConfigError
from streamer.forecast.family import Family
from streamer.forecast.inputs import MAX_DIMENSIONS, Comparison, Label, Observations, Vector
from streamer.forecast.loop import REFUSED
from streamer.query.state import Found, State
from streamer.state.rows import Arena, Header, Rows

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Question:
    level: float = 0.95
    at: Sequence[str] = ()
    quantile: float | None = None
    target: str | None = None
    given: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("level", "quantile"):
            if (value := getattr(self, name)) is not None:
                check_probability(name, value)
        if self.given and not self.target:
            raise ConfigError("`given` needs a `target`")


def check_probability(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ConfigError(f"{name} must be above 0 and below 1, such as 0.95")


def posterior(state: State, model: str, key: str, question: Question) -> dict[str, Any]:
    found = state.require(model, key)
    return {"model": model, "key": key} | answer(state.family(model), found, question)


def answer(family: Family[Any], found: Found, question: Question) -> dict[str, Any]:
    facts = {"family": family.name, "n": int(Header(found.row).n)}
    facts |= family.describe(*found, question.level)
    if question.at:
        facts["at"] = _at(family, found, observation(family, question.at, facts))
    if question.quantile is not None:
        facts["quantile"] = family.quantile(*found, question.quantile)
    if question.target:
        facts |= family.given(*found, question.target, question.given, question.level)
    return facts


def predict(family: Family[Any], found: Found, observations: Observations) -> dict[str, Column]:
    """Score each observation as if it were the key's next event."""
    arena = Arena(found.shared.copy())
    arena.write(np.zeros(1, np.int64), Rows.of(found.row))
    return family.feed(arena, np.zeros(len(observations.times), np.int64), observations, False)


def _at(family: Family[Any], found: Found, observations: Observations) -> dict[str, Any]:
    for unfit, message in family.screen(observations):
        if unfit[0]:
            raise ConfigError(f"at: {message}")
    predictions = predict(family, found, observations)
    if np.asarray(predictions["n"])[0] == REFUSED:
        raise ConfigError(f"at: {family.refusal}")
    scores = {name: float(np.asarray(predictions[name])[0]) for name in ("log_prob", "p_value")}
    return scores | {"cdf": family.cdf(*found, observations.numbers[0])}


def observation(
    family: Family[Any], values: Sequence[str], facts: Mapping[str, Any]
) -> Observations:
    """Read the numbers, then the labels. Trials and exposure are 1 unless given.

    `facts` describes the key. Only its `features` can tell a label such as 1 from a number.
    """
    if family.name == "network":
        values = _by_node(family, values)
    labelled = sum(isinstance(wanted, Label) for wanted in family.inputs)
    width = len(family.inputs) - labelled
    if any(isinstance(wanted, Vector) for wanted in family.inputs):
        width = min(len(facts.get("features", values)), MAX_DIMENSIONS)
    test = family.inputs[0]
    read = partial(_outcome, test) if isinstance(test, Comparison) else _number
    numbers = [read(text) for text in values[:width]]
    if family.name in ("beta", "poisson"):
        numbers += [1.0] * (width - len(numbers))
    if len(numbers) < width or len(values) > width + labelled:
        raise ConfigError(f"at: this model takes {width + labelled} value(s), not {len(values)}")
    labels = [*values[width:], *[""] * labelled][:labelled]
    return Observations(
        np.array([numbers], np.float64),
        tuple(Texts.of([label.encode(errors="replace")]) for label in labels),
        np.full(1, math.nan),
    )


def _outcome(test: Comparison, text: str) -> float:
    """Under `true_when`, read a value as an event's would be, or take the outcome by name."""
    named = {"true": 1.0, "false": 0.0}
    if text.lower() in named and test.literal.lower() not in named:
        return named[text.lower()]
    record = Texts.of([json.dumps({test.field: text})])
    table = JsonDecoder([test.field], InputSettings()).decode(record)
    extract = table.extract(Wanted([], [test], {}, None, False))
    if not extract.usable[0]:
        raise ConfigError(f"at: give a value to test for {test.operator} {test.literal}, or true")
    return float(extract.observations.numbers[0, 0])


def _by_node(family: Family[Any], pairs: Sequence[str]) -> list[str]:
    """A net keeps its nodes in an order of its own, so each value must name its node."""
    nodes = [wanted.field for wanted in family.inputs if isinstance(wanted, Label)]
    named = {node: value for node, _, value in (pair.partition("=") for pair in pairs) if value}
    if named.keys() != set(nodes) or len(pairs) != len(nodes):
        raise ConfigError(f"at: give NODE=VALUE once for each of {', '.join(nodes)}")
    return [named[node] for node in nodes]


def _number(text: str) -> float:
    try:
        number = float(_TRUTH.get(text.strip().lower(), text))
    except ValueError:
        number = math.nan
    if not abs(number) <= 1e100:
        raise ConfigError(f"at: {text!r} is not a number of at most 1e100")
    return number
