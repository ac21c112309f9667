import numpy as np

from streamer.families.auto.conjugates import Young
from tests.families.cases import Case, real_line
from tests.families.cases.normal import bell, positive, troubled
from tests.families.cases.poisson import any_count, counts


def around_100():
    return real_line(100, 5, points=8001, reach=14)


class Narrow(Case):
    def outcomes_for(self, model):
        """A repeat of the last value, or a glitch, is too narrow for a grid that is not its own."""
        centres = 100, 1e9, Young(model.row()).values.last
        points = np.unique([real_line(centre, 1e-5, 8001, 60)[0] for centre in centres])
        return points, np.gradient(points)


class Traffic(Case):
    def fading(self, model, predictions):
        """Its forecast has memories of its own."""
        return model.estimates().mean


def two_modes(random, count):
    return bell(random, count) - 100 * (random.random(count) < 0.3)


def skewed(random, count):
    return 100 * np.exp(random.normal(0, 0.5, count))


CASES = [
    Narrow("troubled", {}, troubled, around_100, tolerance=1e-3),
    Case("modes", {"season": "none"}, two_modes, around_100, tolerance=1e-6),
    Case("pooled", {"prior": "pooled"}, skewed, around_100, tolerance=1e-6),
    Case("log", {"transform": "log"}, lambda random, n: random.lognormal(size=n), positive, 1e-6),
    Traffic("traffic", {"measure": "count", "every": "1m"}, counts, any_count, 1e-6),
]
