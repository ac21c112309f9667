"""Text to polars, whose regular expressions and SQL the codecs use. `frames` brings it back."""

import polars as pl

from streamer.codecs.cells import compact
from streamer.columns import Texts

FAILURES = pl.exceptions.PolarsError, pl.exceptions.PanicException


def as_series(texts: Texts) -> pl.Series:
    """The texts must be UTF-8."""
    data, starts, ends = compact(texts)
    whole = pl.lit(data.tobytes())
    spans = whole.bin.slice(pl.Series(starts), pl.Series(ends - starts))
    return pl.select(spans.cast(pl.String)).to_series()


def first_line(error: BaseException) -> str:
    """Return the cause in one of polars' errors, which go on for many lines."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if line.startswith("error: ")), lines[0]).removeprefix(
        "error: "
    )
