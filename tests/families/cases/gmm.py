import numpy as np

from tests.families.cases import Case, real_line


def two_bells(random, count):
    return random.normal(np.where(random.random(count) < 0.4, 92, 108), 3)


def two_clouds(random, count):
    x = two_bells(random, count)
    return np.column_stack([x, 0.5 * x + random.normal(50, 4, count)])


def clouds_with_gaps(random, count):
    events = two_clouds(random, count)
    gaps = np.flatnonzero(random.random(count) < 0.15)
    events[gaps, gaps % 2] = np.nan
    return events


def around_100():
    return real_line(100, 8, reach=22, points=8001)


def plane():
    line, widths = real_line(100, 8, reach=9, points=301)
    return np.stack(np.meshgrid(line, line), -1).reshape(-1, 2), np.outer(widths, widths).ravel()


def positive():
    logs, weights = real_line(0, 1, reach=6)
    return np.exp(logs), np.exp(logs) * weights


CASES = [
    Case("default", {}, two_bells, around_100, 1e-6),
    Case("three", {"components": 3}, two_bells, around_100, 1e-6),
    Case("array", {}, two_clouds, plane, 1e-4),
    Case("gaps", {"value": ["x", "y"]}, clouds_with_gaps, plane, 1e-4),
    Case("log", {"transform": "log"}, lambda random, n: random.lognormal(size=n), positive, 1e-4),
]
