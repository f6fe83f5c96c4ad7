"""A command's output on its way to the master: in memory if it is small, or else in a file."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from farm import files
from farm.errors import FarmError

MOST_IN_MEMORY = 1 << 18

Captured = bytes | Path


class Spool(NamedTuple):
    """Two folders that the master removes at the end."""

    local: Path  # on the master's host
    shared: Path  # in the working folder, made only when a worker on another host needs it

    def new_file(self) -> tuple[BinaryIO, Path]:
        folder = self.local if self.local.is_dir() else self.shared
        with files.write_errors(f"a command's output to {folder}"):
            folder.mkdir(0o700, exist_ok=True)
            handle, name = tempfile.mkstemp(dir=folder)
        return os.fdopen(handle, "wb"), Path(name)

    def on_disk(self, captured: Captured) -> Captured:
        if isinstance(captured, Path) or not captured:
            return captured
        stream, path = self.new_file()
        with files.write_errors(path), stream:
            stream.write(captured)
        return path


@contextmanager
def open_spool() -> Iterator[Spool]:
    files.clear_abandoned(temporary := Path(tempfile.gettempdir()))
    with files.staging_folder(temporary) as local:
        spool = Spool(local, Path(local.name).absolute())
        try:
            yield spool
        finally:
            shutil.rmtree(spool.shared, ignore_errors=True)


class Capture:
    """Collects one stream of one command."""

    def __init__(self, spool: Spool) -> None:
        self.size = 0
        self._spool, self._held = spool, bytearray()
        self._file: tuple[BinaryIO, Path] | None = None

    def add(self, block: bytes) -> None:
        self.size += len(block)
        self._held += block
        if len(self._held) > MOST_IN_MEMORY:
            self._write()

    def finish(self) -> Captured:
        if self._file is None:
            return bytes(self._held)
        self._write()
        self._file[0].close()
        return self._file[1]

    def _write(self) -> None:
        stream, path = self._file = self._file or self._spool.new_file()
        with files.write_errors(f"a command's output to {path.parent}"):
            stream.write(self._held)
            stream.flush()
        self._held.clear()


def deliver(captured: Captured, stream: BinaryIO) -> None:
    """Write captured output to one of the master's streams."""
    if isinstance(captured, Path):
        try:
            with captured.open("rb") as source:
                shutil.copyfileobj(source, stream, 1 << 20)
        except FileNotFoundError as error:
            raise FarmError(
                f"a command's output in {captured.parent} cannot be read from this host; run in a"
                " folder that all hosts share, or redirect large output to files"
            ) from error
        discard(captured)
    else:
        stream.write(captured)
    stream.flush()


def discard(captured: Captured) -> None:
    if isinstance(captured, Path):
        captured.unlink(missing_ok=True)
