"""A log of finished commands in GNU parallel's format, so that either tool resumes the other."""

import codecs
import fcntl
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from farm import files
from farm.errors import InputError
from farm.jobs.commands import Command
from farm.jobs.runner import Finished

HEADER = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n"
_ROW = re.compile(r"(\d{1,18})\t(?:[^\t]*\t){5}(-?\d+)\t(\d+)\t(.*)")
# The two tools quote differently, and parallel keeps a list's byte-order mark and CR.
_SPELLING = re.compile("['\"\\\\\r\ufeff]")


class JobLog:
    """An open log. It holds a lock, so that two runs cannot both take up the same commands."""

    def __init__(self, path: Path, handle: int) -> None:
        self._path, self._handle, self._host = path, handle, os.uname().nodename

    def start(self) -> None:
        """Begin an empty log."""
        if self._path.is_file():
            os.ftruncate(self._handle, 0)
        self._append(HEADER)

    def resume(self, commands: Sequence[Command], force: bool) -> Sequence[Command]:
        """The commands that failed or never ran, and with `force` those that have changed."""
        content = self._path.read_bytes() if self._path.is_file() else b""
        *lines, last = os.fsdecode(content.replace(codecs.BOM_UTF8, b"")).split("\n")
        if not lines and HEADER.startswith(last.strip()):
            self.start()
            return commands
        if not lines or lines[0].split() != HEADER.split():
            raise InputError(f"{self._path} is not a job log: it does not start with Seq, Host...")
        # A last line with no end is whole if an editor saved it, and cut short after a crash.
        row = _ROW.fullmatch(last)
        whole = row and any(each.line == int(row[1]) and _same(row[4], each) for each in commands)
        succeeded = self._succeeded([*lines, last] if whole else lines)
        left = [each for each in commands if not _same(succeeded.get(each.line), each)]
        for command in () if force else left:
            if _words(logged := succeeded.get(command.line, "")):
                raise InputError(
                    f"{self._path} is the log of other commands: line {command.line} was"
                    f" {logged.strip()[:200]!r} and is now {str(command)[:200]!r}; name a new log,"
                    " or add --force to run the lines that differ"
                )
        if whole:
            self._append("\n")
        else:
            os.ftruncate(self._handle, content.rfind(b"\n") + 1)
        return left

    def add(self, command: Command, finished: Finished) -> None:
        host = ":" if finished.host == self._host else finished.host
        times = f"{finished.start:.3f}\t{finished.seconds:10.3f}"
        ending = f"{finished.exit_status}\t{finished.signal}"
        text = str(command).replace("\n", "\0")
        self._append(
            f"{command.line}\t{host}\t{times}\t0\t{finished.output_size}\t{ending}\t{text}\n"
        )

    def _append(self, text: str) -> None:
        content = os.fsencode(text)
        with files.write_errors(self._path):
            while content:
                content = content[os.write(self._handle, content) :]

    def _succeeded(self, lines: list[str]) -> dict[int, str]:
        """By line number, each command whose last row says that it succeeded."""
        succeeded: dict[int, str] = {}
        for number, line in enumerate(lines, 1):
            if row := _ROW.fullmatch(line):
                succeeded.pop(int(row[1]), None)
                if row[2] == row[3] == "0":
                    succeeded[int(row[1])] = row[4]
            elif line.split() not in ([], HEADER.split()):
                raise InputError(
                    f"{self._path}, line {number}: expected 9 columns with tabs between, and whole"
                    " numbers under Seq, Exitval and Signal"
                )
        return succeeded


def _same(logged: str | None, command: Command) -> bool:
    return logged is not None and _words(logged) == _words(str(command))


def _words(command: str) -> list[str]:
    return _SPELLING.sub("", command).replace("\0", " ").split()  # A log has NUL for a newline.


@contextmanager
def open_log(output: files.Output, resume: bool) -> Iterator[JobLog]:
    """Open a log. It may exist if it is to be resumed, or with --force."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    if not (resume or output.force or (output.path.exists() and not output.path.is_file())):
        flags |= os.O_EXCL
    with files.write_errors(output):
        try:
            handle = os.open(output, flags, 0o666 & output.access.mode)
        except FileExistsError:
            raise files.appeared(output) from None
    try:
        if output.path.is_file():
            _lock(handle, output.path)
            output.access.apply(handle, os.fstat(handle).st_mode & 0o7777)
        yield JobLog(output.path, handle)
    finally:
        os.close(handle)


def _lock(handle: int, path: Path) -> None:
    with suppress(OSError):  # Some cluster file systems have no locks.
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{path} is the log of a job that is still running") from None
