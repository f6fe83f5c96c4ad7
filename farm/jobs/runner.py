"""The worker's side of `farm each`: runs one command, and collects its output and its status."""

import errno
import math
import os
import re
import select
import shutil
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from farm.cluster.rank import child_environment
from farm.jobs.commands import Command
from farm.jobs.process_group import ProcessGroup
from farm.jobs.spool import Capture, Captured, Spool, discard
from farm.pools.signals import told_to_stop

TIMED_OUT = -1  # the exit status that GNU parallel logs for it
_POLL_S = 0.1
_HURRIED_GRACE_S = 0.3  # A rank gives a cancelled task half a second to end.
_PLAIN_LINE = re.compile(r"[ \t]*[\w./+-]+([ \t]+[\w./+,:=@%-]+)*[ \t]*")
# Lines that every shell runs by itself, and in the same way.
_BUILT_IN_LINE = re.compile(
    r"""(:|true|false|echo|exit)( +(>>? *)?([\w./][\w./-]*|(['"])[\w./][\w ./:,=-]*\5))* *"""
)
# Words of the shell for which a program of the same name may exist, and acts differently.
_SHELL_WORDS = frozenset(
    "alias bg cd command fc fg getopts hash jobs kill pwd read time type ulimit umask wait".split()  # noqa: SIM905
)


class Finished(NamedTuple):
    """How the last try of a command ended."""

    exit_status: int
    signal: int
    start: float
    seconds: float
    host: str
    output: Captured
    errors: Captured
    output_size: int
    tries: int

    @property
    def succeeded(self) -> bool:
        return self.exit_status == self.signal == 0


class Runner:
    """The task that a pool gets. It returns None for a command that it skipped or cut short."""

    def __init__(self, spool: Spool, timeout: float | None, retries: int, halt: bool) -> None:
        self._spool, self._timeout, self._retries, self._halt = spool, timeout, retries, halt
        self._halted = self._stopping = False
        self._environment = {os.fsencode(k): os.fsencode(v) for k, v in child_environment().items()}
        self._shell = shutil.which("bash") or "/bin/sh"
        functions = re.findall(r"^BASH_FUNC_(.*?)(?:%%|\(\))$", "\n".join(os.environ), re.MULTILINE)
        self._shell_words = _SHELL_WORDS.union(functions)
        self._idle: list[ProcessGroup] = []
        self._busy: set[int] = set()  # the threads that are running a command
        self._host = os.uname().nodename
        _hide_descriptors()

    def __reduce__(self) -> tuple[Any, ...]:
        """Each rank makes its own, with its own environment."""
        return Runner, (self._spool, self._timeout, self._retries, self._halt)

    def __call__(self, command: Command) -> Finished | None:
        self._busy.add(thread := threading.get_ident())
        try:
            if self._halted or self._stopping:
                return None
            finished = self._try(command, 1)
            while finished and not finished.succeeded and finished.tries <= self._retries:
                discard(finished.output)
                discard(finished.errors)
                finished = self._try(command, finished.tries + 1)
            if self._halt and finished and not finished.succeeded:
                self._halted = True
            return finished
        finally:
            self._busy.remove(thread)

    def stop(self) -> None:
        """End the commands that run in this process, and start no more."""
        self._stopping = True

    def close(self) -> None:
        """Stop, and wait until the commands have gone."""
        self.stop()
        while self._busy:
            time.sleep(0.005)
        while self._idle:
            self._idle.pop().close()

    def _try(self, command: Command, tries: int) -> Finished | None:
        try:
            group = self._idle.pop()
        except IndexError:
            group = ProcessGroup(self._environment)
        start, began = time.time(), time.monotonic()
        (output, output_end), (errors, errors_end) = os.pipe(), os.pipe()
        captures = {output: Capture(self._spool), errors: Capture(self._spool)}
        try:
            try:
                child = self._start(command, group, output_end, errors_end)
            except OSError as error:
                child, code = None, 127 if error.errno == errno.ENOENT else 126
                captures[errors].add(os.fsencode(_cannot_start(command, error)))
            finally:
                os.close(output_end)
                os.close(errors_end)
            status = self._wait(child, group, captures, began) if child else code
        finally:
            os.close(output)
            os.close(errors)
        if status is None and (self._stopping or told_to_stop()):
            return None
        if status is None:
            ending = TIMED_OUT, int(signal.SIGTERM)
        else:
            ending = max(status, 0), max(-status, 0)
            self._idle.append(group)
        streams = captures[output].finish(), captures[errors].finish()
        times = start, time.monotonic() - began
        return Finished(*ending, *times, self._host, *streams, captures[output].size, tries)

    def _start(self, command: Command, group: ProcessGroup, *streams: int) -> int:
        if isinstance(line := command.words, str):
            # Bash takes longer to start than a small program takes to run.
            if _BUILT_IN_LINE.fullmatch(line):
                return group.start(["/bin/sh", "-c", line], *streams)
            if words := self._plain_words(line):
                with suppress(OSError):
                    return group.start(words, *streams)
            return group.start([self._shell, "-c", "--", line], *streams)
        try:
            return group.start(command.words, *streams)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            # A script with no #! line, which execvp and every shell would run in this way.
            return group.start([self._shell, "-c", '"$0" "$@"', *command.words], *streams)

    def _plain_words(self, line: str) -> Sequence[str] | None:
        """The words of a line in which the shell would find nothing to do but start a program."""
        if not _PLAIN_LINE.fullmatch(line) or b"BASH_ENV" in self._environment:
            return None
        words = line.split()
        return None if words[0] in self._shell_words else words

    def _wait(
        self, child: int, group: ProcessGroup, captures: dict[int, Capture], began: float
    ) -> int | None:
        """The exit status, negative for a signal, or None if the command had to be ended."""
        deadline = began + (self._timeout or math.inf)
        pipes, unfinished = select.poll(), set(captures)
        for pipe in captures:
            pipes.register(pipe, select.POLLIN)
        reaped, checked = 0, began
        try:
            while not self._stopping and (now := time.monotonic()) < deadline:
                if now > checked + _POLL_S:
                    if told_to_stop():
                        break
                    checked = now
                if unfinished:
                    for pipe, events in pipes.poll(1000 * min(_POLL_S, deadline - now)):
                        if events & select.POLLIN and (block := os.read(pipe, 1 << 16)):
                            captures[pipe].add(block)
                        else:
                            pipes.unregister(pipe)
                            unfinished.remove(pipe)
                    continue
                os.sched_yield()  # It has closed its output, and may need this core to exit.
                reaped, status = os.waitpid(child, os.WNOHANG)
                if reaped:
                    return os.waitstatus_to_exitcode(status)
                time.sleep(min((now - began) / 32, _POLL_S / 10))
            group.end(child)
        except BaseException:
            if not reaped:
                group.end(child, _HURRIED_GRACE_S)
            raise
        os.waitpid(child, 0)
        return None


def _cannot_start(command: Command, error: OSError) -> str:
    program = "the shell" if isinstance(command.words, str) else command.words[0]
    unsplit = isinstance(command.words, tuple) and " " in program
    hint = "; a template has no shell, so give each word on its own" * unsplit
    return f"farm: cannot run {ascii(program)[1:-1]}: {error.strerror}{hint}\n"


def _hide_descriptors() -> None:
    """Keep the launcher's sockets from the commands. Python's own files are hidden already."""
    for number in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):
            if number > 2:
                os.set_inheritable(number, False)
