"""`transform: log`: between the user's units and the scale that is modelled."""

from typing import Any, Literal, TypeAlias

import numpy as np

Transform: TypeAlias = Literal["log"] | None

LARGEST_LOG = 709.0  # of a finite float


def to_model(transform: Transform, values: Any) -> Any:
    """Put values on the scale that is modelled. Those at or below zero have a log of -inf."""
    if transform is None:
        return values
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


def from_model(transform: Transform, values: Any) -> Any:
    """Put centres and quantiles back in the user's units."""
    return values if transform is None else np.exp(np.minimum(values, LARGEST_LOG))
