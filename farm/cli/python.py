"""`farm python`: run a script on rank 0 alone, with the other ranks as its workers."""

import runpy
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

import click

from farm.cli.common import FILE, force_flag, job_report_flag, save_workload_flag
from farm.cli.help import Page
from farm.errors import InputError
from farm.files import Outputs
lazy from farm.jobs.functions import current_pool
lazy from farm.jobs.record import recorded


@click.command(
    cls=Page,
    examples=[
        "mpiexec -n 65 farm python fit.py --samples 10000",
        "farm python --report fit.html fit.py",
    ],
    groups={"Recording, given before SCRIPT": "--save-workload --report --force"},
    context_settings={"allow_interspersed_args": False},  # Later flags are the script's.
)
@click.argument("script", type=FILE, help="A script that calls farm.map or farm.imap.")
@click.argument("arguments", metavar="[ARGUMENTS]...", nargs=-1, help="The script's arguments.")
@save_workload_flag
@job_report_flag
@force_flag
@click.pass_context
def command(
    context: click.Context,
    script: Path,
    arguments: tuple[str, ...],
    save_workload: Path | None,
    report: Path | None,
    force: bool,
) -> None:
    """Run a Python script whose farm.map calls use the MPI ranks.

    Only rank 0 runs the script, and the other ranks are its workers. Without a launcher the
    workers are local processes.
    """
    if not script.is_file():
        raise InputError(f"there is no script {script}")
    # Any argument may name a file that the script reads.
    outputs = Outputs([script, *(word.rpartition("=")[2] for word in arguments)], force=force)
    # The script may change to another folder.
    workload, page = (outputs.add(path and path.absolute()) for path in (save_workload, report))
    if context.obj is None:  # Otherwise `farm bench` holds the streams and the signals.
        sys.stdout, sys.stderr = sys.__stdout__ or sys.stdout, sys.__stderr__ or sys.stderr
        signal.signal(signal.SIGINT, signal.default_int_handler)
    with recorded(current_pool(), script.name, workload, page):
        if status := run_script(script, arguments):
            raise click.exceptions.Exit(status)


def run_script(script: Path, arguments: Sequence[str]) -> int:
    """Run a script as `python` would, and return its exit status."""
    argv, path = sys.argv, sys.path[:]
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != str(script):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1 if isinstance(error, Exception) else 128 + signal.SIGINT
    finally:
        sys.argv, sys.path[:] = argv, path
    return 0
