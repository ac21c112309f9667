"""The rate at which something happens, from counts of it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect.evidence import Evidence
from streamer.detect.trace import CONJUGATE_POINTS
from streamer.detect.tracing import Glimpse
from streamer.errors import StreamerError
from streamer.families.rates import changes, dispersion, shifts
from streamer.families.rates import row as rates
from streamer.families.rates.changes import Cusums
from streamer.families.rates.row import CountRow
from streamer.forecast.inputs import Number, Observations
from streamer.forecast.loop import compile_loop
from streamer.forecast.panels import Panel
from streamer.forecast.picture import Picture
from streamer.forecast.poolable import Poolable
from streamer.forecast.population import refit_gamma
from streamer.forecast.settings import Positive, Section, Settings
from streamer.jit import inline_kernel
from streamer.maths import counts
from streamer.maths.belief import GammaBelief, interval, stats
from streamer.maths.counts import Counts
from streamer.state.layout import length_of
from streamer.state.rows import Arena, Rows

# A key that remembers less than this of one event is as good as new: the default prior's half a
# count, over almost no exposure, would make its rate look huge.
_LEAST_WEIGHT = 0.1


class PoissonPrior(Section, frozen=True, kw_only=True):
    """A Gamma prior on the rate."""

    shape: Positive
    rate: Positive


class PoissonSettings(Settings, frozen=True, kw_only=True):
    """The prior, and the field that holds each count's exposure."""

    prior: PoissonPrior | Literal["pooled"] | None = None
    exposure: str | None = None


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    shape: float
    rate: float
    pool: Floats  # empty unless the prior is pooled
    counts: Floats
    exposures: Floats
    predicted: Floats
    log_prob: Floats
    p_value: Floats
    own_p_value: Floats  # one number: the event's, before it was recalibrated
    test: Cusums


@inline_kernel
def room(call: Call, i: int, row: Floats) -> int:
    return length_of(CountRow)


@inline_kernel
def fade(row: Floats, keep: float) -> None:
    rates.fade(row, keep)
    CountRow(row).weight *= keep


@inline_kernel
def _law(call: Call, i: int, row: Floats) -> Counts:
    total = CountRow(row).total
    return Counts(
        call.shape + total.count, (call.rate + total.exposure) / call.exposures[i], math.inf
    )


@inline_kernel
def predict(call: Call, i: int, row: Floats) -> Evidence:
    count, exposure = call.counts[i], call.exposures[i]
    predicted = log_prob = p_value = call.own_p_value[0] = math.nan
    changes.weigh(call.test, i, row, count, exposure)  # first, so the rest runs while it waits
    if exposure == 0:
        predicted, log_prob, p_value = 0.0, 0.0, 1.0
    elif call.rate > 0 or CountRow(row).weight >= _LEAST_WEIGHT:
        law = _law(call, i, row)
        predicted = min(law.a / law.b, 1e300)
        log_prob, p_value, call.own_p_value[0] = dispersion.score(row, law, count)
    call.predicted[i], call.log_prob[i], call.p_value[i] = predicted, log_prob, p_value
    return changes.evidence(call.test, i, row, count, exposure, p_value)


@inline_kernel
def learn(call: Call, i: int, row: Floats) -> None:
    if not math.isnan(call.own_p_value[0]):
        dispersion.learn(row, _law(call, i, row), call.counts[i], call.own_p_value[0])
    changes.learn(call.test, row, call.counts[i], call.exposures[i], call.p_value[i])
    CountRow(row).weight += call.exposures[i] > 0
    rates.report(call.pool, row)


@inline_kernel
def glimpse(call: Call, i: int, row: Floats) -> Glimpse:
    return shifts.seen(row, call.counts[i], call.exposures[i], False)


@inline_kernel
def backing(call: Call, i: int, row: Floats) -> tuple[float, float]:
    return shifts.support(row, call.counts[i], call.exposures[i], False)


class Poisson(Poolable[PoissonSettings]):
    """The rate of a count: the Gamma-Poisson conjugate model, and CUSUM for alerts."""

    name = "poisson"
    trace_points = CONJUGATE_POINTS
    layouts = (CountRow,)
    pointwise = False
    threaded = True
    settings_type = PoissonSettings
    likelihood = "poisson"
    loop = compile_loop(
        room, fade, predict, learn, calm=shifts.calm, glimpse=glimpse, backing=backing
    )
    rated = True
    row_length = length_of(CountRow)
    default_prior = (0.5, 0.0)  # Jeffreys's has no scale, so exposure may be in any unit

    def __init__(self, settings: PoissonSettings) -> None:
        prior = settings.prior
        super().__init__(
            settings, (prior.shape, prior.rate) if isinstance(prior, PoissonPrior) else prior
        )
        self.inputs = [Number(name) for name in (settings.single_value, settings.exposure) if name]
        if self.measure not in ("sum", "count") or (settings.exposure and self.measure != "sum"):
            raise ValueError("poisson takes a window's sum, or its count; remove `measure`")

    @property
    def measure(self) -> str:
        return self.settings.measure or "sum"

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        values = observations.numbers[:, 0]
        yield from counts.screen(values, self.settings.single_value)
        if field := self.settings.exposure:
            exposures = observations.numbers[:, 1]
            idle = (exposures == 0) & (values == 0)
            yield (exposures < 1e-100) & ~idle, f"{field} must be above zero"

    def _feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        size, columns = len(slots), np.ascontiguousarray(observations.numbers.T)
        values, exposures = columns[0], columns[1] if self.settings.exposure else np.ones(size)
        test = Cusums.of(self, size, binomial=False)
        predicted, log_prob, p_value = np.empty((3, size))
        outputs = predicted, log_prob, p_value, np.empty(1)
        shape, rate = self.prior(arena.shared)
        call = Call(shape, rate, arena.shared, values, exposures, *outputs, test)
        verdicts = self._run(call, arena, slots, observations, learn)
        return {
            "value": values.astype(np.int64),
            **({"exposure": exposures} if self.settings.exposure else {}),
            "n": verdicts.n,
            "predicted": predicted,
            "log_prob": log_prob,
            "p_value": p_value,
            "score": test.scores(),
            **verdicts.columns(),
        }

    def _with_own_scratch(self, call: Any) -> Any:
        return call._replace(own_p_value=np.empty(1), test=call.test.with_own_scratch())

    def parameters(self, rows: Rows, shared: Floats) -> dict[str, Floats]:
        shape, rate = self.prior(shared)
        count, exposure = rates.totals(rows)
        posterior = {"shape": shape + count, "rate": rate + exposure}
        return posterior | rates.parameters(rows, highest=math.inf)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        belief, (shape, rate) = self.belief(row, shared), self.prior(shared)
        count, exposure = (total.item() for total in rates.totals(Rows.of(row)))
        answer = {
            "posterior": {"shape": shape + count, "rate": rate + exposure},
            "mle": count / exposure if exposure else math.nan,
            "map": max(belief.shape - 1, 0) / belief.rate,
            "mean": belief.mean,
            "interval": list(map(float, interval(belief, level))),
            "predictive_interval": [
                self.quantile(row, shared, tail) for tail in ((1 - level) / 2, (1 + level) / 2)
            ],
            **rates.describe(row, highest=math.inf),
        }
        if self.pooled:
            answer["prior"] = {"shape": shape, "rate": rate}
        return answer

    def belief(self, row: Floats, shared: Floats) -> GammaBelief:
        belief = self.beliefs(Rows.of(row), shared)
        return GammaBelief(belief.shape.item(), belief.rate.item())

    def predictive(self, row: Floats, shared: Floats, size: float) -> Any:
        shape, rate, _ = self._next_count(row, shared, size)
        if not rate > 0:
            raise StreamerError("this key has had no exposure yet, so it predicts nothing")
        return stats().nbinom(shape, 1 / (1 + 1 / rate))

    def panels(self, picture: Picture) -> Iterator[Panel]:
        yield picture.posterior("The rate", "rate", (0, 1e100))
        exposure = picture.mark[1] if len(picture.mark) > 1 else 1.0
        yield picture.counts(self._next_count(picture.row, picture.shared, exposure), exposure)

    def arrange(self, values: Sequence[str]) -> Sequence[str]:
        return [*values, *["1"] * (len(self.inputs) - len(values))]  # a unit of exposure

    def _next_count(self, row: Floats, shared: Floats, exposure: float) -> Counts:
        belief = self.belief(row, shared)
        rate = belief.rate / max(exposure, 1e-100)
        return dispersion.predictive(row, Counts(belief.shape, rate, math.inf))

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        exposure = value[1] if self.settings.exposure else 1.0
        if exposure == 0:
            return 1.0
        law = self._next_count(row, shared, exposure)
        return math.nan if math.isnan(law.b) else counts.cdf(law, value[0])

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float:
        """For a unit of exposure."""
        law = self._next_count(row, shared, 1.0)
        return math.nan if math.isnan(law.b) else counts.quantile(law, probability)

    def _refit(self, shared: Floats) -> None:
        refit_gamma(shared)

    def beliefs(self, rows: Rows, shared: Floats) -> GammaBelief:
        shape, rate = self.prior(shared)
        proper = (rate > 0) | (rows.field(CountRow.weight) >= _LEAST_WEIGHT)
        count, exposure = rates.totals(rows)
        return GammaBelief(shape + count, rate + np.where(proper, exposure, np.nan))
