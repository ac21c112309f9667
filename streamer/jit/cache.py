"""The cache that keeps compiled kernels between runs.

numba's own cache goes stale when a kernel's callee in another file changes, needs a writable folder
even to be read, runs whatever bytes it finds, and has an index that two processes can mix up. Here
each compiled kernel is one file, named after all that it depends on and sealed with a checksum.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (streamer[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NOT_IN_KERNELS = {"streamer.errors", __name__}  # editing these changes no machine code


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
        if _source(imported) and imported not in _NOT_IN_KERNELS
    ]


@cache
def _fingerprint(module: str) -> str:
    modules = [module, f"{module}.__init__", "streamer.jit.__init__"]  # it may be a package
    for name in modules:  # the list grows as it is read
        modules += [imported for imported in _imports(name) if imported not in modules]
    sources = "".join(map(_source, sorted(modules)))
    return hashlib.sha256((numba.__version__ + sources).encode()).hexdigest()[:16]


def _folder_of(module: str) -> Path:
    return cache_folder() / f"{module}-{_fingerprint(module)}"


def is_cached(kernel: Callable[..., Any]) -> bool:
    """Whether some form of it has been compiled, if perhaps for another processor."""
    return any(_folder_of(kernel.__module__).glob(f"{kernel.__qualname__}-*"))


@cache
def _announce_compiling() -> None:
    log.info("compiling kernels for this machine; later runs load them from %s", cache_folder())


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One function's compiled forms. An entry that is not whole is compiled and written again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._folder, self._name = _folder_of(function.__module__), function.__qualname__

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own method first imports the whole compiler, which doubles the time to start.
        rtsys.initialize(context)
        path = self._path(signature, context.codegen())
        with suppress(Exception):  # it may be missing, or name a class that has since moved
            entry = path.read_bytes()
            if entry == _sealed(path, body := entry[hashlib.sha256().digest_size :]):
                compiled = compiler.CompileResult._rebuild(context, *pickle.loads(body))
                if compiled.signature.args == tuple(signature):  # two types can have one name
                    return compiled
        _announce_compiling()
        context.refresh()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        path, draft = self._path(signature, compiled.codegen), self._folder / f"{uuid.uuid4()}.tmp"
        # Loading a callee's environment imports its module, and numba's for arrays imports scipy.
        *parts, environments = compiled._reduce()
        body = serialize.dumps((*parts, [it for it in environments if it.consts]))
        with suppress(OSError):  # a read-only or full disk costs only the next start's time
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_sealed(path, body))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """The folder's name covers the code, and closures hold only kernels."""
        target = codegen.magic_tuple(), sys.implementation.cache_tag, sys.abiflags
        key = repr((tuple(signature), target, bool(numba.config.BOUNDSCHECK)))
        return self._folder / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.kernel"


def _sealed(path: Path, body: bytes) -> bytes:
    """The checksum covers the name too, so that no entry can stand in for another."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + body).digest() + body
