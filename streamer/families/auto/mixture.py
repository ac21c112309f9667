"""The density of the next value: a mixture of Student-t's, fitted by online EM (Cappé 2009).

Three parts lie around the regression's forecast, in units of its recent error, and between them
give any skew and tails. One is a repeat of the last value. Four stand still, for modes; one that
explains nothing moves to the latest value (Stauffer and Grimson 1999).
"""

import math

import numpy as np

from streamer.families.auto import constants as c
from streamer.jit import inline_kernel
from streamer.jit.lanes import lanes
from streamer.state.layout import Float, Lanes, Layout

PARTS, REPEAT = 8, 3  # those before REPEAT follow the forecast, and those after it are modes
DOF = 15.0  # near enough a Normal, and its density takes three squarings
_PEAK = math.exp(math.lgamma((DOF + 1) / 2) - math.lgamma(DOF / 2)) / math.sqrt(DOF * math.pi)
_FIRST_WEIGHTS = lanes(0.6, 0.25, 0.05, 0.02, 0.02, 0.02, 0.02, 0.02)
_FIRST_VARIANCES = lanes(1.0, 2.0, 12.0, 0.0, 0.3, 0.3, 0.3, 0.3)  # in squared spreads
_IDLE = 0.003  # a mode's weight
_LIGHTEST = 1e-6  # of a part, and of the Cauchy that keeps every value possible
_KNOTS, _KNOT_STEP = 16, 0.4  # nats; the last, at p = 0.0025, still has ten events beyond it
_PART, _FIRST_BEYOND = lanes(*range(PARTS)), np.exp(-_KNOT_STEP * lanes(*range(_KNOTS)))
_KNOT_P_VALUES = np.array(_FIRST_BEYOND)
_SLOPES = -1 / np.diff(_KNOT_P_VALUES)


class Mixture(Layout):
    """Arrays have an entry for each part."""

    weight = Float()
    weights = Lanes(PARTS)
    centres = Lanes(PARTS)
    variances = Lanes(PARTS)
    alone = Lanes(PARTS)  # the weight that a part shares with no other
    latest = Lanes(PARTS)  # its share of the last event, as an incident tends to go on
    beyond = Lanes(_KNOTS)  # the share of surprises that have passed each knot


class Parts(Layout):
    """The mixture as it stands for one event, on the key's scale."""

    weights = Lanes(PARTS)
    centres = Lanes(PARTS)
    variances = Lanes(PARTS)
    units = Lanes(PARTS)
    densities = Lanes(PARTS)
    p_value = Float()  # before calibration


@inline_kernel
def start(mixture: Mixture, level: float, spread: float) -> None:
    mixture.weights = mixture.latest = _FIRST_WEIGHTS
    mixture.alone, mixture.beyond, modes = _FIRST_WEIGHTS / 2, _FIRST_BEYOND, _PART > REPEAT
    mixture.centres = np.where(modes, level + spread * (_PART - (REPEAT + PARTS) / 2), 0.0)
    mixture.variances = _FIRST_VARIANCES * np.where(modes, spread**2, 1.0)


@inline_kernel
def place(
    mixture: Mixture, forecast: float, spread: float, step: float, tied: bool, out: Parts
) -> None:
    """No part is narrower than the rounding of values to `step`."""
    units = out.units = np.where(_PART < REPEAT, spread, 1.0)
    out.centres = np.where(_PART < REPEAT, forecast, 0.0) + units * mixture.centres
    variances = np.maximum(mixture.variances * units * units, step * step / 12)
    # With no ties, the last value is only the centre of a random walk's next step.
    out.variances = variances if tied else np.where(_PART == REPEAT, variances[0], variances)
    weights = (1 - c.STICKINESS) * mixture.weights + c.STICKINESS * mixture.latest
    out.weights = weights * ((1 - _LIGHTEST) / np.sum(weights))


@inline_kernel
def score(mixture: Mixture, parts: Parts, value: float) -> float:
    """Return the density at the value, and note the chance of a value that is no likelier."""
    miss, peaks = value - parts.centres, parts.weights * _PEAK / np.sqrt(parts.variances)
    fall = DOF * parts.variances / (DOF * parts.variances + miss * miss)
    fall *= fall
    fall *= fall
    parts.densities = peaks * (fall * fall)
    density = np.sum(parts.densities)
    # A Student-t has close to 1 - sqrt(1 - r) of its mass under r times its peak density.
    ratio = np.minimum(density * (mixture.alone / (mixture.weights * peaks)), 1.0)
    p_value = np.sum(parts.weights * ratio / (1 + np.sqrt(1 - ratio)))
    width, distance = 10 * parts.units[0], abs(miss[0])
    p_value += (_LIGHTEST * width / (width + distance)) ** 2
    parts.p_value = min(p_value, 1.0)
    return float(density + _LIGHTEST * width / (math.pi * (width**2 + distance**2)))


@inline_kernel
def calibrated(mixture: Mixture, p_value: float) -> float:
    """Return the share of the key's p-values that were as small: a conformal p-value."""
    beyond, passed = mixture.beyond, int(np.count_nonzero(p_value <= _FIRST_BEYOND))
    if passed < _KNOTS:
        j = max(passed - 1, 0)
        part = (_KNOT_P_VALUES[j] - p_value) * _SLOPES[j]
        return float(beyond[j] + part * (beyond[j + 1] - beyond[j]))
    knots = math.log(p_value / _KNOT_P_VALUES[_KNOTS - 1]) / _KNOT_STEP
    slope = min(math.log(beyond[_KNOTS // 2 - 1] / beyond[_KNOTS - 1]) / (_KNOTS // 2), _KNOT_STEP)
    return float(beyond[_KNOTS - 1] * math.exp(knots * max(slope, _KNOT_STEP / 2)))


@inline_kernel
def learn(mixture: Mixture, parts: Parts, value: float, due: bool) -> None:
    """An idle mode may move if that is `due`, or if no part explains the value."""
    weight = mixture.weight = mixture.weight + 1
    rate = 1 / min(weight / 3 + c.YOUTH, c.SHAPE_MEMORY)  # the parts improve, so forget their start
    passed = np.where(parts.p_value <= _FIRST_BEYOND, 1.0, 0.0)
    beyond = mixture.beyond + rate * (passed - mixture.beyond)
    mixture.beyond = np.maximum(beyond, _FIRST_BEYOND / 10)  # a tenth of what it should be

    rate = 1 / min(weight + 2 * c.SHORT, 2 * c.SPREAD_MEMORY)
    densities = parts.densities + 1e-300 * parts.weights
    shares = mixture.latest = np.maximum(densities / np.sum(densities), 1e-30)
    own = mixture.weights = np.maximum((1 - rate) * mixture.weights + rate * shares, _LIGHTEST)
    mixture.alone = np.maximum(mixture.alone + rate * (shares * shares - mixture.alone), own * 0.01)
    gain, miss = np.minimum(rate * shares / own, 0.25), value - parts.centres
    scaled = miss / parts.units
    pull = (DOF + 1) * parts.variances / (DOF * parts.variances + miss * miss) * scaled
    variances = mixture.variances + gain * (pull * scaled + 1e-40 - mixture.variances)
    mixture.centres = np.where(_PART == REPEAT, value, mixture.centres + gain * pull)
    mixture.variances = np.where(_PART == REPEAT, 0.0, variances)
    if (due or parts.p_value < math.exp(-c.LEAD)) and np.any((_PART > REPEAT) & (own < _IDLE)):
        idlest = REPEAT + 1
        for k in range(idlest, PARTS):
            idlest = k if own[k] < own[idlest] else idlest
        moves = idlest == _PART
        mixture.centres = np.where(moves, value, mixture.centres)
        mixture.variances = np.where(moves, parts.units[0] ** 2 / 10, mixture.variances)
        mixture.weights = np.where(moves, 2 * max(_IDLE, 0.0 if due else rate), own)
        mixture.alone = np.where(moves, _IDLE / 2, mixture.alone)
