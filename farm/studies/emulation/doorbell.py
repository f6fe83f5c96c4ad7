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

MESSAGE, TASK_DONE = b"m", b"t"  # why a bell was rung


class Doorbell(NamedTuple):
    """A named pipe. Any rank may ring it, and only its owner may wait for it."""

    host: str
    path: Path
    descriptor: int

    def ring(self, sign: bytes = MESSAGE) -> None:
        with suppress(OSError):  # It is on another host, is full, or has gone.
            pipe = os.open(self.path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(pipe, sign)
            finally:
                os.close(pipe)

    def wait(self, seconds: float) -> int:
        """Sleep until it rings, and return the number of messages that it has announced."""
        if select.select([self.descriptor], [], [], seconds)[0]:
            return os.read(self.descriptor, 1 << 12).count(MESSAGE)
        return 0


@contextmanager
def new_doorbell() -> Iterator[Doorbell]:
    with tempfile.TemporaryDirectory(prefix="farm-") as folder:
        os.mkfifo(path := Path(folder) / "doorbell")
        with path.open("r+b", buffering=0) as pipe:
            yield Doorbell(os.uname().nodename, path, pipe.fileno())
