"""Each how-to's commands run as written, and print what the page shows."""

import json
import re
import shlex
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.running import COMMAND, PATIENCE, ROOT, environment

PAGES = sorted((ROOT / "docs" / "how-to").glob("*.md"))
STEP = re.compile(r"```sh\n(.*?)```(?:(?:(?!```).)*```json\n(.*?)```)?", re.DOTALL)
PROGRAMS = f"""
streamer() {{ {shlex.join(COMMAND)} "$@"; }}
python() {{ {shlex.quote(sys.executable)} "$@"; }}
"""


def shows(shown, printed):
    """A page may leave fields out, and round numbers."""
    match shown:
        case dict():
            return all(name in printed and shows(v, printed[name]) for name, v in shown.items())
        case list():
            return len(shown) == len(printed) and all(map(shows, shown, printed))
        case Decimal():
            return printed is not None and Decimal(printed).quantize(shown) == shown
    return shown == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_how_to_works_as_written(page):
    for folder in ("config", "examples"):
        Path(folder).symlink_to(ROOT / folder)
    steps = STEP.findall(page.read_text())
    assert any(shown for _, shown in steps)
    for commands, shown in steps:
        result = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", PROGRAMS + commands],
            capture_output=True,
            text=True,
            env=environment(),
            timeout=PATIENCE,
        )
        assert result.returncode == 0, result.stderr
        printed = list(map(json.loads, result.stdout.splitlines()))
        for text in filter(str.strip, re.split(r"\n(?=\{)", shown)):
            expected = json.loads(text, parse_float=Decimal)
            assert any(shows(expected, line) for line in printed), (text, result.stdout[-3000:])
