"""Numbered PNGs, which appear all together or not at all."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from farm.errors import FarmError, InputError

NUMBER = re.compile(r"%(0[1-9])?d")
DEFAULT_NAME = "frame%05d.png"


def check_pattern(pattern: Path, force: bool) -> None:
    """Refuse, before any work is done, a pattern that cannot or must not be written."""
    if len(NUMBER.findall(pattern.name)) != 1 or pattern.suffix.lower() != ".png":
        raise InputError(f"cannot write {pattern}: number PNGs with a name like {DEFAULT_NAME}")
    if not _nearest_existing(pattern).is_dir():
        raise InputError(f"cannot write {pattern}: {_nearest_existing(pattern)} is not a folder")
    if not force and (old := _frames(pattern)):
        raise InputError(f"{min(old)} exists; use --force to replace the frames")


@contextmanager
def numbered_files(pattern: Path) -> Iterator[Callable[[bytes], object]]:
    """A function that writes the next file, counting from 1. The old ones go at the end."""
    try:
        with tempfile.TemporaryDirectory(".tmp", ".farm-", _nearest_existing(pattern)) as waiting:
            numbers = count(1)
            yield lambda content: Path(waiting, _name(pattern, next(numbers))).write_bytes(content)
            pattern.parent.mkdir(parents=True, exist_ok=True)
            for old in _frames(pattern):  # Those of a longer clip would play on after this one.
                old.unlink()
            for new in Path(waiting).iterdir():
                new.replace(pattern.with_name(new.name))
    except OSError as error:
        raise FarmError(f"cannot write {pattern}: {error.strerror or error}") from error


def _name(pattern: Path, number: int) -> str:
    return NUMBER.sub(lambda field: field[0] % number, pattern.name)


def _frames(pattern: Path) -> list[Path]:
    """The files that have a name that the pattern gives."""
    before, _, after = NUMBER.split(pattern.name)
    shape = re.compile(f"{re.escape(before)}([0-9]+){re.escape(after)}")
    paths = pattern.parent.iterdir() if pattern.parent.is_dir() else []
    found = ((path, shape.fullmatch(path.name)) for path in paths)
    return [path for path, match in found if match and path.name == _name(pattern, int(match[1]))]


def _nearest_existing(pattern: Path) -> Path:
    return next(folder for folder in pattern.absolute().parents if folder.exists())
