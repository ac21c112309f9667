"""Short vectors of floats that a kernel holds in registers, and works on as numpy would.

They take arithmetic, comparisons, `&`, `abs`, an index to read, and numpy's `sqrt`, `floor`,
`minimum`, `maximum`, `where`, `any`, `count_nonzero`, `min` and `sum`; a number stands for a vector
of it. Nothing is fused or reordered, so every processor gives the same bits. As with Python's `min`
and `max`, a NaN is kept only if it comes first. A `Lanes` field of a layout is such a vector.
"""

import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numpy.typing import NDArray


class Vector(types.Type):  # type: ignore[misc]
    """numba's type for so many floats, or flags."""

    def __init__(self, count: int, element: Any = types.float64) -> None:
        self.count, self.element = count, element
        super().__init__(f"Vector({element} x {count})")


@extending.register_model(Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, kind: Vector) -> None:
        element = models.lookup(kind.element).get_value_type()
        super().__init__(models, kind, ir.VectorType(element, kind.count))


class _Constant(np.ndarray[Any, np.dtype[np.float64]]):
    """An array that kernels take for a vector."""


def lanes(*numbers: float) -> NDArray[np.float64]:
    """Return a vector of these numbers, in a kernel or for a constant."""
    return np.array(numbers, np.float64).view(_Constant)


extending.typeof_impl.register(_Constant)(lambda value, _: Vector(len(value)))
imputils.lower_constant(Vector)(
    lambda context, _, kind, value: context.get_value_type(kind)(value.tolist())
)


def _pack(builder: Any, values: Any) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


def _shuffle(builder: Any, vector: Any, places: Any) -> Any:
    order = ir.VectorType(cgutils.int32_t, len(places))(list(places))
    return builder.shuffle_vector(vector, vector, order)


def _define(function: Any, takes: str, gives: str, emit: Callable[..., Any]) -> None:
    """`F` and `B` are vectors of floats and flags, `f` and `b` single ones, and `i` an index."""
    elements = {"f": types.float64, "b": types.boolean, "i": types.intp}

    def resolve(_: Any, given: Any, keywords: Any) -> Any:
        counts = {kind.count for kind in given if isinstance(kind, Vector)}
        if len(counts) != 1 or len(given) != len(takes):
            return None
        (count,) = counts
        result, *wanted = (elements[letter.lower()] for letter in gives + takes)
        wanted = [
            Vector(count, element) if isinstance(kind, Vector) else element
            for kind, element in zip(given, wanted, strict=True)
        ]
        return (Vector(count, result) if gives.isupper() else result)(*wanted)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = next(kind.count for kind in signature.args if isinstance(kind, Vector))
        operands = (
            _shuffle(builder, _pack(builder, [value]), [0] * count)
            if letter.isupper() and not isinstance(kind, Vector)
            else value
            for letter, kind, value in zip(takes, signature.args, values, strict=True)
        )
        return emit(builder, *operands)

    template = type("Lanewise", (templates.AbstractTemplate,), {"generic": resolve})
    templates.infer_global(function)(template)
    for kinds in product(*((Vector, elements[letter.lower()]) for letter in takes)):
        if Vector in kinds:
            extending.lower_builtin(function, *kinds)(lower)


def _instruction(name: str, builder: Any, vector: Any) -> Any:
    kind = ir.FunctionType(vector.type, [vector.type])
    full_name = f"llvm.{name}.v{vector.type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), [vector])


def _compare(sign: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(sign, left, right)


def _choose(sign: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(_compare(sign, builder, right, left), right, left)


def _reduce(combine: Callable[..., Any], builder: Any, vector: Any) -> Any:
    """Combine the two halves, until one lane is left. The count must be a power of two."""
    while (count := vector.type.count) > 1:
        assert count % 2 == 0
        halves = range(count // 2), range(count // 2, count)
        vector = combine(builder, *(_shuffle(builder, vector, half) for half in halves))
    return builder.extract_element(vector, cgutils.int32_t(0))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.bitcast(flags, ir.IntType(flags.type.count))


def _any(builder: Any, flags: Any) -> Any:
    return cgutils.is_true(builder, _bits(builder, flags))


def _count(builder: Any, flags: Any) -> Any:
    return builder.ctpop(builder.zext(_bits(builder, flags), cgutils.intp_t))


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (_name, f"i{_name}"):
        _define(getattr(operator, _operator), "FF", "F", getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("eq", "=="), ("ge", ">="), ("gt", ">")):
    _define(getattr(operator, _name), "FF", "B", partial(_compare, _sign))
_define(operator.and_, "BB", "B", ir.IRBuilder.and_)
_define(operator.getitem, "Fi", "f", ir.IRBuilder.extract_element)
_define(abs, "F", "F", partial(_instruction, "fabs"))
_define(np.sqrt, "F", "F", partial(_instruction, "sqrt"))
_define(np.floor, "F", "F", partial(_instruction, "floor"))
_define(np.minimum, "FF", "F", partial(_choose, "<"))
_define(np.maximum, "FF", "F", partial(_choose, ">"))
_define(np.where, "BFF", "F", ir.IRBuilder.select)
_define(np.any, "B", "b", _any)
_define(np.count_nonzero, "B", "i", _count)
_define(np.sum, "F", "f", partial(_reduce, ir.IRBuilder.fadd))
_define(np.min, "F", "f", partial(_reduce, partial(_choose, "<")))


@templates.infer_global(lanes)
class _Packing(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, given: Any, keywords: Any) -> Any:
        return Vector(len(given))(*[types.float64] * len(given))


extending.lower_builtin(lanes, types.VarArg(types.float64))(
    lambda context, builder, signature, values: _pack(builder, values)
)
