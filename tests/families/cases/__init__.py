"""What the contract suite runs. Each family has a module here that lists its `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """One way of using a family. Events are in any form that `driving.observations` takes."""

    name: str
    settings: dict  # without half_life, which the suite adds
    events: Callable  # (random generator, count) -> events
    # () -> (events, weights): all that a next event can be. Its masses or densities, times these
    # weights, must sum to 1 within `tolerance`. None only where events have no log_prob.
    outcomes: Callable | None
    tolerance: float = 1e-9
    count: int = 600  # events, over three keys
    has_estimate: bool = True  # whether a key has one number, with an interval

    def outcomes_for(self, model):
        return self.outcomes()

    def fading(self, model, predictions):
        """Return the figures that a half-life must change."""
        name = "log_prob" if self.outcomes else "predicted"
        return np.nan_to_num(predictions[name][-self.count // 4 :])

    def doubt(self, model):
        """Return the width of a posterior interval for each key."""
        _, lower, upper = model.estimates()
        return upper - lower


def real_line(centre, scale, points=2001, reach=9.0):
    """Return `outcomes` for a density that lies around the centre, heavy tails and all."""
    u, step = np.linspace(-reach, reach, points, retstep=True)
    return centre + scale * np.sinh(u), scale * np.cosh(u) * step
