"""Decorators for kernels that only other kernels call.

numba optimises a function, and makes machine code of it, once for itself and again inside each of
its callers, and theirs. These functions wait, unoptimised, for the outermost kernel to do it once.
Called from Python, they run as Python.
"""

from typing import Any, cast

import numba
from numba.core import codegen, compiler, registry, types

from streamer.jit import Function


def inner_kernel(function: Function) -> Function:
    return _defer(function)


def inline_kernel(function: Function) -> Function:
    """An `inner_kernel` that is always merged into its callers."""
    return _defer(function, forceinline=True)


def summing_kernel(function: Function) -> Function:
    """An `inner_kernel` whose sums may be taken in any order, so that they vectorise."""
    return _defer(function, fastmath={"reassoc", "contract"})


def _defer(function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        return function
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    options = {
        "nopython": True,
        "error_model": "numpy",
        "_nrt": False,
        "fastmath": False,
        "forceinline": False,
        **unwrapped,
        **options,
    }
    return cast(Function, _Dispatcher(function, targetoptions=options, pipeline_class=_Compiler))


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Library(target.codegen(), "inner"), *rest)
        self.state.flags.no_compile = True


class _Dispatcher(registry.CPUDispatcher):  # type: ignore[misc]
    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise each constant argument would get a copy of the function.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, compiled: Any) -> None:
        compiled = compiled._replace(entry_point=object())
        self.targetctx.insert_user_function(
            compiled.entry_point, compiled.fndesc, [compiled.library]
        )
        self.overloads[tuple(compiled.signature.args)] = compiled
