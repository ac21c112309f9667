"""Kill, freeze, add and wipe instances and restart the broker, then check every event's fate."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.kafka.broker import Broker
from testbed.kafka.chaos import run_chaos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument(
        "--faults", type=int, default=50, help="one instance gets a quarter as many"
    )
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()

    print("| mode | predictions | repeated | rollbacks | faults | seconds |")
    print("|---|--:|--:|--:|---|--:|")
    for mode, faults in (
        ("cluster", options.faults),
        ("one instance", max(3, options.faults // 4)),
    ):
        with TemporaryDirectory() as scratch, Broker(scratch) as broker:
            folder = (options.keep or Path(scratch)).resolve() / mode
            folder.mkdir(parents=True)
            began, plan = time.monotonic(), {"seed": options.seed, "events": options.events}
            report = run_chaos(broker, folder, faults=faults, clustered=mode == "cluster", **plan)
        counts = [f"{report.pop(name):,}" for name in ("predictions", "repeated", "rollbacks")]
        done = ", ".join(f"{n} {kind.replace('_', ' ')}" for kind, n in sorted(report.items()))
        print(
            "|",
            " | ".join([mode, *counts, done, f"{time.monotonic() - began:.0f}"]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
