"""The terminal on which a rank's messages appear. The rank itself sees only a pipe."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from farm.cluster.rank import current_launch

_LAUNCHER = re.compile(r"Name:\s(mpiexec|mpirun|orterun|prterun)")


def error_terminal() -> os.terminal_size | None:
    """The size of the terminal that shows standard error, directly or through a local mpiexec."""
    with suppress(OSError):
        if current_launch() is None:
            return os.get_terminal_size(2) if sys.stderr.isatty() else None
        pid = str(os.getppid())
        while not _LAUNCHER.match(status := Path(f"/proc/{pid}/status").read_text(errors="ignore")):
            pid = status.partition("\nPPid:")[2].split()[0]
        descriptor = os.open(f"/proc/{pid}/fd/2", os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return os.get_terminal_size(descriptor)
        finally:
            os.close(descriptor)
    return None
