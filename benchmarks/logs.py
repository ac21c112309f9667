"""Log lines, derived fields and Parquet, each beside a tuned Python loop that feeds River.

Each job scores every event of a key with a normal model, and writes only alerts. Times are CPU
seconds of the whole process, less those of a run on a few events, each the least of three. With one
of its files as an argument, this is the peer.
"""

import gc
import os
import re
import subprocess
import sys
from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

EVENTS, FEW = 2_000_000, 100
PATTERN = r"^(?P<key>\S+) took (?P<value>[\d.]+) ms"
ROUTE = ["--time", "time", "--field", "route=route(path)", "--key", "route", "--value", "bytes"]
JOBS = {
    "access.log": ["--format", "combined", *ROUTE],
    "logfmt.log": ["--format", "logfmt"],
    "pattern.log": ["--pattern", PATTERN],
    "narrow.parquet": [],
    "wide.parquet": [],
}


def access_events(path):
    match = re.compile(r'\S+ \S+ \S+ \[([^\]]+)\] "\S+ ([^ ?]+)[^"]*" \d+ (\d+)').match
    ids = re.compile(r"/(?:\d+|[0-9a-f-]{12,})(?=/|$)").sub
    seconds = lru_cache(lambda text: datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z").timestamp())
    for line in path.open():
        time, target, size = match(line).groups()
        seconds(time)
        yield ids("/:id", target), float(size)


def logfmt_events(path):
    pairs = re.compile(r'(\w+)=("[^"]*"|\S*)').findall
    for line in path.open():
        event = dict(pairs(line))
        yield event["key"], float(event["value"])


def pattern_events(path):
    for found in map(re.compile(PATTERN).match, path.open()):
        yield found[1], float(found[2])


def parquet_events(path):
    import pyarrow.parquet

    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(columns=["key", "value"]):
        yield from zip(batch["key"].to_pylist(), batch["value"].to_numpy().tolist(), strict=True)


def peer(path: Path) -> None:
    from river import anomaly

    gc.disable()
    readers = {"access": access_events, "logfmt": logfmt_events, "pattern": pattern_events}
    scorers = defaultdict(lambda: anomaly.GaussianScorer(grace_period=2))
    for key, value in readers.get(path.stem, parquet_events)(path):
        scorer = scorers[key]
        if scorer.score_one(None, value) > 0.9999:
            print(key, value)
        scorer.learn_one(None, value)


def write_inputs(folder: Path, count: int) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"n": rng.integers(200, size=count), "id": rng.integers(10**6, size=count)}
    )
    frame = frame.with_columns(
        key=pl.format("host-{}", "n"),
        value=pl.Series(rng.normal(1000, 50, count).round(3)),
        time=pl.from_epoch(pl.Series(1_700_000_000 + np.arange(count) // 100)),
    )
    access = (
        '10.0.0.{} - - [{} +0000] "GET /api/v{}/orders/{}/items?page=2 HTTP/1.1" 200 {} '
        '"https://example.com/" "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/120.0"'
    )
    logged = pl.col("time").dt.strftime("%d/%b/%Y:%H:%M:%S")
    lines = {
        "access.log": pl.format(access, "n", logged, "n", "id", pl.col("value").cast(int)),
        "logfmt.log": pl.format(
            'level=info msg="all done" id={} key={} value={}', "id", "key", "value"
        ),
        "pattern.log": pl.format("{} took {} ms for request {}", "key", "value", "id"),
    }
    for name, line in lines.items():
        frame.select(line).write_csv(folder / name, include_header=False, quote_style="never")
    frame.select("time", "key", "value").write_parquet(folder / "narrow.parquet")
    more = {f"more_{i}": pl.col("key" if i % 3 else "value") for i in range(15)}
    frame.with_columns(**more).write_parquet(folder / "wide.parquet")


def cpu_seconds(*command: object) -> float:
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime


def nanoseconds(command, few: Path, many: Path) -> float:
    start_up, whole = (min(cpu_seconds(*command(it)) for _ in range(3)) for it in (few, many))
    return (whole - start_up) / EVENTS * 1e9


def main() -> None:
    from benchmarks.processes import STREAMER, fresh_state

    print("| ns per event | streamer | Python and River | ratio |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as many, TemporaryDirectory() as few:
        write_inputs(Path(many), EVENTS)
        write_inputs(Path(few), FEW)
        for name, flags in JOBS.items():
            files = Path(few, name), Path(many, name)
            run = [*STREAMER, "run", "--family", "normal", "--emit", "alerts", *flags, "--state"]
            own = nanoseconds(lambda it, run=run: [*run, fresh_state(it.parent), it], *files)
            other = nanoseconds(lambda it: [sys.executable, __file__, it], *files)
            print(f"| {name} | {own:,.0f} | {other:,.0f} | {other / own:.1f} |", flush=True)


if __name__ == "__main__":
    peer(Path(sys.argv[1])) if sys.argv[1:] else main()
