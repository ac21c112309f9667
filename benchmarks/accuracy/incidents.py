"""`auto`'s default alerts on labelled incidents, beside Random Cut Forest's. Needs Java and Maven.

The folder holds a folder for each set of series. A series is a gzip CSV of
`time,value[,more values],label`: Unix seconds, numbers, and 1 (incident), 0 or -1 (unlabelled).
They are scored as by `streamer evaluate --truth`. In name order, a set's fourth, eighth, ...
series were held out, and constants were tuned on the rest.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.processes import STREAMER
from streamer.evaluation.incidents import Detections, Truth
from testbed.kafka.broker import class_path

FOREST = Path(__file__).with_name("forest")
WARM_UP = 0.15  # of a series is not scored, unless it has unlabelled rows of its own
PARTS = {"all": (0, 1, 2, 3), "tuned": (0, 1, 2), "held out": (3,)}  # of every four series


def load(folder):
    """Return a set as one table of `key`, `time`, the values and `label`."""
    paths = sorted(folder.glob("*.csv.gz"))
    tables = [pl.read_csv(path, infer_schema_length=None) for path in paths]
    numbered = (table.select(pl.lit(i).alias("key"), pl.all()) for i, table in enumerate(tables))
    return pl.concat(numbered, how="vertical_relaxed")


def value_fields(table):
    return table.columns[2:-1]


def output_of(command, text):
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout


def streamer(table, family, value):
    command = [*STREAMER, "run", "--no-state", "--format", "csv", "--emit", "alerts"]
    command += ["--family", family, "--value", value, "--time", "time", "--time-format", "%s"]
    lines = pl.read_ndjson(output_of(command, table.write_csv()), schema={"line": pl.Int64})
    return np.isin(np.arange(len(table)) + 2, lines["line"])


def auto(table):
    """With several fields, each is a key of its own, and any one's alert counts."""
    fields = value_fields(table)
    long = table.unpivot(fields, index=["key", "time"], variable_name="field", value_name="x")
    long = long.with_columns(key=pl.format("{}-{}", "key", "field"))
    return streamer(long, "auto", "x").reshape(len(fields), -1).any(axis=0)


def forest(table, seed):
    command = ["java", "-cp", class_path(FOREST / "pom.xml"), FOREST / "Forest.java", str(seed)]
    rows = table.drop("label").write_csv(include_header=False)
    return np.frombuffer(output_of(command, rows), np.uint8) == ord("1")


def truth_of(series):
    keys, times, labels = (series[name].to_numpy() for name in ("key", "time", "label"))
    scored = labels >= 0
    if scored.all():
        scored[: int(WARM_UP * len(scored))] = False
    return Truth(keys.astype(int), times.astype(float), labels > 0, scored)


def outcomes(table, alerts):
    """Return each series' outcome."""
    parts = table.with_columns(alert=alerts).partition_by("key")
    return [truth_of(series).score(series["alert"].to_numpy()) for series in parts]


def cell(found):
    summary = Detections(*np.sum(found, axis=0).tolist()).summary() if found else None
    return "{f1:.2f} ({recall:.2f}, {precision:.2f})".format(**summary) if summary else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=100, help="of the forest")
    parser.add_argument("--no-forest", action="store_true", help="it takes minutes")
    options = parser.parse_args()

    results, pooled = {}, {}
    for folder in sorted({path.parent for path in options.folder.rglob("*.csv.gz")}):
        table = load(folder)
        fields = value_fields(table)
        alerts = {"`auto`": auto(table)}
        if len(fields) > 1:
            alerts["`gmm`"] = streamer(table, "gmm", ",".join(fields))
        if not options.no_forest:
            alerts["Random Cut Forest"] = forest(table, options.seed)
        for detector, fired in alerts.items():
            results[folder.name, detector] = [found := outcomes(table, fired)]
            if len(fields) == 1:
                pooled.setdefault(("sets of one field, pooled", detector), []).append(found)

    print("F1 (recall, precision)\n")
    print(f"| set | detector | incidents | {' | '.join(PARTS)} |\n|---|---|--:|--:|--:|--:|")
    for (name, detector), sets in (results | pooled).items():
        parts = [
            [one for found in sets for i, one in enumerate(found) if i % 4 in part]
            for part in PARTS.values()
        ]
        incidents = sum(one.incidents for one in parts[0])
        print(f"| {name} | {detector} | {incidents} | {' | '.join(map(cell, parts))} |")


if __name__ == "__main__":
    main()
