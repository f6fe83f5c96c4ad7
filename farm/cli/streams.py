"""Standard streams whose failure does not cost a command the files that it has yet to write."""

import io
import os
import sys
from typing import Any


class _Tolerant(io.FileIO):
    """Remembers its first error, and from then on drops what is written."""

    error: OSError | None = None

    def write(self, content: Any) -> int:
        if self.error is None:
            try:
                return super().write(content)
            except OSError as error:
                self.error = error
        return memoryview(content).nbytes


def tolerate_failures() -> None:
    """Replace `sys.stdout` and `sys.stderr`. The originals stay in `sys.__stdout__` and so on."""
    # A closed stream's number would go to the next file that is opened, and get its text.
    while (number := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)


def output_error() -> OSError | None:
    """Why standard output could not be written, if it could not."""
    sys.stdout.flush()
    raw = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return raw.error if isinstance(raw, _Tolerant) else None


def _reopened(number: int, old: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(_Tolerant(number, "w", closefd=False)),
        old and old.encoding,
        "backslashreplace",  # A name that the encoding lacks must not cost the user the result.
        line_buffering=not old or old.line_buffering or old.write_through,
    )
