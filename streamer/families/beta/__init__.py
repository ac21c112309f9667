"""The chance that something is true."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamer.columns import Bools, Column, Floats, Ints
from streamer.detect import wording
from streamer.detect.trace import CONJUGATE_POINTS
from streamer.families.beta.loops import COUNT_LOOP, TRIAL_LOOP, Call
from streamer.families.beta.settings import BetaPrior, BetaSettings
from streamer.families.rates import changes, dispersion
from streamer.families.rates import row as rates
from streamer.families.rates.row import CountRow, QuietRow, RateRow
from streamer.forecast.inputs import Input, Number, Observations
from streamer.forecast.panels import Panel, bars
from streamer.forecast.picture import Picture
from streamer.forecast.poolable import Poolable
from streamer.forecast.population import refit_beta
from streamer.maths import counts
from streamer.maths.belief import BetaBelief, interval, stats
from streamer.state.layout import length_of
from streamer.state.rows import Arena, Rows

_TRIALS_DRAWN = 100


class Beta(Poolable[BetaSettings]):
    """The chance that something is true: the Beta-Binomial conjugate model, with CUSUM alerts."""

    name = "beta"
    trace_points = CONJUGATE_POINTS
    layouts = (CountRow,)
    pointwise = False
    rated = True
    settings_type = BetaSettings
    default_prior = (1.0, 1.0)

    def __init__(self, settings: BetaSettings) -> None:
        prior = settings.prior
        super().__init__(settings, prior.counts() if isinstance(prior, BetaPrior) else prior)
        if settings.measure:
            raise ValueError("beta takes a window's successes out of its trials; remove `measure`")
        self.inputs = self._reads = settings.inputs()
        if settings.every:
            self.inputs = [Number(settings.single_value), Number(settings.trials or "trials")]
        self._counted = bool(settings.trials or settings.every)  # an observation is many trials
        self._paired = self._counted or settings.trial_when is None
        self.likelihood = "binomial" if self._paired else None
        self.row_length = length_of(CountRow if self._counted else QuietRow)
        self.loop = COUNT_LOOP if self._counted else TRIAL_LOOP
        self.threaded = self._counted

    @property
    def measure(self) -> str:
        return "sum"

    @property
    def reads(self) -> Sequence[Input]:
        return self._reads

    def why(self, value: float, usual: float, reason: float) -> str:
        return f"a rate of {wording.departure(100 * value, 100 * usual, unit='%')}"

    def screen(self, observations: Observations) -> Iterator[tuple[Bools, str]]:
        if self._counted and observations.numbers.shape[1] == 2 and not self.settings.trial_when:
            value, field = self.settings.single_value, self.settings.trials or "trials"
            successes, trials = observations.numbers.T
            yield from counts.screen(successes, value)
            yield from counts.screen(trials, field)
            yield successes > trials, f"{value} is greater than {field}"
        else:  # events give only 0, 1 or NaN, but a query may ask about any number
            outcomes = observations.numbers[:, 0]
            yield abs(outcomes * (outcomes - 1)) > 0, "the outcome must be true or false"

    def _feed(
        self, arena: Arena, slots: Ints, observations: Observations, learn: bool
    ) -> dict[str, Column]:
        size, numbers, paired = len(slots), observations.numbers, self._paired
        columns = np.ascontiguousarray(numbers.T if paired else numbers.T == 1, np.float64)
        successes, trials = columns[0], columns[1] if len(columns) > 1 else np.ones(size)
        test = changes.Cusums.of(self, size, binomial=True)
        predicted, log_prob, p_value = np.empty((3, size))
        outputs = predicted, log_prob, p_value, np.empty(1)
        alpha, beta = self.prior(arena.shared)
        call = Call(alpha, beta, arena.shared, paired, successes, trials, *outputs, test)
        verdicts = self._run(call, arena, slots, observations, learn)
        facts = (verdicts.alerts[name].tolist() for name in ("value", "usual", "reason"))
        observed: dict[str, Column] = (
            {"value": successes.astype(np.int64), "trials": trials.astype(np.int64)}
            if self._counted
            else {"value": successes == 1}
        )
        return observed | {
            "n": verdicts.n,
            "predicted": predicted,
            "log_prob": log_prob,
            "p_value": p_value,
            "score": test.scores(),
            **verdicts.columns(why=map(self.why, *facts)),
        }

    def _with_own_scratch(self, call: Any) -> Any:
        return call._replace(own_p_value=np.empty(1), test=call.test.with_own_scratch())

    def parameters(self, rows: Rows, shared: Floats) -> dict[str, Floats]:
        belief = self._posterior(*rates.totals(rows), shared)
        recent = rates.parameters(rows, highest=1)
        return {"alpha": belief.alpha, "beta": belief.beta} | recent

    def beliefs(self, rows: Rows, shared: Floats) -> BetaBelief:
        return self._posterior(*rates.totals(rows), shared)

    def sample_sizes(self, rows: Rows) -> dict[str, Ints | Floats]:
        """`n` counts events, and one may be many trials, or only the success of an earlier one."""
        successes, trials = rates.totals(rows)
        return super().sample_sizes(rows) | {"successes": successes, "trials": trials}

    def describe(self, row: Floats, shared: Floats, level: float) -> dict[str, Any]:
        belief = self.belief(row, shared)
        successes, trials = (total.item() for total in rates.totals(Rows.of(row)))
        answer = {
            "posterior": {"alpha": belief.alpha, "beta": belief.beta},
            "mle": min(successes / trials, 1.0) if trials else math.nan,
            "map": _mode(belief.alpha, belief.beta),
            "mean": belief.mean,
            "interval": list(map(float, interval(belief, level))),
            "predictive_interval": [
                self.quantile(row, shared, tail) for tail in ((1 - level) / 2, (1 + level) / 2)
            ],
            "successes": successes,
            "trials": trials,
            **rates.describe(row, highest=1),
        }
        if self.pooled:
            answer["prior"] = dict(zip(("alpha", "beta"), self.prior(shared), strict=True))
        return answer

    def belief(self, row: Floats, shared: Floats) -> BetaBelief:
        belief = self._posterior(RateRow(row).total.count, RateRow(row).total.exposure, shared)
        return BetaBelief(float(belief.alpha), float(belief.beta))

    def predictive(self, row: Floats, shared: Floats, size: float) -> Any:
        return stats().betabinom(size, *self._next_count(row, shared, size)[:2])

    def forecast(
        self, row: Floats, shared: Floats, times: Floats, level: float
    ) -> tuple[Floats, Floats, Floats]:
        """Of the chance itself: one trial's band would be all of 0 to 1."""
        belief, ones = self.belief(row, shared), np.ones(len(times))
        lower, upper = interval(belief, level)
        return belief.mean * ones, lower * ones, upper * ones

    def panels(self, picture: Picture) -> Iterator[Panel]:
        yield picture.posterior("The chance of true", "probability", (0, 1))
        if self._counted:
            trials = picture.mark[1] if picture.mark else _TRIALS_DRAWN
            yield picture.counts(self._next_count(picture.row, picture.shared, trials), trials)
        else:
            chance = picture.facts["mean"]
            marked = ("true" if picture.mark[0] else "false") if picture.mark else None
            yield bars("The next event", {"true": chance, "false": 1 - chance}, marked=marked)

    def arrange(self, values: Sequence[str]) -> Sequence[str]:
        return [*values, *["1"] * (len(self.inputs) - len(values))]  # one trial, unless given

    def _next_count(self, row: Floats, shared: Floats, trials: float) -> counts.Counts:
        belief = self.belief(row, shared)
        law = counts.Counts(belief.alpha, belief.beta, float(trials))
        return dispersion.predictive(row, law) if self._counted else law

    def cdf(self, row: Floats, shared: Floats, value: Floats) -> float:
        if self._counted:
            return counts.cdf(self._next_count(row, shared, value[1]), value[0])
        belief = self.belief(row, shared)
        return 1.0 if value[0] == 1 else float(belief.beta / (belief.alpha + belief.beta))

    def quantile(self, row: Floats, shared: Floats, probability: float) -> float:
        """For one trial."""
        return float(probability > 1 - self.belief(row, shared).mean)

    def _refit(self, shared: Floats) -> None:
        refit_beta(shared)

    def _posterior(self, successes: Any, trials: Any, shared: Floats) -> BetaBelief:
        alpha, beta = self.prior(shared)
        return BetaBelief(alpha + successes, beta + np.maximum(trials - successes, 0))


def _mode(alpha: float, beta: float) -> float:
    """NaN where the density is flat, or rises at both ends."""
    up, down = alpha - 1, beta - 1
    if up > 0 and down > 0:
        return up / (up + down)
    return math.nan if up == down or max(up, down) < 0 else float(up > down)
