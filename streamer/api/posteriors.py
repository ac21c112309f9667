"""The posteriors of one model, in a checkpoint or in this process."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from streamer.api.arguments import Duration, spelled
from streamer.api.posterior import Posterior
from streamer.codecs.batch import Wanted
from streamer.codecs.table import CellTable
from streamer.errors import NotFoundError
from streamer.query.catalogue import Incidents
from streamer.query.choose import choose
from streamer.query.compare import compare
from streamer.query.export import plain
from streamer.query.fit import fit
from streamer.query.incidents import incident, timeline
from streamer.query.ranking import top
from streamer.query.state import State
from streamer.query.table import table


class UnknownNameError(NotFoundError, KeyError):
    """No such model or key. It is a KeyError too, as a mapping's should be."""

    __str__ = NotFoundError.__str__  # KeyError's own would add quotes


class Posteriors(Mapping[Any, Posterior]):
    """A read-only mapping from key to `Posterior`. A key of several fields may be a tuple."""

    def __init__(self, state: State, name: str) -> None:
        self.name = name
        self._state = state

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}: {self.family}, {len(self):,} keys>"

    def __reduce__(self) -> tuple[Any, ...]:
        assert self._state.reader is not None
        return _reopened, (self._state.reader.path, self.name)

    def __getitem__(self, key: Any) -> Posterior:
        state, text = self._current(), key_text(key)
        if not text or (found := state.find(self.name, [text])[0]) is None:
            raise UnknownNameError(f"model {self.name} has no key {key!r}")
        return Posterior(text, state.model(self.name).definition, found)

    def __iter__(self) -> Iterator[str]:
        chunks = [chunk.keys.to_strings() for chunk in self._current().scan(self.name)]
        return chain.from_iterable(chunks)

    def __len__(self) -> int:
        return self._current().model(self.name).key_count

    @property
    def family(self) -> str:
        return self._state.family(self.name).name

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, as `Model` and a config file take them."""
        return self._state.model(self.name).definition.to_plain()

    @property
    def open_windows(self) -> int:
        """How many windows have events, and wait for later ones to close them."""
        return sum(it.open_windows for it in self._current().model(self.name).shards.values())

    def describe(self) -> dict[str, Any]:
        """Return the settings, learning curve and calibration, as `streamer query MODEL` does."""
        return fit(self._current(), self.name)

    def table(self, level: float = 0.95) -> dict[str, Any]:
        """Return the columns of `streamer export`, for `pandas.DataFrame` or `polars.DataFrame`."""
        pieces = [plain(piece) for piece in table(self._current(), self.name, level)]
        pieces = pieces[1:] or pieces
        return {name: _joined([piece[name] for piece in pieces]) for name in pieces[0]}

    def top(
        self, by: str = "mean", limit: int = 10, *, level: float = 0.95, ascending: bool = False
    ) -> list[dict[str, Any]]:
        """Rank keys by mean, lower, upper, n or surprise."""
        return top(self._current(), self.name, by, limit, level, ascending)

    def compare(self, *keys: Any, level: float = 0.95, lowest: bool = False) -> dict[str, Any]:
        """Return each key's chance of being best, and its lift over the first."""
        return compare(self._current(), self.name, _key_texts(keys), level, lowest)

    def choose(self, *keys: Any, seed: int | None = None, lowest: bool = False) -> dict[str, Any]:
        """Pick the `key` to try next, by Thompson sampling. A new key draws from the prior."""
        return choose(self._current(), self.name, _key_texts(keys), seed, lowest)

    def incidents(
        self,
        key: Any = None,
        *,
        open: bool = False,
        since: Duration | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """Return what has been wrong, newest first. `since` counts back from the model's now."""
        return listed_incidents(self._current(), self.name, key, open, since, limit)

    def incident(self, id: str) -> dict[str, Any]:
        """Return one incident, with its key's `values` before and during it."""
        return incident(self._current(), id)

    def timeline(self, key: Any = "all") -> dict[str, Any]:
        """Return a key's latest `values` in their usual band, its `incidents` and a `forecast`."""
        return timeline(self._current(), self.name, self[key].key)

    def _current(self) -> State:
        if self._state.reader:
            self._state.refresh()
        return self._state


def listed_incidents(
    state: State, model: str | None, key: Any, open: bool, since: Duration | None, limit: int | None
) -> list[dict[str, Any]]:
    text = None if key is None else key_text(key)
    asked = {"model": model, "key": text, "open": open, "since": spelled(since), "limit": limit}
    return list(Incidents.of(asked).answer(state)["incidents"])


def _reopened(path: Path, name: str) -> Posteriors:
    return Posteriors(State.open(path), name)


def _key_texts(keys: Sequence[Any]) -> list[str]:
    """The keys come one by one, or in one list. A tuple is one key, of several fields."""
    if len(keys) == 1 and isinstance(keys[0], Iterable) and not isinstance(keys[0], str | tuple):
        keys = list(keys[0])
    return list(map(key_text, keys))


def key_text(key: Any) -> str:
    """Spell a key as events do. What could be no key gives the empty text."""
    parts = key if isinstance(key, tuple) else (key,)
    if isinstance(key, str) and key.isascii():
        return key
    columns = {str(index): [part] for index, part in enumerate(parts)}
    read = CellTable.of_columns(columns, 1).extract(Wanted(list(columns), [], {}, None, False))
    return read.keys.to_strings()[0] if read.usable[0] else ""


def _joined(pieces: list[Any]) -> Any:
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else list(chain(*pieces))
