"""A seeded stream with several models over it, and a way to compare the states that it leaves."""

import random
from pathlib import Path

from testbed.running import sql

CONFIG = """
time: ts
models:
  errors: {family: beta, key: [service, route], value: status, true_when: ">= 500", half_life: 1h}
  latency: {family: normal, key: route, value: ms, prior: pooled, half_life: 200}
  shape: {family: gmm, key: service, value: ms}
"""


def write_config(text=CONFIG, path="models.yaml"):
    Path(path).write_text(text)
    return ["--config", path]


def requests(count, routes=50, seed=0):
    rng = random.Random(seed)
    return [
        {
            "ts": 1_700_000_000 + i,
            "service": rng.choice("abc"),
            "route": f"/r{rng.randrange(routes)}",
            "status": rng.choice([200] * 9 + [500]),
            "ms": round(rng.gauss(rng.choice([20, 200]), 5), 2),
        }
        for i in range(count)
    ]


def contents(state):
    """Return all that was learned, bit for bit."""
    models = [name for (name,) in sql(state, "SELECT name FROM models ORDER BY name")]
    rows = {m: sql(state, f"SELECT key, _row FROM state_{m} ORDER BY key") for m in models}
    return rows, sql(state, "SELECT * FROM shards ORDER BY model")


def without_place(predictions):
    """Batches interleave the models differently, so this also sorts by model."""
    ordered = sorted(predictions, key=lambda prediction: prediction["model"])
    return [{k: v for k, v in p.items() if k not in ("line", "file")} for p in ordered]
