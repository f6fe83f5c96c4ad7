"""Outputs that are whole or absent, and that replace nothing unasked."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from farm.errors import FarmError, InputError


def check_outputs(*paths: Path | None, force: bool) -> None:
    """Refuse, before any work is done, outputs that could not or must not be written."""
    seen = set()
    for path in filter(None, paths):
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a file name")
        if path.is_file() and not force:
            raise InputError(f"{path} exists; use --force to replace it")
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in seen:
            raise InputError(f"{path} is named for two outputs")
        seen.add(path.resolve())


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only when the block ends without an error."""
    try:
        if path.exists() and not path.is_file():  # A pipe or /dev/null must not be replaced.
            with path.open("wb") as stream:
                yield stream
        else:
            with _replacing(path.resolve()) as stream:
                yield stream
    except OSError as error:
        raise FarmError(f"cannot write {path}: {error.strerror or error}") from error


def write_file(path: Path, content: bytes | str) -> None:
    """Write a whole file atomically. Text is written as UTF-8."""
    with atomic_write(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    temporary = path.with_name(f".farm-{uuid4().hex}.tmp")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or temporary.open("x+b") as stream:
            yield stream
            stream.flush()
            if path.exists():
                os.fchmod(stream.fileno(), path.stat().st_mode)
            if nameless:
                try:
                    _link(stream, path)
                    return
                except FileExistsError:
                    _link(stream, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file with no name, which not even a killed rank leaves behind, if the system has them."""
    if not hasattr(os, "O_TMPFILE"):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):
            return None
        raise


def _link(stream: BinaryIO, path: Path) -> None:
    # Any src_dir_fd selects linkat(), the call that follows the link in /proc.
    os.link(f"/proc/self/fd/{stream.fileno()}", path, src_dir_fd=stream.fileno())
