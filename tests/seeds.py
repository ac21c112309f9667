"""The tests' only source of chance. They must pass whatever STREAMER_TEST_SEED is."""

import os
import random

import numpy as np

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
