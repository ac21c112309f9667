import numpy as np
import pytest
from pytest import approx
from scipy import stats

from streamer.forecast import pooling
from testbed.driving import Driver, joined
from tests.seeds import likely_counts, numpy_rng

TRUTH = {
    "beta": {"alpha": 2, "beta": 38},
    "poisson": {"shape": 3, "rate": 2},
    "normal": {"mean": 50, "kappa": 0.2, "alpha": 3, "beta": 8},
}
FAMILIES = pytest.mark.parametrize("family", TRUTH)


def population(family, key_count, events_per_key, seed=0):
    """Return events and their keys, whose parameters are evenly spaced quantiles of TRUTH.

    So the keys have just that prior on any seed, and only their events are left to chance.
    """
    random = numpy_rng(seed)
    keys = random.integers(key_count, size=key_count * events_per_key)
    first, second = ((random.permutation(key_count) + 0.5) / key_count for _ in range(2))
    if family == "beta":
        return random.binomial(1, stats.beta.ppf(first, 2, 38)[keys]).astype(float), keys
    if family == "poisson":
        return random.poisson(stats.gamma.ppf(first, 3, scale=1 / 2)[keys]).astype(float), keys
    spreads = np.sqrt(8 / stats.gamma.ppf(first, 3))
    means = stats.norm.ppf(second, 50, spreads / np.sqrt(0.2))
    return random.normal(means[keys], spreads[keys]), keys


def mean_log_prob(family, prior, events, keys, ignored=-1):
    predictions = Driver(family, prior=prior).feed(events, keys)
    return predictions["log_prob"][(predictions["n"] >= 2) & (keys != ignored)][-50_000:].mean()


@FAMILIES
def test_the_prior_of_the_keys_is_recovered(family):
    model = Driver(family, prior="pooled")
    model.feed(*population(family, 500, 300))
    expected = dict(TRUTH[family])
    if family == "normal":  # kappa is set by the harmonic mean of the variances, not their mean
        expected["kappa"] *= (expected["alpha"] - 1) / expected["alpha"]
    assert model.describe()["prior"] == approx(expected, rel=0.25)


@FAMILIES
def test_many_young_keys_gain_nearly_all_that_the_true_prior_would_give(family):
    events, keys = population(family, 20_000, 10)
    alone, pooled, best = (
        mean_log_prob(family, prior, events, keys) for prior in (None, "pooled", TRUTH[family])
    )
    assert pooled - alone > 0.95 * (best - alone) > 0


@FAMILIES
@pytest.mark.parametrize("position", [0, 700])
def test_one_wild_key_does_not_spoil_the_prior(family, position):
    events, keys = population(family, 2000, 40)
    wild = keys[position]
    events[keys == wild] *= {"beta": 0, "poisson": 1e12, "normal": 1e90}[family]
    pooled, best = (mean_log_prob(family, p, events, keys, wild) for p in ("pooled", TRUTH[family]))
    assert pooled > best - 0.005


@FAMILIES
def test_batches_and_restarts_change_no_bit_once_the_table_overflows(family):
    events, keys = population(family, 2000, 5)
    whole, model, parts = Driver(family, prior="pooled"), Driver(family, prior="pooled"), []
    expected = whole.feed(events, keys)
    assert pooling.Pool(whole.arena.shared).folded > 0
    for start in range(0, len(keys), 777):
        parts.append(model.feed(events[start : start + 777], keys[start : start + 777]))
        model = model.restarted()
    np.testing.assert_array_equal(joined(parts)["log_prob"], expected["log_prob"])
    np.testing.assert_array_equal(model.arena.shared, whole.arena.shared)


@FAMILIES
def test_a_lone_key_keeps_the_default_prior(family):
    events, keys = population(family, 1, 300)
    pooled, plain = (Driver(family, prior=p).feed(events, keys) for p in ("pooled", None))
    np.testing.assert_array_equal(pooled["log_prob"], plain["log_prob"])


@FAMILIES
@pytest.mark.parametrize("value", [0, 1])
def test_keys_that_are_all_the_same_still_allow_a_surprise(family, value):
    model = Driver(family, prior="pooled")
    model.feed(np.full(6000, value), np.arange(6000) % 1000)
    assert np.isfinite(model.arena.shared).all()
    assert model.peek([1 - value])["p_value"] > 1e-6


@FAMILIES
def test_keys_that_have_nothing_in_common_lose_nothing(family):
    random = numpy_rng(1)
    keys = random.integers(100, size=60_000)
    levels = 10 ** random.uniform(-4, 4, 100)[keys]
    events = {
        "beta": random.binomial(1, levels / (1 + levels)),
        "poisson": random.poisson(levels),
        "normal": random.normal(levels, levels / 10),
    }[family]
    pooled, alone = (mean_log_prob(family, prior, events, keys) for prior in ("pooled", None))
    assert pooled > alone - 0.01


def test_three_lucky_events_do_not_top_the_ranking():
    for prior, tops in ((None, True), ("pooled", False)):
        model = Driver("beta", prior=prior)
        model.feed(*population("beta", 100, 300))
        model.feed([1, 1, 1], 100)
        assert (model.estimates().mean.argmax() == 100) == tops


def test_a_new_key_is_scored_from_its_first_event_and_is_calibrated():
    events, keys = population("normal", 30_000, 5)
    predictions = Driver("normal", prior="pooled").feed(events, keys)
    p_values, counts = predictions["p_value"][5000:], predictions["n"][5000:]
    assert not np.isnan(p_values).any()
    firsts = p_values[counts == 0]
    assert (firsts < 0.01).sum() <= likely_counts(len(firsts), 0.01)[-1]
    # The fitted kappa is 2/3 of the true one, which widens a first prediction by 1.19, no more.
    assert np.median(firsts) == approx(2 * stats.t.sf(stats.t.isf(0.25, 6) / 1.19, 6), abs=0.05)
    assert (p_values[counts > 0] < 0.01).mean() == approx(0.01, rel=0.25)
