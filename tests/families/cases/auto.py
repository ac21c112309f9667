import numpy as np

from tests.families.cases import Case, real_line
from tests.families.cases.normal import bell, positive, troubled


def around_100():
    return real_line(100, 5, points=8001, reach=14)


def around_100_and_the_glitches():
    (low, low_weights), (high, high_weights) = around_100(), real_line(1e9, 1e-3, 8001, 35)
    weights = np.concatenate((low_weights * (low < 1e6), high_weights * (high > 1e6)))
    return np.concatenate((low, high)), weights


def two_modes(random, count):
    return bell(random, count) - 100 * (random.random(count) < 0.3)


def skewed(random, count):
    return 100 * np.exp(random.normal(0, 0.5, count))


CASES = [
    Case("troubled", {}, troubled, around_100_and_the_glitches, tolerance=1e-3),
    Case("modes", {"season": "none"}, two_modes, around_100, tolerance=1e-6),
    Case("pooled", {"prior": "pooled"}, skewed, around_100, tolerance=1e-6),
    Case("log", {"transform": "log"}, lambda random, n: random.lognormal(size=n), positive, 1e-6),
]
