"""A model's keys, ranked."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.codecs.values.labels import compare_text, contain
from streamer.columns import Bools, Floats, Ints, Texts
from streamer.errors import ConfigError, suggest
from streamer.forecast.family import Family
from streamer.query.parallel import map_chunks
from streamer.query.posterior import check_probability
from streamer.query.state import Chunk, State
from streamer.state.rows import Header

RANKINGS = ("mean", "lower", "upper", "n", "surprise")

_MARGIN = 1e-6  # far more than a cdf and its inverse disagree by


def top(
    state: State,
    model: str,
    by: str = "mean",
    limit: int = 10,
    level: float = 0.95,
    ascending: bool = False,
    containing: str = "",
    any_case: bool = False,
) -> list[dict[str, Any]]:
    """Rank keys, highest first. Ties go by key, and an undefined figure comes last."""
    check_probability("level", level)
    if by not in RANKINGS:
        raise ConfigError(f"cannot rank by {by!r}; {suggest(by, RANKINGS)}")
    sign = 1 if ascending else -1
    race = _Race(state.family(model), by, limit, level, sign, containing, any_case)
    best: list[tuple[float, str, dict[str, Any]]] = []
    for leaders, costs in map_chunks(state, model, race.leaders):
        if len(costs):
            entries = _entries(race.family, leaders, level)
            best += zip(costs.tolist(), [e["key"] for e in entries], entries, strict=True)
            best = sorted(best, key=lambda ranked: ranked[:2])[:limit]
            race.last = best[-1][:2] if len(best) == limit else None
    return [entry for _, _, entry in best]


@dataclass
class _Race:
    """A key's cost is its figure times `sign`, and the least cost comes first."""

    family: Family[Any]
    by: str
    limit: int
    level: float
    sign: int
    containing: str
    any_case: bool
    # The cost and key to beat. They only fall, so a thread may see old ones.
    last: tuple[float, str] | None = None

    def leaders(self, chunk: Chunk) -> tuple[Chunk, Floats]:
        """Return a chunk's first keys, with their costs."""
        if self.containing:
            chunk = chunk.take(self._matches(chunk.keys))
        cutoff, last_key = self.last or (math.inf, None)
        if self.by in ("lower", "upper") and math.isfinite(cutoff):
            chunk = chunk.take(self._contenders(chunk, cutoff))
        costs = self.sign * self._figures(chunk)
        costs[np.isnan(costs)] = np.inf
        wins_tie = last_key is None or compare_text(chunk.keys, last_key) < 0
        first = np.flatnonzero((costs < cutoff) | (costs == cutoff) & wins_tie)
        if len(first) > self.limit:
            first = first[costs[first] <= np.partition(costs[first], self.limit)[self.limit]]
            ranked = zip(
                costs[first].tolist(), chunk.keys.take(first).to_bytes(), first, strict=True
            )
            first = np.array([index for *_, index in sorted(ranked)[: self.limit]], np.int64)
        return chunk.take(first), costs[first]

    def _matches(self, keys: Texts) -> Bools:
        text = self.containing.lower() if self.any_case else self.containing
        if self.any_case and not text.isascii():
            return np.array([text in key.lower() for key in keys.to_strings()], np.bool_)
        if self.any_case:
            keys = keys.packed()
            keys = keys._replace(data=np.frombuffer(bytearray(keys.data).lower(), np.uint8))
        return contain(keys, text.encode(errors="replace"))

    @property
    def _probability(self) -> float:
        return (1 - self.level) / 2 if self.by == "lower" else (1 + self.level) / 2

    def _figures(self, chunk: Chunk) -> Floats:
        if self.by in ("n", "surprise"):
            return chunk.rows.field(Header.n if self.by == "n" else Header.surprise)
        beliefs = self.family.beliefs(chunk.rows, chunk.shared)
        figures: Floats = beliefs.mean if self.by == "mean" else beliefs.ppf(self._probability)
        return figures

    def _contenders(self, chunk: Chunk, cutoff: float) -> Ints:
        """Return the keys whose quantile may beat the cutoff. A cdf costs far less than one."""
        bar = self.sign * (cutoff + abs(cutoff) * 1e-12 + 1e-300)
        below = self.family.beliefs(chunk.rows, chunk.shared).cdf(bar)
        surely_behind = self.sign * (self._probability - below) > _MARGIN
        return np.flatnonzero(~surely_behind)


def _entries(family: Family[Any], chunk: Chunk, level: float) -> list[dict[str, Any]]:
    keys, rows, shared = chunk
    figures = family.sample_sizes(rows) | family.estimates(rows, shared, level)._asdict()
    figures["surprise"] = rows.field(Header.surprise)
    columns = {"key": keys.to_strings()} | {name: it.tolist() for name, it in figures.items()}
    return [dict(zip(columns, entry, strict=True)) for entry in zip(*columns.values(), strict=True)]
