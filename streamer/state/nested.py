"""Columns of lists and objects, for parameters that are more than a number for each key.

As in Arrow, the leaves of all keys lie in flat arrays, so no Python object is made for a key.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamer.columns import Floats, Ints, Texts


@dataclass(frozen=True)
class Groups:
    """Entry i is the list values[bounds[i]:bounds[i + 1]], or with labels, an object of them."""

    values: "Floats | Nested"
    bounds: Ints
    labels: Texts | None = None

    def __len__(self) -> int:
        return len(self.bounds) - 1


@dataclass(frozen=True)
class Objects:
    """Each entry is an object with these same fields."""

    fields: Mapping[str, "Floats | Texts | Nested"]
    size: int

    def __len__(self) -> int:
        return self.size


Nested: TypeAlias = Groups | Objects


class Members(NamedTuple):
    """The members of some groups, end to end."""

    owners: Ints  # each one's group
    ranks: Ints  # its place in that group
    bounds: Ints

    @staticmethod
    def of(sizes: Ints) -> "Members":
        bounds = bounds_of(sizes)
        owners = np.arange(len(sizes)).repeat(sizes)
        return Members(owners, np.arange(len(owners)) - bounds[owners], bounds)


def bounds_of(sizes: Ints) -> Ints:
    bounds = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=bounds[1:])
    return bounds


def to_python(column: Floats | Texts | Nested) -> list[Any]:
    """Return the entries as plain lists, dicts, floats and strings."""
    match column:
        case Objects(fields, size):
            lists = {name: to_python(field) for name, field in fields.items()}
            return [{name: values[i] for name, values in lists.items()} for i in range(size)]
        case Groups(values, bounds, labels):
            items, spans = to_python(values), pairwise(bounds.tolist())
            if labels is None:
                return [items[start:end] for start, end in spans]
            pairs = list(zip(labels.to_strings(), items, strict=True))
            return [dict(pairs[start:end]) for start, end in spans]
        case Texts():
            return column.to_strings()
    return list(column.tolist())
