"""The image files that a command's arguments name."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from farm.errors import InputError
from farm.media.formats import IMAGE_NAME

STANDARD_STREAM = "-"


class Input(NamedTuple):
    name: str
    inner: str | None = None  # its folder within the folder that was named; None if it was named
    problem: str | None = None  # why it cannot be read


class Excluded:
    """Globs, each matched against the end of a path. `*` stays within a name and `**` does not."""

    def __init__(self, globs: Sequence[str] = ()) -> None:
        if not all(PurePath(each).parts for each in globs):
            raise InputError("--exclude needs a name or a glob, such as vendor or '*.9.png'")
        # The escaped form matches a file whose name only looks like a glob, such as a[1].png.
        self._globs = {*globs, *(glob.escape(each) for each in globs if "**" not in each)}

    def __contains__(self, name: str | Path) -> bool:
        return any(_matches(name, each) for each in self._globs)

    def covers(self, name: str) -> bool:
        """Whether an argument is excluded, by its own name or by a folder on the way to it."""
        if not (name and self._globs):
            return False
        path = Path(os.path.relpath(name))
        return any(each in self for each in (path, *path.parents) if each.name not in ("", ".."))


def _matches(name: str | Path, pattern: str) -> bool:
    if "**" in pattern:  # In ~/build/site, `build/**` must not reach up and exclude every file.
        return Path(os.path.relpath(name)).full_match(PurePath("**", os.path.relpath(pattern)))
    return Path(os.path.abspath(name)).match(pattern)  # noqa: PTH100  Links stay as named.


def is_folder(name: str) -> bool:
    return name not in ("", STANDARD_STREAM) and Path(name).is_dir()


def named_input(name: str, alone: bool) -> Input:
    """A file that was named. It may be a pipe only if it is `alone`, read by the main thread."""
    if name != STANDARD_STREAM:
        try:
            os.stat(name)  # noqa: PTH116  Path would take "" for this folder.
        except OSError as error:
            return Input(name, problem=f"cannot read {name}: {error.strerror}")
    return Input(name, problem=None if alone else _not_a_file(name))


def images_in(folder: str, excluded: Excluded, results: str | None = None) -> Iterator[Input]:
    """The images at any depth, but for hidden ones and those in the folder of `results`."""
    unreadable: list[OSError] = []
    passed_over = results and os.path.realpath(results)
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        here = Path(parent)
        folders[:] = [
            name
            for name in sorted(folders)
            if name[0] != "." and here / name not in excluded
            if os.path.realpath(here / name) != passed_over
        ]
        inner = str(here.relative_to(folder))
        for path in (str(here / name) for name in sorted(files) if IMAGE_NAME.fullmatch(name)):
            if path not in excluded:
                yield Input(path, inner, _not_a_file(path))
    for error in unreadable:
        yield Input(error.filename, ".", f"cannot read {error.filename}: {error.strerror}")


def _not_a_file(name: str) -> str | None:
    """A pipe would block the worker that opens it, out of reach of Ctrl-C."""
    if Path(name).is_file():
        return None
    kind = "a pipe or a device, not a file" if Path(name).exists() else "a broken link"
    return f"cannot read {name}: it is {kind}"
