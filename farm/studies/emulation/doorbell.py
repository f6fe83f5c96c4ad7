"""Wakes a sleeping rank of the same host when a message has been sent to it.

MPI has no wait that leaves the core free, and 17 ranks that poll often enough would fill two cores.
"""

import os
import select
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Doorbell(NamedTuple):
    """A named pipe. Any rank may ring it, and only its owner may wait for it."""

    host: str
    path: Path
    descriptor: int

    def ring(self) -> None:
        with suppress(OSError):  # It is on another host, has been rung already, or has gone.
            pipe = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, b"!")
            finally:
                os.close(pipe)

    def wait(self, seconds: float) -> None:
        if select.select([self.descriptor], [], [], seconds)[0]:
            os.read(self.descriptor, 1 << 16)


@contextmanager
def new_doorbell() -> Iterator[Doorbell]:
    with tempfile.TemporaryDirectory(prefix="farm-") as folder:
        os.mkfifo(path := Path(folder) / "doorbell")
        with path.open("r+b", buffering=0) as pipe:
            yield Doorbell(os.uname().nodename, path, pipe.fileno())
