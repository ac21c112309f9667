"""How the command line ends when it is misused, or stopped early."""

import os
import signal
from pathlib import Path

import pytest

from testbed.running import PATIENCE, running, streamer

KAFKA = "models: {m: {}}\nkafka:\n  bootstrap_servers: [127.0.0.1:1]\n  topics: [t]\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --famly beta", "--family"),
        ("--bogus", "streamer --help"),
        ("qeury", "did you mean 'query'"),
        ("compare m", "KEYS"),
        ("query --at 3", "name the MODEL"),
        ("run --topic t", "--kafka HOST:PORT"),
        ("run a.jsonl --kafka 127.0.0.1:1 --topic t --changelog-topic c", "not both"),
    ],
)
def test_misuse_takes_two_lines_at_most(command, message):
    log = streamer(*command.split(), status=2).log
    assert message in log
    assert len(log.splitlines()) <= 2


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (KAFKA + "  client: {ssl_cafil: x}", "did you mean 'ssl_cafile'"),
        (KAFKA + "  changelog_topic: c\n  client: {transaction_timeout_ms: 9}", "commit_every"),
        (KAFKA + "memory: lots", "c.yaml:5: 'lots' is not a size"),
    ],
)
def test_check_refuses_what_run_would(config, message):
    Path("c.yaml").write_text(config)
    assert message in streamer("check", "--config", "c.yaml", status=2).log


def test_check_only_warns_of_a_login_that_is_not_whole():
    Path("c.yaml").write_text(KAFKA + "  client: {security_protocol: SASL_SSL}")
    assert "needs a sasl_mechanism" in streamer("check", "--config", "c.yaml").log


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_while_starting_is_a_clean_stop(how):
    os.mkfifo("c.yaml")
    with running("run", "--config", "c.yaml") as daemon:
        with Path("c.yaml").open("w"):
            daemon.process.send_signal(how)
        assert daemon.process.wait(PATIENCE) == 0
