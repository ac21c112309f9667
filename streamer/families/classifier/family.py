"""The generative Bayes classifier: its settings, and what it tells queries."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from msgspec import field

from streamer.columns import Bools, Column, Floats, Ints, Texts
from streamer.errors import ConfigError, StreamerError, suggest
from streamer.families.classifier import moments
from streamer.families.classifier.density import Work
from streamer.families.classifier.kernels import LOOP, Call, Losses
from streamer.families.classifier.picture import draw_classes
from streamer.forecast.family import Family
from streamer.forecast.inputs import (
    MAX_DIMENSIONS,
    Label,
    Number,
    Observations,
    Vector,
    overlong_labels,
    refuse_sizes,
)
from streamer.forecast.numeric import screen_transform
from streamer.forecast.panels import Panel
from streamer.forecast.picture import Picture
from streamer.forecast.probs import ProbsBuffer
from streamer.forecast.settings import Finite, Settings
from streamer.maths.dirichlet import Shares, summarise
from streamer.maths.transform import Transform, to_model
from streamer.state.labels import Entries, LabelLimit, longest_entry
from streamer.state.nested import Groups, Members, Nested, Objects, to_python
from streamer.state.rows import Arena, Rows


class ClassifierSettings(Settings, frozen=True, kw_only=True):
    """The label's field, and what each mistake costs."""

    tunable: ClassVar[frozenset[str]] = Settings.tunable | {"loss"}

    label: str = "label"
    loss: dict[str, dict[str, Finite]] = field(default_factory=dict)  # actual, then chosen
    max_labels: LabelLimit = 100
    transform: Transform = None


class Classifier(Family[ClassifierSettings]):
    """Which class an event is of, from its features: Bayesian quadratic discriminant analysis."""

    name = "classifier"
    multivariate = True
    layouts = (moments.Row, moments.Entry, moments.Pair)
    settings_type = ClassifierSettings
    loop = LOOP
    row_length = moments.ROW_LENGTH
    refusal = "its key has learned another number of features, or has `max_labels` classes already"

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__(settings)
        fields = settings.value
        if not 0 < len(fields) <= MAX_DIMENSIONS:
            raise ValueError(f"`value` takes from 1 to {MAX_DIMENSIONS} feature fields")
        if settings.label in fields:
            raise ValueError(f"{settings.label!r} is the label, so it cannot be in `value` too")
        refuse_sizes(settings)
        kind = Vector if len(fields) == 1 else Number
        self.inputs = [*(kind(name, False) for name in fields), Label(settings.label, False)]
        self._names, self._costs = _loss_matrix(settings.loss)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        yield from overlong_labels(observations)
        yield from screen_transform(self.settings.transform, observations.numbers)

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        width = moments.class_width(observations.numbers.shape[1])
        added: Floats = np.minimum(events, self.settings.max_labels, dtype=float)
        return max(length, self.row_length) + added * longest_entry(observations.labels[0], width)

    def prediction_size(self, observations: Observations, length: int) -> int:
        probs = ProbsBuffer.size_of(self.settings.max_labels, observations.labels[0], length)
        return super().prediction_size(observations, length) + probs

    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        settings, features = self.settings, observations.numbers
        expected_loss, log_prob, p_value = np.full((3, len(slots)), np.nan)
        teaches = observations.labels[0].lengths > 0
        if len(settings.value) == 1:  # only the value itself says how many features there are
            teaches &= np.isfinite(features).any(axis=1)
        call = Call(
            to_model(settings.transform, features),
            observations.labels[0],
            teaches,
            len(settings.value) if len(settings.value) > 1 else 0,
            settings.max_labels,
            Losses(self._names, self._costs, np.empty(settings.max_labels, np.int64)),
            Work.blank(features.shape[1], settings.max_labels),
            np.empty(3, np.int64),
            ProbsBuffer.blank(len(slots), 4, self._names.data.view(np.float64)),
            expected_loss,
            log_prob,
            p_value,
        )
        verdicts = self._run(call, arena, slots, observations, learn, call.buffer.grow)
        predicted, probs = call.buffer.columns()
        return {
            "value": features.ravel() if features.shape[1] == 1 else features,
            "label": call.labels,
            "n": verdicts.n,
            "predicted": predicted,
            "probs": probs,
            **({"expected_loss": expected_loss} if settings.loss else {}),
            "log_prob": log_prob,
            "p_value": p_value,
            **verdicts.label_columns(call.labels, predicted),
        }

    def parameters(self, rows: Rows, shared: Floats) -> Mapping[str, Floats | Nested]:
        return {"classes": _describe_classes(rows)}

    def beliefs(self, rows: Rows, shared: Floats) -> Shares:
        """The share of the key's commonest class."""
        _, places, bounds = _classes(rows)
        owners, alphas = (
            Members.of(np.diff(bounds)).owners,
            rows.data[places + moments.Entry.weight] + 1,
        )
        heaviest, totals = np.zeros((2, rows.size))
        np.maximum.at(heaviest, owners, alphas)
        np.add.at(totals, owners, alphas)
        return Shares.of(heaviest, totals)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        [classes] = to_python(_describe_classes(Rows.of(row)))
        counts = np.array([each["count"] for each in classes.values()])
        return {
            "posterior": {"classes": classes},
            **summarise(list(classes), counts, counts + 1, level),
            "features": self._feature_names(row),
        }

    def panels(self, picture: Picture) -> Iterator[Panel]:
        yield from draw_classes(picture)
        yield picture.shares("Each class's share")

    def given(
        self,
        row: Floats,
        shared: Floats,
        target: str,
        evidence: Mapping[str, str],
        level: float = 0.95,
    ) -> dict[str, Any]:
        if target != self.settings.label:
            raise ConfigError(f"a classifier's --target is its label, {self.settings.label!r}")
        if not moments.Row(row).dimensions:
            raise StreamerError("this key has learned no labelled event yet")
        names = self._feature_names(row)
        features = np.full((1, len(names)), np.nan)
        for name, text in evidence.items():
            if name not in names:
                raise ConfigError(f"{name!r} is not a feature; {suggest(name, names)}")
            features[0, names.index(name)] = _number(name, text)

        event = Observations(features, (Texts.of([""]),), np.full(1, np.nan))
        for unfit, message in self.screen(event):
            if unfit[0]:
                raise ConfigError(f"given: {message}")
        scored: dict[str, Any] = self.score(row, shared, event)
        labels, probs = scored["probs"].labels.to_strings(), scored["probs"].probs.tolist()
        answer = {
            "probs": dict(zip(labels, probs, strict=True)),
            "predicted": scored["predicted"].to_strings()[0],
        }
        if self.settings.loss:
            answer["expected_loss"] = scored["expected_loss"].item()
        return answer

    def _feature_names(self, row: Floats) -> list[str]:
        fields, dimensions = self.settings.value, int(moments.Row(row).dimensions)
        if dimensions > len(fields):
            return [f"{fields[0]}[{index}]" for index in range(dimensions)]
        return fields


def _loss_matrix(loss: Mapping[str, Mapping[str, float]]) -> tuple[Texts, Floats]:
    """Return the table's labels, padded to whole floats, and its costs; 0-1 where it is silent."""
    names = sorted({*loss, *(chosen for costs in loss.values() for chosen in costs)})
    matrix = 1 - np.eye(len(names))
    for actual, costs in loss.items():
        for chosen, cost in costs.items():
            matrix[names.index(actual), names.index(chosen)] = cost
    texts = Texts.of(names)
    return texts._replace(data=np.pad(texts.data, (0, -len(texts.data) % 8))), matrix


def _number(name: str, text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not abs(number) <= 1e100:
        raise ConfigError(f"{name} must be a number, not {text!r}")
    return number


def _classes(rows: Rows) -> Entries:
    widths = 1 + _pair_start(rows.field(moments.Row.dimensions).astype(np.int64), 0)
    return Entries.read(rows.data, rows.starts + moments.CLASSES, widths)


def _pair_start(a: Ints, b: Ints | int) -> Ints:
    return moments.PAIR_LENGTH * ((a * (a + 1) >> 1) + b)


def _describe_classes(rows: Rows) -> Groups:
    """Return each class's statistics: its weight, mean and maximum-likelihood covariance."""
    labels, places, bounds = _classes(rows)
    dimensions = rows.field(moments.Row.dimensions).astype(np.int64).repeat(np.diff(bounds))
    lines = Members.of(dimensions)
    cells = Members.of(dimensions[lines.owners])
    a, b = lines.ranks[cells.owners], cells.ranks
    pairs = places[lines.owners][cells.owners] + moments.PAIRS
    pairs += _pair_start(np.maximum(a, b), np.minimum(a, b))
    weights = rows.data[pairs + moments.Pair.weight]
    weights[weights <= 0] = np.nan
    means = np.where(weights > 0, rows.data[pairs + moments.Pair.mean_a], np.nan)[a == b]
    covariances = rows.data[pairs + moments.Pair.products] / weights
    statistics: dict[str, Floats | Groups] = {
        "count": rows.data[places + moments.Entry.weight],
        "mean": Groups(means, lines.bounds),
        "covariance": Groups(Groups(covariances, cells.bounds), lines.bounds),
    }
    return Groups(Objects(statistics, len(places)), bounds, labels)
