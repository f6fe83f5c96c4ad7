"""A process group in which one worker runs its commands, and which never outlives that worker."""

import os
import signal
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

GRACE_S = 1  # between SIGTERM and SIGKILL

# The group's leader. Its input ends only if the worker was killed before it could clean up.
_GUARDIAN = f"trap '' HUP INT TERM; read _; kill -TERM 0; sleep {GRACE_S}; kill -KILL 0"
_NO_INPUT = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


class ProcessGroup:
    def __init__(self, environment: Mapping[bytes, bytes]) -> None:
        self._environment = environment
        reader, writer = os.pipe()
        silent = [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
        self._leader = os.posix_spawn(
            "/bin/sh",
            ["sh", "-c", _GUARDIAN],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0), *silent],
            setpgroup=0,
        )
        os.close(reader)
        self.close = weakref.finalize(self, _dismiss, self._leader, writer)

    def start(self, words: Sequence[str], output: int, errors: int) -> int:
        """Start a program that writes to these two descriptors, and return its process id."""
        streams = [_NO_INPUT, (os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, errors, 2)]
        return os.posix_spawnp(
            words[0],
            list(words),
            self._environment,
            file_actions=streams,
            setpgroup=self._leader,
            setsigdef=_IGNORED_BY_PYTHON,
            setsigmask=(),
        )

    def end(self, child: int, grace_s: float = GRACE_S) -> None:
        """End the group, and all that descends from it or from `child`. It is then closed."""
        family = self._family({child})
        _signal(family | {-self._leader}, signal.SIGTERM)
        _signal(family, signal.SIGCONT)  # One that asked for the terminal has been stopped.
        deadline = time.monotonic() + grace_s
        while (family := self._family(family)) and time.monotonic() < deadline:
            time.sleep(0.02)
        _signal(family | {child, -self._leader}, signal.SIGKILL)
        self.close()

    def _family(self, known: set[int]) -> set[int]:
        """The living ones. Programs such as timeout and mpiexec make groups of their own."""
        processes = {}
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                state, parent, group = (path / "stat").read_bytes().rpartition(b")")[2].split()[:3]
                if state != b"Z" and int(path.name) != self._leader:
                    processes[int(path.name)] = int(parent), int(group)
        family = {pid for pid, (_, group) in processes.items() if group == self._leader}
        family |= known & processes.keys()
        while born := {pid for pid, (parent, _) in processes.items() if parent in family} - family:
            family |= born
        return family


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _dismiss(leader: int, writer: int) -> None:
    with suppress(OSError):
        os.kill(leader, signal.SIGKILL)
        os.waitpid(leader, 0)
    os.close(writer)
