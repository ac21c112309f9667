"""The cache that keeps compiled kernels between runs.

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
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (streamer[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path:
    if chosen := os.environ.get("STREAMER_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamer")  # noqa: PTH111


@cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@cache
def _imports(module: str) -> list[str]:
    return [
        imported
        for parent, names in _IMPORT.findall(_source(module))
        for imported in (parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names)))
        if _source(imported)
    ]


@cache
def _fingerprint(module: str) -> str:
    modules = [module, f"{module}.__init__", "streamer.jit.__init__"]  # it may be a package
    for name in modules:  # the list grows as it is read
        modules += [imported for imported in _imports(name) if imported not in modules]
    sources = "".join(map(_source, sorted(modules)))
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


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        # The folder's name covers the code, and closures hold only kernels.
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports the whole compiler, which doubles the time to start.
        rtsys.initialize(context)
        try:
            if (loaded := self._load_overload(signature, context)) is not None:
                return loaded
        except Exception:  # unpickling a file that a power cut has torn can raise anything
            with suppress(OSError):
                self.flush()
        _announce_compiling()
        context.refresh()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # A read-only or full disk, or a torn index on one, costs only the next start's time.
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(signature, compiled)
