import numpy as np

from tests.families.cases import Case, real_line


def bell(random, count):
    return random.normal(100, 5, count)


def troubled(random, count):
    """Constant, then noisy, then at a new level; with glitches throughout."""
    values = np.concatenate([np.full(count // 4, 60.0), bell(random, count - count // 4)])
    values[count // 4 : count // 2] -= 40
    values[random.random(count) < 0.02] = 1e9
    return values


def around_100():
    return real_line(100, 5, reach=14)


def positive():
    logs, weights = real_line(0, 1, reach=4)
    return np.exp(logs), np.exp(logs) * weights


CASES = [
    Case("default", {}, bell, around_100),
    Case("prior", {"prior": {"mean": 90, "sd": 3, "strength": 4}}, bell, around_100),
    Case("pooled", {"prior": "pooled"}, bell, around_100),
    Case("robust", {"robust": True}, troubled, around_100),
    Case("log", {"transform": "log"}, lambda random, n: random.lognormal(size=n), positive),
]
