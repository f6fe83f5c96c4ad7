"""`farm each`: a list of shell commands, or a template over a list, on threads or ranks."""

import json as json_text
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from farm.cli.common import FILE, force_flag, job_report_flag, save_workload_flag
from farm.cli.help import Page
from farm.cli.pool import job_pool
from farm.cli.streams import output_error
from farm.cluster.progress import note_progress
from farm.errors import InputError
from farm.files import Outputs
from farm.jobs.commands import Command, read_commands
from farm.jobs.each import Result, Settings, run_commands
from farm.jobs.joblog import JobLog, open_log
from farm.jobs.record import recorded
from farm.jobs.runner import TIMED_OUT, Finished
from farm.jobs.spool import deliver
from farm.model import units
from farm.pools import LocalPool
from farm.report.console import note, progress_bar

_FILES_PER_WORKER = 7
_LONGEST_SHOWN = 500  # characters of a failed command


@click.command(
    cls=Page,
    examples=[
        "farm each commands.txt",
        "farm each --from files.txt -- convert {} {.}.png",
        "mpiexec -n 64 farm each commands.txt --joblog log.tsv --resume",
    ],
    groups={
        "Failures and restarts": "--retries --timeout --halt --joblog --resume",
        "Rarely needed": "--save-workload --report --force --json",
    },
)
@click.argument(
    "words",
    metavar="FILE | -- WORDS",
    nargs=-1,
    required=True,
    help="A file of shell commands, one per line, or - for standard input."
    " With --from, the words of one command.",
)
@click.option(
    "--from", "items", metavar="LIST", help="Run WORDS for each line of LIST, with no shell."
)
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    show_default="one per core, or one per worker rank",
    help="Commands to run at once.",
)
@click.option("--keep-order", is_flag=True, help="Print output in the order of the list.")
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    default=0,
    help="Try a failed command up to N more times.",
)
@click.option("--timeout", metavar="TIME", help="End a command and its children after 30s, say.")
@click.option("--halt", is_flag=True, help="Start no new commands after the first failure.")
@click.option("--joblog", type=FILE, help="Log each command, in GNU parallel's format.")
@click.option(
    "--resume", is_flag=True, help="Run only what the job log shows as failed or not run."
)
@save_workload_flag
@job_report_flag
@force_flag
@click.option(
    "--json", is_flag=True, help="Print a JSON row per command; their output goes to stderr."
)
@click.pass_context
def command(
    context: click.Context,
    words: tuple[str, ...],
    items: str | None,
    workers: int | None,
    joblog: Path | None,
    resume: bool,
    save_workload: Path | None,
    report: Path | None,
    force: bool,
    json: bool,
    **_: Any,
) -> int:
    """Run many commands in parallel, on this machine or on MPI ranks.

    With --from LIST, WORDS run once per line of LIST. In them, {} is the line, {.} the line without
    its extension, {/} its file name, and {#} its number. Each command's output is printed whole
    when the command ends.
    """
    settings, source = check_flags(context.params), words[0] if items is None else items
    commands = read_commands(source, () if items is None else words)
    outputs = Outputs(["/dev/stdin" if source == "-" else source, *words], force=force)
    log_file = outputs.add(joblog, may_exist=resume)
    workload, page = outputs.add(save_workload), outputs.add(report)
    pool = job_pool(context, workers)
    if isinstance(pool, LocalPool):
        _check_open_files(min(pool.workers, len(commands)))
    with ExitStack() as stack:
        log = stack.enter_context(open_log(log_file, resume)) if log_file else None
        left = log.resume(commands, force) if log and resume else commands
        if log and not resume:
            log.start()
        printer = _Printer(log, json)
        stack.callback(printer.close)
        if not left:
            note(f"nothing to run: {'all commands are done' if commands else 'the list is empty'}")
            return 0
        stack.enter_context(
            recorded(pool, f"each {Path(source).name}", workload=workload, report=page)
        )
        # On a terminal the commands' own output shows the progress, and a bar would break it up.
        bar = progress_bar("Commands", len(left), False if sys.stdout.isatty() else None)
        printer.advance = stack.enter_context(bar)
        run_commands(left, settings, pool, printer.show)
    return printer.name_failures(len(left))


def check_flags(params: dict[str, Any]) -> Settings:
    """Refuse wrong flags without touching a file. `farm submit` calls this before it queues."""
    if params["items"] is None and len(params["words"]) > 1:
        raise InputError("give one file of commands, or a template: --from LIST -- WORDS {}")
    if params["resume"] and not params["joblog"]:
        raise InputError("--resume needs --joblog FILE, which says what is done")
    if str(params["joblog"]) == "-":
        raise InputError("--joblog needs a file; --json prints the same facts")
    try:
        timeout = None if params["timeout"] is None else units.seconds(params["timeout"])
    except ValueError as error:
        raise InputError(f"--timeout: {error}") from error
    if timeout == 0:
        raise InputError("--timeout must be above zero")
    flags = {name: params[name] for name in ("workers", "retries", "halt", "keep_order")}
    return Settings(timeout=timeout, **flags)


def _check_open_files(workers: int) -> None:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 < limit < (needed := _FILES_PER_WORKER * workers + 16):
        raise InputError(
            f"{workers} workers need {needed} open files; raise ulimit -n from {limit}"
        )


class _Printer:
    """Prints each command's output, and only then logs it: a logged command has lost nothing."""

    def __init__(self, log: JobLog | None, json: bool) -> None:
        self._log, self._json = log, json
        # Taken now, because a progress bar diverts them.
        self._stdout, self._errors = sys.stdout, sys.stderr.buffer
        self._output = self._errors if json else sys.stdout.buffer
        self._under_bar = sys.stderr.isatty() and not sys.stdout.isatty()
        self._failures: list[tuple[int, str]] = []
        self._count = 0
        self.advance: Callable[[int], None] = lambda steps: None
        if json:
            self._stdout.write("[")

    def show(self, command: Command, result: Result) -> bool:
        """Returns whether standard output still takes what it is given."""
        self.advance(1)
        if self._json:
            self._stdout.write(", " * bool(self._count) + json_text.dumps(_row(command, result)))
        self._count += 1
        if failure := _failure(result):
            message = f"line {command.line} {failure}: {command!s:.{_LONGEST_SHOWN}}"
            self._failures.append((command.line, message))
        if isinstance(result, BaseException):
            return True
        if self._under_bar and (result.errors or (self._json and result.output)):
            self._errors.write(b"\r\x1b[2K")
        for captured, stream in ((result.output, self._output), (result.errors, self._errors)):
            if captured:
                deliver(captured, stream)
        if result.output and output_error():
            return False
        if self._log:
            self._log.add(command, result)
            if result.succeeded:
                note_progress()
        return True

    def close(self) -> None:
        if self._json:
            self._stdout.write("]\n")

    def name_failures(self, total: int) -> int:
        """Returns the exit status."""
        for _, message in sorted(self._failures):
            note(message)
        if self._failures:
            unstarted = f", and {total - self._count:,} did not run" * (total > self._count)
            note(f"{len(self._failures):,} of {total:,} commands failed{unstarted}")
        return int(bool(self._failures) or (total > self._count and not output_error()))


def _failure(result: Result) -> str | None:
    if isinstance(result, BaseException):
        return f"failed ({result})"
    if result.succeeded:
        return None
    tries = f" on the last of {result.tries} tries" * (result.tries > 1)
    if result.exit_status == TIMED_OUT:
        return f"timed out{tries}"
    if result.signal:
        return f"was ended by signal {result.signal} ({signal.strsignal(result.signal)}){tries}"
    return f"failed with status {result.exit_status}{tries}"


def _row(command: Command, result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"line": command.line, "command": str(command)}
    if isinstance(result, Finished):
        row |= {"exit_status": result.exit_status, "signal": result.signal, "tries": result.tries}
        row |= {"host": result.host, "start": result.start, "wall_s": result.seconds}
    return row | ({"error": failure} if (failure := _failure(result)) else {})
