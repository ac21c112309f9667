"""streamer's mixture and scikit-learn's, each fitted to an array."""

import warnings

import numpy as np

from streamer.families.gmm import Gmm, GmmSettings
from streamer.forecast.inputs import Observations
from streamer.state.nested import to_python
from streamer.state.rows import Arena

BATCH = 20_000


class Online:
    def __init__(self, keys=1, **settings):
        self.family = Gmm(GmmSettings(**settings))
        self.arena = Arena(self.family.new_shared())
        self.arena.reserve_slots(keys)

    def batches(self, rows, keys=None, learn=True):
        rows = np.asarray(rows, float).reshape(len(rows), -1)
        keys = np.zeros(len(rows), np.int64) if keys is None else keys
        for start in range(0, len(rows), BATCH):
            batch = slice(start, start + BATCH)
            events = Observations(rows[batch], (), np.full(len(keys[batch]), np.nan))
            yield self.family.feed(self.arena, keys[batch], events, learn)

    def stream(self, rows, keys=None):
        """Score and learn, keeping no predictions."""
        for _ in self.batches(rows, keys):
            pass

    def feed(self, rows, keys=None, learn=True):
        """Return the events' `n`, `log_prob` and `p_value`."""
        parts = list(self.batches(rows, keys, learn))
        fields = ("n", "log_prob", "p_value")
        return {name: np.concatenate([part[name] for part in parts]) for name in fields}

    def score(self, rows):
        return self.feed(rows, learn=False)["log_prob"].mean()

    def components(self):
        row = self.arena.read(np.zeros(1, np.int64))
        return to_python(self.family.parameters(row, self.arena.shared)["components"])[0]


def batch_em(train, test, starts=3, tolerance=1e-4, patience=3):
    """Return the held-out log-likelihood and size of scikit-learn's mixture of least BIC.

    It gets standardised columns, which suit its k-means start and its fixed regulariser. The
    search over 1 to 8 components ends after `patience` in a row that are no better.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    centre, spread = train.mean(axis=0), train.std(axis=0)
    train, test = (train - centre) / spread, (test - centre) / spread
    best, least = None, np.inf
    for count in range(1, 9):
        model = GaussianMixture(count, n_init=starts, tol=tolerance, max_iter=200, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            bic = model.fit(train).bic(train)
        if bic < least:
            best, least = model, bic
        elif count - best.n_components >= patience:
            break
    return best.score(test) - np.log(spread).sum(), best.n_components
