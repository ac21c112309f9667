"""A classifier's row, and how events add to it.

Moments are kept for each pair of features over the events that had both, so an event with gaps
still teaches what it shows. With no gaps they are the usual mean and scatter matrix.
"""

import math

from streamer.columns import Floats
from streamer.jit import inline_kernel, kernel
from streamer.state.labels import COUNT, ENTRIES, next_entry
from streamer.state.rows import HEADER

DIMENSIONS = HEADER  # 0 until the key has learned an event
CLASSES = HEADER + 1  # a list of labels, in order of first appearance
ROW_LENGTH = CLASSES + ENTRIES

# An entry's numbers: the class's weight, then a block for each pair (a, b <= a) of features.
WEIGHT = 1
PAIRS = 2

PAIR_WEIGHT = 0
MEAN_A = 1
MEAN_B = 2
SQUARES_A = 3  # this and the next two are sums about the pair's means
SQUARES_B = 4
PRODUCTS = 5
PAIR_LENGTH = 6


@inline_kernel
def class_width(dimensions: int) -> int:
    return 1 + PAIR_LENGTH * (dimensions * (dimensions + 1) >> 1)


@inline_kernel
def pair_offset(a: int, b: int) -> int:
    """Return where the block of features a >= b starts, counted from its class's entry."""
    return PAIRS + PAIR_LENGTH * ((a * (a + 1) >> 1) + b)


@kernel
def add_event(row: Floats, entry: int, features: Floats) -> None:
    row[entry + WEIGHT] += 1
    for a in range(min(int(row[DIMENSIONS]), len(features))):
        for b in range(a + 1):
            x, y = features[a], features[b]
            if math.isfinite(x) and math.isfinite(y):
                pair = entry + pair_offset(a, b)
                before = row[pair + PAIR_WEIGHT]
                share = 1 / (before + 1)
                dx, dy = x - row[pair + MEAN_A], y - row[pair + MEAN_B]
                row[pair + PAIR_WEIGHT] = before + 1
                row[pair + MEAN_A] += dx * share
                row[pair + MEAN_B] += dy * share
                row[pair + SQUARES_A] += before * share * dx * dx
                row[pair + SQUARES_B] += before * share * dy * dy
                row[pair + PRODUCTS] += before * share * dx * dy


@kernel
def fade(row: Floats, keep: float) -> None:
    width = class_width(int(row[DIMENSIONS]))
    entry = CLASSES + ENTRIES
    for _ in range(int(row[CLASSES + COUNT])):
        row[entry + WEIGHT] *= keep
        for pair in range(entry + PAIRS, entry + 1 + width, PAIR_LENGTH):
            row[pair + PAIR_WEIGHT] *= keep
            row[pair + SQUARES_A] *= keep
            row[pair + SQUARES_B] *= keep
            row[pair + PRODUCTS] *= keep
        entry = next_entry(row, entry, width)
