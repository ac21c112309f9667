"""What the image does: compile for a portable CPU, then run as a user who can write only state."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from streamer.cli.rehearsal import MODELS
from streamer.families import FAMILIES
from streamer.jit.cache import cache_folder
from testbed import running
from tests.deploy import DEPLOY
from tests.tools import unavailable

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


def interpreter():
    """This Python, or the system's of the same version if this one is in a private folder."""
    for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([python, "-c", ""], check=True, capture_output=True, cwd="/", **NOBODY)
            return python
    return unavailable("there is no Python of this version that an unprivileged user may run")


@pytest.fixture(scope="module")
def confined():
    """Yield a function that runs streamer from read-only folders."""
    python = interpreter()
    cpu = re.search(r"ARG CPU=(\S+)", (DEPLOY / "Dockerfile").read_text())[1]
    portable = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    kernels = cache_folder() / "portable"  # only `streamer compile` writes here
    building = running.environment(STREAMER_CACHE_DIR=str(kernels), **portable)
    subprocess.run([*running.COMMAND, "compile"], check=True, env=building)

    with TemporaryDirectory() as folder:
        root = Path(folder)
        shutil.copytree(running.ROOT / "streamer", root / "streamer")
        shutil.copytree(kernels, root / "kernels")
        (root / "home").mkdir()
        subprocess.run(["chmod", "-R", "a=rX", root], check=True)
        root.chmod(0o755)
        (root / "state").mkdir()
        (root / "state").chmod(0o777)
        environment = portable | {
            "HOME": str(root / "home"),
            "PYTHONPATH": f"{root}:{sysconfig.get_path('purelib')}",
            "STREAMER_CACHE_DIR": str(root / "kernels"),
        }

        def run(*arguments, stdin=b"", status=0, **variables):
            done = subprocess.run(
                [python, "-m", "streamer", *arguments],
                input=stdin,
                capture_output=True,
                cwd=root / "state",
                env=environment | variables,
                **NOBODY,
            )
            assert done.returncode == status, done.stderr.decode()
            return (done.stdout + done.stderr).decode()

        yield run


def test_the_rehearsal_has_every_family():
    assert {settings["family"] for settings in MODELS.values()} == FAMILIES.keys()


def test_nothing_compiles_after_compile(confined):
    confined("compile", "--check")
    rows = "".join(f"h{i % 3};{i % 7},5;{i % 28 + 1}.1.2025;{i % 2}\n" for i in range(900))
    table = f"key;value;day;flag\n{rows}".encode()
    reading = "--format", "csv", "--time", "day", "--time-format", "%d.%m.%Y"
    for command in (
        ("run", *reading, "--listen", "0", "--transform", "log", "--emit", "alerts"),
        ("run", *reading, "--name", "rate", "--family", "beta", "--value", "flag"),
        ("run", *reading, "--name", "mix", "--family", "gmm", "--value", "value,flag"),
        ("query", "value", "h1", "--at", "3"),
        ("export", "mix"),
    ):
        printed = confined(*command, stdin=table)
        assert "900 events" in printed or '"n":300' in printed
        assert "compiling" not in printed, command


def test_it_runs_with_nowhere_to_cache(confined):
    assert "cannot write" in confined("compile", status=1, STREAMER_CACHE_DIR="")
    events = running.jsonl([{"key": "a", "value": True}])
    printed = confined("run", "--family", "beta", "--no-state", stdin=events, STREAMER_CACHE_DIR="")
    assert '"predicted":0.5' in printed
    assert "compiling" in printed
