"""The `farm` command: finds the subcommand, and turns errors into one line and an exit status."""

import gc
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from importlib import import_module
lazy import ctypes
lazy from importlib.metadata import version

lazy import click

from farm.cli.streams import output_error, tolerate_failures
from farm.errors import FarmError
from farm.pools import Pool
from farm.pools.job import GRACE_S, run_job
from farm.pools.signals import on_stop_signals
from farm.report.console import note, printable
lazy from farm.cli.help import HELP_FLAGS, Overview
lazy from farm.cluster.launcher import find_mpiexec, library

# Each is a module of this package with a Click command called `command`.
COMMANDS = (
    *("run", "paper", "simulate", "calibrate"),
    *("each", "python", "bench", "submit"),
    *("quantize", "video", "warm"),
)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
SUMMARY = """A processor farm on MPI, its simulator, and a colour quantizer for images and video.
In a farm, one master hands tasks to many workers.

The project reproduces two papers: the two-layer learning vector quantizer (LVQ) that Kotropoulos,
Augé and Pitas ran on 16 transputers, and the one-pass self-organising map (SOM) that González,
Graña, D'Anjou, Albizuri and Cottrell applied to image sequences.
"""
EPILOG = "Run 'farm COMMAND --help' for a command's flags and examples."


class Interrupted(BaseException):
    """Ctrl-C, SIGTERM or a hang-up. It unwinds the command, so no partial file is left."""


def main() -> None:
    tolerate_failures()
    if sys.argv[1:2] != ["python"]:  # Users' scripts and commands keep their own settings.
        gc.set_threshold(400_000)  # Imports make many objects and no garbage.
        if sys.argv[1:2] != ["each"]:
            _tune_for_images()
    on_stop_signals(_interrupt)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, _interrupt)
    status = guarded(lambda: run_job(lambda: execute(sys.argv[1:])))
    gc.freeze()  # Spares the last collection, a tenth of a short command.
    sys.exit(status)


def execute(arguments: list[str], pool: Pool | None = None) -> int:
    """Run one command in this process, on `pool` if one is given, and return its exit status."""
    status = guarded(lambda: _dispatch(arguments or ["--help"], pool))
    if isinstance(error := output_error(), BrokenPipeError):  # The reader, such as head, has left.
        return status or 128 + signal.SIGPIPE
    if error:
        return _complain(f"cannot write standard output: {error.strerror}", status or 1)
    return status


def guarded(action: Callable[[], int]) -> int:
    """Run `action`, and turn whatever stops it into one line and an exit status."""
    try:
        return action()
    except Interrupted as signalled:
        return _complain("interrupted; finished outputs are whole", 128 + signalled.args[0])
    except FarmError as error:
        note(str(error))
        for line in "\n".join(getattr(error, "__notes__", [])).splitlines():
            print(printable(line.expandtabs()), file=sys.stderr)
        return error.exit_status
    except Exception as error:
        if os.environ.get("FARM_TRACEBACK"):
            traceback.print_exc()
        return _complain(f"{type(error).__name__}: {error} (FARM_TRACEBACK=1 shows where)", 1)


def _dispatch(arguments: list[str], pool: Pool | None) -> int:
    names = arguments[:1] if arguments[0] in COMMANDS else COMMANDS
    commands = {name: import_module(f"farm.cli.{name}").command for name in names}
    farm = Overview(commands=commands, help=SUMMARY, epilog=EPILOG, context_settings=HELP_FLAGS)
    click.custom_version_option(_version, help="Show the version and the MPI library.")(farm)
    try:  # Click's own `main` would hide an EOFError, and print several lines for a usage error.
        with farm.make_context("farm", list(arguments), obj=pool) as context:
            return farm.invoke(context) or 0
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        return _complain(error.format_message(), error.exit_code)
    except KeyboardInterrupt:  # `farm python` gives Ctrl-C back to Python.
        return 128 + signal.SIGINT


def _version(context: click.Context) -> str:
    try:
        mpi = f"{library()}\nlauncher: {find_mpiexec()}"
    except FarmError as error:
        mpi = str(error)
    return f"transputer-farm {version('transputer-farm')}\nMPI: {mpi}"


def _tune_for_images() -> None:
    # The pools own the cores, so numerical libraries get one thread each.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    warnings.filterwarnings("ignore", module="PIL")  # about metadata that is dropped anyway
    # glibc would hand each image's buffers back to the system, and fault them in for the next.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_MMAP_THRESHOLD, 16 << 20)
        mallopt(M_TRIM_THRESHOLD, 64 << 20)


def _complain(message: str, status: int) -> int:
    note(message)
    return status


def _interrupt(number: int, frame: object) -> None:
    # Launchers repeat the signal, which must not cut the clean-up short. A later one may.
    give_up_at = time.monotonic() + GRACE_S

    def again(number: int, frame: object) -> None:
        if time.monotonic() > give_up_at:
            os._exit(128 + number)

    on_stop_signals(again)
    raise Interrupted(number)
