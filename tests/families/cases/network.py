import itertools

import numpy as np
from scipy import stats

from tests.families.cases import Case

SKIES, ANSWERS = np.array(["clear", "cloudy", "overcast and grey"]), np.array(["no", "yes"])


def weather(random, count):
    sky = random.integers(3, size=count)
    rain = random.random(count) < 0.1 + 0.3 * sky
    wet = random.random(count) < 0.2 + 0.6 * rain + 0.05 * sky
    return None, [SKIES[sky], ANSWERS[1 * rain], ANSWERS[1 * wet]]


class NetworkCase(Case):
    def doubt(self, model):
        """A net has no one number, so take its chance of a clear sky."""
        tables = (model.describe(key)["posterior"]["tables"] for key in range(model.key_count))
        skies = [table["sky"][0]["alpha"] for table in tables]
        clear, total = np.array([(sky["clear"], sum(sky.values())) for sky in skies]).T
        lower, upper = stats.beta.interval(0.95, clear, total - clear)
        return upper - lower


CASES = [
    NetworkCase(
        "weather",
        {"nodes": {"sky": [], "rain": ["sky"], "wet": ["rain", "sky"]}},
        weather,
        lambda: ((None, list(zip(*itertools.product(SKIES, ANSWERS, ANSWERS), strict=True))), 1),
        has_estimate=False,
    )
]
