"""The comparisons of `where` and `true_when`."""

import operator
import re

import numpy as np

from streamer.codecs.faults import FINE, MISSING, NOT_NUMBER
from streamer.codecs.field import Field
from streamer.codecs.values.labels import compare_text
from streamer.columns import Bools, Bytes
from streamer.forecast.settings import Tests, Where

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_CODE = re.compile(r"0\d+|[-+]?\d{16,}")  # unlike codes, such as 007 and 7, can be one float


def meets(field: Field, condition: list[str] | Tests) -> tuple[Bools, Bytes]:
    """Return the records that meet every test, and the faults of those that cannot be put in order.

    A list means `==`, which holds for any of its literals; the others must hold for all of theirs.
    """
    met, undecided = field.failures == FINE, field.failures
    for relation, literals in _tests(condition).items():
        passed = np.full(len(met), relation != "==")
        for literal in literals:
            holds, faults = compare(field, relation, literal)
            if relation == "==":
                passed |= holds & (faults <= MISSING)
            else:
                passed &= holds & (faults == FINE)
                undecided = np.where(faults > MISSING, faults, undecided)
        met &= passed
    return met, undecided


def spelled(where: Where) -> str:
    """Return the conditions as `--where` takes them."""
    return " and ".join(
        f"{name}{relation.replace('==', '=')}{','.join(literals)}"
        for name, condition in where.items()
        for relation, literals in _tests(condition).items()
    )


def _tests(condition: list[str] | Tests) -> Tests:
    return {"==": condition} if isinstance(condition, list) else condition


def compare(field: Field, relation: str, literal: str) -> tuple[Bools, Bytes]:
    """Compare as numbers or booleans where the literal is one, and otherwise as text."""
    holds = _OPERATORS[relation]
    ordered = relation not in ("==", "!=")
    if _NUMBER.fullmatch(literal) and (ordered or not _CODE.fullmatch(literal)):
        values, faults = field.numbers
        if not ordered:  # a word is simply unequal to a number
            faults = np.where(faults == NOT_NUMBER, field.labels[1], faults)
        return holds(values, float(literal)), faults
    faults = field.labels[1]
    if literal.lower() in ("true", "false"):
        values, flag_faults = field.flags
        faults = np.where(flag_faults == MISSING, flag_faults, faults)
        return holds(values, literal.lower() == "true"), faults
    return holds(compare_text(field.cells.texts, literal), 0), faults
