"""Functions of plain arithmetic, so that a loop over them takes several values in each instruction.

In such a loop they are five to ten times as fast as the C library's and those of special.py; one
value at a time, they are slower. No sum is fused or reordered, so each lane gives the same bits.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from streamer.columns import Floats
from streamer.jit import inline_kernel

FAR = -1.0  # in place of a tail that needs special.student_score

_LN2 = math.log(2)
_LN2_HIGH, _LN2_LOW = float(np.float32(_LN2)), -1.904654299957768e-09
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, and leaves that in the low bits
_ATANH_SERIES = 2 / np.arange(3.0, 23.0, 2)
_EXP_SERIES = np.array([1 / math.factorial(k + 1) for k in range(12)])

_ERFC_PIVOT, _ERFC_REACH = 3.0, 6.0


def _fit_erfc() -> Floats:
    """Return P, where erfc(z) = exp(-z^2) P(w) / (z + pivot) and w = z / (z + pivot)."""

    def exact(w: float) -> float:
        z = _ERFC_PIVOT * w / (1 - w)
        return math.erfc(z) * math.exp(z * z) * (z + _ERFC_PIVOT)

    span = 0, _ERFC_REACH / (_ERFC_REACH + _ERFC_PIVOT)
    fitted = Chebyshev.interpolate(np.vectorize(exact), 15, span)
    return np.array(fitted.convert(kind=Polynomial).coef)


def _sinh_series(terms: int) -> Floats:
    """Return the series of (sinh(s/2) / (s/2))^(-1/2) in s^2, by Miller's recurrence."""
    base = [1 / (4**k * math.factorial(2 * k + 1)) for k in range(terms)]
    series = [1.0]
    for n in range(1, terms):
        series.append(sum((k / 2 - n) * base[k] * series[n - k] for k in range(1, n + 1)) / n)
    return np.array(series)


_ERFC_SERIES = _fit_erfc()
_TERMS = _STEPS = 8
_SINH_SERIES = _sinh_series(_TERMS)
_WHOLE_SERIES = _SINH_SERIES * [math.gamma(2 * n + 0.5) for n in range(_TERMS)]


@inline_kernel
def _polynomial(coefficients: Floats, x: float) -> float:
    """For an even number of coefficients: two chains of sums, which overlap."""
    square, last = x * x, len(coefficients) - 2
    even, odd = coefficients[last], coefficients[last + 1]
    for k in range(1, len(coefficients) // 2):
        even = even * square + coefficients[last - 2 * k]
        odd = odd * square + coefficients[last - 2 * k + 1]
    return float(even + x * odd)


@inline_kernel
def log(x: float) -> float:
    """For a finite x >= 1e-307."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (near_one - 1) / (near_one + 1)
    return float(np.int32(exponent) * _LN2 + z * (2 + z * z * _polynomial(_ATANH_SERIES, z * z)))


@inline_kernel
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


@inline_kernel
def _exp_parts(x: float) -> tuple[float, float]:
    """Return a power of two and a small r, where exp(x) = power (1 + r)."""
    rounded = x * (1 / _LN2) + _ROUNDER
    exponent = rounded - _ROUNDER
    power = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    return float(power), rest * _polynomial(_EXP_SERIES, rest)


@inline_kernel
def exp(x: float) -> float:
    """For |x| < 700."""
    power, excess = _exp_parts(x)
    return power + power * excess


@inline_kernel
def expm1(x: float) -> float:
    power, excess = _exp_parts(x)
    return (power - 1) + power * excess


@inline_kernel
def student_score(deviation: float, scale: float, dof: float) -> tuple[float, float]:
    """Return a Student-t's log density and two-sided tail, or FAR in place of the tail.

    The density is good however far out, until the squared distance overflows and makes it NaN.

    With a = dof/2, T = a - 1/4 and L = ln(1 + t^2/dof), the tail is the share that lies beyond L
    of the integral of exp(-Ts) / sqrt(sinh(s/2)). Term by term that is erfc(sqrt(TL)) and a short
    sum, good to 1e-11 if a >= 8 and L <= 1. A smaller a is first stepped up by recurrence.
    """
    ratio = (deviation / (scale * math.sqrt(dof))) ** 2
    spread, log_spread = 1 + ratio, log1p(ratio)

    a, above, below, stepped_over = dof / 2, 1.0, 1.0, 0.0
    if a < _STEPS:
        for _ in range(_STEPS):
            stepped_over = (stepped_over * a + below) * spread
            above *= a
            below *= a + 0.5
            a += 1

    rate = a - 0.25
    u, small = rate * log_spread, 1 / (rate * rate)
    correction, term, power = 0.0, 0.0, small
    for n in range(1, _TERMS):
        order = 2 * n - 1.5
        term = order * (order + 1) * small * term + power * (order + 1 + u)
        power *= log_spread * log_spread
        correction += _SINH_SERIES[n] * term

    z, share = math.sqrt(u), 1 / (_polynomial(_WHOLE_SERIES, small) * below)
    steps = stepped_over * math.sqrt(rate * ratio * math.sqrt(spread)) / spread
    nearness = 1 / (z + _ERFC_PIVOT)
    gaussian = _polynomial(_ERFC_SERIES, z * nearness) * nearness
    tail = exp(-u) * (gaussian + share * (below * z * correction + steps))
    peak = share * above * math.sqrt(rate / dof) / scale
    near = (log_spread <= 1) & (z < _ERFC_REACH)
    tail = min(tail, 1.0) if ratio > 0 else 1.0
    return log(peak) - 0.5 * (dof + 1) * log_spread, tail if near else FAR
