"""The settings of `beta`, and the three ways in which events can give its outcomes."""

import re
from typing import Literal

from streamer.forecast.inputs import Comparison, Flag, Input, Match, Number
from streamer.forecast.settings import Positive, Probability, Section, Settings, Where

_COMPARISON = re.compile(r"""\s*(==|!=|<=|>=|<|>)\s*(["']?)(?![=<>])(\S.*?)\2\s*""")


class BetaPrior(Section, frozen=True, kw_only=True):
    """A Beta prior, by its counts or by its mean and strength."""

    alpha: Positive | None = None
    beta: Positive | None = None
    mean: Probability | None = None
    strength: Positive | None = None  # how many trials the prior is worth

    def __post_init__(self) -> None:
        if min(self.counts()) < 1e-100:
            raise ValueError("alpha and beta must be at least 1e-100")

    def counts(self) -> tuple[float, float]:
        match self.alpha, self.beta, self.mean, self.strength:
            case alpha, beta, None, None if alpha and beta:
                return float(alpha), float(beta)
            case None, None, mean, strength if mean and strength:
                return mean * strength, (1 - mean) * strength
        raise ValueError("give {alpha, beta} or {mean, strength}")


class BetaSettings(Settings, frozen=True, kw_only=True):
    """The prior, and where an event's successes and trials come from."""

    prior: BetaPrior | Literal["pooled"] | None = None
    trials: str | None = None
    true_when: str | None = None
    trial_when: Where | None = None
    success_when: Where | None = None

    def inputs(self) -> list[Input]:
        """Return what gives the successes, then what gives the trials unless each event is one."""
        separate = self.trial_when is not None or self.success_when is not None
        if separate + (self.trials is not None) + (self.true_when is not None) > 1:
            raise ValueError("give only one of `trials`, `true_when` and `trial_when`")
        if separate:
            if not (self.trial_when and self.success_when):
                raise ValueError("`trial_when` and `success_when` go together: give both")
            if self.value != ["value"]:
                raise ValueError("`trial_when` and `success_when` take the place of `value`")
            return [Match(self.success_when), Match(self.trial_when)]
        if self.trials is not None:
            return [Number(self.single_value), Number(self.trials)]
        if self.true_when is None:
            return [Flag(self.single_value)]
        if not (found := _COMPARISON.fullmatch(self.true_when)):
            raise ValueError(
                "`true_when` is one of == != < <= > >= and then a value, such as '>= 500'"
            )
        operator, _, literal = found.groups()
        return [Comparison(self.single_value, operator, literal)]
