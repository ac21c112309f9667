"""Many keys' tables, read out of their rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamer.columns import Floats, Ints, Texts
from streamer.families.network.kernels import TABLES, Row
from streamer.state.labels import ENTRIES, Entries, LabelList
from streamer.state.nested import Groups, Members, Objects
from streamer.state.rows import Rows


class Table(NamedTuple):
    """One node's counts, with a line for each set of its parents' values."""

    values: Entries  # by key
    given: Objects  # by line
    labels: Texts  # by cell
    counts: Floats  # by cell
    lines: Ints  # the bounds of each key's
    cells: Members  # of each line

    def weights(self, prior: float, normalise: bool) -> Floats:
        weights, owners = self.counts + prior, self.cells.owners
        with np.errstate(invalid="ignore"):
            return weights / np.bincount(owners, weights)[owners] if normalise else weights


def read_tables(rows: Rows, parents: Mapping[str, list[str]]) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    sizes: dict[str, Ints] = {}
    first_cells = rows.starts + TABLES
    lists = first_cells + rows.field(Row.cells).astype(np.int64)
    for node, above in parents.items():
        values = Entries.read(rows.data, lists, 0)
        size = sizes[node] = values.bounds[1:] - values.bounds[:-1]
        line_counts = np.minimum(size, 1)
        for parent in above:
            line_counts *= sizes[parent]
        lines = Members.of(line_counts)

        given, rest = dict.fromkeys(above, values.labels), lines.ranks
        for parent in reversed(above):
            rest, codes = np.divmod(rest, sizes[parent][lines.owners])
            labels, _, bounds = tables[parent].values
            given[parent] = labels.take(bounds[lines.owners] + codes)

        widths = size[lines.owners]
        cells = Members.of(widths)
        line_starts = first_cells[lines.owners] + lines.ranks * widths
        tables[node] = Table(
            values,
            Objects(given, len(widths)),
            values.labels.take(values.bounds[lines.owners][cells.owners] + cells.ranks),
            rows.data[line_starts[cells.owners] + cells.ranks],
            lines.bounds,
            cells,
        )
        first_cells = first_cells + line_counts * size
        lists = lists + ENTRIES + rows.data[lists + LabelList.floats].astype(np.int64)
    return tables


def listed(tables: Mapping[str, Table], prior: float, normalise: bool = False) -> Objects:
    """Return each key's lines by node, as answers show them."""
    by_node, name = {}, "probs" if normalise else "alpha"
    for node, table in tables.items():
        weights = Groups(table.weights(prior, normalise), table.cells.bounds, table.labels)
        lines = Objects({"given": table.given, name: weights}, len(weights))
        by_node[node] = Groups(lines, table.lines)
    return Objects(by_node, len(by_node[node]))
