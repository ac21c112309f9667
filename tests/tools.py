"""Outside programs. A test that lacks one is skipped, or fails in CI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def tool(name):
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which(name, path=folders) or unavailable(f"{name} is not installed")


def passes(name, *arguments, **options):
    """Run a tool, and return all that it printed."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
