"""The same events with every key in RAM, and under a `memory` that leaves most keys on disk.

Keys that come back evenly at random are the worst case for any cache.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import Timing
from benchmarks.speed.jobs import Job, Trial

ROOMY, TIGHT = "8GB", "400MB"
JOBS = {
    job.name: job
    for job in (
        Job("normal, each key once", events=3_000_000, keys=3_000_000),
        Job("normal, skewed keys", events=8_000_000, keys=10_000_000, skewed=True),
        Job("normal, even keys", events=3_000_000, keys=1_500_000),
        Job("auto, skewed keys", "--time ts", events=4_000_000, keys=2_000_000, skewed=True),
        Job("auto, even keys", "--time ts", events=3_000_000, keys=40_000),
    )
}


def measure(job: Job, memory: str, seed: int) -> Timing:
    with TemporaryDirectory() as folder:
        limited = replace(job, flags=f"{job.flags} --memory {memory}")
        return Trial(limited, Path(folder), seed).streamer()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="names of jobs; default all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"| job | events | keys | in RAM /s | MB | under {TIGHT} /s | MB | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for job in (JOBS[name] for name in arguments.jobs or JOBS):
        roomy, tight = (measure(job, memory, arguments.seed) for memory in (ROOMY, TIGHT))
        cells = [job.events, job.keys]
        for timing in (roomy, tight):
            cells += [job.events / timing.working, timing.peak_memory / 1e6]
        listed = " | ".join(f"{cell:,.0f}" for cell in cells)
        print(f"| {job.name} | {listed} | {roomy.working / tight.working:.2f} |", flush=True)


if __name__ == "__main__":
    main()
