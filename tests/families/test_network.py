import itertools
import math
from collections import Counter

import numpy as np
import pytest

from streamer.errors import ConfigError, StreamerError
from streamer.forecast.loop import REFUSED
from testbed.driving import Driver
from testbed.networks import LAWN, ask, chain, feed, lawn_events
from tests.seeds import numpy_rng


def enumerated(events, extra=()):
    """Return every outcome with its probability, by counting."""
    values = {node: sorted({event[node] for event in [*events, *extra]}) for node in LAWN}
    counts = Counter(
        (node, *(event[p] for p in parents), event[node])
        for event in events
        for node, parents in LAWN.items()
    )
    outcomes = []
    for combination in itertools.product(*values.values()):
        outcome, probability = dict(zip(LAWN, combination, strict=True)), 1.0
        for node, parents in LAWN.items():
            line = {v: counts[node, *(outcome[p] for p in parents), v] + 1 for v in values[node]}
            probability *= line[outcome[node]] / sum(line.values())
        outcomes.append((outcome, probability))
    return outcomes


def test_scores_match_enumeration_while_values_keep_appearing():
    events = lawn_events(numpy_rng(), 90)
    got = feed(Driver("network", nodes=LAWN), events)
    for i, event in enumerate(events):
        outcomes = enumerated(events[:i], [event])
        own = next(p for outcome, p in outcomes if outcome == event)
        assert got["log_prob"][i] == pytest.approx(math.log(own))
        assert got["p_value"][i] == pytest.approx(
            sum(p for _, p in outcomes if p < own * 1.00000001)
        )


def test_answers_match_enumeration():
    events, model = lawn_events(numpy_rng(), 500), Driver("network", nodes=LAWN)
    feed(model, events)
    outcomes = enumerated(events)
    for target, size in itertools.product(LAWN, range(6)):
        for known in itertools.combinations(LAWN, size):
            evidence = {node: events[size][node] for node in known}
            masses = Counter()
            for outcome, p in outcomes:
                masses[outcome[target]] += p * (evidence.items() <= outcome.items())
            expected = {value: mass / masses.total() for value, mass in masses.items()}
            assert ask(model, target, **evidence) == pytest.approx(expected, abs=1e-13)


def test_a_long_chain_matches_a_product_of_matrices():
    model, codes, _ = chain(numpy_rng(), 40, 2000, flip=0.02)
    product = np.eye(2)
    for i in range(39):
        counts = 1 + np.bincount(2 * codes[:, i] + codes[:, i + 1], minlength=4).reshape(2, 2)
        product = product @ (counts / counts.sum(axis=1, keepdims=True))
    assert ask(model, "x39", x0="1") == pytest.approx({"0": product[1, 0], "1": product[1, 1]})


def test_much_unlikely_evidence_does_not_underflow():
    model = Driver("network", nodes={"cause": [], **{f"s{i}": ["cause"] for i in range(240)}})
    model.feed((None, [["a", "b"] * 1000] * 241))
    assert ask(model, "cause", **{f"s{i}": "ab"[i % 2] for i in range(240)}) == pytest.approx(
        {"a": 0.5, "b": 0.5}
    )


def test_a_big_net_has_valid_p_values_and_names_the_node_at_fault():
    *_, got = chain(numpy_rng(), 40, 5000, flip=0.05)
    assert all(np.mean(got["p_value"] < level) <= level for level in (0.01, 0.1))
    model = Driver("network", nodes={**{f"n{i}": [] for i in range(15)}, "copy": ["n0"]})
    codes = numpy_rng().integers(2, size=(15, 20_000))
    model.feed((None, [*codes, codes[0]]))
    odd = model.peek((None, [*[[0]] * 15, [1]]))
    assert odd["surprising"][0] == "copy" and odd["p_value"][0] < 0.002


def test_the_order_of_nodes_in_the_config_does_not_matter():
    models = [Driver("network", nodes=n) for n in (LAWN, dict(reversed(LAWN.items())))]
    for model in models:
        feed(model, lawn_events(numpy_rng(), 50))
    np.testing.assert_array_equal(models[0].row(), models[1].row())


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ({"a": ["b"], "b": ["a"]}, "cycle, a -> b -> a"),
        ({"a": ["a"]}, "cycle, a -> a"),
        ({"rain": [], "wet": ["rian"]}, "did you mean 'rain'"),
        ({"a": [], "b": ["a", "a"]}, "twice"),
        ({}, "needs `nodes`"),
        ({**{str(i): [] for i in range(30)}, "z": list(map(str, range(30)))}, "z has 30 parents"),
    ],
)
def test_a_bad_structure_is_refused(nodes, message):
    with pytest.raises(ValueError, match=message):
        Driver("network", nodes=nodes)


def test_bad_questions_are_refused():
    model = Driver("network", nodes=LAWN)
    feed(model, lawn_events(numpy_rng(), 20))
    with pytest.raises(ConfigError, match="'rian' is not a node; did you mean 'rain'"):
        ask(model, "rian")
    with pytest.raises(ConfigError, match="never seen wet = 'yess'; did you mean 'yes'"):
        ask(model, "rain", wet="yess")


def test_an_intractable_question_is_refused():
    causes = [f"c{i}" for i in range(30)]
    effects = {f"{a}-{b}": [a, b] for a, b in itertools.combinations(causes, 2)}
    model = Driver("network", nodes={cause: [] for cause in causes} | effects)
    model.feed((None, [["0", "1"]] * len(model.family.inputs)))
    with pytest.raises(StreamerError, match="intractable"):
        ask(model, "c0", **dict.fromkeys(effects, "1"))


def test_values_past_the_limits_are_refused_and_change_nothing():
    model = Driver("network", nodes={"a": [], "b": ["a"]}, max_labels=2)
    model.feed((None, ["xy", "xy"]))
    before = model.row()
    assert model.feed((None, ["x", "z"]))["n"][0] == REFUSED
    np.testing.assert_array_equal(model.row(), before)
    wide = Driver("network", nodes={"a": [], "b": [], "c": ["a", "b"]})
    assert (wide.feed((None, [range(70)] * 3))["n"] != REFUSED).sum() == 63
