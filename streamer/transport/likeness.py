"""Whether a file that is not the one that was read is still, in the main, the same records.

Files are compared by a bottom-k sketch (Cohen and Kaplan, 2007) of the records in their first
block. A record is hashed together with how often it occurs there, so that two days of the same few
lines are not alike. Sorting or a moving window can take those records far from the start, so a
position also has landmarks: some lines from each end of its file, which are sought all through a
new one.
"""

from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from streamer.codecs.cells import with_room
from streamer.codecs.codec import split_lines
from streamer.codecs.hashes import ODD, hashes_of
from streamer.codecs.machine import RUN
from streamer.columns import Ints, Texts

_SKETCH = 64  # hashes in a position
_COMPARED = 4096  # of the file at hand, which may have many more records than the one before
_MOST = 2 / 3  # of its records: by chance, files that draw on one set share at most 1/e of them
_CONVINCING = 16  # shared hashes; fewer count only against the last file of the same name
_DISTINCT = 0.9  # of its records; with fewer, cutting a file changes too many of its counts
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
        self.repeats = False

    def add(self, records: Texts) -> None:
        """A followed file's first block may come a record at a time."""
        self._hashes = np.concatenate((self._hashes, hashes_of(records)))
        if len(self._hashes) > _STALE * self._sketched:
            distinct, counts = np.unique(self._hashes, return_counts=True)
            self._least = np.sort((distinct + counts) * ODD >> 32 & 0xFFFFFFFF)[:_COMPARED]
            self.stored["sketch"], self._sketched = self._least[:_SKETCH].tolist(), counts.sum()
            self.repeats = len(distinct) < _DISTINCT * len(self._hashes)

    def mark(self, *ends: bytes) -> None:
        """Store each text's landmarks: the least hashes of the lines that it has just once."""
        counted = (
            np.unique(_line_hashes(text), return_counts=True) for text in dict.fromkeys(ends)
        )
        marks = (hashes[counts == 1][:_SKETCH].tolist() for hashes, counts in counted)
        self.stored["landmarks"] = [each for each in marks if len(each) == _SKETCH]

    def is_edit_of(self, others: Sequence[Mapping[str, Any]]) -> bool:
        """`others` are positions, oldest first, that do not lie in this file."""
        namesakes = [other for other in others if other.get("path") == self.stored["path"]]
        if self.repeats and self._sketched < _CONVINCING:  # such small tallies agree by chance
            namesakes = []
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


def seek_landmarks(
    blocks: Iterable[bytes], read: Mapping[str, Iterable[Mapping[str, Any]]]
) -> Generator[None, None, list[str]]:
    """Name the models that have read a file, most of whose landmarks from one end are in this
    content. `read` has their positions. It yields at each block."""
    marks = {m: [each for at in read[m] for each in at.get("landmarks", [])] for m in read}
    if not (marks := {model: each for model, each in marks.items() if each}):
        return []
    sought = np.unique(np.concatenate(list(marks.values())))
    counts = np.zeros(len(sought), np.int64)
    for block in blocks:
        hashes = _line_hashes(block)
        hashes = hashes[hashes <= sought[-1]]
        places = sought.searchsorted(hashes)
        np.add.at(counts, places[sought[places] == hashes], 1)
        yield
    found = {model: counts[sought.searchsorted(each)] == 1 for model, each in marks.items()}
    return [model for model, each in found.items() if each.mean(axis=1).max() >= _MOST]


def _line_hashes(text: bytes) -> Ints:
    lines, *_ = split_lines(with_room(np.frombuffer(text, np.uint8), RUN), len(text))
    return hashes_of(lines) * ODD >> 24 & (1 << 40) - 1
