"""The package works away from its checkout, and the demo prints what the README says."""

import os
import re
import subprocess
import sys
from pathlib import Path

from testbed.running import ROOT, environment, jsonl


def test_a_wheel_runs_outside_the_checkout():
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", ROOT], check=True)
    tracked = {path.relative_to(ROOT) for path in (ROOT / "streamer").rglob("*.*")}
    assert [p for p in tracked if p.suffix != ".pyc" and not Path("site", p).exists()] == []
    run = subprocess.run(
        ["site/bin/streamer", "run", "--family", "beta"],
        input=jsonl([{"key": "a", "value": True}]),
        env=os.environ | {"PYTHONPATH": "site"},
        capture_output=True,
        check=True,
    )
    assert b'"predicted":0.5' in run.stdout


def test_the_demo_prints_the_readme_twice_over():
    shown = re.search(r"```text\n(The strangest.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    Path("examples").symlink_to(ROOT / "examples")
    installed = ["--assume-old", f"{sys.prefix}/.demo", f"VENV={sys.prefix}"]
    command = ["make", "--no-print-directory", "--file", ROOT / "Makefile", *installed, "demo"]
    for _ in range(2):
        demo = subprocess.run(command, env=environment(), capture_output=True, text=True)
        assert demo.stdout.strip() == shown.strip(), demo.stderr
