"""A compiled function that is optimised only where Python calls it.

numba optimises a function, and makes machine code of it, once for itself and again inside each of
its callers, and theirs. Here callees wait, unoptimised, for the outermost kernel to do it once,
which compiles the mixture five times faster.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
from numba.core import codegen, compiler, registry, types

from streamer.jit.cache import KernelCache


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


class Kernel(registry.CPUDispatcher):  # type: ignore[misc]
    """A numba dispatcher that leaves optimising to the outermost kernel."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._options = options | {"no_cfunc_wrapper": True}
        inner = self._options | {"nopython": True, "no_cpython_wrapper": True}
        super().__init__(function, targetoptions=inner, pipeline_class=_Compiler)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.outermost(*arguments, **keywords)

    @cached_property
    def outermost(self) -> Any:
        dispatcher = numba.njit(nogil=True, **self._options)(self.py_func)
        dispatcher._cache = KernelCache(self.py_func)
        return dispatcher

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Otherwise each constant argument would get a copy of the function.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, compiled: Any) -> None:
        compiled = compiled._replace(entry_point=object())
        self.targetctx.insert_user_function(
            compiled.entry_point, compiled.fndesc, [compiled.library]
        )
        self.overloads[tuple(compiled.signature.args)] = compiled
