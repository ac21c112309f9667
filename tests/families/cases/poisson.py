import numpy as np

from tests.families.cases import Case


def incident(count):
    """The rate jumps for the middle third, which opens an episode."""
    return np.where(np.arange(count) // (count / 3) == 1, 12.0, 3.0)


def counts(random, count):
    return random.poisson(incident(count))


def exposed(random, count):
    exposures = random.choice([0, 0.1, 1, 25], count)
    return np.column_stack([random.poisson(incident(count) * exposures), exposures])


def any_count():
    return np.arange(200), 1


def any_count_in_50():
    return [[k, 50] for k in range(2000)], 1


CASES = [
    Case("default", {}, counts, any_count),
    Case("pooled", {"prior": "pooled"}, counts, any_count),
    Case("exposure", {"exposure": "e", "prior": {"shape": 2, "rate": 1}}, exposed, any_count_in_50),
]
