"""CPU time to score and learn an event in `normal`, `beta` and `poisson`, beside River.

Keys are already numbered for both, and there is no input or output.
"""

import math
import time
from functools import partial

import numpy as np
from river import anomaly, proba

from benchmarks.families import seconds_per_event

KEYS, RIVER_EVENTS, REPEATS = 10_000, 200_000, 3


def river_normal(events, keys):
    scorers = [anomaly.GaussianScorer(grace_period=2) for _ in range(KEYS)]
    started = time.process_time()
    for value, key in zip(events, keys, strict=True):
        scorer = scorers[key]
        scorer.score_one(None, value)
        scorer.learn_one(None, value)
    return (time.process_time() - started) / len(keys)


def river_beta(events, keys):
    """The posterior and the outcome's log-probability alone: it has no p-value and no alerts."""
    posteriors = [proba.Beta() for _ in range(KEYS)]
    started = time.process_time()
    for value, key in zip(events, keys, strict=True):
        posterior = posteriors[key]
        alpha, beta = posterior.alpha, posterior.beta
        math.log((alpha if value else beta) / (alpha + beta))
        posterior.update(value)
    return (time.process_time() - started) / len(keys)


def tallies(random, trials, count):
    return np.column_stack([random.binomial(trials, 0.1, count), np.full(count, trials)])


def nanoseconds(run):
    return min(run() for _ in range(REPEATS)) * 1e9


def main():
    random = np.random.default_rng(100)
    bell, flags = random.normal(100, 5, 500 * KEYS), random.random(200 * KEYS) < 0.05
    rows = [
        ("normal", "", {}, bell[: 10 * KEYS], river_normal),
        ("normal", "", {}, bell, river_normal),
        ("normal", "robust", {"robust": True}, bell, None),
        ("normal", "pooled", {"prior": "pooled"}, bell, None),
        ("beta", "", {}, flags[: 10 * KEYS], river_beta),
        ("beta", "", {}, flags, river_beta),
        ("beta", "100 trials an event", {"trials": "n"}, tallies(random, 100, 20 * KEYS), None),
        ("beta", "a billion trials", {"trials": "n"}, tallies(random, 10**9, 10 * KEYS), None),
        ("poisson", "counts near 5", {}, random.poisson(5, 50 * KEYS), None),
        ("poisson", "counts near a million", {}, random.poisson(1e6, 20 * KEYS), None),
    ]
    print("| model | events per key | ns per event | River | ratio |\n|---|---|---|---|---|")
    for family, note, settings, events, peer in rows:
        keys = random.integers(KEYS, size=len(events))
        ours, versus = (
            nanoseconds(partial(seconds_per_event, family, settings, events, keys)),
            " | ",
        )
        if peer:
            sample = (events[:RIVER_EVENTS].tolist(), keys[:RIVER_EVENTS].tolist())
            theirs = nanoseconds(partial(peer, *sample))
            versus = f"{theirs:.0f} | {theirs / ours:.1f}"
        name = f"`{family}`, {note}" if note else f"`{family}`"
        print(f"| {name} | {len(events) // KEYS} | {ours:.0f} | {versus} |")


if __name__ == "__main__":
    main()
