"""Noticing that a program, such as a notebook, has reloaded a module that workers may hold."""

import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType


class ReloadWatcher:
    def __init__(self) -> None:
        self._specs: dict[str, ModuleSpec] = {}  # A module gets a new one each time it is loaded.
        self._newest: ModuleSpec | None = None
        self._modified: dict[str, int] = {}  # the time of each of the user's own files

    def saw_a_reload(self) -> bool:
        """Whether any module has been reloaded since the last call."""
        reloaded = self._has_new_specs()
        # IPython's autoreload changes the functions of an edited module without loading it again.
        if "IPython.extensions.autoreload" in sys.modules:
            return self._has_edited_files() or reloaded
        return reloaded

    def _has_new_specs(self) -> bool:
        modules = sys.modules.copy()
        # Loading a module moves it to the end, so most calls need look no further.
        newest = _spec(next(reversed(modules.values())))
        if newest is not None and newest is self._newest:
            return False
        before, self._newest = self._specs, newest
        specs = {name: spec for name, module in modules.items() if (spec := _spec(module))}
        self._specs = before | specs
        return any(before.get(name, spec) is not spec for name, spec in specs.items())

    def _has_edited_files(self) -> bool:
        before = self._modified.copy()
        for spec in self._specs.values():
            file = spec.origin or ""
            if spec.has_location and not file.startswith((sys.prefix, sys.base_prefix)):
                with suppress(OSError):
                    self._modified[file] = os.stat(file).st_mtime_ns  # noqa: PTH116
        return not before.items() <= self._modified.items()


def _spec(module: object) -> ModuleSpec | None:
    """A lazy module has another type, and any question would load it."""
    return vars(module).get("__spec__") if type(module) is ModuleType else None
