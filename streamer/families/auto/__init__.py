"""A number of unknown shape: an average of models, and one alert for each incident."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.families.auto import alerts, mixture, steps
from streamer.families.auto import layout as at
from streamer.families.auto.level import as_normal
from streamer.families.auto.predictive import Predictive
from streamer.families.normal import Normal, NormalSettings, exact
from streamer.forecast import pooling
from streamer.forecast.inputs import Number, Observations
from streamer.forecast.poolable import Poolable
from streamer.forecast.population import refit_normal
from streamer.forecast.settings import Settings
from streamer.maths.belief import Belief
from streamer.maths.gaussian import REFERENCE, Nig
from streamer.maths.students import Part
from streamer.maths.transform import Transform, from_model, to_model
from streamer.state.rows import Arena, Rows


class AutoSettings(Settings, frozen=True, kw_only=True):
    season: Literal["auto", "day", "week", "none"] = "auto"
    prior: Literal["pooled"] | None = None
    transform: Transform = None

    @property
    def needs_time(self) -> bool:
        return super().needs_time or self.season in ("day", "week")


def _prior(pool: Floats) -> Nig:
    return Nig(*pool[pooling.PRIOR : pooling.PRIOR + 4].tolist()) if len(pool) else REFERENCE


class Auto(Poolable[AutoSettings]):
    name = "auto"
    layouts = (exact.Row,)
    pointwise = False
    continuous = True
    settings_type = AutoSettings
    loop = steps.LOOP
    row_length = at.YOUNG_LENGTH
    default_prior = REFERENCE

    def __init__(self, settings: AutoSettings) -> None:
        super().__init__(settings, settings.prior)
        self.inputs = [Number(settings.single_value)]
        # A key's mean is that of its normal member.
        self._normal = Normal(NormalSettings(prior=settings.prior, transform=settings.transform))

    @property
    def uses_time(self) -> bool:
        return super().uses_time or self.settings.season != "none"

    def new_shared(self) -> Floats:
        pool = self._normal.new_shared()
        return np.concatenate((pool, pool, np.zeros(2))) if len(pool) else pool

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        return self._normal.screen(observations)

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        return at.WEEKLY_LENGTH

    def _refit(self, shared: Floats) -> None:
        refit_normal(shared[: at.LOG_POOL])
        refit_normal(shared[at.LOG_POOL : at.VOTES])

    def _feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        transform, values = (
            self.settings.transform,
            np.ascontiguousarray(observations.numbers[:, 0]),
        )
        call = self._call(arena.shared, values, observations.times)
        verdicts = self._run(call, arena, slots, observations, learn)
        return {
            "value": values,
            "n": verdicts.n,
            "predicted": from_model(transform, call.predicted),
            "log_prob": call.log_prob - call.values if transform else call.log_prob,
            "p_value": call.p_value,
            "score": call.score,
            **verdicts.columns(),
        }

    def _call(self, shared: Floats, values: Floats, times: Floats) -> at.Call:
        settings, size = self.settings, len(values)
        return at.Call(
            _prior(shared),
            _prior(shared[at.LOG_POOL :]),
            shared,
            settings.transform is None,
            settings.season in ("auto", "day"),
            settings.season in ("auto", "week"),
            -math.log(settings.alert_below),
            self.policy.side,
            to_model(settings.transform, values),
            times,
            np.empty(size),
            np.empty(size),
            np.empty(size),
            np.empty(size),
            np.empty(at.FORECASTS_LENGTH),
            np.empty(at.NOTES),
            mixture.new_scratch(at.PLAN, 1),
        )

    def forecasts(
        self, row: Floats, shared: Floats, value: float = 1.0, time: float = math.nan
    ) -> Floats:
        """Return what each member makes of a next value, in the fields that layout.py names.

        Without a time, it is for the time of the key's last event.
        """
        arena, slots, times = Arena(shared), np.zeros(1, np.int64), np.array([time])
        arena.write(slots, Rows.of(row))
        call = self._call(shared, np.array([value]), times)
        self._run(call, arena, slots, Observations(call.values, (), times), False)
        return call.forecasts

    def parameters(self, rows: Rows, shared: Floats) -> dict[str, Floats]:
        alerting = (rows.field(at.QUIET) > 0).astype(np.float64)
        return {**self._normal.parameters(as_normal(rows, at.LEVEL), shared), "alerting": alerting}

    def beliefs(self, rows: Rows, shared: Floats) -> Belief:
        return self._normal.beliefs(as_normal(rows, at.LEVEL), shared)

    def belief(self, row: Floats, shared: Floats) -> Belief:
        return self._normal.belief(as_normal(Rows.of(row), at.LEVEL).data, shared)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        answer = self._normal.describe(as_normal(Rows.of(row), at.LEVEL).data, shared, level)
        tails = (1 - level) / 2, (1 + level) / 2
        forecasts = self.forecasts(row, shared)
        answer["predictive_interval"] = self._quantiles(row, forecasts, tails)
        weights = forecasts[at.WEIGHT : at.WEIGHT + at.MEMBERS].tolist()
        ranked = sorted(zip(at.NAMES, weights, strict=True), key=lambda member: -member[1])
        answer["members"] = {name: weight for name, weight in ranked if weight > 0}
        answer["alerting"] = bool(row[at.QUIET] > 0)
        answer["last_alert"] = self._last_alert(row)
        return answer

    def _last_alert(self, row: Floats) -> dict[str, Any] | None:
        n, time, value, expected, evidence, reason = row[at.ALERT : at.CREDITS].tolist()
        if evidence == 0:
            return None
        name, explanation = alerts.REASONS[int(abs(reason)) - 1]
        value, expected = from_model(self.settings.transform, np.array([value, expected]))
        return {
            "n": int(n),
            "time": time or math.nan,
            "value": float(value),
            "expected": float(expected),
            "score": evidence * alerts.SCORE_PER_NAT,
            "reason": name,
            "why": explanation.format("high" if reason > 0 else "low"),
        }

    def predictive_parts(self, row: Floats, shared: Floats) -> list[Part]:
        return list(Predictive.of(row, self.forecasts(row, shared)).parts)

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        modelled = float(to_model(self.settings.transform, value[0]))
        return Predictive.of(row, self.forecasts(row, shared)).cdf(modelled)

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float:
        return self._quantiles(row, self.forecasts(row, shared), [probability])[0]

    def _quantiles(self, row: Floats, forecasts: Floats, levels: Iterable[float]) -> list[float]:
        predictive, transform = Predictive.of(row, forecasts), self.settings.transform
        return [float(from_model(transform, predictive.quantile(q))) for q in levels]
