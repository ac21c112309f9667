"""The values that `transform: log` refuses."""

from collections.abc import Iterator

import numpy as np

from streamer.columns import Bools, Floats
from streamer.maths.transform import Transform


def screen_transform(transform: Transform, numbers: Floats) -> Iterator[tuple[Bools, str]]:
    if transform == "log":
        yield (
            np.fmin.reduce(numbers, axis=1, initial=np.inf) <= 0,
            "`transform: log` needs a value above zero",
        )
