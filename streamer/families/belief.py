"""A posterior over one number, as comparisons and plots need it."""

from typing import Any, Protocol


class Belief(Protocol):
    """The methods work elementwise on floats or arrays."""

    @property
    def mean(self) -> Any: ...

    def cdf(self, x: Any) -> Any: ...

    def sf(self, x: Any) -> Any: ...

    def ppf(self, probability: Any) -> Any: ...

    def scipy(self) -> Any:
        """Return the same distribution from scipy.stats, which is slow to import."""
