"""Decorators that compile kernels with numba. A kernel runs without the interpreter's lock."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from streamer.errors import ConfigError
from streamer.jit.dispatcher import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile without reference counts, so slices are free. It may not create or return arrays."""
    return _compile(function)


def inline_kernel(function: Function) -> Function:
    """A `kernel` that is always merged into its callers: for small steps of a hot loop."""
    return _compile(function, forceinline=True)


def slicing_kernel(function: Function) -> Function:
    """A `kernel` that returns a slice. It is pasted into its callers, so keep it to a line."""
    return _compile(function, inline="always")


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be taken in any order, so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, start loading array.flat[index] into the cache. It may be out of bounds."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.int64), generate


def _compile(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:  # kernels use machine instructions that Python lacks
        raise ConfigError("streamer's kernels must be compiled; unset NUMBA_DISABLE_JIT")
    # Each is stated, because numba hands a caller's unstated options down to its callees.
    defaults = {"error_model": "numpy", "_nrt": False, "fastmath": False, "forceinline": False}
    return cast(Function, Kernel(function, defaults | options))
