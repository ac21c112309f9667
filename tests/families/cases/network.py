import itertools

import numpy as np

from tests.families.cases import Case

SKIES, ANSWERS = np.array(["clear", "cloudy", "overcast and grey"]), np.array(["no", "yes"])


def weather(random, count):
    sky = random.integers(3, size=count)
    rain = random.random(count) < 0.1 + 0.3 * sky
    wet = random.random(count) < 0.2 + 0.6 * rain + 0.05 * sky
    return None, [SKIES[sky], ANSWERS[1 * rain], ANSWERS[1 * wet]]


CASES = [
    Case(
        "weather",
        {"nodes": {"sky": [], "rain": ["sky"], "wet": ["rain", "sky"]}},
        weather,
        lambda: ((None, list(zip(*itertools.product(SKIES, ANSWERS, ANSWERS), strict=True))), 1),
    )
]
