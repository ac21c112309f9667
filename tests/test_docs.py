"""The manual's links lead somewhere, and its commands and configs work."""

import re
import shlex
from pathlib import Path

import pytest

from streamer.config.daemon import load
from tests.running import ROOT, jsonl, streamer

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_configs(page, monkeypatch):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
    for text in blocks(page, "yaml"):
        if re.search(r"^models:", text, re.M):
            for variable in re.findall(r"\$\{(\w+)\}", text):
                monkeypatch.setenv(variable, "set-by-the-test-to-something-long")
            Path("example.yaml").write_text(text)
            assert load(Path("example.yaml"), {}, {}).models


def test_the_readme_commands():
    times = [100 + i % 7 for i in range(200)] + [900]
    events = [{"route": "/cart", "ms": ms, "status": 200} for ms in times]
    Path("requests.jsonl").write_bytes(jsonl(events))
    commands = blocks(ROOT / "README.md", "sh")[1].splitlines()
    alerts, answer, rates, ranking = (streamer(*shlex.split(c)[1:]).lines for c in commands)
    assert alerts[-1]["value"] == 900
    assert answer[0]["n"] == len(rates) == 201
    assert ranking[0]["keys"][0]["key"] == "/cart"
