"""The tests' only source of chance. They must pass whatever STREAMER_TEST_SEED is."""

import os
import random

import numpy as np
from scipy import stats

SEED = int(os.environ.get("STREAMER_TEST_SEED", "0"))
# The most that one statistical assertion may fail by chance. Derive each bound from it.
FALSE_ALARM = 1e-6


def seed_of(stream=0):
    """Return a 32-bit seed. Different streams of one run are independent."""
    return (SEED * 1_000_003 + stream) % 2**32


def numpy_rng(stream=0):
    return np.random.default_rng(seed_of(stream))


def python_rng(stream=0):
    return random.Random(seed_of(stream))


def likely_counts(trials, chance, among=1):
    """Return the range that a binomial count stays in; so do `among` such counts all at once."""
    least, most = stats.binom.interval(1 - FALSE_ALARM / among, trials, chance)
    return range(int(least), int(most) + 1)
