"""Whether a file that is not the one that was read is still, in the main, the same records.

Files are compared by a bottom-k sketch (Cohen and Kaplan, 2007) of the records in their first
block. A record is hashed together with how often it occurs there, so that two days of the same few
lines are not alike.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from streamer.codecs.hashes import ODD, hashes_of
from streamer.columns import Texts

_SKETCH = 64  # hashes in a position
_COMPARED = 4096  # of the file at hand, which may have many more records than the one before
_MOST = 2 / 3  # of its records: by chance, files that draw on one set share at most 1/e of them
_CONVINCING = 16  # shared hashes; fewer count only against the last file of the same name
_STALE = 1.2  # the growth after which a sketch is made again


def path_digest(path: Path) -> str:
    return xxhash.xxh3_64_hexdigest(bytes(path.absolute()))


class Likeness:
    """What a file's first records show of it. `stored` goes into each of its positions."""

    def __init__(self, path: Path, followed: bool) -> None:
        self.stored: dict[str, Any] = {"path": path_digest(path)}
        self._followed = followed
        self._hashes = self._least = np.zeros(0, np.int64)
        self._sketched = 0

    def add(self, records: Texts) -> None:
        """A followed file's first block may come a record at a time."""
        self._hashes = np.concatenate((self._hashes, hashes_of(records)))
        if len(self._hashes) > _STALE * self._sketched:
            distinct, counts = np.unique(self._hashes, return_counts=True)
            self._least = np.sort((distinct + counts) * ODD >> 32 & 0xFFFFFFFF)[:_COMPARED]
            self.stored["sketch"], self._sketched = self._least[:_SKETCH].tolist(), counts.sum()

    def is_edit_of(self, others: Sequence[Mapping[str, Any]]) -> bool:
        """`others` are positions, oldest first, that do not lie in this file."""
        namesakes = [other for other in others if other.get("path") == self.stored["path"]]
        own = set(self._least.tolist())
        for other in others:
            sketch = other.get("sketch", [])
            if (shared := len(own.intersection(sketch))) < 2:
                continue
            # What one sketch lacks counts only in the range of hashes that it covers.
            theirs = sum(len(own) < _COMPARED or each <= self._least[-1] for each in sketch)
            ours = sum(len(sketch) < _SKETCH or each <= sketch[-1] for each in own)
            if shared >= _CONVINCING and shared >= _MOST * min(ours, theirs):
                return True
            # A followed file is new and short after each rotation.
            fewer = theirs if self._followed else min(ours, theirs)
            if namesakes and other is namesakes[-1] and shared >= _MOST * fewer:
                return True
        return False
