"""The `gmm` family: a Gaussian mixture for each key, over a number, an array or several fields."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect import wording
from streamer.detect.evidence import Evidence, improbable
from streamer.errors import ConfigError
from streamer.families.gmm import layout as at
from streamer.families.gmm import mixture, tuning
from streamer.families.gmm import picture as drawing
from streamer.families.gmm.blame import blame
from streamer.families.gmm.layout import Head, Plan, Scratch, Start
from streamer.families.gmm.output import by_column, output_column
from streamer.families.gmm.predictive import Predictive, column_names, conditional
from streamer.families.gmm.snapshot import Snapshot
from streamer.forecast.family import Family
from streamer.forecast.grouping import feed_by_key
from streamer.forecast.inputs import MAX_DIMENSIONS, Number, Observations, Vector
from streamer.forecast.loop import REFUSED, compile_loop
from streamer.forecast.numeric import screen_transform
from streamer.forecast.panels import Panel
from streamer.forecast.picture import Picture
from streamer.forecast.settings import Settings
from streamer.jit import inline_kernel
from streamer.maths.belief import Belief, StudentBelief, interval
from streamer.maths.students import Part
from streamer.maths.transform import Transform, from_model, to_model
from streamer.state.nested import Nested, to_python
from streamer.state.rows import HEADER, Arena, Rows

_MOST_CHOSEN = 8  # components, under `auto`
_HOT_FLOATS = 272  # of a one-dimensional row: all but the sketch's clusters
_FEWEST_DOF = 0.05  # under this, an interval does not fit in a float


class GmmSettings(Settings, frozen=True, kw_only=True):
    """How many components, and on which scale."""

    components: Annotated[int, msgspec.Meta(ge=1, le=at.MOST_COMPONENTS)] | Literal["auto"] = "auto"
    transform: Transform = None


class _Call(NamedTuple):
    plan: Plan
    scratch: Floats
    alert_below: float
    values: Floats
    predicted: Floats
    usual: Floats  # written only for improbable events
    log_probs: Floats
    p_values: Floats
    logged: bool


@inline_kernel
def _dimensions(call: _Call, i: int) -> int:
    """Return an event's length, less the padding that longer arrays in its batch gave it."""
    d: int = call.values.shape[1]
    while d > 0 and call.values[i, d - 1] == math.inf:
        d -= 1
    return d


@inline_kernel
def _room(call: _Call, i: int, row: Floats) -> int:
    d, start = _dimensions(call, i), Start(row[HEADER:])
    if d == 0 or (len(row) > HEADER and start.count > 0 and start.dimensions != d):
        return REFUSED
    return HEADER + mixture.room(call.plan, row[HEADER:], d)


@inline_kernel
def _fade(row: Floats, keep: float) -> None:
    mixture.fade(row[HEADER:], keep)


@inline_kernel
def _score(call: _Call, i: int, state: Floats, x: Floats) -> Evidence:
    scratch, jacobian = Scratch(call.scratch), 0.0
    level, model = mixture.log_density(state, x, scratch), mixture.scorer(state, scratch)
    p_value = mixture.p_value(model, x, level, scratch)
    for j in range(len(x)):
        column = at.column(model, j)
        call.predicted[i, j] = column.centre if column.seen > 0 else math.nan
        jacobian += x[j] if call.logged and column.active else 0.0
    call.log_probs[i], call.p_values[i] = level - jacobian, p_value
    if not p_value <= call.alert_below:
        return improbable(p_value, x[0] if len(x) == 1 else math.nan, call.predicted[i, 0])
    j = blame(model, scratch, x, p_value, call.usual[i])
    surprise, score, direction, value, usual, _, worse = improbable(p_value, x[j], call.usual[i, j])
    return Evidence(surprise, score, direction, value, usual, float(j), worse)


# Each has a branch for plain numbers, in which the compiler unrolls the loops over dimensions.
@inline_kernel
def _predict(call: _Call, i: int, row: Floats) -> Evidence:
    if call.values.shape[1] == 1:
        return _score(call, i, row[HEADER:], call.values[i])
    return _score(call, i, row[HEADER:], call.values[i][: _dimensions(call, i)])


@inline_kernel
def _learn(call: _Call, i: int, row: Floats) -> None:
    if call.values.shape[1] == 1:
        mixture.learn(call.plan, row[HEADER:], call.values[i], Scratch(call.scratch))
    else:
        x = call.values[i][: _dimensions(call, i)]
        mixture.learn(call.plan, row[HEADER:], x, Scratch(call.scratch))


@inline_kernel
def _foresee(call: _Call, i: int, data: Floats, start: int, length: int) -> int:
    return min(length, _HOT_FLOATS)


class Gmm(Family[GmmSettings]):
    """For numbers with several modes, or that belong together.

    Learns by incremental EM, with refits of batch EM that choose the number of components. Predicts
    with a mixture of Student-t's, and gives the highest-density p-value.
    """

    name = "gmm"
    multivariate = True
    layouts = (at.Young, at.Mixture, at.Column, at.Cluster, at.Student)
    continuous = True
    threaded = True
    settings_type = GmmSettings
    loop = compile_loop(_room, _fade, _predict, _learn, foresee=_foresee)
    row_length = HEADER + Head.components + 1
    refusal = "the array's length differs from that of its key's first"

    def __init__(self, settings: GmmSettings) -> None:
        super().__init__(settings)
        fields, given = settings.value, settings.components
        if not 1 <= len(fields) <= MAX_DIMENSIONS or len(set(fields)) < len(fields):
            raise ValueError(f"`value` must name 1 to {MAX_DIMENSIONS} different fields")
        if len(fields) == 1:
            self.inputs = [Vector(fields[0])]
        else:
            self.inputs = [Number(field, required=False) for field in fields]
        most, fewest = (_MOST_CHOSEN, 1) if given == "auto" else (given, given)
        slots = max(tuning.SLOTS, at.VECTOR * math.ceil(most / 2))
        self._plan = Plan(most, fewest, slots)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        return screen_transform(self.settings.transform, observations.numbers)

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        d = observations.numbers.shape[1]
        return max(length, HEADER + mixture.length(self._plan, d, at.MOST_SLOTS))

    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        columns = feed_by_key(self._feed_in_order, arena, slots, observations, learn)
        for name in ("value", "predicted"):
            columns[name] = output_column(np.asarray(columns[name]))
        return columns

    def _feed_in_order(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        settings, raw = self.settings, observations.numbers
        size, width = raw.shape
        call = _Call(
            self._plan,
            at.new_scratch(),
            settings.alert_below,
            np.ascontiguousarray(to_model(settings.transform, raw)),
            np.zeros((size, width)),
            np.zeros((size, width)),
            np.zeros(size),
            np.zeros(size),
            settings.transform is not None,
        )
        verdicts = self._run(call, arena, slots, observations, learn)
        predicted = from_model(settings.transform, call.predicted)
        usual, why = [], []
        for i, alert in zip(np.flatnonzero(verdicts.alert), verdicts.alerts, strict=True):
            fields = from_model(settings.transform, call.usual[i, raw[i] != np.inf])
            j = int(alert["reason"])
            fields[j], name = alert["usual"], column_names(settings.value, len(fields))[j]
            words = wording.departure(float(raw[i, j]), float(fields[j]))
            usual.append(by_column(fields))
            why.append(f"{name}: " * (len(fields) > 1) + words)
        if width > 1:
            predicted[np.isposinf(raw)] = np.inf
        return {
            "value": raw,
            "n": verdicts.n,
            "predicted": predicted,
            "log_prob": call.log_probs,
            "p_value": call.p_values,
            **verdicts.columns(usual, why),
        }

    def why(self, value: float, usual: float, reason: float) -> str:
        fields, j = self.settings.value, int(reason)
        name = fields[j] if len(fields) > 1 else f"{fields[0]}[{j}]" * (j > 0)
        return f"{name}: " * bool(name) + wording.departure(value, usual)

    def _with_own_scratch(self, call: Any) -> Any:
        return call._replace(scratch=at.new_scratch())

    def parameters(self, rows: Rows, shared: Floats) -> Mapping[str, Floats | Nested]:
        seen = _snapshot(rows)
        return {"components": seen.components(seen.posterior_covariances)}

    def beliefs(self, rows: Rows, shared: Floats) -> Belief:
        return self._mean_belief(_snapshot(rows), (slice(None), 0))

    def belief(self, row: Floats, shared: Floats) -> Belief:
        return self._mean_belief(_snapshot(Rows.of(row)), (0, 0))

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        seen = _snapshot(Rows.of(row))
        order = np.argsort(seen.means[:, 0], kind="stable")
        belief = self._mean_belief(seen, 0)
        predictive = Predictive.of(row[HEADER:])
        ends = np.column_stack([predictive.quantiles((1 + sign * level) / 2) for sign in (-1, 1)])
        return {
            "components": to_python(seen.components(seen.posterior_covariances))[0],
            "posterior": {
                "events": seen.weights[order].tolist(),
                "mean": seen.means[order].tolist(),
                "scale": seen.scales[order].tolist(),
                "dof": seen.dof[order].tolist(),
            },
            "mle": {"components": to_python(seen.components(seen.covariances))[0]},
            "map": {"components": to_python(seen.components(seen.modal_covariances))[0]},
            "mean": by_column(belief.mean),
            "interval": by_column(np.column_stack(interval(belief, level))),
            "predictive_interval": by_column(from_model(self.settings.transform, ends)),
        }

    def predictive_parts(self, row: Floats, shared: Floats) -> list[Part]:
        law = Predictive.of(row[HEADER:])
        if law.means.shape[1] > 1:
            raise ConfigError(
                "scipy has no mixture of several dimensions; use `parameters` or `given`"
            )
        return list(map(Part, law.weights, law.means[:, 0], law.spreads[:, 0], law.dof))

    def panels(self, picture: Picture) -> Iterator[Panel]:
        if np.ndim(picture.facts["mean"]):
            yield from drawing.columns(picture)
        else:
            yield picture.next_number(partial(drawing.components, picture, 0))
            yield picture.posterior("The mean", self.settings.value[0], picture.bounds)

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        predictive, x = Predictive.of(row[HEADER:]), np.ravel(value)
        if len(x) != predictive.means.shape[1]:
            return math.nan
        return predictive.cdf(to_model(self.settings.transform, x))

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float | list[float]:
        quantiles = Predictive.of(row[HEADER:]).quantiles(probability)
        answer: float | list[float] = by_column(from_model(self.settings.transform, quantiles))
        return answer

    def given(
        self,
        row: Floats,
        shared: Floats,
        target: str,
        evidence: Mapping[str, str],
        level: float = 0.95,
    ) -> dict[str, Any]:
        fields, transform, state = self.settings.value, self.settings.transform, row[HEADER:]
        return {"conditional": conditional(fields, transform, state, target, evidence, level)}

    def _mean_belief(self, seen: Snapshot, which: Any) -> StudentBelief:
        """Return the posterior of the whole mixture's mean, which the data's own mean centres."""
        events = seen.events[which]
        dof = np.where(events > 1 + _FEWEST_DOF, events - 1, np.nan)
        scale = np.sqrt(seen.variance[which] / dof)
        return StudentBelief(seen.mean[which], scale, dof, self.settings.transform)


def _snapshot(rows: Rows) -> Snapshot:
    return Snapshot.of(rows._replace(starts=rows.starts + HEADER))
