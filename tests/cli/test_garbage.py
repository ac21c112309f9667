import subprocess
import sys

from testbed.running import environment

AFTER_A_RUN = """
import weakref
from streamer.cli import main

main(["run", "--family", "normal", "--no-state"])

class Fetch:
    pass

fetches = []
for _ in range(2000):
    fetch = Fetch()
    fetch.cycle = fetch
    fetches.append(weakref.ref(fetch))
print(sum(reference() is not None for reference in fetches))
"""


def test_a_daemon_frees_cycles_while_they_are_few():
    command = [sys.executable, "-c", AFTER_A_RUN]
    kept = subprocess.run(command, input=b"", env=environment(), capture_output=True, check=True)
    assert int(kept.stdout) < 1000
