"""A posterior over one number, as comparisons and plots need it."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from streamer.columns import Floats, Ints
from streamer.maths.transform import Transform, from_model, to_model

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HASH_BITS = 14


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
    """The posterior of a chance."""

    alpha: Any
    beta: Any

    @property
    def mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    def cdf(self, x: Any) -> Any:
        return _once_each(_special().betainc, np.clip(x, 0, 1), self.alpha, self.beta)

    def sf(self, x: Any) -> Any:
        return _special().betaincc(self.alpha, self.beta, np.clip(x, 0, 1))

    def ppf(self, probability: Any) -> Any:
        return _once_each(_special().betaincinv, probability, self.alpha, self.beta)

    def scipy(self) -> Any:
        return stats().beta(self.alpha, self.beta)


@dataclass(frozen=True)
class GammaBelief:
    """The posterior of a rate."""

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
        return _once_each(_special().gammaincinv, probability, self.shape) / self.rate

    def scipy(self) -> Any:
        return stats().gamma(self.shape, scale=1 / self.rate)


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
        t = _once_each(_special().stdtrit, probability, self.dof)
        with np.errstate(invalid="ignore", over="ignore"):
            return from_model(self.transform, self.centre + self.scale * t)

    def scipy(self) -> Any:
        if self.transform is None:
            return stats().t(self.dof, self.centre, self.scale)
        belief = self

        class LogStudent(stats().rv_continuous):  # type: ignore[misc]
            def _pdf(self, x: Any) -> Any:
                return stats().t.pdf(np.log(x), belief.dof, belief.centre, belief.scale) / x

            _cdf, _sf, _ppf = map(staticmethod, (belief.cdf, belief.sf, belief.ppf))

        return LogStudent(a=0, shapes="")()

    def _standardised(self, x: Any) -> Any:
        gap = np.subtract(to_model(self.transform, x), self.centre)
        with np.errstate(all="ignore"):
            return np.where((gap == 0) & (self.scale == 0), np.inf, gap / self.scale)


def interval(belief: Belief, level: float) -> tuple[Any, Any]:
    """Return the equal-tailed interval that holds this share of the mass."""
    return belief.ppf((1 - level) / 2), belief.ppf((1 + level) / 2)


def _once_each(function: Any, x: Any, *parameters: Any) -> Any:
    """Call a slow function once for each distinct one or two parameters: many keys share counts."""
    if np.ndim(x) or np.ndim(parameters[0]) != 1:
        return function(*parameters, x)
    places = _places_of_alike(*(np.ascontiguousarray(parameters[i], np.float64) for i in (0, -1)))
    distinct = np.flatnonzero(places == np.arange(len(places)))
    results = np.empty(len(places))
    results[distinct] = function(*(each[distinct] for each in parameters), x)
    return results[places]


def _places_of_alike(first: Floats, second: Floats) -> Ints:
    """Return the place of an equal of each pair: one place for all, unless hashes collide."""
    hashes = (first.view(np.uint64) * _MIXER >> np.uint64(32) ^ second.view(np.uint64)) * _MIXER
    slots, own = (hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64), np.arange(len(first))
    table = np.empty(1 << _HASH_BITS, np.int64)
    table[slots] = own
    other = table[slots]
    return np.where((first[other] == first) & (second[other] == second), other, own)


def _special() -> Any:
    return import_module("scipy.special")  # only queries need it, so a run does not wait for it


def stats() -> Any:
    return import_module("scipy.stats")
