"""What the families of real numbers share: `transform: log` and `alert_on`."""

from collections.abc import Iterator

import numpy as np

from streamer.columns import Bools, Floats
from streamer.forecast.settings import Settings
from streamer.jit import inline_kernel
from streamer.maths.transform import Transform

_SIDES = {"both": 0.0, "high": 1.0, "low": -1.0}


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
