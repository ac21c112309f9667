"""Lists of labels kept inside a row, so that a row needs nothing else to be understood.

A list is a `LabelList` and then its entries. Each is the label's length in bytes, `width` numbers
of the family's own, and the label's UTF-8, padded with zeros to whole floats.

Zeros are an empty list. No UTF-8 spells a NaN or an infinity, so such a row stays finite.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from streamer.columns import Floats, Ints, Texts, copy, same
from streamer.jit import inline_kernel, kernel
from streamer.state.layout import Float, Layout, length_of
from streamer.state.nested import bounds_of
from streamer.state.rows import open_gap


class LabelList(Layout):
    """The start of a list."""

    count = Float()  # of its entries
    floats = Float()  # that they take


ENTRIES = length_of(LabelList)
ABSENT = -1

LabelLimit = Annotated[int, Meta(ge=2, le=10_000)]


@inline_kernel
def entry_floats(label_bytes: int, width: int) -> int:
    return 1 + width + ((label_bytes + 7) >> 3)


@inline_kernel
def next_entry(row: Floats, entry: int, width: int) -> int:
    return entry + entry_floats(int(row[entry]), width)


@inline_kernel
def list_end(row: Floats, at: int) -> int:
    return at + ENTRIES + int(LabelList(row, at).floats)


@inline_kernel
def find_label(row: Floats, at: int, width: int, labels: Texts, i: int) -> tuple[int, int]:
    """Return labels[i]'s rank in the list and its entry's place; else ABSENT and the list's end."""
    start = labels.starts[i]
    length = labels.ends[i] - start
    text = row.view(np.uint8)
    entry = at + ENTRIES
    for rank in range(int(LabelList(row, at).count)):
        if row[entry] == length and same(text, 8 * (entry + 1 + width), labels.data, start, length):
            return rank, entry
        entry = next_entry(row, entry, width)
    return ABSENT, entry


@kernel
def insert_label(
    row: Floats, at: int, width: int, entry: int, used: int, labels: Texts, i: int
) -> None:
    """Put labels[i] at `entry`, with zeros for numbers. What lay up to `used` moves right."""
    start, end = labels.starts[i], labels.ends[i]
    size = entry_floats(end - start, width)
    open_gap(row, entry, used, size)
    row[entry] = end - start
    copy(labels.data, start, end, row.view(np.uint8), 8 * (entry + 1 + width))
    LabelList(row, at).count += 1
    LabelList(row, at).floats += size


@kernel
def remove_label(row: Floats, at: int, width: int, entry: int) -> None:
    """Drop an entry from a list that is last in its row. No trace of its text stays."""
    end = list_end(row, at)
    new_end = copy(row, next_entry(row, entry, width), end, row, entry)
    for i in range(new_end, end):
        row[i] = 0.0
    LabelList(row, at).count -= 1
    LabelList(row, at).floats -= end - new_end


class Entries(NamedTuple):
    """The entries of many lists, in order: list i has bounds[i]:bounds[i + 1]."""

    labels: Texts
    places: Ints
    bounds: Ints

    @staticmethod
    def read(data: Floats, lists: Ints, widths: Ints | int) -> "Entries":
        """Read the lists that start at these places."""
        bounds = bounds_of(data[lists + LabelList.count].astype(np.int64))
        places, starts, ends = np.empty((3, bounds[-1]), np.int64)
        _find_entries(data, lists, np.zeros_like(lists) + widths, places, starts, ends)
        return Entries(Texts(data.view(np.uint8), starts, ends), places, bounds)


@kernel
def _find_entries(
    data: Floats, lists: Ints, widths: Ints, places: Ints, starts: Ints, ends: Ints
) -> None:
    found = 0
    for i in range(len(lists)):
        entry = lists[i] + ENTRIES
        for _ in range(int(LabelList(data, lists[i]).count)):
            places[found], starts[found] = entry, 8 * (entry + 1 + widths[i])
            ends[found] = starts[found] + int(data[entry])
            entry, found = next_entry(data, entry, widths[i]), found + 1


def longest_entry(labels: Texts, width: int) -> int:
    """Return the most floats that one of these labels would add to a list."""
    return 2 + width + int(labels.lengths.max(initial=0)) // 8
