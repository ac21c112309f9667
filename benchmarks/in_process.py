"""`streamer.Model("normal")` against River's Gaussian scorer, for each way of giving keys.

    python -m benchmarks.in_process [--events N] [--keys N]

Each side scores an event, then learns it. Times are CPU time, the best of several runs.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
from river import anomaly

import streamer


def river_loop(keys, values):
    scorers = defaultdict(lambda: anomaly.GaussianScorer(grace_period=2))
    scores = []
    for key, value in zip(keys, values, strict=True):
        scorer = scorers[key]
        scores.append(scorer.score_one(None, value))
        scorer.learn_one(None, value)
    return scores


def streamer_call(keys, values):
    return streamer.Model("normal").update(keys, values).p_value


def best_seconds(function, keys, values, runs):
    seconds = []
    for _ in range(runs):
        began = time.process_time()
        scores = function(keys, values)
        seconds.append(time.process_time() - began)
        assert len(scores) == len(values)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=10_000)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    numbers = random.integers(options.keys, size=options.events)
    values = random.normal(100 + numbers % 50, 10)
    names = [f"host-{number}" for number in numbers.tolist()]
    inputs = {
        "list of str": (names, values),
        "list of int": (numbers.tolist(), values),
        "list of str, list of float": (names, values.tolist()),
        "numpy str": (np.array(names), values),
        "numpy int": (numbers, values),
        "pandas str": (pd.Series(names), pd.Series(values)),
        "pandas category": (pd.Series(names, dtype="category"), pd.Series(values)),
        "polars String": (pl.Series(names), pl.Series(values)),
    }
    river = best_seconds(river_loop, names, values.tolist(), runs=3)
    print("| keys given as | ns per event | events/s | times River |\n|---|---|---|---|")

    def row(label, seconds):
        rate = options.events / seconds
        print(f"| {label} | {1e9 / rate:,.0f} | {rate:,.0f} | {river / seconds:.1f} |", flush=True)

    row("River, list of str", river)
    for label, columns in inputs.items():
        row(label, best_seconds(streamer_call, *columns, runs=5))


if __name__ == "__main__":
    main()
