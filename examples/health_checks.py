"""Print made-up health checks of a shop: two causes of trouble, and their symptoms."""

import json
import random

draw = random.Random(1)


def happens(probability):
    return draw.random() < probability


for _ in range(20_000):
    deploy = happens(0.1)
    bad_build = happens(0.2 if deploy else 0.005)
    db_slow = happens(0.03)
    facts = {
        "deploy": deploy,
        "bad_build": bad_build,
        "db_slow": db_slow,
        "errors": happens(1 - 0.995 * (0.15 if bad_build else 1) * (0.6 if db_slow else 1)),
        "slow_pages": happens(0.9 if db_slow else 0.04),
    }
    answers = {name: "yes" if fact else "no" for name, fact in facts.items()}
    print(json.dumps({"service": "shop", **answers}))
