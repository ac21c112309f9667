"""How often a mixture alerts, and what it says when it does."""

import numpy as np
import pytest

from testbed.driving import Driver
from tests.families.test_gmm import trained
from tests.seeds import likely_counts, numpy_rng


@pytest.mark.parametrize("name", ["log-normal", "exponential", "Pareto", "Student", "3-D"])
def test_tails_that_are_not_gaussian_raise_few_false_alerts(name):
    random, size = numpy_rng(6), 100_000
    events = {
        "log-normal": lambda: random.lognormal(size=size),
        "exponential": lambda: random.exponential(size=size),
        "Pareto": lambda: random.pareto(1.5, size),
        "Student": lambda: random.standard_t(2, size),
        "3-D": lambda: random.lognormal(size=(size, 3)),
    }[name]()
    seen = Driver("gmm").feed(events, np.arange(size) % 50)
    p_values = seen["p_value"][seen["n"] >= 300]
    assert (p_values < 1e-3).sum() < likely_counts(len(p_values), 2.5e-3).stop
    assert (p_values < 1e-4).sum() < likely_counts(len(p_values), 2e-4).stop


def test_an_excursion_alerts_as_it_begins_and_not_all_along():
    rows = numpy_rng().normal(size=(6000, 8))
    rows[3000:3100, 2] += 10 * np.arange(1, 101)
    alerts = Driver("gmm").feed(rows)["alert"]
    assert alerts[3000] and alerts[3000:3100].sum() < 10


def related(count=3000):
    """Return latency, bytes that follow it closely, and an unrelated load."""
    latency, noise, load = numpy_rng().normal(size=(3, count))
    return np.c_[100 + 10 * latency, 1000 + 100 * latency + 5 * noise, 50 + load]


@pytest.mark.parametrize(
    ("event", "field", "usual", "words"),
    [
        ([300, 1000, 50], 0, 100, "latency: 300 is 3 times the usual"),
        ([100, 1000, 20], 2, 50, "load: 20 is 60% below the usual"),
        ([np.nan, 4000, 50], 1, 1000, "bytes: 4,000 is 4 times the usual"),
        ([100, 1200, 50], 1, 1000, "bytes: 1,200 is 20% above the usual"),
        ([105, 850, 50], 1, 1050, "bytes: 850 is 19% below the usual"),
    ],
)
def test_an_alert_names_the_field_that_is_out_of_place(event, field, usual, words):
    seen = trained(related(), value=["latency", "bytes", "load"]).peek([event])
    assert seen["why"][0].startswith(words)
    assert seen["usual"][0][field] == pytest.approx(usual, rel=0.012)


def test_min_change_is_of_the_field_that_is_out_of_place():
    model = trained(related(), value=["latency", "bytes", "load"], min_change="30%")
    seen = model.feed([[300, 1000, 50], [100, 1000, 60], [100, 1000, 95], [100, 1200, 50]])
    assert (seen["p_value"][:2] < 1e-4).all() and seen["alert"].tolist() == [1, 0, 1, 0]
    assert seen["usual"][2][2] == pytest.approx(50, abs=0.2)


def test_the_usual_of_one_number_is_its_nearest_mode_and_of_a_constant_its_value():
    random = numpy_rng()
    seen = trained(random.normal(100 * random.integers(1, 3, 2000))).peek([160])
    assert seen["usual"][0] == pytest.approx(200, abs=0.2) and "20% below" in seen["why"][0]
    model = trained(np.c_[random.normal(size=20_000), np.full(20_000, 3)], value=["v"])
    assert model.peek([[0, 6]])["why"][0] == "v[1]: 6 is 2 times the usual 3"
