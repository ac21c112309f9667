"""A number of unknown shape: a forecast of it, and one alert for each incident."""

import math
import zlib
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect.evidence import SCORE_PER_NAT
from streamer.detect.transitions import ALERTING, last_alert
from streamer.families.auto import queries, seasons, steps
from streamer.families.auto.conjugates import VOTES, Young
from streamer.families.auto.rows import Call, Notes, Seasonal, is_grown
from streamer.families.normal import Normal, NormalSettings
from streamer.forecast import pooling
from streamer.forecast.grouping import feed_by_key
from streamer.forecast.inputs import Number, Observations
from streamer.forecast.poolable import Poolable
from streamer.forecast.population import refit_normal
from streamer.forecast.settings import Settings
from streamer.maths import students
from streamer.maths.belief import Belief, StudentBelief
from streamer.maths.gaussian import REFERENCE, Nig
from streamer.maths.students import Part
from streamer.maths.transform import Transform, from_model, to_model
from streamer.state.layout import length_of
from streamer.state.rows import Arena, Header, Rows
from streamer.time.zones import utc_offsets

_CYCLES = {
    "auto": (seasons.HOURS, seasons.CYCLES),
    "day": (seasons.HOURS, seasons.WEEK),
    "week": (seasons.WEEK, seasons.CYCLES),
    "none": (0, 0),
}


class AutoSettings(Settings, frozen=True, kw_only=True):
    """Which seasons to look for, the prior of young keys, and the scale."""

    season: Literal["auto", "day", "week", "none"] = "auto"
    prior: Literal["pooled"] | None = None
    transform: Transform = None

    @property
    def needs_time(self) -> bool:
        return super().needs_time or self.season in ("day", "week")


class Auto(Poolable[AutoSettings]):
    """Any number: a seasonal autoregression with a learned density, and tests for incidents.

    The forecast follows a key anywhere, so its p-values stay honest. Alerts go by the key's usual
    self, which stands still during an episode.
    """

    name = "auto"
    layouts = (Seasonal,)
    pointwise = False
    continuous = True
    threaded = True
    settings_type = AutoSettings
    loop = steps.LOOP
    row_length = length_of(Young)
    default_prior = REFERENCE

    def __init__(self, settings: AutoSettings) -> None:
        super().__init__(settings, settings.prior)
        self.inputs = [Number(settings.single_value)]
        # It answers for the mean of all of a key's values.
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
        return length_of(Seasonal)

    def _refit(self, shared: Floats) -> None:
        for pool in np.split(shared[:VOTES], 2):
            refit_normal(pool)

    def _feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        return feed_by_key(self._feed_in_order, arena, slots, observations, learn)

    def _feed_in_order(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        transform = self.settings.transform
        values = np.ascontiguousarray(observations.numbers[:, 0])
        call = self._call(arena.shared, to_model(transform, values), observations.times)
        verdicts = self._run(call, arena, slots, observations, learn)
        # Evidence that has been reported, or is muted, is no news.
        news = np.where(verdicts.alert, call.score, np.minimum(call.score, self.policy.threshold))
        facts = (verdicts.alerts[name].tolist() for name in ("value", "usual", "reason"))
        return {
            "value": values,
            "n": verdicts.n,
            "predicted": from_model(transform, call.predicted),
            "log_prob": call.log_prob - call.values if transform else call.log_prob,
            "p_value": call.p_value,
            "score": news,
            **verdicts.columns(why=map(self.why, *facts)),
        }

    def why(self, value: float, usual: float, reason: float) -> str:
        return queries.why(value, usual, reason)

    def _call(self, shared: Floats, values: Floats, times: Floats) -> Call:
        settings, (predicted, log_prob, p_value, score) = self.settings, np.empty((4, len(values)))
        return Call(
            (Nig(*self.prior(shared)), Nig(*self.prior(shared[pooling.LENGTH :]))),
            shared,
            self.policy.logged,
            self.policy.window > 0,
            _CYCLES[settings.season],
            0.0 if settings.timezone == "UTC" else float(zlib.crc32(settings.timezone.encode())),
            self.policy.threshold / SCORE_PER_NAT,
            values,
            times,
            utc_offsets(settings.timezone, times),
            *(predicted, log_prob, p_value, score),
            np.zeros(length_of(Notes)),
        )

    def _with_own_scratch(self, call: Any) -> Any:
        return call._replace(notes=np.zeros_like(call.notes))

    def parameters(self, rows: Rows, shared: Floats) -> dict[str, Floats]:
        plain, levels = queries.summarise(rows)
        return self._normal.parameters(plain, shared) | {
            "alerting": (rows.headers()["phase"] == ALERTING).astype(np.float64),
            "level": from_model(self.settings.transform, levels),
        }

    def beliefs(self, rows: Rows, shared: Floats) -> Belief:
        return self._normal.beliefs(queries.summarise(rows)[0], shared)

    def belief(self, row: Floats, shared: Floats) -> Belief:
        return self._normal.belief(queries.summarise(Rows.of(row))[0].data, shared)

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        plain, levels = queries.summarise(Rows.of(row))
        members, tails = self._members(row, shared), ((1 - level) / 2, (1 + level) / 2)
        weights = {name: float(sum(it.weight for it in parts)) for name, parts in members.items()}
        return self._normal.describe(plain.data, shared, level) | {
            "predictive_interval": [self.quantile(row, shared, tail) for tail in tails],
            "level": float(from_model(self.settings.transform, levels[0])),
            "members": dict(sorted(weights.items(), key=lambda member: -member[1])),
            "alerting": bool(Header(row).phase == ALERTING),
            "last_alert": last_alert(row, lambda code: queries.REASONS[int(code)][0], self.why),
        }

    def _members(self, row: Floats, shared: Floats) -> dict[str, list[Part]]:
        """The forecast is for the time of the key's last event."""
        arena, slots, times = Arena(shared), np.zeros(1, np.int64), np.array([math.nan])
        arena.write(slots, Rows.of(row))
        call = self._call(shared, np.array([Young(row).values.last]), times)
        self._run(call, arena, slots, Observations(call.values[:, None], (), times), False)
        return queries.parts(row, Notes(call.notes))

    def predictive_parts(self, row: Floats, shared: Floats) -> list[Part]:
        return [part for parts in self._members(row, shared).values() for part in parts]

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        if parts := self.predictive_parts(row, shared):
            return students.cdf(parts, to_model(self.settings.transform, value[0]))
        return self._normal.cdf(queries.summarise(Rows.of(row))[0].data, shared, value)

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float:
        if parts := self.predictive_parts(row, shared):
            return float(from_model(self.settings.transform, students.quantile(parts, probability)))
        return self._normal.quantile(queries.summarise(Rows.of(row))[0].data, shared, probability)

    def forecast(
        self, row: Floats, shared: Floats, times: Floats, level: float
    ) -> tuple[Floats, Floats, Floats]:
        own = row[: len(row) - int(Header(row).tail)]
        if not is_grown(own) or queries.is_intermittent(own):
            return super().forecast(row, shared, times, level)
        bands, reach = np.empty((3, len(times))), StudentBelief(0, 1, queries.GAP_DOF).ppf
        queries.project(self._call(shared, times, times), own, reach((1 + level) / 2), bands)
        predicted, lower, upper = from_model(self.settings.transform, bands)
        return predicted, lower, upper
