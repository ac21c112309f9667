import numpy as np

from tests.families.cases import Case

LABELS = ["GET", "POST", "a label of more than eight bytes", "é", "12345678", "=1+1"]
SHARES = [0.3, 0.25, 0.15, 0.1, 0.1, 0.1]

CASES = [
    Case(
        "few",
        {},
        lambda random, count: (None, [random.choice(LABELS, count, p=SHARES)]),
        lambda: ((None, [[*LABELS, "any other"]]), np.ones(len(LABELS) + 1)),
    ),
    Case(
        "evicting",
        {"max_labels": 4, "prior": {"strength": 2.5}},
        lambda random, count: (
            None,
            [[f"once {i}" if i % 4 == 0 else "abc"[i % 3] for i in random.permutation(count)]],
        ),
        lambda: ((None, [["a", "b", "c", "any other"]]), np.ones(4)),
        tolerance=0.03,  # the fourth place holds a label that was seen once
    ),
]
