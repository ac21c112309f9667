"""Events in, predictions out: `streamer run` beside an orjson + River loop, on the same input.

streamer has its defaults on: checkpoints, and the journal for stdin. Rates run from a program's
first output to its exit, so they hold the last checkpoint but no imports.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import streams
from benchmarks.processes import STREAMER, fresh_state, timed

FIVE_MODELS = """
models:
  a: {family: normal}
  b: {family: normal, value: count}
  c: {family: normal, key: label}
  d: {family: beta, true_when: "> 130"}
  e: {family: poisson, value: count}
"""


@dataclass(frozen=True)
class Row:
    name: str
    flags: str = "--family normal"
    peer: str | None = "gaussian"
    events: int = 2_000_000
    keys: int = 10_000
    skewed: bool = False
    shape: str = "jsonl"
    fields: str = "value"
    file: bool = False


ROWS = [
    Row("normal", events=4_000_000),
    Row("beta", "--family beta --true-when >130", "beta", events=4_000_000),
    Row("gmm, old keys", "--family gmm", events=4_000_000, keys=30),
    Row("gmm, young keys", "--family gmm"),
    Row("auto, old keys", "", keys=100),
    Row("auto, young keys", ""),
    Row("poisson", "--family poisson --value count", "poisson", fields="count"),
    Row("categorical", "--family categorical --value label", "categorical", fields="label"),
    Row("normal, from a file", file=True),
    Row("normal, CSV", shape="csv", file=True),
    Row("normal, Avro", shape="avro", file=True),
    Row("normal, 1% bad records", peer=None, shape="dirty", events=4_000_000),
    Row("normal, one key", keys=1),
    Row("normal, a million keys", keys=1_000_000),
    Row("normal, a million keys, skewed", keys=1_000_000, skewed=True),
    Row(
        "normal, 1 kB nested",
        "--family normal --key http.route --value http.timing.ms",
        "nested",
        500_000,
        shape="nested",
    ),
    Row(
        "normal, ISO times, half_life",
        "--family normal --time ts --half-life 1h",
        "forgetting",
        shape="iso",
    ),
    Row(
        "five models", "--config {folder}/five.yaml", "five", 1_000_000, fields="value count label"
    ),
]


def measure(row: Row, folder: Path, scale: float, repeats: int, seed: int) -> str:
    count = int(row.events * scale)
    frame = streams.events(count, row.keys, row.skewed, seed)
    path = streams.write(frame, row.shape, row.fields.split(), folder)
    sample = folder / f"sample{path.suffix}"
    (folder / "small").mkdir(exist_ok=True)
    streams.write(frame.head(100), row.shape, row.fields.split(), folder / "small").replace(sample)

    def run(events: Path):
        command = [*STREAMER, "run", *row.flags.format(folder=folder).split()]
        command += ["--state", fresh_state(folder)]
        return timed([*command, events]) if row.file else timed(command, events)

    run(sample)  # compiles
    ours = min((run(path) for _ in range(repeats)), key=lambda timing: timing.working)
    cells = [row.name, f"{count:,}", f"{count / ours.working:,.0f}", f"{ours.cpu:.1f}"]
    if row.peer:
        loop = [
            sys.executable,
            Path(__file__).with_name("river_loop.py"),
            row.peer,
            path.suffix[1:],
        ]
        runs = (timed([*loop, path]) if row.file else timed(loop, path) for _ in range(repeats))
        peer = min(runs, key=lambda timing: timing.working)
        cells += [
            f"{count / peer.working:,.0f}",
            f"{peer.working / ours.working:.1f}",
            f"{peer.total / ours.total:.1f}",
        ]
    return "| " + " | ".join(cells + [""] * (7 - len(cells))) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names of rows; default all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of events")
    parser.add_argument("--repeats", type=int, default=1, help="the best of this many counts")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| job | events | streamer /s | its CPU s | River loop /s | ratio | with start-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as name:
        Path(name, "five.yaml").write_text(FIVE_MODELS)
        for row in ROWS:
            if row.name in arguments.rows or not arguments.rows:
                line = measure(row, Path(name), arguments.scale, arguments.repeats, arguments.seed)
                print(line, flush=True)


if __name__ == "__main__":
    main()
