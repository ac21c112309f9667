"""The density of the next value: a mixture of Student-t's, fitted by online EM (Cappé 2009).

Three parts lie around the regression's forecast, in units of its recent error, and between them
give any skew and tails. One is a repeat of the last value. Four stand still, for modes; one that
explains nothing moves to the latest value (Stauffer and Grimson 1999).
"""

import math

import numpy as np

from streamer.columns import Floats
from streamer.families.auto import constants as c
from streamer.jit import inline_kernel
from streamer.state.layout import Array, Float, Layout

PARTS, REPEAT = 8, 3  # those before REPEAT follow the forecast, and those after it are modes
DOF = 15.0  # near enough a Normal, and its density takes three squarings
_PEAK = math.exp(math.lgamma((DOF + 1) / 2) - math.lgamma(DOF / 2)) / math.sqrt(DOF * math.pi)
_FIRST_WEIGHTS = np.array([0.6, 0.25, 0.05, 0.02, 0.02, 0.02, 0.02, 0.02])
_FIRST_VARIANCES = np.array([1.0, 2.0, 12.0, 0.0, 0.3, 0.3, 0.3, 0.3])  # in squared spreads
_IDLE = 0.003  # a mode's weight
_LIGHTEST = 1e-6  # of a part, and of the Cauchy that keeps every value possible
_KNOTS, _KNOT_STEP = 16, 0.4  # nats; the last, at p = 0.0025, still has ten events beyond it
_LEAST = np.exp(-_KNOT_STEP * np.arange(_KNOTS)) / 10


class Mixture(Layout):
    """Arrays have an entry for each part."""

    weight = Float()
    weights = Array(PARTS)
    centres = Array(PARTS)
    variances = Array(PARTS)
    alone = Array(PARTS)  # the weight that a part shares with no other
    latest = Array(PARTS)  # its share of the last event, as an incident tends to go on
    beyond = Array(_KNOTS)  # the share of surprises that have passed each knot


class Parts(Layout):
    """The mixture as it stands for one event, on the key's scale."""

    weights = Array(PARTS)
    centres = Array(PARTS)
    variances = Array(PARTS)
    units = Array(PARTS)
    peaks = Array(PARTS)
    densities = Array(PARTS)
    surprise = Float()  # -ln p, before calibration


@inline_kernel
def start(mixture: Mixture, level: float, spread: float) -> None:
    for k in range(PARTS):
        mixture.weights[k] = mixture.latest[k] = _FIRST_WEIGHTS[k]
        mixture.alone[k], mixture.variances[k] = _FIRST_WEIGHTS[k] / 2, _FIRST_VARIANCES[k]
        if k > REPEAT:
            mixture.centres[k] = level + spread * (k - (REPEAT + PARTS) / 2)
            mixture.variances[k] *= spread**2
    for j in range(_KNOTS):
        mixture.beyond[j] = math.exp(-j * _KNOT_STEP)


@inline_kernel
def place(
    mixture: Mixture, forecast: float, spread: float, step: float, tied: bool, out: Parts
) -> None:
    """No part is narrower than the rounding of values to `step`."""
    total = 0.0
    for k in range(PARTS):
        unit = out.units[k] = spread if k < REPEAT else 1.0
        out.centres[k] = (forecast if k < REPEAT else 0.0) + unit * mixture.centres[k]
        out.variances[k] = max(mixture.variances[k] * unit * unit, step * step / 12)
        out.weights[k] = (1 - c.STICKINESS) * mixture.weights[k] + c.STICKINESS * mixture.latest[k]
        total += out.weights[k]
    for k in range(PARTS):
        out.weights[k] *= (1 - _LIGHTEST) / total
    if not tied:  # then the last value is only the centre of a random walk's next step
        out.variances[REPEAT] = out.variances[0]


@inline_kernel
def score(mixture: Mixture, parts: Parts, value: float) -> tuple[float, float]:
    """Return the density at the value, and the chance of a value that is no likelier."""
    density = p_value = 0.0
    for k in range(PARTS):
        fall = 1 / (1 + (value - parts.centres[k]) ** 2 / (DOF * parts.variances[k]))
        parts.peaks[k] = parts.weights[k] * _PEAK / math.sqrt(parts.variances[k])
        parts.densities[k] = parts.peaks[k] * ((fall**2) ** 2) ** 2
    for k in range(PARTS):
        density += parts.densities[k]
    for k in range(PARTS):
        # A Student-t has close to 1 - sqrt(1 - r) of its mass under r times its peak density.
        ratio = min(density * mixture.alone[k] / (mixture.weights[k] * parts.peaks[k]), 1.0)
        parts.peaks[k] = parts.weights[k] * ratio / (1 + math.sqrt(1 - ratio))
    for k in range(PARTS):
        p_value += parts.peaks[k]
    width, distance = 10 * parts.units[0], abs(value - parts.centres[0])
    p_value += (_LIGHTEST * width / (width + distance)) ** 2
    density += _LIGHTEST * width / (math.pi * (width**2 + distance**2))
    parts.surprise = max(-math.log(p_value), 0.0)
    return density, _calibrated(mixture.beyond, parts.surprise / _KNOT_STEP)


@inline_kernel
def _calibrated(beyond: Floats, knots: float) -> float:
    """Return the share of the key's surprises that were as large: a conformal p-value."""
    if knots < _KNOTS - 1:
        j = int(knots)
        return float(beyond[j] + (knots - j) * (beyond[j + 1] - beyond[j]))
    slope = min(math.log(beyond[_KNOTS // 2 - 1] / beyond[_KNOTS - 1]) / (_KNOTS // 2), _KNOT_STEP)
    return float(beyond[_KNOTS - 1] * math.exp((_KNOTS - 1 - knots) * max(slope, _KNOT_STEP / 2)))


@inline_kernel
def learn(mixture: Mixture, parts: Parts, value: float, due: bool) -> None:
    """An idle mode may move if that is `due`, or if no part explains the value."""
    weight = mixture.weight = mixture.weight + 1
    rate = 1 / min(weight / 3 + c.YOUTH, c.SHAPE_MEMORY)  # the parts improve, so forget their start
    for j in range(_KNOTS):  # no share falls under a tenth of what it should be
        passed = 1.0 if parts.surprise >= j * _KNOT_STEP else 0.0
        mixture.beyond[j] = max(mixture.beyond[j] + rate * (passed - mixture.beyond[j]), _LEAST[j])
    total, rate = 0.0, 1 / min(weight + 2 * c.SHORT, 2 * c.SPREAD_MEMORY)
    for k in range(PARTS):
        parts.densities[k] += 1e-300 * parts.weights[k]
        total += parts.densities[k]
    for k in range(PARTS):
        share = mixture.latest[k] = max(parts.densities[k] / total, 1e-30)
        own = mixture.weights[k] = max((1 - rate) * mixture.weights[k] + rate * share, _LIGHTEST)
        mixture.alone[k] = max(mixture.alone[k] + rate * (share**2 - mixture.alone[k]), own / 100)
        gain, miss = min(rate * share / own, 0.25), value - parts.centres[k]
        pull = (DOF + 1) / (DOF + miss**2 / parts.variances[k]) * miss / parts.units[k]
        mixture.centres[k] += gain * pull
        mixture.variances[k] += gain * (pull * miss / parts.units[k] + 1e-40 - mixture.variances[k])
    mixture.centres[REPEAT], mixture.variances[REPEAT] = value, 0.0
    if due or parts.surprise > c.LEAD:
        idlest = REPEAT + 1
        for k in range(idlest, PARTS):
            idlest = k if mixture.weights[k] < mixture.weights[idlest] else idlest
        if mixture.weights[idlest] < _IDLE:
            mixture.centres[idlest], mixture.variances[idlest] = value, parts.units[0] ** 2 / 10
            mixture.weights[idlest] = 2 * max(_IDLE, 0.0 if due else rate)
            mixture.alone[idlest] = _IDLE / 2
