import pytest

from streamer.config.daemon import load
from streamer.errors import ConfigError
from streamer.query.posterior import observation


def outcome(true_when, at):
    (model,) = load(None, {}, {"family": "beta", "true_when": true_when}).definitions
    return observation(model.family, [at]).numbers[0, 0]


def test_at_is_tested_by_true_when_as_an_event_would_be():
    values = "503", "200", "1", "true", "false"
    assert [outcome(">= 500", at) for at in values] == [1, 0, 0, 1, 0]
    assert [outcome("== no", at) for at in ("no", "yes")] == [1, 0]
    assert outcome("== false", "false") == 1
    with pytest.raises(ConfigError, match=">= 500"):
        outcome(">= 500", "slow")


def test_a_label_may_follow_the_numbers_of_an_array():
    (model,) = load(None, {}, {"family": "classifier", "label": "species"}).definitions
    numbers, (label,), _ = observation(model.family, ["3", "2", "Gentoo"])
    assert (numbers.tolist(), label.to_strings()) == ([[3, 2]], ["Gentoo"])
    assert observation(model.family, ["3", "2"]).numbers.tolist() == [[3, 2]]
