"""A posterior over one number, as comparisons and plots need it."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from streamer.families.numeric import Transform, from_model, to_model


class Belief(Protocol):
    """The methods work elementwise on floats or arrays, and give NaN for an improper posterior."""

    @property
    def mean(self) -> Any: ...

    def cdf(self, x: Any) -> Any: ...

    def sf(self, x: Any) -> Any: ...

    def ppf(self, probability: Any) -> Any: ...

    def scipy(self) -> Any:
        """Return the same distribution from scipy.stats, which is slow to import."""


@dataclass(frozen=True)
class BetaBelief:
    alpha: Any
    beta: Any

    @property
    def mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    def cdf(self, x: Any) -> Any:
        return _special().betainc(self.alpha, self.beta, np.clip(x, 0, 1))

    def sf(self, x: Any) -> Any:
        return _special().betaincc(self.alpha, self.beta, np.clip(x, 0, 1))

    def ppf(self, probability: Any) -> Any:
        return _invert(_special().betaincinv, probability, self.alpha, self.beta)

    def scipy(self) -> Any:
        return _stats().beta(self.alpha, self.beta)


@dataclass(frozen=True)
class GammaBelief:
    shape: Any
    rate: Any

    @property
    def mean(self) -> Any:
        return self.shape / self.rate

    def cdf(self, x: Any) -> Any:
        return _special().gammainc(self.shape, self.rate * np.maximum(x, 0))

    def sf(self, x: Any) -> Any:
        return _special().gammaincc(self.shape, self.rate * np.maximum(x, 0))

    def ppf(self, probability: Any) -> Any:
        return _invert(_special().gammaincinv, probability, self.shape) / self.rate

    def scipy(self) -> Any:
        return _stats().gamma(self.shape, scale=1 / self.rate)


@dataclass(frozen=True)
class StudentBelief:
    """A scale of 0 is a point mass. With a transform, this is the law of exp(Student-t)."""

    centre: Any
    scale: Any
    dof: Any
    transform: Transform = None

    @property
    def mean(self) -> Any:
        """The median, in fact: the same thing wherever a mean exists."""
        return from_model(self.transform, self.centre)

    def cdf(self, x: Any) -> Any:
        return _special().stdtr(self.dof, self._standardised(x))

    def sf(self, x: Any) -> Any:
        return _special().stdtr(self.dof, -self._standardised(x))

    def ppf(self, probability: Any) -> Any:
        t = _invert(_special().stdtrit, probability, self.dof)
        with np.errstate(invalid="ignore", over="ignore"):
            return from_model(self.transform, self.centre + self.scale * t)

    def scipy(self) -> Any:
        stats = _stats()
        if self.transform is None:
            return stats.t(self.dof, self.centre, self.scale)
        belief = self

        class LogStudent(stats.rv_continuous):  # type: ignore[misc,name-defined]
            def _pdf(self, x: Any) -> Any:
                return stats.t.pdf(np.log(x), belief.dof, belief.centre, belief.scale) / x

            _cdf, _sf, _ppf = map(staticmethod, (belief.cdf, belief.sf, belief.ppf))

        return LogStudent(a=0, shapes="")()

    def _standardised(self, x: Any) -> Any:
        gap = np.subtract(to_model(self.transform, x), self.centre)
        with np.errstate(all="ignore"):
            return np.where((gap == 0) & (self.scale == 0), np.inf, gap / self.scale)


def interval(belief: Belief, level: float) -> tuple[Any, Any]:
    """Return the equal-tailed interval that holds this share of the mass."""
    return belief.ppf((1 - level) / 2), belief.ppf((1 + level) / 2)


def _invert(inverse: Any, probability: Any, *parameters: Any) -> Any:
    """Call a slow inverse once for each distinct one or two parameters: many keys share counts."""
    if np.ndim(probability) or np.ndim(parameters[0]) != 1:
        return inverse(*parameters, probability)
    packed = parameters[0] if len(parameters) == 1 else parameters[0] + 1j * parameters[1]
    distinct, places = np.unique(packed, return_inverse=True)
    return inverse(*(distinct.real, distinct.imag)[: len(parameters)], probability)[places]


def _special() -> Any:
    return import_module("scipy.special")  # only queries need it, so a run does not wait for it


def _stats() -> Any:
    return import_module("scipy.stats")
