"""Exact answers from a net: fix the evidence, sum out the other nodes, and normalise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import opt_einsum

from streamer.columns import Floats
from streamer.errors import StreamerError

_LARGEST_TABLE = 1 << 24
_MOST_OPERATIONS = 2e9


class Factor(NamedTuple):
    """A table with an axis for each of some nodes."""

    nodes: Sequence[str]  # one for each axis; the last is the node whose table this is
    table: Floats


def marginal(factors: Mapping[str, Factor], target: str, evidence: Mapping[str, int]) -> Floats:
    """Return P(target | evidence). `factors` has parents before their children."""
    relevant = {target, *evidence}  # with their ancestors; any other node sums to 1
    for node in reversed(list(factors)):
        if node in relevant:
            relevant.update(factors[node].nodes)
    constants = {node: 0 for node, factor in factors.items() if factor.table.shape[-1] == 1}
    fixed = constants | dict(evidence)
    if target in fixed:
        return np.equal(np.arange(factors[target].table.shape[-1]), fixed[target]).astype(float)

    symbols = {node: opt_einsum.get_symbol(index) for index, node in enumerate(factors)}
    terms, tables = [], []
    for node, (nodes, table) in factors.items():
        term = "".join(symbols[each] for each in nodes if each not in fixed)
        if node in relevant and term:
            terms.append(term)
            tables.append(table[tuple(fixed.get(each, slice(None)) for each in nodes)])

    equation = f"{','.join(terms)}->{symbols[target]}"
    _, plan = opt_einsum.contract_path(equation, *tables, optimize="greedy")
    if plan.largest_intermediate > _LARGEST_TABLE or plan.opt_cost > _MOST_OPERATIONS:
        raise StreamerError(
            f"this question is intractable: an exact answer needs a table of "
            f"{plan.largest_intermediate:.2g} cells and {plan.opt_cost:.2g} operations; "
            f"give the values of more nodes, or use fewer parents"
        )
    for operands, _, step, _, _ in plan.contraction_list:
        product = opt_einsum.contract(step, *(tables.pop(index) for index in operands))
        tables.append(product / product.sum())  # or much evidence would underflow
    answer: Floats = tables[0]
    return answer
