import numpy as np

from tests.families.cases import Case


def incident(count):
    """The rate jumps for the middle third, which opens an episode."""
    return np.where(np.arange(count) // (count / 3) == 1, 0.8, 0.05)


def flags(random, count):
    return random.random(count) < incident(count)


def tallies(random, count):
    trials = random.integers(40, size=count)
    return np.column_stack([random.binomial(trials, incident(count)), trials])


def clicks_and_views(random, count):
    return np.where((random.random(count) < 0.2)[:, None], [1, np.nan], [np.nan, 1])


def either():
    return [0, 1], 1


def out_of_500():
    return [[k, 500] for k in range(501)], 1


SEPARATE = {"trial_when": {"type": ["view"]}, "success_when": {"type": ["click"]}}

CASES = [
    Case("default", {}, flags, either),
    Case("pooled", {"prior": "pooled"}, flags, either),
    Case("binomial", {"trials": "n", "prior": {"mean": 0.1, "strength": 5}}, tallies, out_of_500),
    Case("separate", SEPARATE, clicks_and_views, None),
]
