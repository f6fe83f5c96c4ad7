"""The decorators that compile kernels, and the cache that all ranks share.

Numba's own cache keeps a stale callee from another file, lets ranks race to compile the same
function, and writes into the install. This one is keyed on the sources, locked, and per user.

NUMBA_BOUNDSCHECK=1 is the debug mode: kernels check each index, and are cached apart.
"""

import fcntl
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, cast

import numba
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

_config: Any = numba.config  # Its settings are made at import, out of the sight of mypy.
CHECK_BOUNDS = bool(_config.BOUNDSCHECK)
_PACKAGE = Path(sys.modules["farm"].__path__[0])
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls: once for all processes, and without the GIL."""
    dispatcher = _SharedDispatcher(function, targetoptions=dict(_OPTIONS))
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. LLVM inlines it into each of them."""
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, CPUDispatcher(function, targetoptions=options))


@cache
def cache_folder() -> Path:
    """Where compiled kernels are kept: the first of three places that can be used."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "transputer-farm"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if folder.is_dir():
        return folder
    # Compute nodes often have no home folder. Cached code is run, so only our own is trusted.
    folder = Path(tempfile.gettempdir()) / f"transputer-farm-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user; set NUMBA_CACHE_DIR")
    return folder


@cache
def _source_digest(path: Path) -> str:
    """A digest of a module, of every module of ours that it imports, and of how it is compiled."""
    source = path.read_text(encoding="utf-8")
    imported = re.findall(r"^from farm\.([\w.]+) import", source, re.MULTILINE)
    digests = [_source_digest(_PACKAGE / f"{name.replace('.', '/')}.py") for name in imported]
    parts = [numba.__version__, str(CHECK_BOUNDS), source, *digests]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:16]


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any], source: str) -> None:
        self._py_file = source
        self._digest = _source_digest(Path(source))

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> _Locator:
        return cls(function, source)

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return self._digest

    # In the file name too, so that two installs of different versions do not evict each other.
    get_disambiguator = get_source_stamp


class _CacheFormat(caching.CompileResultCacheImpl):
    _locator_classes = [_Locator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _CacheFormat

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which doubles a command's start-up.
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # A read-only cache or a full disk only costs a compile next time.
            super().save_overload(signature, result)

    def holds(self, signature: Any, context: Any) -> bool:
        return self._index_key(signature, context.codegen()) in self._cache_file._load_index()


class _SharedDispatcher(CPUDispatcher):
    """Compiles under a file lock, so that one process does the work and the others load it."""

    _cache: _Cache
    _nested = False

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        if _SharedDispatcher._nested or self._cache.holds(signature, self.targetctx):
            return super().compile(signature)
        with _open_lock(self.py_func.__module__) as lock:
            with suppress(OSError):  # Some cluster file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._cache.holds(signature, self.targetctx):
                _announce()
            # Vector code cannot run as plain Python, so NUMBA_DISABLE_JIT is not for our kernels.
            disabled, _config.DISABLE_JIT = _config.DISABLE_JIT, False
            _SharedDispatcher._nested = True
            try:
                return super().compile(signature)
            finally:
                _SharedDispatcher._nested, _config.DISABLE_JIT = False, disabled


@cache
def _announce() -> IO[bytes]:
    """Explain the wait, unless another rank has. The lock that tells them is held until exit."""
    lock = _open_lock("announced")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if isinstance(error, BlockingIOError):
            return lock
    print("farm: compiling kernels (first use only; `farm warm` compiles all)", file=sys.stderr)
    return lock


def _open_lock(name: str) -> IO[bytes]:
    """A file to lock. In a read-only cache there is nothing to share, so it is a private one."""
    path = cache_folder() / f"{name}.lock"
    return path.open("ab") if os.access(path.parent, os.W_OK) else tempfile.TemporaryFile()
