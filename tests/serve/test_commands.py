"""The query commands: --url, terminals, and output that fails."""

import json
import os
import re
import resource
import subprocess
from pathlib import Path

import polars
import pytest
from click.testing import CliRunner

from streamer.cli import main
from streamer.cli.logs import log
from streamer.cli.tables import print_answer
from testbed.running import COMMAND, environment, free_port, streamer, terminal_output
from tests.serve.helpers import AWKWARD, NAMES, served


@pytest.fixture(autouse=True)
def _keep_logging_as_it_is(monkeypatch):
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))


def invoke(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout_bytes, result.stderr


@pytest.mark.parametrize(
    ("status", "arguments"),
    [
        (0, ["query"]),
        (0, ["query", "gmm", "a", "--at", "70", "--quantile", "0.9", "--level", "0.5"]),
        (0, ["query", "normal", AWKWARD[-1]]),
        (0, ["query", "network", "--target", "failed", "--given", "side=left"]),
        (0, ["top", "normal", "--by", "lower", "-n", "3", "--ascending"]),
        (0, ["compare", "beta", "a", "b", "--lowest"]),
        (0, ["choose", "beta", "a", "b", "new", "--seed", "3"]),
        (0, ["export", "network"]),
        (0, ["export", "network", "--format", "csv"]),
        (1, ["query", "normal", "nobody"]),
        (1, ["export", "nobody"]),
        (2, ["query", "normal"]),
        (2, ["query", "normal", "a", "--quantile", "nan"]),
        (2, ["query", "normal", "\udcff"]),
        (2, ["top", "normal", "--by", "size"]),
    ],
)
def test_url_answers_as_the_checkpoint_does(live, status, arguments):
    local = invoke(*arguments, "--state", live.state)
    assert local[0] == status
    assert invoke(*arguments, "--url", live.url) == local


def test_url_takes_its_token_from_the_environment(live, monkeypatch):
    with served("serve", "--state", live.state, env=environment(STREAMER_TOKEN="s3")) as client:
        status, _, message = invoke("query", "--url", client.port)
        assert (status, "STREAMER_TOKEN" in message) == (1, True)
        monkeypatch.setenv("STREAMER_TOKEN", "s3\n")
        assert invoke("query", "--url", f"localhost:{client.port}")[0] == 0


def test_a_bad_url_is_explained(live):
    for arguments, status, words in [
        ([free_port()], 1, "Connection refused"),
        ([live.url, "/cart"], 1, "no model '/cart'"),
        (["ftp://localhost"], 2, "--url takes"),
        (["http://localhost:port"], 2, "--url takes"),
        ([live.url, "--state", live.state], 2, "not both"),
    ]:
        outcome = invoke("query", "--url", *arguments)
        assert (outcome[0], words in outcome[2]) == (status, True), outcome


def on_terminal(*arguments):
    return terminal_output([*COMMAND, *arguments])


def test_a_terminal_shows_the_target_alone(live):
    text = on_terminal("query", "network", "--target", "failed", "--url", live.url)
    assert [line.split()[0] for line in text.splitlines()] == [
        "model",
        "key",
        "family",
        "n",
        "probs",
    ]


def test_a_terminal_shows_a_conditional_mean(live):
    text = on_terminal("query", "plane", "b", "--target", "y", "--given", "x=8", "--url", live.url)
    assert float(re.search(r"^conditional +mean +(\S+)", text, re.MULTILINE)[1]) == pytest.approx(
        50, abs=3
    )


def test_a_terminal_gets_a_table_in_which_keys_are_only_text(live):
    text = on_terminal("top", "normal", "-n", "50", "--url", live.url)
    assert text.split()[:6] == ["key", "n", "mean", "lower", "upper", "surprise"]
    assert "[bold red]x[/] :smile:" in text
    assert r"\x1b]0;x\x07\x1b[2J\x9b" in text
    assert all(line.isprintable() for line in text.split("\r\n"))


@pytest.mark.parametrize("model", NAMES)
def test_every_answer_fits_a_narrow_terminal_uncut(live, capsys, monkeypatch, model):
    monkeypatch.setenv("COLUMNS", "80")
    answer = live.get(f"/v1/models/{model}/posterior", key="all" if model == "network" else "a")
    print_answer(answer)
    text = capsys.readouterr().out
    assert "…" not in text
    assert all(name in text for name in answer if name != "components")


@pytest.mark.parametrize("style", ["jsonl", "csv", "parquet"])
def test_an_export_that_cannot_be_written_ends_cleanly(live, style):
    def export(**options):
        command = [*COMMAND, "export", "beta", "--format", style, "--state", live.state]
        result = subprocess.run(command, stderr=subprocess.PIPE, env=environment(), **options)
        return result.returncode, result.stderr.decode()

    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        assert export(stdout=closed) == (0, "")
    if Path("/dev/full").exists():
        with Path("/dev/full").open("wb") as full:
            message = "streamer: error: cannot write the output: No space left on device\n"
            assert export(stdout=full) == (1, message)


def test_a_failed_export_leaves_the_old_file(live):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    Path("old.csv").write_text("old")
    command = "export", "beta", "--url", live.url, "-o", "old.csv"
    assert "cannot write old.csv" in streamer(*command, status=1, preexec_fn=small_disk).log
    assert invoke("export", "nobody", "--url", live.url, "-o", "old.csv")[0] == 1
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"old.csv": "old"}
    assert invoke("export", "beta", "--state", live.state, "-o", live.state)[0] == 2


def test_exports_keep_keys_and_run_no_formula(live):
    for name in ("t.parquet", "t.csv", "t.jsonl"):
        assert invoke("export", "beta", "--url", live.url, "-o", name)[0] == 0
    keys = [json.loads(line)["key"] for line in Path("t.jsonl").read_bytes().splitlines()]
    assert set(AWKWARD) < set(keys) == set(polars.read_parquet("t.parquet")["key"])
    assert set(polars.read_csv("t.csv")["key"]) ^ set(keys) == {"=1+1", "'=1+1"}
