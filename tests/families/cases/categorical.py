import numpy as np

from tests.families.cases import Case

LABELS = ["GET", "POST", "a label of more than eight bytes", "é", "12345678", "=1+1"]
SHARES = [0.3, 0.25, 0.15, 0.1, 0.1, 0.1]


class Evicting(Case):
    def outcomes_for(self, model):
        """Which labels are still listed is a matter of chance, and the rest are one outcome."""
        return self.outcomes(model.describe()["posterior"]["counts"])


CASES = [
    Case(
        "few",
        {},
        lambda random, count: (None, [random.choice(LABELS, count, p=SHARES)]),
        lambda: ((None, [[*LABELS, "any other"]]), np.ones(len(LABELS) + 1)),
    ),
    Evicting(
        "evicting",
        {"max_labels": 4, "prior": {"strength": 2.5}},
        lambda random, count: (
            None,
            [[f"once {i}" if i % 4 == 0 else "abc"[i % 3] for i in random.permutation(count)]],
        ),
        lambda listed: ((None, [[*listed, "any other"]]), 1),
    ),
]
