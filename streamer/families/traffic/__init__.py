"""How many events a key has in each window: a forecast of it, and one alert for each incident."""

import math
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect import wording
from streamer.detect.evidence import SCORE_PER_NAT
from streamer.detect.transitions import ALERTING, last_alert
from streamer.errors import StreamerError
from streamer.families.auto import AutoSettings
from streamer.families.traffic import steps
from streamer.families.traffic.rows import Call, Cycles, Finding, Flat, Run, Seasonal, SeasonalTerm
from streamer.forecast.family import Family
from streamer.forecast.inputs import Number, Observations
from streamer.forecast.panels import Panel
from streamer.forecast.picture import Picture
from streamer.maths import counts
from streamer.maths.belief import GammaBelief, interval, stats
from streamer.maths.counts import Counts
from streamer.state.layout import length_of
from streamer.state.rows import Arena, Header, Rows
from streamer.time.zones import DAY, HOUR, utc_offsets


class Traffic(Family[AutoSettings]):
    """`auto` for `measure: count`: a seasonal negative binomial, and Page's test for changes.

    The forecast is of the key's usual self, which stands still during an episode.
    """

    name = "auto"
    layouts = (Seasonal,)
    pointwise = False
    takes_runs = True
    rated = True
    threaded = True
    settings_type = AutoSettings
    loop = steps.LOOP
    row_length = length_of(Flat)

    def __init__(self, settings: AutoSettings) -> None:
        super().__init__(settings)
        for name in filter(lambda it: getattr(settings, it), ("prior", "transform")):
            raise ValueError(f"`measure: count` has a model of its own; remove `{name}`")
        self.inputs, self.policy = [Number("count")], self.policy._replace(silences=True)
        window, seasonal = settings.window, settings.season != "none"
        slots = int(DAY // max(window, HOUR)) if seasonal else 0
        zone = 1.0 + zlib.crc32(settings.timezone.encode())
        self._cycles = Cycles(window, slots, settings.season != "day", zone)

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        return counts.screen(observations.numbers[:, 0], "a count")

    def longest_row(self, observations: Observations, length: int, events: Ints) -> Floats | int:
        return length_of(Seasonal)

    def feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        values = np.ascontiguousarray(observations.numbers[:, 0])
        call = self._call(values, observations.times, observations.spans)
        verdicts = self._run(call, arena, slots, observations, learn)
        # Evidence that has been reported, or is muted, is no news.
        news = np.where(verdicts.alert, call.score, np.minimum(call.score, self.policy.threshold))
        facts = (verdicts.alerts[name].tolist() for name in ("value", "usual", "reason"))
        return {
            "value": values.astype(np.int64),
            "n": verdicts.n,
            "predicted": call.predicted,
            "log_prob": call.log_prob,
            "p_value": call.p_value,
            "score": news,
            **verdicts.columns(why=map(self.why, *facts)),
        }

    def _call(self, values: Floats, times: Floats, spans: Floats | None = None) -> Call:
        return Call(
            self._cycles,
            self.policy.threshold / SCORE_PER_NAT,
            values,
            np.ones(len(values)) if spans is None else spans,
            times,
            utc_offsets(self.settings.timezone, times),
            *np.empty((4, len(values))),
            **_scratch(),
        )

    def _with_own_scratch(self, call: Call) -> Call:
        return call._replace(**_scratch())

    def why(self, value: float, usual: float, reason: float) -> str:
        """`reason` is the seconds for which the key has been silent."""
        return wording.traffic(value, usual, self._cycles.window, reason)

    def beliefs(self, rows: Rows, shared: Floats) -> GammaBelief:
        """Of the mean count, from Jeffreys's prior. Batch means tell what each event is worth."""
        totals = _parts(rows)["totals"]
        windows, events = totals["windows"], totals["events"]
        with np.errstate(all="ignore"):
            dispersion = np.fmax(totals["squares"] / totals["batched"] * windows / events, 1.0)
        dispersion = np.minimum(dispersion, np.maximum(events, 1.0))
        shape = (events + 0.5) / dispersion
        return GammaBelief(shape, np.where(windows > 0, windows / dispersion, np.nan))

    def belief(self, row: Floats, shared: Floats) -> GammaBelief:
        belief = self.beliefs(Rows.of(row), shared)
        return GammaBelief(belief.shape.item(), belief.rate.item())

    def parameters(self, rows: Rows, shared: Floats) -> dict[str, Floats]:
        belief, keys = self.beliefs(rows, shared), _parts(rows)
        state = keys["state"]
        return {
            "shape": belief.shape,
            "rate": belief.rate,
            "alerting": (keys["phase"] == ALERTING).astype(np.float64),
            "level": state["scale"] * np.exp(state["profile"] + state["drift"]["mean"]),
        }

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        belief, totals = self.belief(row, shared), Flat(row).totals
        tails = (1 - level) / 2, (1 + level) / 2
        return {
            "posterior": {"shape": belief.shape, "rate": belief.rate},
            "mle": float(totals.events / totals.windows) if totals.windows else math.nan,
            "map": max(belief.shape - 1, 0) / belief.rate,
            "mean": belief.mean,
            "interval": list(map(float, interval(belief, level))),
            "predictive_interval": [self.quantile(row, shared, tail) for tail in tails],
            "level": self.parameters(Rows.of(row), shared)["level"].item(),
            "alerting": bool(Header(row).phase == ALERTING),
            "last_alert": last_alert(
                row, lambda silent: "silence" if silent else "shift", self.why
            ),
        }

    def _laws(self, row: Floats, times: Floats) -> list[Counts]:
        """Return the law of the window at each time, or of the next one for NaN."""
        if not Flat(row).state.scale:
            return [Counts(math.nan, math.nan, math.inf)] * len(times)
        means, variances = np.empty((2, len(times)))
        own = row[: len(row) - int(Header(row).tail)].copy()
        steps.project(self._call(times, times), own, means, variances)
        return list(map(steps.law_of, means, variances))

    def _next(self, row: Floats) -> Counts:
        return self._laws(row, np.array([math.nan]))[0]

    def predictive(self, row: Floats, shared: Floats, size: float) -> Any:
        shape, rate, _ = self._next(row)
        if not rate > 0:
            raise StreamerError("no window of this key has closed yet, so it predicts nothing")
        return stats().nbinom(shape, 1 / (1 + 1 / rate))

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        law = self._next(row)
        return counts.cdf(law, value[0]) if law.b > 0 else math.nan

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float:
        return _quantile(self._next(row), probability)

    def forecast(
        self, row: Floats, shared: Floats, times: Floats, level: float
    ) -> tuple[Floats, Floats, Floats]:
        laws, tails = self._laws(row, times), ((1 - level) / 2, (1 + level) / 2)
        lower, upper = (np.array([_quantile(law, tail) for law in laws]) for tail in tails)
        return np.array([law.a / law.b for law in laws]), lower, upper

    def panels(self, picture: Picture) -> Iterator[Panel]:
        yield picture.counts(self._next(picture.row), 1.0)
        yield picture.posterior("The mean", "count", (0, 1e100))


def _scratch() -> dict[str, Any]:
    layouts = {"draft": Seasonal, "term": SeasonalTerm, "finding": Finding, "trial": Run}
    return {name: np.zeros(length_of(layout)) for name, layout in layouts.items()}


def _parts(rows: Rows) -> Any:
    """Return the start of every row, as a structured array."""
    floats = rows.data[rows.starts[:, None] + np.arange(length_of(Flat))]
    return floats.view(Flat.dtype).ravel()


def _quantile(law: Counts, probability: float) -> float:
    return counts.quantile(law, probability) if law.b > 0 else math.nan
