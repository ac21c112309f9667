"""Seeded inputs for the benchmarks."""

from pathlib import Path

import fastavro
import numpy as np
import polars as pl

_PADDING = {f"field_{i}": f"some text that nobody reads, number {i}" for i in range(17)}


def events(count: int, keys: int, skewed: bool = False, seed: int = 0) -> pl.DataFrame:
    """With as many keys as events, each key comes once."""
    rng = np.random.default_rng(seed)
    if skewed:
        numbers = (keys ** rng.random(count)).astype(np.int64)  # Zipf, exponent 1
    else:
        numbers = rng.permutation(count) if keys == count else rng.integers(keys, size=count)
    modes = np.where(rng.random(count) < 0.7, 100.0, 140.0)
    return pl.DataFrame(
        {
            "key": numbers,
            "value": rng.normal(modes, 5).round(3),
            "count": rng.poisson(4, count),
            "label": pl.Series(["GET", "PUT", "POST", "HEAD"]).gather(rng.integers(4, size=count)),
            "ts": 1_700_000_000_000 + 10 * np.arange(count),
        }
    ).with_columns(key="host-" + pl.col("key").cast(pl.String))


def write(frame: pl.DataFrame, shape: str, fields: list[str], folder: Path) -> Path:
    path = folder / f"events.{shape if shape in ('csv', 'avro') else 'jsonl'}"
    if shape == "iso":
        frame = frame.with_columns(pl.from_epoch("ts", "ms").dt.strftime("%FT%T%.3fZ"))
    frame = frame.select("key", *fields, "ts")
    if shape == "nested":
        http = pl.struct(route="key", timing=pl.struct(ms="value", retries=pl.lit(0)))
        frame = frame.select(
            "ts", meta=pl.struct(**{k: pl.lit(v) for k, v in _PADDING.items()}), http=http
        )
    if shape == "dirty":
        broken = pl.int_range(pl.len()) % 100 == 50
        line = pl.struct(pl.all()).struct.json_encode()
        frame.select(pl.when(broken).then(line.str.slice(0, 25)).otherwise(line)).write_csv(
            path, include_header=False, quote_style="never"
        )
    elif shape == "avro":
        kinds = {pl.String: "string", pl.Float64: "double", pl.Int64: "long"}
        listed = [{"name": name, "type": kinds[type(kind)]} for name, kind in frame.schema.items()]
        with path.open("wb") as file:  # in blocks of Java's size; polars would write just one
            schema = {"type": "record", "name": "Event", "fields": listed}
            fastavro.writer(file, schema, frame.iter_rows(named=True), sync_interval=64_000)
    else:
        (frame.write_csv if shape == "csv" else frame.write_ndjson)(path)
    return path
