"""Predictive distributions of counts: the beta-binomial and the negative binomial.

A p-value is the exact mass of all counts that are no likelier than the one seen. Its cost grows
only with the logarithm of the counts.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamer.columns import Bools, Floats
from streamer.jit import inline_kernel, kernel
from streamer.maths.special import HALF_LOG_2PI, deviance, incomplete_beta, stirling_error

LARGEST_COUNT = 2.0**53  # past this, floats do not hold every whole number

_TIE = 1e-10  # masses this close, relatively, count as equal
_NEAR = 200  # counts this close are reached faster one by one than by bisection
_HUGE, _NEAR_IF_HUGE = 1e5, 25  # from there on, a negative binomial's tails are quick to find
_STEPS = 8  # from a guess, which cost about as much as one more mass
_COMMON = 0.01  # a p-value above this loses no accuracy by being found from the likelier counts
_FACTORIAL_RESTS = np.array(
    [0.0] + [math.lgamma(k + 1) - k * math.log(k) + k for k in range(1, 16)]
)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


class Counts(NamedTuple):
    """Successes in n trials at a Beta(a, b) rate.

    With n = inf: a Poisson count at a Gamma(a, b) rate, over a unit of exposure.
    """

    a: float
    b: float
    n: float


def screen(counts: Floats, field: str) -> Iterator[tuple[Bools, str]]:
    yield (counts < 0) | (counts != np.floor(counts)), f"{field} must be a whole number, 0 or more"
    yield counts > LARGEST_COUNT, f"{field} is too large for a count: the limit is 2^53"


@inline_kernel
def _rest(a: float, k: float) -> float:
    """Return ln(Gamma(a + k) / (Gamma(a) k!)), less the z ln z of each of a + k, a and k."""
    small = k < len(_FACTORIAL_RESTS)
    factorial = _FACTORIAL_RESTS[int(k)] if small else stirling_error(k) + HALF_LOG_2PI
    factor = 1.0 if small else k
    spread = (a + k) / a * factor
    log_spread = math.log(spread) if spread < 1e300 else math.log((a + k) * factor) - math.log(a)
    return float(stirling_error(a + k) - stirling_error(a) - factorial - 0.5 * log_spread)


@kernel
def log_mass(law: Counts, k: float) -> float:
    """The large terms of the log-gammas cancel on paper, which leaves deviances (Loader, 2000)."""
    a, b, n = law
    if n == math.inf:
        x, y = b / (b + 1), 1 / (b + 1)
        excess = a * y - k * x
        return _rest(a, k) - deviance(a, (a + k) * x, excess) - deviance(k, (a + k) * y, -excess)
    j, total = n - k, a + b + n
    x, y = (a + k) / total, (b + j) / total
    excess = k * (b / total) - j * (a / total)
    rest = _rest(a, k) + _rest(b, j) - _rest(a + b, n)
    rest -= deviance(k, n * x, excess) + deviance(j, n * y, -excess)
    return rest - deviance(a, (a + b) * x, -excess) - deviance(b, (a + b) * y, excess)


@inline_kernel
def _ratio(law: Counts, k: float, direction: float) -> float:
    """Return the mass at k + direction over the mass at k."""
    a, b, n = law
    low = min(k, k + direction)
    if n == math.inf:
        upper, lower = a + low, (low + 1) * (b + 1)
    else:
        upper, lower = (a + low) * (n - low), (low + 1) * (b + (n - low - 1))
    return upper / lower if direction > 0 else lower / upper


@kernel
def _smooth_width(law: Counts, k: float, direction: float) -> float:
    """Return how many counts from k on are smooth enough to be summed as one integral."""
    a, b, n = law
    slope = abs(math.log(_ratio(law, k, direction)))
    bend = abs(a - 1) / (k * (k + a)) + abs(b - 1) / ((n - k) * (n - k + b))
    if slope > 0.02 or bend > 1e-4:
        return 0.0
    return float(np.floor(min(min(k, n - k) / 2, 6 / slope, 2.5 / math.sqrt(bend))))


@kernel
def _sum(law: Counts, k: float, last: float, level: float) -> float:
    """Return the mass from k to `last`, over which it falls. `level` is the log mass at k."""
    if law.n == math.inf and max(k, 1 / law.b * 20) > _NEAR:
        x, y = law.b / (law.b + 1), 1 / (law.b + 1)
        if last > k:
            return max(incomplete_beta(k, law.a, y, x), math.exp(level)) if k else 1.0
        return incomplete_beta(law.a, k + 1, x, y)
    direction = math.copysign(1.0, last - k)
    total, term = 0.0, 1.0  # in units of the mass at k
    while True:
        width = 0.0
        if law.n < math.inf and min(k, law.n - k, abs(last - k)) > 256:
            width = min(_smooth_width(law, k, direction), abs(last - k))
        if width:  # Gauss's rule, and Euler and Maclaurin's correction from an integral to a sum
            middle, piece = k + direction * (width - 1) / 2, 0.0
            for j in range(len(_NODES)):
                mass = math.exp(log_mass(law, middle + _NODES[j] * width / 2) - level)
                piece += _WEIGHTS[j] * width / 2 * mass
            piece += term * (1 - _ratio(law, k, -direction)) / 24
            k += direction * width
            term = math.exp(log_mass(law, k) - level)
            total += piece - term * (1 - _ratio(law, k, -direction)) / 24
            if not term * width > 1e-14 * total:
                return math.exp(level + math.log(total))
            continue
        for _ in range(128):
            total += term
            if k == last or not term > 1e-14 * total:
                return math.exp(level + math.log(total))
            term *= _ratio(law, k, direction)
            k += direction


@inline_kernel
def _turn(law: Counts) -> tuple[float, bool]:
    """Return the count at which the mass turns, and whether that is a peak rather than a trough."""
    a, b, n = law
    if n == math.inf:
        return max(np.ceil((a - 1) / b - 1), 0.0), True
    rise, fall = n * (a - 1) - (b - 1), (a - 1) + (b - 1)
    if fall == 0:
        return n if rise > 0 else 0.0, True
    return min(max(np.ceil(rise / fall), 0.0), n), fall > 0


@kernel
def _first_unlikelier(law: Counts, start: float, last: float, guess: float, level: float) -> float:
    """Return the first count from `start` to `last`, over which the mass falls, at or under a log
    mass of `level`; or -1."""
    step = 1.0 if last >= start else -1.0
    guess = min(max(guess, min(start, last)), max(start, last))
    unlikelier = log_mass(law, guess) <= level
    end, step = (start, -step) if unlikelier else (last, step)
    while True:  # in doubling steps, until the level is crossed
        if guess == end or guess > 1e300:
            return start if unlikelier else -1.0
        other = guess + step if abs(step) < abs(end - guess) else end
        if (log_mass(law, other) <= level) != unlikelier:
            break
        guess, step = other, 2 * step
    start, last = (other, guess) if unlikelier else (guess, other)
    while True:
        middle = np.floor((start + last) / 2)
        if middle in (start, last):
            return last
        if log_mass(law, middle) > level:
            start = middle
        else:
            last = middle


@inline_kernel
def _mirror(
    law: Counts, start: float, last: float, guess: float, level: float
) -> tuple[float, float]:
    """As `_first_unlikelier`, with that count's log mass. A good guess takes just a few steps."""
    direction = math.copysign(1.0, last - start)
    if min(start, last) + _STEPS < guess < min(max(start, last), LARGEST_COUNT) - _STEPS:
        other, term = guess, math.exp(min(log_mass(law, guess) - level, 700.0))
        outwards = term > 1
        step = direction if outwards else -direction
        for _ in range(_STEPS):
            further = term * _ratio(law, other, step)
            if outwards and further <= 1:
                return other + step, level + math.log(further)
            if not outwards and further > 1:
                return other, level + math.log(term)
            other, term = other + step, further
    other = _first_unlikelier(law, start, last, guess, level)
    return other, log_mass(law, max(other, 0.0))


@kernel
def score(law: Counts, k: float) -> tuple[float, float]:
    """Return the log mass of k, and its p-value."""
    level = min(log_mass(law, k), 0.0)
    if level < -800:
        return level, 0.0
    turn, peaked = _turn(law)
    if k == turn:
        return level, 1.0 if peaked else math.exp(level)
    direction = math.copysign(1.0, turn - k)
    near_end, far_end = (0.0, law.n) if direction > 0 else (law.n, 0.0)
    if not peaked:
        near_end, start, last = turn - direction, far_end, turn
    else:
        start, last = turn, far_end

    near = _NEAR_IF_HUGE if law.n == math.inf and min(law.a, k) > _HUGE else _NEAR
    if peaked and abs(turn - k) < near and level > -600:
        other, term, likelier = k, 1.0, 0.0
        for _ in range(3 * _NEAR):
            ended = other == last
            term = 0.0 if ended else term * _ratio(law, other, direction)
            other += direction
            if term <= 1 + _TIE:
                p_value = 1 - likelier * math.exp(level)
                if p_value < _COMMON:
                    p_value = _sum(law, k, near_end, level)
                    p_value += 0.0 if ended else _sum(law, other, last, level + math.log(term))
                return level, p_value
            likelier += term
    own = _sum(law, k, near_end, level)
    other, other_level = _mirror(law, start, last, 2 * turn - k, level + _TIE)
    if other < 0:
        return level, min(own, 1.0)
    if peaked and other == turn:
        return level, 1.0
    return level, min(own + _sum(law, other, last, other_level), 1.0)


@kernel
def cdf(law: Counts, k: float) -> float:
    """Return the mass of the counts up to k."""
    k = np.floor(k)
    if k < 0 or k >= law.n:
        return 0.0 if k < 0 else 1.0
    if law.n == math.inf:
        return incomplete_beta(law.a, k + 1, law.b / (law.b + 1), 1 / (law.b + 1))
    turn, peaked = _turn(law)
    if peaked and k < turn:
        return _sum(law, k, 0.0, log_mass(law, k))
    if peaked:
        return 1 - _sum(law, k + 1, law.n, log_mass(law, k + 1))
    if k < turn:
        return _sum(law, 0.0, k, log_mass(law, 0.0))
    return 1 - _sum(law, law.n, k + 1, log_mass(law, law.n))


def quantile(law: Counts, probability: float) -> float:
    """Return the least count whose `cdf` reaches the probability."""
    low, high = -1, 1
    while cdf(law, float(high)) < probability and high < 1e300:
        low, high = high, 2 * high
    while high - low > 1 + high / LARGEST_COUNT:
        middle = (low + high) // 2
        low, high = (middle, high) if cdf(law, float(middle)) < probability else (low, middle)
    return float(high if low >= 0 or cdf(law, 0.0) < probability else 0)
