"""Every key of a model, as a table or as a ranking."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamer.columns import Floats, Ints, Texts
from streamer.errors import ConfigError, suggest
from streamer.families.base import Family
from streamer.families.rows import SURPRISE, N, Rows
from streamer.query.posterior import check_probability
from streamer.query.state import Chunk, State

RANKINGS = ("mean", "lower", "upper", "n", "surprise")

Columns = dict[str, Texts | Ints | Floats | list[Any]]


def table(state: State, model: str, level: float = 0.95) -> Iterator[Columns]:
    """Yield key, n, mean, lower, upper and the parameters, for some keys at a time.

    The first piece has no rows, so that a model with no keys still names its columns.
    """
    check_probability("level", level)
    family = state.family(model)
    no_rows = Rows.from_lengths(np.zeros(0), np.zeros(0, np.int64))
    yield _columns(family, Chunk(Texts.of([]), no_rows, family.new_shared()), level)
    for chunk in state.scan(model):
        yield _columns(family, chunk, level)


def top(
    state: State,
    model: str,
    by: str = "mean",
    limit: int = 10,
    level: float = 0.95,
    ascending: bool = False,
    containing: str = "",
) -> list[dict[str, Any]]:
    """Rank keys, highest first. A key whose figure is undefined comes last."""
    check_probability("level", level)
    if by not in RANKINGS:
        raise ConfigError(f"cannot rank by {by!r}; {suggest(by, RANKINGS)}")
    family = state.family(model)
    best: list[tuple[float, str, dict[str, Any]]] = []
    for keys, rows, shared in state.scan(model):
        if containing:
            needle = containing.encode(errors="replace")
            matches = np.array([needle in key for key in keys.to_bytes()])
            keys, rows = keys.take(matches), rows.take(matches)
        if by in ("n", "surprise"):
            figures = rows.field(N if by == "n" else SURPRISE)
        else:
            figures = getattr(family.estimates(rows, shared, level), by)
        order = np.where(np.isnan(figures), np.inf, figures if ascending else -figures)
        leaders = np.argsort(order, kind="stable")[:limit]
        if best and len(best) == limit:
            leaders = leaders[order[leaders] < best[-1][0]]
        entries = _entries(family, Chunk(keys.take(leaders), rows.take(leaders), shared), level)
        best += zip(order[leaders].tolist(), [e["key"] for e in entries], entries, strict=True)
        best = sorted(best, key=lambda ranked: ranked[:2])[:limit]
    return [entry for _, _, entry in best]


def _columns(family: Family[Any], chunk: Chunk, level: float) -> Columns:
    keys, rows, shared = chunk
    columns: Columns = {"key": keys, "n": rows.field(N).astype(np.int64)}
    columns |= family.estimates(rows, shared, level)._asdict()
    return columns | {k: v for k, v in family.parameters(rows, shared).items() if k not in columns}


def _entries(family: Family[Any], chunk: Chunk, level: float) -> list[dict[str, Any]]:
    keys, rows, shared = chunk
    columns = {
        "key": keys.to_strings(),
        "n": rows.field(N).astype(np.int64).tolist(),
        **{name: c.tolist() for name, c in family.estimates(rows, shared, level)._asdict().items()},
        "surprise": rows.field(SURPRISE).tolist(),
    }
    return [dict(zip(columns, entry, strict=True)) for entry in zip(*columns.values(), strict=True)]
