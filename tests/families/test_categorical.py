import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from testbed.driving import Driver
from tests.seeds import numpy_rng


def labels(items):
    return None, [list(items)]


@pytest.mark.parametrize("strength", [1, 0.2])
def test_predictions_are_those_of_a_dirichlet_process(strength):
    random = numpy_rng()
    events = ["é" * (n % 7) + str(n) for n in random.zipf(1.7, 1500)]
    got = Driver("categorical", prior={"strength": strength}, max_probs=256).feed(labels(events))
    seen = Counter()
    for i, label in enumerate(events):
        total, count = i + strength, seen.get(label, 0)
        assert got["probs"][i] == {name: n / total for name, n in seen.items()}
        assert got["log_prob"][i] == pytest.approx(math.log((count or strength) / total))
        rarer = sum(n for n in seen.values() if n <= count)
        assert got["p_value"][i] == pytest.approx((rarer + strength) / total)
        assert seen[got["predicted"][i]] == max(seen.values(), default=0)
        seen[label] += 1


def test_a_new_label_alerts_on_a_mature_key():
    model = Driver("categorical")
    model.feed(labels(["GET", "POST"] * 10_000))
    got = model.feed(labels(["GET", "TRACE"]))
    assert got["alert"].tolist() == [False, True]
    assert got["p_value"][1] == pytest.approx(1 / 20_002)


def test_endless_new_labels_take_bounded_memory_and_are_no_surprise():
    model = Driver("categorical", max_labels=16)
    got = model.feed(labels("home" if i % 2 else f"id-{i}" for i in range(30_000)))
    assert len(model.row()) < 100
    assert not got["alert"].any()
    answer = model.describe()
    assert answer["posterior"]["counts"]["home"] == 15_000
    assert answer["prob_other"] == pytest.approx(0.5, abs=0.01)


def test_a_label_that_becomes_common_gets_into_a_full_list():
    model = Driver("categorical", max_labels=8)
    model.feed(labels(list("abcdefgh") * 50))
    model.feed(labels("late" if i % 2 else f"id-{i}" for i in range(4000)))
    assert model.describe()["posterior"]["counts"]["late"] > 1900


def test_a_forgotten_label_is_new_again_and_leaves_no_text():
    model = Driver("categorical", half_life=10)
    model.feed(labels(["secret"] + ["usual"] * 200))
    assert b"secret" not in model.row().tobytes()
    again, new = model.peek(labels(["secret", "other"]))["log_prob"]
    assert again == new > -3


def test_probs_holds_only_the_likeliest():
    model = Driver("categorical", max_probs=2)
    model.feed(labels("abbcccdddd"))
    assert model.peek(labels("a"))["probs"][0] == {"d": 4 / 11, "c": 3 / 11}


def test_summaries():
    model = Driver("categorical")
    model.feed(labels("RNNNRNN"))
    answer = model.describe()
    assert answer["mle"] == pytest.approx({"N": 5 / 7, "R": 2 / 7})
    assert answer["map"] == pytest.approx({"N": 4 / 5, "R": 1 / 5})
    assert answer["mean"] == pytest.approx({"N": 5 / 8, "R": 2 / 8})
    assert answer["interval"]["R"] == pytest.approx(stats.beta(2, 6).interval(0.95))
    assert np.ravel(model.estimates()) == pytest.approx([5 / 8, *stats.beta(5, 3).interval(0.95)])


def test_an_overlong_label_is_rejected():
    reasons = Driver("categorical").rejects(labels(["x" * 1024, "x" * 1025]))
    assert reasons == [None, "a label is longer than 1024 bytes"]
