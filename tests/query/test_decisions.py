"""compare and choose, from a checkpoint."""

from contextlib import closing

import pytest

from streamer import Model
from streamer.errors import ConfigError, NotFoundError, StreamerError
from streamer.query.choose import choose
from streamer.query.compare import compare
from streamer.query.state import State
from testbed.running import streamer
from tests.seeds import likely_counts, seed_of

CONFIG = """
models:
  wins: {family: beta, value: won}
  size: {family: normal}
  kinds: {family: categorical}
"""


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    (folder / "c.yaml").write_text(CONFIG)
    events = [{"key": "a", "won": False, "value": 1}]
    events += [{"key": "b", "won": True, "value": x} for x in (1, 2, 4)]
    events += [{"key": "zeros", "value": 0}] * 3
    streamer("run", "--config", "c.yaml", stdin=events, cwd=folder)
    with closing(State.open(folder / "streamer.db")) as opened:
        yield opened


def test_compare_names_the_best_key_either_way_up(state):
    answer = compare(state, "wins", ["a", "b"])
    assert answer["best"] == "b"
    assert [key["prob_best"] for key in answer["keys"]] == pytest.approx([1 / 15, 14 / 15])
    assert (answer["lift"][0]["key"], answer["lift"][0]["over"]) == ("b", "a")
    assert compare(state, "wins", ["a", "b"], lowest=True)["best"] == "a"


def test_choose_draws_a_new_key_from_the_prior_and_repeats_with_a_seed(state):
    draws = [choose(state, "wins", ["b", "new"], seed_of(n)) for n in range(2000)]
    assert sum(draw["key"] == "new" for draw in draws) in likely_counts(2000, 1 / 5)
    assert draws[7] == choose(state, "wins", ["b", "new"], seed_of(7))
    assert choose(state, "size", ["b", "new"])["key"] == "new"


def test_choose_still_tries_a_key_that_has_only_earned_zeros():
    model = Model("normal")
    model.update(["zeros"] * 3 + ["steady"] * 50, [0] * 3 + [5, 6] * 25)
    picks = [
        choose(model._state, "value", ["steady", "zeros"], seed_of(n))["key"] for n in range(2000)
    ]
    assert picks.count("zeros") in likely_counts(2000, 1 / 4)


@pytest.mark.parametrize(
    ("model", "keys", "error", "message"),
    [
        ("wins", ["a"], ConfigError, "from 2 to 50"),
        ("wins", ["a", "a"], ConfigError, "different keys"),
        ("wins", ["a", "c"], NotFoundError, "no key 'c'"),
        ("size", ["a", "b"], StreamerError, "'a' has too few events"),
        ("size", ["b", "zeros"], StreamerError, "'zeros' has shown only one value"),
        ("kinds", ["a", "b"], ConfigError, "no posterior over a single number"),
    ],
)
def test_compare_refuses_clearly(state, model, keys, error, message):
    with pytest.raises(error, match=message):
        compare(state, model, keys)
