"""CPU time to score and learn an event in `categorical`, `classifier` and `network`, beside River.

Keys are already numbered for both, and there is no input or output. River has no Bayes net, so
its row is a Multinomial for each line of each table, which gives no p-value.
"""

import math
import time
from collections import defaultdict
from functools import partial

import numpy as np
from river import naive_bayes, proba

from benchmarks.families import seconds_per_event

KEYS, EVENTS, RIVER_EVENTS, REPEATS = 100, 200_000, 30_000, 3


def river_categorical(events, keys):
    """The likeliest label and the event's probability, but no `probs` and no p-value."""
    models, labels = defaultdict(proba.Multinomial), events[1][0][: len(keys)].tolist()
    started = time.process_time()
    for label, key in zip(labels, keys, strict=True):
        model = models[key]
        if model.n_samples:
            _ = model.mode, math.log(model(label) or 1e-9)
        model.update(label)
    return (time.process_time() - started) / len(keys)


def river_classifier(events, keys):
    models, labels = defaultdict(naive_bayes.GaussianNB), events[1][0][: len(keys)].tolist()
    rows = [dict(enumerate(row)) for row in events[0][: len(keys)].tolist()]
    started = time.process_time()
    for row, label, key in zip(rows, labels, keys, strict=True):
        models[key].predict_proba_one(row)
        models[key].learn_one(row, label)
    return (time.process_time() - started) / len(keys)


def river_chain(events, keys):
    lines, rows = defaultdict(proba.Multinomial), events[1][:, : len(keys)].T.tolist()
    started = time.process_time()
    for row, key in zip(rows, keys, strict=True):
        log_prob, parent = 0.0, None
        for node, value in enumerate(row):
            line = lines[key, node, parent]
            log_prob += math.log(line(value) or 1e-9)
            line.update(value)
            parent = value
    return (time.process_time() - started) / len(keys)


def workloads(random):
    for count in (5, 100):
        shares = 1 / np.arange(1, count + 1)
        names = [f"label-{rank}" for rank in range(count)]
        labels = random.choice(names, EVENTS, p=shares / shares.sum())
        yield "categorical", f"{count} labels", {}, (None, [labels]), river_categorical
    for width, count in ((1, 2), (4, 3), (16, 5)):
        classes = random.integers(count, size=EVENTS)
        events = random.normal(classes[:, None], 1, (EVENTS, width)), [classes.astype(str)]
        yield "classifier", f"{count} classes in {width}-D", {}, events, river_classifier
    for length in (5, 8, 40):
        nodes = {f"x{i}": [f"x{i - 1}"] if i else [] for i in range(length)}
        flips = random.random((length, EVENTS // 4)) < 0.1
        events = None, np.array(["no", "yes"])[flips.cumsum(axis=0) % 2]
        yield "network", f"a chain of {length}", {"nodes": nodes}, events, river_chain


def main():
    random = np.random.default_rng(100)
    print("| model | ns per event | River | ratio |\n|---|---|---|---|")
    for family, note, settings, events, peer in workloads(random):
        keys = random.integers(KEYS, size=len(events[1][0]))
        ours, theirs = (
            1e9 * min(run() for _ in range(REPEATS))
            for run in (
                partial(seconds_per_event, family, settings, events, keys),
                partial(peer, events, keys[:RIVER_EVENTS].tolist()),
            )
        )
        print(f"| `{family}`, {note} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
