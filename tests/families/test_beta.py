import math

import msgspec
import numpy as np
import pytest
from pytest import approx
from scipy import stats

from streamer.forecast.inputs import Comparison
from testbed.driving import Driver
from tests.families.cases.beta import SEPARATE

RAIN = [1, 0, 0, 0, 1, 0, 0]
CLICK, VIEW, BOTH = [1, math.nan], [math.nan, 1], [1, 1]


def test_worked_rain():
    model = Driver("beta")
    predictions = model.feed(RAIN)
    assert predictions["predicted"].tolist() == [1 / 2, 2 / 3, 1 / 2, 2 / 5, 1 / 3, 3 / 7, 3 / 8]
    assert predictions["p_value"] == approx([1, 1 / 3, 1, 1, 1 / 3, 1, 1])
    assert predictions["log_prob"].sum() == approx(math.log(2 * 120 / math.factorial(8)))
    answer = model.describe()
    assert answer["posterior"] == {"alpha": 3, "beta": 6}
    assert (answer["mle"], answer["map"], answer["mean"]) == (2 / 7, 2 / 7, 1 / 3)
    assert answer["interval"] == approx(stats.beta.interval(0.95, 3, 6))


@pytest.mark.parametrize(
    ("prior", "name"),
    [({"mean": 0.3, "strength": 100}, "mean"), ({"alpha": 31, "beta": 71}, "map")],
)
def test_worked_priors(prior, name):
    model = Driver("beta", prior=prior)
    model.feed(RAIN)
    assert model.describe()[name] == approx(32 / 107)


def test_worked_coin():
    model = Driver("beta", trials="tosses")
    assert model.feed([[20, 50]])["log_prob"] == approx([-math.log(51)])
    answer = model.describe()
    assert answer["posterior"] == {"alpha": 21, "beta": 31}
    assert (answer["map"], answer["mean"]) == (0.4, 21 / 52)
    below = model.family.cdf(model.row(), model.arena.shared, np.array([3.0, 10]))
    assert below == approx(stats.betabinom.cdf(3, 10, 21, 31))


def test_no_trials_teach_nothing():
    model = Driver("beta", trials="n")
    predictions = model.feed([[0, 0]] * 9)
    assert (predictions["p_value"] == 1).all() and (predictions["log_prob"] == 0).all()
    assert math.isnan(model.describe()["mle"]) and math.isnan(model.describe()["map"])


def test_an_outcome_is_true_or_false():
    reasons = Driver("beta", true_when=">= 500").rejects([0, 1, 200, 0.5, -1])
    assert [bool(reason) for reason in reasons] == [False, False, True, True, True]
    assert not any(Driver("beta", **SEPARATE).rejects([CLICK, VIEW, BOTH]))


def test_impossible_counts_are_rejected():
    events = [[3, 2], [-1, 2], [0.5, 2], [1, 2.5], [1, 1e17], [2, 2]]
    assert [bool(why) for why in Driver("beta", trials="n").rejects(events)] == [True] * 5 + [False]


@pytest.mark.parametrize(("successes", "trials"), [(600, 1200), (3e8, 1e9), (0, 1e9), (1e9, 1e9)])
def test_large_counts_stay_accurate(successes, trials):
    model = Driver("beta", trials="n")
    model.feed([[successes, trials]])
    oracle = stats.beta(successes + 1, trials - successes + 1)
    assert oracle.cdf(model.describe()["interval"]) == approx([0.025, 0.975], rel=1e-4)
    assert model.describe()["map"] == approx(successes / trials)
    assert model.peek([[successes, trials]])["p_value"] > 0.9


def test_trials_and_successes_may_come_in_either_order():
    for events in ([VIEW] * 7 + [CLICK] * 2, [CLICK] * 2 + [VIEW] * 7, [BOTH] * 2 + [VIEW] * 5):
        model = Driver("beta", **SEPARATE)
        predicted = model.feed(events)["predicted"]
        assert ((predicted > 0) & (predicted < 1)).all()
        assert model.describe()["posterior"] == {"alpha": 3, "beta": 6}


def test_forgetting_decays_toward_the_prior():
    model = Driver("beta", half_life="1h", prior={"alpha": 2, "beta": 8})
    predicted = model.feed([1, 1, 1], times=[1e9, 1e9 + 3600, 1.1e9])["predicted"]
    assert predicted == approx([0.2, 2.5 / 10.5, 0.2])
    model = Driver("beta", half_life=1)
    model.feed([1, 0, 0])
    assert model.describe()["posterior"] == {"alpha": 1.25, "beta": 2.5}


@pytest.mark.parametrize(
    ("text", "operator", "literal"),
    [(">= 500", ">=", "500"), ("<-1", "<", "-1"), (" != 'all ok' ", "!=", "all ok")],
)
def test_true_when(text, operator, literal):
    assert Driver("beta", true_when=text).family.inputs == [Comparison("value", operator, literal)]


@pytest.mark.parametrize(
    "settings",
    [
        *({"true_when": text} for text in ("500", ">=", "=> 5", "=== 5", "<> 5", "")),
        {"true_when": "> 1", "trials": "n"},
        {"trial_when": {"type": ["view"]}},
        {**SEPARATE, "value": ["clicked"]},
        {"prior": {"alpha": 1}},
        {"prior": {"alpha": 1, "strength": 1}},
        {"value": ["a", "a"]},
    ],
)
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises((ValueError, msgspec.ValidationError)):
        Driver("beta", **settings)
