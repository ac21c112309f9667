"""What the families of real numbers share: `transform: log` and `alert_on`."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from streamer.columns import Bools, Floats
from streamer.families.settings import Settings
from streamer.jit import inline_kernel

Transform: TypeAlias = Literal["log"] | None

_SIDES = {"both": 0.0, "high": 1.0, "low": -1.0}
_LARGEST_LOG = 709.0


def side_of(settings: Settings) -> float:
    """Return `alert_on` as kernels take it: 1 for high, -1 for low, 0 for both."""
    return _SIDES[settings.alert_on]


@inline_kernel
def on_side(side: float, deviation: float) -> bool:
    """Whether a value this far above the expected one may alert."""
    return side * deviation >= 0


def screen_transform(transform: Transform, numbers: Floats) -> Iterator[tuple[Bools, str]]:
    if transform == "log":
        yield (
            np.fmin.reduce(numbers, axis=1, initial=np.inf) <= 0,
            "`transform: log` needs a value above zero",
        )


def to_model(transform: Transform, values: Any) -> Any:
    """Put values on the scale that is modelled. Those at or below zero have a log of -inf."""
    if transform is None:
        return values
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(values, 0))


def from_model(transform: Transform, values: Any) -> Any:
    """Put centres and quantiles back in the user's units."""
    return values if transform is None else np.exp(np.minimum(values, _LARGEST_LOG))
