"""Where kernels write a distribution over labels for each event.

How long that is cannot be known before the batch is run, so a kernel pauses the loop when the
buffer is full, and the buffer grows.
"""

from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, LabelProbs, Texts
from streamer.forecast.inputs import MAX_LABEL_BYTES
from streamer.jit import inline_kernel
from streamer.state.labels import longest_entry, next_entry

_LARGEST_GUESS = 1 << 19  # entries

_ENTRIES_USED = 0
_TEXT_USED = 1


class ProbsBuffer(NamedTuple):
    """A batch's `predicted` and `probs`, as kernels write them."""

    text: Floats  # labels as rows hold them
    starts: Ints  # of each entry's label, in bytes
    ends: Ints
    probs: Floats
    bounds: Ints  # event i owns entries bounds[i]:bounds[i + 1]
    chosen: Ints  # (start, end) x events: the bytes of `predicted`
    used: Ints

    @staticmethod
    def blank(events: int, labels_each: int, preface: Floats) -> "ProbsBuffer":
        """`labels_each` is a guess. `preface` is text that may be chosen though no row holds it."""
        entries = min(labels_each * events, _LARGEST_GUESS) + 64
        text = np.empty(len(preface) + 2 * entries)
        text[: len(preface)] = preface
        return ProbsBuffer(
            text,
            np.empty(entries, np.int64),
            np.empty(entries, np.int64),
            np.empty(entries),
            np.zeros(events + 1, np.int64),
            np.zeros((2, events), np.int64),
            np.array([0, len(preface)]),
        )

    @staticmethod
    def size_of(entries: int, labels: Texts, row_length: int) -> int:
        """Bound an event's bytes: each label is in its row already, or is one of `labels`."""
        text = min(entries * MAX_LABEL_BYTES, 8 * (row_length + entries * longest_entry(labels, 0)))
        return 2 * 5 * max(text // 2, 8 * entries)  # two words of text to three others; doubled

    def grow(self) -> None:
        for array in (self.text, self.starts, self.ends, self.probs):
            array.resize(2 * len(array), refcheck=False)

    def columns(self) -> tuple[Texts, LabelProbs]:
        """Return `predicted` and `probs`."""
        entries, floats = self.used.tolist()
        text = self.text[:floats].view(np.uint8)
        labels = Texts(text, self.starts[:entries], self.ends[:entries])
        bounds = np.maximum.accumulate(self.bounds)  # a refused event wrote none
        return Texts(text, *self.chosen), LabelProbs(labels, self.probs[:entries], bounds)


@inline_kernel
def has_space(buffer: ProbsBuffer, entries: int, floats: int) -> bool:
    entries_fit: bool = buffer.used[_ENTRIES_USED] + entries <= len(buffer.probs)
    return entries_fit and buffer.used[_TEXT_USED] + floats <= len(buffer.text)


@inline_kernel
def write_entry(
    buffer: ProbsBuffer, i: int, row: Floats, entry: int, width: int, prob: float
) -> int:
    """Add a row's label to event i's distribution, and return its place on the buffer."""
    place: int = buffer.used[_ENTRIES_USED]
    at = buffer.used[_TEXT_USED]
    buffer.starts[place], buffer.ends[place] = 8 * at, 8 * at + int(row[entry])
    buffer.probs[place] = prob
    word, end = entry + 1 + width, next_entry(row, entry, width)
    while word < end:
        buffer.text[at] = row[word]
        at, word = at + 1, word + 1
    buffer.used[_ENTRIES_USED], buffer.used[_TEXT_USED] = place + 1, at
    buffer.bounds[i + 1] = place + 1
    return place


@inline_kernel
def choose_entry(buffer: ProbsBuffer, i: int, place: int) -> None:
    buffer.chosen[0, i], buffer.chosen[1, i] = buffer.starts[place], buffer.ends[place]
