"""Special functions for kernels. Each keeps its relative accuracy far into the tails."""

import math

import numpy as np

from streamer.jit import inline_kernel, kernel

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)

_EPSILON = 2.0**-52
_STIRLING_FROM = 16.0  # from here on, the asymptotic series below are exact to rounding
_SADDLEPOINT_FROM = 1e5  # from here on, Lugannani and Rice's formula is good to 1e-9
_MAX_TERMS = 5000

_STUDENT_PEAKS = np.array(
    [math.nan]
    + [
        math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2) - 0.5 * math.log(dof * math.pi)
        for dof in range(1, 2 * int(_STIRLING_FROM))
    ]
)
_SERIES_DIVISORS = 1 / (1.5 + np.arange(160))


def _erfc_taylor_series(z: float) -> list[float]:
    terms = [math.erfc(z), -2 / math.sqrt(math.pi) * math.exp(-z * z)]
    for k in range(7):  # from f'' = -2 z f'
        terms.append(-2 * (z * terms[k + 1] + k / (k + 1) * terms[k]) / (k + 2))
    return terms


_ERFC_STEPS = 32
_ERFC_SERIES = np.array([_erfc_taylor_series(i / _ERFC_STEPS) for i in range(2 * _ERFC_STEPS)])


@kernel
def stirling_error(a: float) -> float:
    """Return ln Gamma(a) less Stirling's (a - 1/2) ln a - a + ln(2 pi)/2."""
    if a < _STIRLING_FROM:
        return math.lgamma(a) - (a - 0.5) * math.log(a) + a - HALF_LOG_2PI
    r = 1 / a
    s = r * r
    return r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))


@kernel
def log_rising(a: float, k: float) -> float:
    """Return ln Gamma(a + k) - ln Gamma(a), without the cancellation at large a."""
    if min(a, a + k) < _STIRLING_FROM:
        return math.lgamma(a + k) - math.lgamma(a)
    leading = (a - 0.5) * math.log1p(k / a) + k * (math.log(a + k) - 1)
    return leading + stirling_error(a + k) - stirling_error(a)


@kernel
def deviance(count: float, expected: float, excess: float) -> float:
    """Return count ln(count / expected) - excess, where excess = count - expected.

    The caller gives the excess too, as it can often form it more exactly.
    """
    v = excess / (count + expected)
    if not abs(v) < 0.1:
        if count == 0:
            return expected
        ratio = count / expected
        if 1e-300 < ratio < 1e300:
            return count * math.log(ratio) - excess
        return count * (math.log(count) - math.log(expected)) - excess
    s = v * v
    series = 1 / 9 + s * (1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17))))
    return v * (excess + 2 * count * s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * series))))


@kernel
def _saddlepoint_tail(total_deviance: float, z: float, skewness: float) -> float:
    """Return the tail beyond z >= 0 standard deviations, by Lugannani and Rice's formula."""
    w = math.sqrt(2 * total_deviance)
    correction = 1 / z - 1 / w if z > 1e-3 else skewness / 6
    density = math.exp(-total_deviance - HALF_LOG_2PI)
    return max(0.5 * math.erfc(w / math.sqrt(2)) + density * correction, 0.0)


@kernel
def _beta_fraction(a: float, b: float, x: float, y: float) -> float:
    """Return I_x(a, b) B(a, b) / (x^a y^b), by DiDonato and Morris's continued fraction."""
    excess = a * y - b * x + 1
    value = c = a * excess / (a + 1)
    d = 0.0
    for m in range(1, _MAX_TERMS):
        inverse = 1 / (a + 2 * m - 1)
        step = m * (b - m) * x * inverse
        numerator = (a + (m - 1)) * inverse * (a + b + (m - 1)) * x * step
        denominator = m + step + (a + m) / (a + 2 * m + 1) * (excess + m * (1 + y))
        d = 1 / (denominator + numerator * d)
        c = denominator + numerator / c
        value *= c * d
        if not abs(c * d - 1) > 2 * _EPSILON:
            break
    return 1 / value


@kernel
def incomplete_beta(a: float, b: float, x: float, y: float) -> float:
    """Return the regularised I_x(a, b), given y = 1 - x too. Its complement is I_y(b, a)."""
    if x <= 0 or y <= 0:
        return 0.0 if x <= 0 else 1.0
    total = a + b
    large = min(a, b) > _SADDLEPOINT_FROM
    flipped = a * y < b * x if large else (a + 1) * y < (b + 1) * x
    if flipped:
        a, b, x, y = b, a, y, x
    excess = a * y - b * x
    distance = deviance(a, total * x, excess) + deviance(b, total * y, -excess)
    spread = math.sqrt(a * (b / total))
    if large:
        tail = _saddlepoint_tail(distance, excess / spread, 2 * (b - a) / total / spread)
    else:
        errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
        factor = spread * _beta_fraction(a, b, x, y)
        tail = min(math.exp(errors - distance - HALF_LOG_2PI + math.log(factor)), 1.0)
    return 1 - tail if flipped else tail


@inline_kernel
def student_log_peak(dof: float) -> float:
    """Return the log density of the standard Student-t at its centre."""
    a, shift = dof / 2, 0.0
    if a < _STIRLING_FROM:
        if dof >= 1 and dof == int(dof):
            peak: float = _STUDENT_PEAKS[int(dof)]
            return peak
        above = below = 1.0
        while a < _STIRLING_FROM:
            above *= a
            below *= a + 0.5
            a += 1
        shift = math.log(above / below * math.sqrt(2 * a / dof))
    r = 1 / a
    s = r * r
    series = r * (1 / 8 - s * (1 / 192 - s * (1 / 640 - s * (17 / 14336 - s * (31 / 18432)))))
    return shift - series - HALF_LOG_2PI


@inline_kernel
def _log_spread(t: float, dof: float) -> float:
    """Return ln(1 + t^2 / dof)."""
    ratio = t * t / dof
    if ratio > 1e300:
        return 2 * math.log(abs(t)) - math.log(dof)
    rounded = 1 + ratio  # log, with the rounding mended, takes half the time of log1p
    return math.log(rounded) + (ratio - (rounded - 1)) / rounded


@inline_kernel
def _erfc(z: float) -> float:
    """For z >= 0. The C library's version branches on z, which costs more than the sums do."""
    if not z < len(_ERFC_SERIES) / _ERFC_STEPS:
        return math.erfc(z)
    piece = np.uint64(z * _ERFC_STEPS)
    c, h = _ERFC_SERIES[piece], z - piece / _ERFC_STEPS
    s = h * h
    low = c[0] + h * c[1] + s * (c[2] + h * c[3])
    return float(low + s * s * (c[4] + h * c[5] + s * (c[6] + h * c[7] + s * c[8])))


@inline_kernel
def _student_log_density(log_spread: float, dof: float) -> float:
    return student_log_peak(dof) - 0.5 * (dof + 1) * log_spread


@inline_kernel
def _hill_tail(log_spread: float, dof: float) -> float:
    """Return a Student-t's two-sided tail, by Hill's (1970) transform to a Gaussian."""
    a = dof - 0.5
    b, y = 48 * a * a, a * log_spread
    below = 0.8 * y * y + 100 + b
    above = (y + 3) * below - (((0.4 * y + 3.3) * y + 24) * y + 85.5)
    return _erfc(math.sqrt(0.5 * y) * (1 + above / (below * b)))


@inline_kernel
def quick_student_score(t: float, dof: float) -> tuple[float, float]:
    """As `student_score`, with a tail that is good to six digits."""
    if not (dof >= 7 and t * t < dof):
        return student_score(t, dof)
    log_spread = _log_spread(t, dof)
    return _student_log_density(log_spread, dof), _hill_tail(log_spread, dof)


@kernel
def student_score(t: float, dof: float) -> tuple[float, float]:
    """Return the standard Student-t's log density at t, and P(|T| >= |t|)."""
    t = abs(t)
    square, log_spread = t * t, _log_spread(t, dof)
    log_density = _student_log_density(log_spread, dof)
    if dof >= 100 and square < 0.1 * dof:
        return log_density, _hill_tail(log_spread, dof)
    if square < min(dof, 10.0):  # the mass inside, which leaves over 1e-3 outside
        y, half = square / (dof + square), 0.5 * (dof + 1)
        total = term = 1.0
        for k in range(0, len(_SERIES_DIVISORS), 4):
            for j in range(k, k + 4):
                term *= (half + j) * y * _SERIES_DIVISORS[np.uint64(j)]
                total += term
            if term < _EPSILON:
                break
        return log_density, 1 - 2 * t * math.exp(log_density) * total
    if t == math.inf:
        return log_density, 0.0
    fraction = _beta_fraction(dof / 2, 0.5, dof / (dof + square), 1 / (1 + dof / square))
    return log_density, min(math.exp(log_density + math.log(t * fraction)), 1.0)


@inline_kernel
def student_tail(t: float, dof: float) -> float:
    """Return P(|T| >= |t|)."""
    return student_score(t, dof)[1]


@kernel
def student_tail_inverse(p: float, dof: float) -> float:
    """Return the t > 0 whose two-sided tail is p, for p < 1/2; at most 1e300."""
    t = math.sqrt(-2 * math.log(p))
    for _ in range(100):  # Newton's method on ln p against ln t, which is concave
        log_density, tail = student_score(t, dof)
        step = math.log(tail / p) * math.exp(math.log(tail / 2) - math.log(t) - log_density)
        t = min(t * math.exp(step), 1e300)
        if not abs(step) > 1e-9 or t == 1e300:
            break
    return t


@kernel
def mahalanobis_tail(square: float, dof: float, dimensions: float) -> float:
    """Return the chance that a multivariate Student-t's squared distance exceeds `square`.

    This is the upper tail of F(dimensions, dof) at square / dimensions.
    """
    if square <= 0:
        return 1.0
    if dimensions == 1:
        return student_tail(math.sqrt(square), dof)
    if dimensions == 2:
        return math.exp(-0.5 * dof * math.log1p(square / dof))
    return incomplete_beta(dof / 2, dimensions / 2, dof / (dof + square), 1 / (1 + dof / square))
