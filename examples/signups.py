"""Print a made-up experiment: each visit is a view, and some are followed by a signup."""

import json
import random

SIGNUP_RATES = {"control": 0.040, "short-form": 0.052, "video": 0.043}

draw = random.Random(1)
for _ in range(15_000):
    variant = draw.choice(list(SIGNUP_RATES))
    print(json.dumps({"event": "view", "variant": variant}))
    if draw.random() < SIGNUP_RATES[variant]:
        print(json.dumps({"event": "signup", "variant": variant}))
