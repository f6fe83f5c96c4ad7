"""The one rule for outputs, which every command follows.

- An output is whole or absent.
- It replaces a file only with --force, even a file that appeared while the command ran.
- It never replaces an input or another output, under any name.
- Nobody can read it who could not read the inputs.

A command declares its files to `Outputs` before it starts work, and passes each `Output` that it
gets back to `write_file` or `atomic_write`. Those also take a plain path, which they replace, as
the `save` method of any library does.
"""

import errno
import fcntl
import filecmp
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, overload
from uuid import uuid4

from farm.errors import FarmError, InputError

AnyPath = str | os.PathLike[str]

_DAY_S = 86_400


class Access(NamedTuple):
    """Who may use the inputs, and so the outputs."""

    mode: int = 0o7777  # the permission bits that an output may have
    group: int | None = None  # the group that an output needs, if only that group can read

    def limited_by(self, source: os.stat_result) -> Access:
        if not stat.S_ISREG(source.st_mode):
            return self
        group_reads, others_read = source.st_mode & stat.S_IRGRP, source.st_mode & stat.S_IROTH
        if group_reads and others_read:
            return self
        if group_reads and self.group in (None, source.st_gid):
            return Access(self.mode & ~stat.S_IRWXO, source.st_gid)
        return Access(self.mode & ~(stat.S_IRWXG | stat.S_IRWXO))

    def apply(self, file: int | Path, mode: int) -> None:
        """Give `file` as much of `mode` as is allowed."""
        mode &= self.mode
        if self.group is not None:
            try:
                os.chown(file, -1, self.group)
            except OSError:
                mode &= ~stat.S_IRWXG
        if mode != os.stat(file).st_mode & 0o7777:  # noqa: PTH116
            with suppress(PermissionError):  # FAT and some network shares have no modes.
                os.chmod(file, mode)  # noqa: PTH101


@dataclass(frozen=True)
class Output:
    """A path with the terms on which it is written. `Path(output)` drops the terms."""

    path: Path
    force: bool = True
    access: Access = field(default_factory=Access)

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


class Outputs:
    """The outputs of one command. `inputs` are all the files that it reads.

    Inputs that are None, or that name no file (a preset, `-`), are ignored.
    """

    def __init__(self, inputs: Iterable[AnyPath | None] = (), *, force: bool) -> None:
        self.force, self.access = force, Access()
        self._inputs: dict[tuple[int, int], AnyPath] = {}
        self.declared: set[str] = set()
        for name in filter(None, inputs):
            if (found := status(name)) and stat.S_ISREG(found.st_mode):
                self._inputs[found.st_dev, found.st_ino] = name
                self.access = self.access.limited_by(found)

    @overload
    def add(self, path: Path, may_exist: bool = False) -> Output: ...
    @overload
    def add(self, path: None, may_exist: bool = False) -> None: ...
    def add(self, path: Path | None, may_exist: bool = False) -> Output | None:
        """Declare an output, and refuse it now if it could not or must not be written.

        One that `may_exist` is not refused for existing, because the command resumes it.
        """
        if path is None:
            return None
        found = status(path)
        if found and stat.S_ISDIR(found.st_mode):
            raise InputError(f"{path} is a folder; give a file name")
        if not found or stat.S_ISREG(found.st_mode):
            self.protect(path)
            if found and not (self.force or may_exist):
                raise InputError(f"{path} exists; use --force to replace it")
            check_folder(path, Path(os.path.realpath(path)).parent)
            clear_abandoned(path.parent)
            self.declared.add(os.path.realpath(path))
        return Output(path, self.force, self.access)

    def protect(self, path: Path) -> None:
        """Refuse to write or remove `path` if it is an input or a declared output."""
        if (found := status(path)) and (name := self._inputs.get((found.st_dev, found.st_ino))):
            which = "an input" if Path(name) == path else f"the input {name}"
            raise InputError(f"{path} is {which}; give the output another name")
        if os.path.realpath(path) in self.declared:
            raise InputError(f"{path} is named for two outputs")


def status(path: AnyPath) -> os.stat_result | None:
    """`os.stat`, or None if the path leads to no file."""
    try:
        return os.stat(path)  # noqa: PTH116  Path would take "" for the current folder.
    except OSError:
        return None


def check_folder(path: Path, folder: Path) -> None:
    """Refuse the output `path` if no file can be made in `folder`."""
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: the folder is read-only")


@contextmanager
def atomic_write(target: AnyPath) -> Iterator[BinaryIO]:
    """Open a file that takes its name only when the block ends without an error."""
    output = target if isinstance(target, Output) else Output(Path(target))
    with write_errors(output):
        found = status(output)
        if found and not stat.S_ISREG(found.st_mode):  # A pipe or /dev/null must not be replaced.
            with output.path.open("wb") as stream:
                yield stream
        else:
            with _staged(output) as stream:
                yield stream


def write_file(target: AnyPath, content: bytes | str) -> None:
    """Write a whole file atomically. Text is written as UTF-8."""
    with atomic_write(target) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def rewrite(path: Path, content: bytes, before: os.stat_result) -> None:
    """Replace a file with a smaller one under all its names. `before` is its state when read."""
    with write_errors(path):
        now = path.stat()
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            if path.read_bytes() != content:
                raise InputError(f"{path} changed while the command ran, and was left as it is")
        elif now.st_nlink == 1:
            write_file(path, content)
        else:  # A new file would not have the other hard links. This needs no new space.
            with path.open("r+b") as stream:
                stream.write(content)
                stream.truncate()


@contextmanager
def write_errors(target: AnyPath) -> Iterator[None]:
    """Turn the system's errors into ours, with the name of the output."""
    try:
        yield
    except OSError as error:
        raise FarmError(f"cannot write {target}: {error.strerror or error}") from error


def appeared(path: AnyPath) -> InputError:
    return InputError(f"{path} appeared while the command ran; use --force to replace it")


@contextmanager
def _staged(output: Output) -> Iterator[BinaryIO]:
    path = Path(os.path.realpath(output))
    temporary = _temporary_name(path.parent)
    mode = 0o666 & output.access.mode
    nameless = _open_nameless(path.parent, mode)
    try:
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        with nameless or os.fdopen(os.open(temporary, flags, mode), "w+b") as stream:
            _lock(file := stream.fileno())
            yield stream
            stream.flush()
            if old := status(path):
                with suppress(OSError):  # Only root can give a file away.
                    os.fchown(file, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
            output.access.apply(file, stat.S_IMODE((old or os.fstat(file)).st_mode))
            source = Path(f"/proc/self/fd/{file}") if nameless else temporary
            if link_if_free(source, path, file):
                return
            if output.force:
                if nameless:
                    os.link(source, temporary, src_dir_fd=file)
                temporary.replace(path)
            # A pool may run a slow task twice, and then both copies write the same bytes.
            elif not filecmp.cmp(source, path, shallow=False):
                raise appeared(output)
    finally:
        temporary.unlink(missing_ok=True)


def _open_nameless(folder: Path, mode: int) -> BinaryIO | None:
    """A file with no name, which not even a killed rank leaves behind, if the system has them."""
    if not hasattr(os, "O_TMPFILE"):
        return None
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    except OSError as error:
        if error.errno in (errno.EOPNOTSUPP, errno.EISDIR, errno.EINVAL):
            return None
        raise


def link_if_free(source: Path, path: Path, file: int | None = None) -> bool:
    """Give `source` the name `path`, unless a file has that name. A rename would replace it."""
    try:
        # Any src_dir_fd selects linkat(), the call that follows a link in /proc.
        os.link(source, path, src_dir_fd=file)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        if path.exists():  # This file system has no hard links.
            return False
        source.rename(path)
    return True


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """A hidden, private folder for files that are not ready. It is removed at the end."""
    (folder := _temporary_name(parent)).mkdir(0o700)
    handle = os.open(folder, os.O_RDONLY)
    try:
        _lock(handle)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(handle)


def clear_abandoned(folder: Path) -> None:
    """Remove the temporary files and folders that killed jobs left. A live job holds a lock."""
    with suppress(OSError):
        for path in folder.glob(".farm-*.tmp"):
            with suppress(OSError):
                _remove_if_abandoned(path)


def _remove_if_abandoned(path: Path) -> None:
    mode = os.O_RDONLY if path.is_dir() else os.O_RDWR  # NFS locks only what is open to write.
    handle = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK | mode)
    try:
        found = os.fstat(handle)
        # A cluster's file system may hide the locks of other hosts, so their files get a day.
        # Ours get the moment between making a file and locking it.
        is_local = path.name.rpartition("-")[0] == f".farm-{os.uname().nodename}"
        if found.st_uid == os.geteuid() and time.time() - found.st_mtime > (
            0.05 if is_local else _DAY_S
        ):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            (shutil.rmtree if stat.S_ISDIR(found.st_mode) else os.unlink)(path)
    finally:
        os.close(handle)


def _temporary_name(folder: Path) -> Path:
    return folder / f".farm-{os.uname().nodename}-{uuid4().hex}.tmp"


def _lock(handle: int) -> None:
    with suppress(OSError):  # Where there are no locks, `clear_abandoned` removes nothing.
        fcntl.flock(handle, fcntl.LOCK_EX)
