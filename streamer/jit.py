"""Decorators that compile kernels with numba, and the cache that keeps them between runs.

numba's own cache goes stale when a kernel's callee in another file changes, and needs a writable
folder even to be read. This one is keyed by the source of a module and of all that it imports.
"""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import caching, cgutils
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parent.parent
_IMPORT = re.compile(r"^from (streamer[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile without reference counts, so slices are free. It may not create or return arrays."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """A `kernel` that is always merged into its callers: for small steps of a hot loop."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that creates arrays."""
    return _compile(function, _nrt=True)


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


def cache_folder() -> Path:
    if chosen := os.environ.get("STREAMER_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamer")  # noqa: PTH111


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


@cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@cache
def _imports(module: str) -> frozenset[str]:
    found = {module}
    for parent, names in _IMPORT.findall(_source(module)):
        for imported in (parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))):
            found |= _imports(imported)
    return frozenset(found)


@cache
def _fingerprint(module: str) -> str:
    sources = "".join(_source(name) for name in sorted(_imports(module)))
    return hashlib.sha256((numba.__version__ + sources).encode()).hexdigest()[:16]


@cache
def _announce_compiling() -> None:
    log.info("compiling kernels for this machine; later runs load them from %s", cache_folder())


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], path: str) -> None:
        self._module = function.__module__
        self._py_file = path

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> "_Locator":
        return cls(function, path)

    def get_cache_path(self) -> str:
        return str(cache_folder() / f"{self._module}-{_fingerprint(self._module)}")

    def get_source_stamp(self) -> str:
        return _fingerprint(self._module)

    def get_disambiguator(self) -> str:
        return "0"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # The folder's name covers the code, and closures hold only kernels.
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            if (loaded := super().load_overload(signature, context)) is not None:
                return loaded
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a read-only or full disk costs only the next start's time
            super().save_overload(signature, compiled)
