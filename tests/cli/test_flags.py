from pathlib import Path

from streamer.cli.run import run
from streamer.cli.settings import load_config


def configured(*flags):
    options = run.make_context("run", list(flags)).params
    return load_config({k: v for k, v in options.items() if k not in ("files", "log_format")})


def settings(*flags):
    return configured(*flags).definitions[0].family.settings


def test_a_repeated_flag_adds_to_the_list():
    assert settings("--key", "a", "--key", "b, c").key == ["a", "b", "c"]
    assert settings("--where", "m=GET", "--where", "m=PUT, POST", "--where", "x=").where == {
        "m": ["GET", "PUT", "POST"],
        "x": [""],
    }


def test_a_name_may_hold_a_space_or_in_quotes_a_comma():
    chosen = settings("--key", 'shop name,"City, State"', "--value", '"Amount, EUR"')
    assert (chosen.key, chosen.value) == (["shop name", "City, State"], ["Amount, EUR"])


def test_a_tilde_in_the_state_is_the_home_folder():
    assert configured("--state=~/s.db").state == str(Path.home() / "s.db")
