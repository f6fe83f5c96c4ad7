"""`farm submit`: any farm command as a Slurm or PBS job."""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from typing import Annotated, Any, Literal

import typer

from farm.cli.common import Json, note, print_json
from farm.cli.main import COMMANDS
from farm.cluster.jobscript import Job, pbs_script, slurm_script
from farm.errors import FarmError, InputError

_CLOCK = re.compile(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]\d)")


def command(
    words: Annotated[
        list[str],
        typer.Argument(metavar="COMMAND", help="After --, such as: quantize photos -o out/"),
    ],
    scheduler: Annotated[
        Literal["slurm", "pbs"] | None, typer.Option(show_default="the one on PATH")
    ] = None,
    ranks: Annotated[int, typer.Option(min=1, help="MPI ranks, the master included.")] = 17,
    nodes: Annotated[int | None, typer.Option(min=1, help="Nodes to spread them over.")] = None,
    time: Annotated[
        str | None, typer.Option(help="Time limit: 30min, 2h, 01:30:00 or 1-12:00:00.")
    ] = None,
    partition: Annotated[
        str | None, typer.Option("--partition", "--queue", help="Partition or queue.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="Account to charge.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The job's name.", show_default="farm-COMMAND")
    ] = None,
    setup: Annotated[
        list[str] | None,
        typer.Option(help="A shell line to run first, such as 'module load openmpi'. Repeatable."),
    ] = None,
    launcher: Annotated[
        str,
        typer.Option(
            help="What starts the ranks, such as 'srun --mpi=pmi2'.",
            show_default="the MPI library's mpiexec",
        ),
    ] = "",
    python: Annotated[
        str | None, typer.Option(help="Python on the nodes.", show_default="this one")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the job script and submit nothing.")
    ] = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait for the job, and fail if it fails.")
    ] = False,
    json: Json = False,
) -> int:
    """Submit a farm command to Slurm or PBS.

    Example: farm submit --ranks 64 --time 30min -- quantize photos/ -o small/
    """
    scheduler = scheduler or (
        "pbs" if shutil.which("qsub") and not shutil.which("sbatch") else "slurm"
    )
    arguments = _farm_arguments(words)
    job = Job(
        arguments,
        ranks,
        name or f"farm-{arguments[0]}",
        nodes,
        None if time is None else _seconds(time, scheduler),
        partition,
        account,
        tuple(setup or ()),
        _launcher_words(launcher),
        python or sys.executable,
    )
    script = slurm_script(job) if scheduler == "slurm" else pbs_script(job)
    report: dict[str, Any] = {"scheduler": scheduler, "script": script}
    if not dry_run:
        report |= _submit(scheduler, job, script, wait)
    if json:
        print_json(report)
    else:
        print(script.rstrip("\n") if dry_run else report["job_id"])
    if status := report.get("exit_status"):
        note(f"job {report['job_id']} failed with status {status}; see {report['log']}")
        return InputError.exit_status if status == InputError.exit_status else 1
    return 0


def _farm_arguments(words: list[str]) -> tuple[str, ...]:
    arguments = words[1:] if words[0] == "farm" else words
    choices = [name for name in COMMANDS if name != "submit"]
    if not arguments or arguments[0] not in choices:
        raise InputError(f"after -- comes one of {', '.join(choices)}, not {' '.join(words[:2])!r}")
    return tuple(arguments)


def _launcher_words(launcher: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(launcher))
    except ValueError as error:
        raise InputError(f"--launcher: {error}") from error


def _seconds(text: str, scheduler: str) -> int:
    from farm.model import units

    try:
        if clock := _CLOCK.fullmatch(text.strip()):
            days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
            total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        elif units.split(text, "30min")[1]:
            total = math.ceil(units.seconds(text))
        else:  # A bare number means what the scheduler's own users expect.
            total = math.ceil(units.number(text) * (60 if scheduler == "slurm" else 1))
    except ValueError:
        total = 0
    if not total:
        raise InputError(f"--time takes a limit such as 30min, 2h or 01:30:00, not {text!r}")
    return total


def _submit(scheduler: str, job: Job, script: str, wait: bool) -> dict[str, Any]:
    """Hand the script over. Both programs print the job's id at once, and exit as the job did."""
    if scheduler == "slurm":
        program = ["sbatch", "--parsable", *["--wait"] * wait]
    else:
        program = ["qsub", *["-W", "block=true"] * wait]
    if not shutil.which(program[0]):
        raise InputError(
            f"{program[0]} is not on PATH; submit from the cluster's login node, "
            "or see the script with --dry-run"
        )
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile("w+") as errors:
        source.write(os.fsencode(script))
        source.seek(0)
        process = subprocess.Popen(
            program, stdin=source, stdout=subprocess.PIPE, stderr=errors, text=True
        )
        try:
            # A site's wrapper may print other lines first, and Slurm may add ";cluster".
            ids = (re.fullmatch(r"((\d+)[\w.-]*)(;.*)?\s*", line) for line in process.stdout or ())
            if accepted := next(filter(None, ids), None):
                job_id, number = accepted.group(1, 2)
                log = f"slurm-{number}.out" if scheduler == "slurm" else f"{job.name}.o{number}"
                note(f"submitted job {job_id}; its output goes to {log}")
            status = process.wait()
        finally:
            process.terminate()  # Slurm then keeps the job, and PBS deletes it.
        errors.seek(0)
        said = "; ".join(filter(None, errors.read().splitlines()))
    if not accepted:
        raise FarmError(f"{program[0]} did not take the job: {said or f'exit status {status}'}")
    if said:
        note(said)
    report: dict[str, Any] = {"job_id": job_id, "log": log}
    if wait:
        report["exit_status"] = status or int(scheduler == "slurm" and _was_cut_short(job_id))
    return report


def _was_cut_short(job_id: str) -> bool:
    """sbatch --wait reports success for a job that was cancelled before it started."""
    query = ["squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job_id}"]
    state = shutil.which("squeue") and subprocess.run(query, capture_output=True, text=True).stdout
    return bool(state and not state.startswith("COMPLET"))
