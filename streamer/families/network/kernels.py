"""A network's row, and one event's way through it.

Nodes are numbered so that parents come first. After `Row` the row holds each node's table of
counts, in C order with an axis for each parent and then its own, and last each node's list of
labels. A value's code is its rank in that list.

An event's own values count as seen, so one that is new has the prior's weight of 1.
"""

import math
from typing import NamedTuple

from streamer.columns import Floats, Ints, Texts
from streamer.detect.evidence import Evidence, improbable
from streamer.forecast.loop import REFUSED, compile_loop
from streamer.jit import inline_kernel, kernel
from streamer.state.labels import (
    ABSENT,
    ENTRIES,
    LabelList,
    entry_floats,
    find_label,
    insert_label,
    list_end,
)
from streamer.state.layout import Float, length_of
from streamer.state.rows import Header, open_gap


class Row(Header):
    """It goes on with the tables, and then the lists."""

    cells = Float()  # how many counts the tables hold


TABLES = length_of(Row)
MAX_CELLS = 1 << 18
_MOST_OUTCOMES = 1024  # that an exact p-value may have to visit at each node
_TIE = 1 + 1e-9  # equal probabilities may have been multiplied in another order


class Net(NamedTuple):
    """The structure, and scratch that describes the current event and row, by node."""

    parents: Ints  # node j's are parents[bounds[j]:bounds[j + 1]]
    bounds: Ints
    known: Ints  # how many values the row has
    sizes: Ints  # how many it has with the event's
    codes: Ints
    tables: Ints  # where each table starts; the last entry is where they end
    trial: Ints  # the codes of another outcome
    lines: Ints  # where the counts for its parents' values start
    reach: Floats  # the probability of its values so far, over the line's total weight


class Call(NamedTuple):
    """One batch, as this family's kernels see it: settings, inputs, outputs and scratch."""

    values: Texts  # node by node: event i's value of node j is at j * events + i
    net: Net
    max_labels: int
    surprising: Ints
    log_prob: Floats
    p_value: Floats


@inline_kernel
def _cells(net: Net, node: int, sizes: Ints) -> int:
    """Return the size of a node's table, or anything over MAX_CELLS."""
    cells: int = sizes[node]
    for k in range(net.bounds[node], net.bounds[node + 1]):
        cells = min(cells * sizes[net.parents[k]], MAX_CELLS + 1)
    return cells


@inline_kernel
def _line(net: Net, node: int, codes: Ints, sizes: Ints) -> int:
    """Return where a node's counts for these parents' values start; ABSENT if any is new."""
    line = 0
    for k in range(net.bounds[node], net.bounds[node + 1]):
        parent = net.parents[k]
        if codes[parent] >= sizes[parent]:
            return ABSENT
        line = line * sizes[parent] + codes[parent]
    start: int = net.tables[node] + line * sizes[node]
    return start


@inline_kernel
def _weight(net: Net, row: Floats, node: int, line: int, code: int) -> float:
    return 1.0 + (row[line + code] if line != ABSENT and code < net.known[node] else 0.0)


@inline_kernel
def _weight_up_to(net: Net, row: Floats, node: int, line: int, limit: float) -> float:
    total = 0.0
    for code in range(net.sizes[node]):
        weight = _weight(net, row, node, line, code)
        total += weight if weight <= limit else 0.0
    return total


@kernel
def _room(call: Call, i: int, row: Floats) -> int:
    net, values, nodes = call.net, call.values, len(call.net.known)
    is_new = len(row) < TABLES + nodes * ENTRIES
    at = TABLES + (0 if is_new else int(Row(row).cells))
    net.tables[0] = TABLES
    cells = added = 0
    for node in range(nodes):
        value = node * len(call.log_prob) + i
        code, known = ABSENT, 0
        if is_new:
            at += ENTRIES
        else:
            code, _ = find_label(row, at, 0, values, value)
            known, at = int(LabelList(row, at).count), list_end(row, at)
        if code == ABSENT:
            if known >= call.max_labels:
                return REFUSED
            code = known
            added += entry_floats(values.ends[value] - values.starts[value], 0)
        net.known[node], net.codes[node], net.sizes[node] = known, code, max(known, code + 1)
        net.tables[node + 1] = net.tables[node] + _cells(net, node, net.known)
        cells += _cells(net, node, net.sizes)
    if cells > MAX_CELLS:
        return REFUSED
    length: int = at + added + cells - (net.tables[nodes] - TABLES)
    return length


@kernel
def _fade(row: Floats, keep: float) -> None:
    for cell in range(TABLES, TABLES + int(Row(row).cells)):
        row[cell] *= keep


@kernel
def _mass_up_to(net: Net, row: Floats, limit: float) -> float:
    """Return the total probability of the outcomes that have at most `limit` each.

    A branch that is already that unlikely counts whole, so at most 1 / limit are open at a node.
    """
    mass, node, last = 0.0, 0, len(net.known) - 1
    probability, descend = 1.0, True
    while node >= 0:
        if descend:
            line = net.lines[node] = _line(net, node, net.trial, net.known)
            net.reach[node] = probability / _weight_up_to(net, row, node, line, math.inf)
            net.trial[node], descend = -1, False
        net.trial[node] += 1
        if net.trial[node] == net.sizes[node]:
            node -= 1
            continue
        probability = net.reach[node] * _weight(net, row, node, net.lines[node], net.trial[node])
        if probability <= limit:
            mass += probability
        elif node < last:
            node, descend = node + 1, True
    return mass


@kernel
def _predict(call: Call, i: int, row: Floats) -> Evidence:
    net, nodes = call.net, len(call.net.known)
    log_prob, joint, outcomes = 0.0, 1.0, 1.0
    lowest, lowest_tail = math.inf, 1.0
    for node in range(nodes):
        line = _line(net, node, net.codes, net.known)
        weight = _weight(net, row, node, line, net.codes[node])
        total = _weight_up_to(net, row, node, line, math.inf)
        probability = weight / total
        if probability < lowest:
            lowest, call.surprising[i] = probability, node
        if probability < lowest_tail:
            lowest_tail = min(lowest_tail, _weight_up_to(net, row, node, line, weight) / total)
        outcomes *= net.sizes[node]
        joint *= probability
        if joint < 1e-200:
            log_prob, joint = log_prob + math.log(joint), 1.0
    log_prob += math.log(joint)

    if outcomes <= _MOST_OUTCOMES or log_prob >= -math.log(_MOST_OUTCOMES):
        p_value = min(_mass_up_to(net, row, joint * _TIE), 1.0)
    else:  # Bonferroni's bound over the nodes
        p_value = min(nodes * lowest_tail, 1.0)
    call.log_prob[i], call.p_value[i] = log_prob, p_value
    return improbable(p_value, math.nan, math.nan)


@kernel
def _widen_tables(net: Net, row: Floats, end: int) -> None:
    """Move every count to its place under the new sizes. Counts only move right."""
    net.tables[len(net.known)] = end
    for node in range(len(net.known) - 1, -1, -1):
        old_start = net.tables[node]
        net.tables[node] = end = end - _cells(net, node, net.sizes)
        for cell in range(_cells(net, node, net.known) - 1, -1, -1):
            rest, code = divmod(cell, net.known[node])
            for k in range(net.bounds[node + 1] - 1, net.bounds[node] - 1, -1):
                parent = net.parents[k]
                rest, net.trial[parent] = divmod(rest, net.known[parent])
            count, row[old_start + cell] = row[old_start + cell], 0.0
            row[_line(net, node, net.trial, net.sizes) + code] = count


@kernel
def _add_values(call: Call, i: int, row: Floats) -> None:
    net, nodes = call.net, len(call.net.known)
    lists = used = TABLES + int(Row(row).cells)
    cells = 0
    for node in range(nodes):
        used = list_end(row, used)
        cells += _cells(net, node, net.sizes)
    at = TABLES + cells
    open_gap(row, lists, used, at - lists)
    used += at - lists
    Row(row).cells = cells
    _widen_tables(net, row, at)
    for node in range(nodes):
        if net.sizes[node] > net.known[node]:
            end = list_end(row, at)
            insert_label(row, at, 0, end, used, call.values, node * len(call.log_prob) + i)
            used += list_end(row, at) - end
        at = list_end(row, at)


@inline_kernel
def _learn(call: Call, i: int, row: Floats) -> None:
    net = call.net
    for node in range(len(net.known)):
        if net.sizes[node] > net.known[node]:
            _add_values(call, i, row)
            break
    for node in range(len(net.known)):
        row[_line(net, node, net.codes, net.sizes) + net.codes[node]] += 1


LOOP = compile_loop(_room, _fade, _predict, _learn)
