"""The mixture's maths, against scipy, scikit-learn and simulation."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.mixture import GaussianMixture

from streamer.errors import ConfigError
from streamer.families.gmm.predictive import Predictive
from streamer.state.rows import HEADER
from testbed.driving import Driver
from testbed.mixture.models import batch_em
from testbed.mixture.streams import MARRON_WAND, random_mixture
from tests.seeds import likely_counts, numpy_rng, seed_of


def trained(events, **settings):
    model = Driver("gmm", **settings)
    model.feed(events)
    return model


def predictive(model):
    return Predictive.of(model.row()[HEADER:])


def scipy_log_density(law, rows):
    levels = [
        np.log(weight) + stats.multivariate_t(mean, scale, dof).logpdf(rows)
        for weight, mean, scale, dof in zip(*law, strict=True)
    ]
    return special.logsumexp(levels, axis=0)


def draw(law, count):
    return np.concatenate(
        [
            stats.multivariate_t(mean, scale, dof, seed=seed_of(k)).rvs(round(count * weight))
            for k, (weight, mean, scale, dof) in enumerate(zip(*law, strict=True))
        ]
    )


def clouds(d, count, spacing=6, seed=0, components=3):
    random = numpy_rng(seed)
    return random_mixture(random, d, components, spacing).draw(random, count)[0]


def shaped(name, count, seed=0):
    return MARRON_WAND[name].draw(numpy_rng(seed), count)[0]


@pytest.mark.parametrize(("d", "count"), [(1, 9), (1, 2000), (3, 12), (3, 2000), (32, 1500)])
def test_the_density_is_scipys_for_the_same_student_ts(d, count):
    rows = clouds(d, count + 50, spacing=20)
    model = trained(rows[:count])
    expected = scipy_log_density(predictive(model), rows[count:])
    np.testing.assert_allclose(model.peek(rows[count:])["log_prob"], expected, atol=1e-8)


@pytest.mark.parametrize("d", [1, 2, 5])
def test_one_pass_with_k_given_reaches_the_batch_optimum(d):
    rows = clouds(d, 3000)
    batch = GaussianMixture(3, n_init=3, tol=1e-6, max_iter=1000, random_state=0).fit(rows)
    components = trained(rows, components=3).describe()["components"]
    levels = [
        np.log(c["weight"]) + stats.multivariate_normal(c["mean"], c["covariance"]).logpdf(rows)
        for c in components
    ]
    assert len(components) == 3
    assert special.logsumexp(levels, axis=0).mean() > batch.score(rows) - 0.01


@pytest.mark.parametrize("name", ["strongly skewed", "outlier", "claw", "discrete comb", "4-D"])
def test_one_pass_in_any_order_is_as_good_as_batch_em_with_bic(name):
    rows = clouds(4, 7000) if name == "4-D" else shaped(name, 7000)
    train, test = rows[:2000], rows[2000:]
    theirs, _ = batch_em(train, test, starts=1)
    for order, allowance in ((train, 0.05), (train[np.argsort(train[:, 0])], 0.12)):
        assert trained(order).peek(test)["log_prob"].mean() > theirs - allowance


@pytest.mark.parametrize("components", [1, 2, 5, 8])
def test_it_finds_how_many_separate_modes_there_are(components):
    random = numpy_rng(components)
    values = random.normal(10 * random.integers(components, size=3000))
    means = [c["mean"][0] for c in trained(values).describe()["components"]]
    np.testing.assert_allclose(means, 10 * np.arange(components), atol=0.2)


@pytest.mark.parametrize("name", ["Gaussian", "kurtotic", "separated bimodal", "skewed bimodal"])
def test_a_p_value_is_the_mass_of_all_that_is_no_denser_however_far_out(name):
    model = trained(shaped(name, 20_000))
    grid, step = np.linspace(-40, 40, 400_001, retstep=True)
    levels = scipy_log_density(predictive(model), grid)
    seen = model.peek(np.linspace(-15, 15, 121))
    exact = [step * np.exp(levels[levels <= level]).sum() for level in seen["log_prob"]]
    assert min(exact) < 1e-40
    exact, events = np.array(exact), 20_000
    if name in ("kurtotic", "skewed bimodal"):  # overlapping components allow for one wild event
        exact += (np.log(10 * events) / np.log(np.minimum(exact, 0.1 / events))) ** 2 / events
    np.testing.assert_allclose(seen["p_value"], exact, rtol=0.12)


@pytest.mark.parametrize(("d", "spacing"), [(2, 3), (4, 4), (8, 8)])
def test_p_values_in_several_dimensions_match_simulation(d, spacing):
    model = trained(clouds(d, 4000, spacing))
    law = predictive(model)
    rows = draw(law, 400_000)
    ranks = np.array([400, 4000, 40_000, 200_000])
    chosen = rows[np.argsort(scipy_log_density(law, rows))[ranks]]
    assert len(law.weights) > 1
    # Overlapping components add one event's worth; the rest is the rays' error, and 5 sigma.
    expected = ranks / len(rows)
    error = model.peek(chosen)["p_value"] - expected
    assert (abs(error) < expected * (0.25 + 5 / np.sqrt(ranks)) + 1 / 4000).all()


@pytest.mark.parametrize("name", ["skewed", "heavy-tailed", "multimodal", "clouds"])
def test_one_event_in_a_hundred_has_p_under_a_hundredth(name):
    random, size = numpy_rng(5), 100_000
    events = {
        "skewed": lambda: random.lognormal(size=size),
        "heavy-tailed": lambda: random.standard_t(2, size),
        "multimodal": lambda: shaped("trimodal", size),
        "clouds": lambda: clouds(3, size),
    }[name]()
    seen = Driver("gmm").feed(events, np.arange(size) % 50)
    assert np.isnan(seen["p_value"][seen["n"] < 64]).all()
    assert np.isfinite(seen["p_value"][seen["n"] >= 64]).all()
    # A fit to a few hundred events is a third too cautious at worst, or a fifth too bold.
    p_values = seen["p_value"][seen["n"] >= 300]
    least, most = (likely_counts(len(p_values), chance) for chance in (0.0067, 0.012))
    assert least.start <= (p_values < 0.01).sum() < most.stop


def test_a_missing_field_is_marginalised():
    rows = clouds(3, 2040)
    model = trained(rows[:2000], value=["x", "y", "z"])
    gappy = rows[2000:].copy()
    gappy[:, 1] = np.nan
    law, seen = predictive(model).marginal([0, 2]), model.peek(gappy)
    np.testing.assert_allclose(seen["log_prob"], scipy_log_density(law, gappy[:, [0, 2]]))
    levels = np.sort(scipy_log_density(law, draw(law, 200_000)))
    simulated = np.searchsorted(levels, seen["log_prob"]) / len(levels)
    # The rays' error and the simulation's, and the one event's worth that overlap adds.
    error = 0.25 * simulated + 5 * np.sqrt(simulated / len(levels)) + 1 / 2000
    assert (abs(seen["p_value"] - simulated) < error).all()


def test_events_with_gaps_are_learned_without_bias():
    random, covariance = numpy_rng(0), [[1, 1.6], [1.6, 4]]
    rows = random.multivariate_normal([0, 10], covariance, 20_000)
    rows[(rows[:, 0] > 0) & (random.random(len(rows)) < 0.6), 1] = np.nan
    (component,) = trained(rows, value=["x", "y"], components=1).describe()["components"]
    assert np.nanmean(rows[:, 1]) < 9.5
    np.testing.assert_allclose(component["mean"], [0, 10], atol=5 * 2 / np.sqrt(14_000))
    np.testing.assert_allclose(component["covariance"], covariance, rtol=5 * np.sqrt(3 / 14_000))


def test_cdf_quantile_and_intervals_agree_with_the_density():
    values = shaped("skewed bimodal", 1000)[:, 0]
    model = trained(values)
    family, row, shared = model.family, model.row(), model.arena.shared
    grid = np.linspace(-12, 0.7, 20_001)
    mass = integrate.simpson(np.exp(model.peek(grid)["log_prob"]), x=grid)
    assert family.cdf(row, shared, np.array([0.7])) == pytest.approx(mass)
    assert family.quantile(row, shared, mass) == pytest.approx(0.7)
    answer = model.describe(level=0.9)
    ends = [family.cdf(row, shared, np.array([end])) for end in answer["predictive_interval"]]
    assert ends == pytest.approx([0.05, 0.95])
    assert answer["mean"] == pytest.approx(values.mean())
    assert answer["interval"] == pytest.approx(
        stats.t.interval(0.9, len(values) - 1, values.mean(), stats.sem(values))
    )


def test_the_joint_cdf_matches_simulation():
    model = trained(clouds(2, 1000))
    rows = draw(predictive(model), 100_000)
    corner = np.median(rows, axis=0)
    answer = model.family.cdf(model.row(), model.arena.shared, corner)
    assert answer == pytest.approx((rows <= corner).all(axis=1).mean(), abs=0.007)


def test_one_component_has_the_samples_mle():
    rows = clouds(2, 1000, components=1)
    answer = trained(rows, components=1).describe()
    (mle,), (mode,) = answer["mle"]["components"], answer["map"]["components"]
    np.testing.assert_allclose(mle["mean"], rows.mean(axis=0))
    np.testing.assert_allclose(mle["covariance"], np.cov(rows.T, bias=True))
    # The posterior may lag by a sixteenth of the events, which move a variance by 0.011 a sigma.
    np.testing.assert_allclose(np.diag(mode["covariance"]), rows.var(axis=0), rtol=0.07)


def test_a_conditional_is_a_slice_of_the_joint_density():
    model = trained(clouds(3, 500), value=["x", "y", "z"])
    added = model.family.given(model.row(), model.arena.shared, "x", {"z": "0.5"})
    assert not added.keys() & model.describe().keys()
    answer = added["conditional"]
    grid = np.linspace(-40, 40, 40_001)
    law = predictive(model).marginal([0, 2])
    masses = special.softmax(scipy_log_density(law, np.c_[grid, np.full(len(grid), 0.5)]))
    assert answer["mean"] == pytest.approx(masses @ grid, abs=1e-4)
    ends = grid[np.searchsorted(masses.cumsum(), [0.025, 0.975])]
    assert answer["interval"] == pytest.approx(ends, abs=0.003)


@pytest.mark.parametrize(
    ("target", "evidence", "message"),
    [
        ("v[2]", {}, r"no field 'v\[2\]'"),
        ("v[0]", {"v[0]": "1"}, "is the target"),
        ("v[0]", {"v[1]": "tall"}, "must be given as a number"),
        ("v[0]", {"v[1]": "nan"}, "must be given as a number"),
    ],
)
def test_a_bad_condition_is_refused(target, evidence, message):
    model = trained(clouds(2, 20), value=["v"])
    with pytest.raises(ConfigError, match=message):
        model.family.given(model.row(), model.arena.shared, target, evidence)


def test_a_log_transform_is_the_mixture_of_the_logs():
    logs = clouds(2, 400)
    logs[::7, 0] = np.nan
    model = Driver("gmm", transform="log")
    seen, plain = model.feed(np.exp(logs)), Driver("gmm").feed(logs)
    np.testing.assert_allclose(seen["p_value"], plain["p_value"], rtol=1e-6)
    jacobians = np.nansum(logs, axis=1)
    np.testing.assert_allclose(seen["log_prob"][4:], (plain["log_prob"] - jacobians)[4:], rtol=1e-6)
    np.testing.assert_allclose(seen["predicted"], np.exp(plain["predicted"]), rtol=1e-6)
    rejected = model.rejects([[1, 2], [1, 0], [np.nan, -1], [np.nan, 1]])
    assert [reason is not None for reason in rejected] == [False, True, True, False]


@pytest.mark.parametrize(
    ("side", "alerts"), [("both", [True, True]), ("high", [False, True]), ("low", [True, False])]
)
def test_alert_on_picks_a_side_that_a_glitch_does_not_move(side, alerts):
    values = numpy_rng(0).normal(10, 1, 100_000)
    values[500] = 1e12
    assert trained(values, alert_on=side).peek([0, 20])["alert"].tolist() == alerts
