import numpy as np

from tests.families.cases import Case

CLASSES = np.array(["ham", "spam", "neither, at some length"])


def labelled(dimensions, gaps):
    def events(random, count):
        classes = random.integers(len(CLASSES), size=count)
        features = random.normal(classes[:, None], 1 + classes[:, None], (count, dimensions))
        features[random.random(features.shape) < gaps] = np.nan
        unlabelled = (random.random(count) < gaps) & (np.arange(count) > 0)
        features[0] = 1.0
        return features, [np.where(unlabelled, "", CLASSES[classes])]

    return events


def each_class(dimensions):
    return lambda: ((np.ones((len(CLASSES), dimensions)), [CLASSES]), np.ones(len(CLASSES)))


CASES = [
    Case("array", {}, labelled(2, gaps=0), each_class(2)),
    Case(
        "gaps",
        {"value": ["a", "b", "c"], "loss": {"spam": {"ham": 5, "ask": 0.3}, "ham": {"ask": 0.3}}},
        labelled(3, gaps=0.2),
        each_class(3),
    ),
]
