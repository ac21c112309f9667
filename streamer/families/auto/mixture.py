"""The member that is a small Gaussian mixture."""

import numpy as np

from streamer.columns import Floats
from streamer.families.gmm import density, mixture, tuning
from streamer.families.gmm import layout as at
from streamer.families.gmm.layout import Mixture, Plan
from streamer.families.gmm.mixture import fade
from streamer.jit import inline_kernel
from streamer.state.layout import length_of

__all__ = ["Plan", "Scratch", "fade"]

Scratch = Floats


def new_scratch(plan: Plan, d: int) -> Floats:
    return np.empty(length_of(at.Scratch))


def full_length(plan: Plan, d: int) -> int:
    return mixture.length(plan, d, at.MOST_SLOTS)


@inline_kernel
def log_density(state: Floats, x: Floats, scratch: Floats) -> float:
    return mixture.log_density(state, x, at.Scratch(scratch))


@inline_kernel
def is_warm(state: Floats) -> bool:
    return Mixture(state).count >= tuning.WARM_UP


@inline_kernel
def has_density(state: Floats) -> bool:
    return Mixture(state).active_columns > 0


@inline_kernel
def centre(state: Floats, scratch: Floats, j: int) -> float:
    return at.column(Mixture(state), j).centre


@inline_kernel
def p_value(state: Floats, x: Floats, level: float, scratch: Floats) -> float:
    return mixture.p_value(Mixture(state), x, level, at.Scratch(scratch))


@inline_kernel
def tail_doubt(state: Floats, scratch: Floats) -> float:
    """Return 1 if the event's component is tiny or a piece of another shape, and 0 if a mode."""
    model, best = Mixture(state), int(at.Scratch(scratch).best)
    few = (40.0 / at.component(model, best, 1).weight) ** 2
    return min(density.overlap(model, best, 1) / tuning.OVERLAPPING + few, 1.0)


@inline_kernel
def learn(plan: Plan, state: Floats, x: Floats, scratch: Floats) -> None:
    mixture.learn(plan, state, x, at.Scratch(scratch))
