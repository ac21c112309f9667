"""Small Bayesian networks, and events drawn from them."""

from testbed.driving import Driver

LAWN = {
    "slippery": ["wet"],
    "wet": ["sprinkler", "rain"],
    "rain": ["cloudy"],
    "sprinkler": ["cloudy"],
    "cloudy": [],
}


def feed(model, events, learn=True):
    columns = [[event[wanted.field] for event in events] for wanted in model.family.inputs]
    return model.feed((None, columns), learn=learn)


def ask(model, target, **evidence):
    return model.family.given(model.row(), model.arena.shared, target, evidence)["probs"]


def lawn_events(random, count):
    """Each node has up to three values, and some first appear late."""
    events = []
    for _ in range(count):
        codes = {}
        for node, parents in reversed(LAWN.items()):
            usual = sum(codes[parent] for parent in parents) % 2
            codes[node] = random.choice([usual, 1 - usual, 2], p=[0.72, 0.25, 0.03])
        events.append({node: ["no", "yes", "nobody knows"][code] for node, code in codes.items()})
    return events


def chain(random, length, count, flip):
    nodes = {f"x{i}": [f"x{i - 1}"] if i else [] for i in range(length)}
    flips = random.random((count, length)) < [0.5] + [flip] * (length - 1)
    codes = flips.cumsum(axis=1) % 2
    model = Driver("network", nodes=nodes)
    return model, codes, model.feed((None, codes.T))
