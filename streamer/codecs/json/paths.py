"""Matching the names in a JSON record to the wanted fields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.codecs.cells import with_room
from streamer.codecs.text import equal
from streamer.columns import Bytes, Ints, Texts
from streamer.jit import inline_kernel

UNWANTED = -1


class Paths(NamedTuple):
    """The wanted fields, as a graph whose nodes are their names and the parts before each dot.

    Nodes are numbered with the fields first and the record itself last. `a.b.c` has an edge for
    each way of splitting it, so it finds {"a.b.c": 1}, {"a": {"b.c": 1}} and the rest.
    """

    names: Bytes
    edges: Ints  # rows of: the name's start, its length, the node that it leads to
    bounds: Ints  # node i's edges are bounds[i]:bounds[i + 1]

    @staticmethod
    def of(fields: Sequence[str]) -> "Paths":
        paths = [tuple(field.split(".")) for field in fields]
        prefixes = [path[:n] for path in paths for n in range(1, len(path))]
        nodes = [*dict.fromkeys(paths + prefixes), ()]
        names, targets, bounds = [], [], [0]
        for parent in nodes:
            for target, node in enumerate(nodes):
                if node != parent and node[: len(parent)] == parent:
                    names.append(".".join(node[len(parent) :]))
                    targets.append(target)
            bounds.append(len(names))
        texts = Texts.of(names)
        edges = np.column_stack((texts.starts, texts.lengths, np.array(targets, np.int64)))
        return Paths(with_room(texts.data), edges, np.array(bounds))


@inline_kernel
def follow(paths: Paths, node: int, data: Bytes, start: int, end: int) -> int:
    """Return the node that a member of this name leads to."""
    names, edges, bounds = paths
    for edge in range(np.uint64(bounds[np.uint64(node)]), np.uint64(bounds[np.uint64(node + 1)])):
        if edges[edge, 1] == end - start and equal(data, start, names, edges[edge, 0], end - start):
            target: int = edges[edge, 2]
            return target
    return UNWANTED
