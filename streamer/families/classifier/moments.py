"""A classifier's row, and how events add to it.

Moments are kept for each pair of features over the events that had both, so an event with gaps
still teaches what it shows. With no gaps they are the usual mean and scatter matrix.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel, kernel
from streamer.state.labels import LabelList, next_entry
from streamer.state.layout import Float, Layout, Part, length_of
from streamer.state.rows import Header


class Row(Header):
    """It goes on with the entries of its list."""

    dimensions = Float()  # 0 until the key has learned an event
    classes = Part(LabelList)  # in order of first appearance


class Entry(Layout):
    """One class. It goes on with a `Pair` for each two features a >= b, and its label's text."""

    text_length = Float()
    weight = Float()


class Pair(Layout):
    """The moments of two features. The last three are sums about the pair's means."""

    weight = Float()
    mean_a = Float()
    mean_b = Float()
    squares_a = Float()
    squares_b = Float()
    products = Float()


CLASSES, ROW_LENGTH = Row.classes, length_of(Row)
PAIRS, PAIR_LENGTH = length_of(Entry), length_of(Pair)


@inline_kernel
def class_width(dimensions: int) -> int:
    return 1 + PAIR_LENGTH * (dimensions * (dimensions + 1) >> 1)


@inline_kernel
def pair_offset(a: int, b: int) -> int:
    """Return where the block of features a >= b starts, counted from its class's entry."""
    return PAIRS + PAIR_LENGTH * ((a * (a + 1) >> 1) + b)


@kernel
def add_event(row: Floats, entry: int, features: Floats) -> None:
    Entry(row, entry).weight += 1
    for a in range(min(int(Row(row).dimensions), len(features))):
        for b in range(a + 1):
            x, y = features[a], features[b]
            if math.isfinite(x) and math.isfinite(y):
                pair = Pair(row, entry + pair_offset(a, b))
                before = pair.weight
                share = 1 / (before + 1)
                dx, dy = x - pair.mean_a, y - pair.mean_b
                pair.weight = before + 1
                pair.mean_a += dx * share
                pair.mean_b += dy * share
                pair.squares_a += before * share * dx * dx
                pair.squares_b += before * share * dy * dy
                pair.products += before * share * dx * dy


@kernel
def fade(row: Floats, keep: float) -> None:
    width = class_width(int(Row(row).dimensions))
    entry = ROW_LENGTH
    for _ in range(int(Row(row).classes.count)):
        Entry(row, entry).weight *= keep
        for start in range(entry + PAIRS, entry + 1 + width, PAIR_LENGTH):
            pair = Pair(row, start)
            pair.weight *= keep
            pair.squares_a *= keep
            pair.squares_b *= keep
            pair.products *= keep
        entry = next_entry(row, entry, width)
