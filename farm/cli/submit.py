"""`farm submit`: any farm command as a Slurm or PBS job."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from farm.cli.common import json_flag, print_json
from farm.cli.help import Page
from farm.cli.submit_values import checked_command, megabytes, time_limit
from farm.cluster.request import Request
from farm.cluster.submission import SCHEDULERS, Submission, default_scheduler, submit
from farm.errors import InputError
from farm.files import Outputs
from farm.report.console import note

DEFAULT_RANKS = 17  # the papers' master and 16 workers


@click.command(
    cls=Page,
    examples=[
        "farm submit --ranks 64 --time 30min -- quantize photos/ -o small/",
        "farm submit --nodes 4 --ranks-per-node 32 --time 1d --requeue -- python sweep.py",
        "farm submit --ranks 9 --directive=--qos=long -- each commands.txt",
    ],
    groups={
        "Resources": "--ranks --nodes --ranks-per-node --time --mem --partition --account",
        "The job": "--name --output --requeue --setup --directive",
        "Rarely needed": "--scheduler --launcher --python --force",
    },
)
@click.argument(
    "words",
    metavar="COMMAND",
    nargs=-1,
    required=True,
    help="After --, a farm command such as: quantize photos -o out/",
)
@click.option(
    "--scheduler",
    type=click.Choice(["slurm", "pbs"]),
    show_default="the one on PATH",
    help="The cluster's scheduler.",
)
@click.option(
    "--ranks",
    type=click.IntRange(min=1),
    show_default=f"nodes times ranks per node, or else {DEFAULT_RANKS}",
    help="Number of MPI ranks, including the master.",
)
@click.option(
    "--nodes", type=click.IntRange(min=1), help="Number of nodes to spread the ranks over."
)
@click.option(
    "--ranks-per-node", type=click.IntRange(min=1), help="Maximum number of ranks on one node."
)
@click.option(
    "--time", metavar="TIME", help="Time limit, such as 30min, 1h30m, 2d, 01:30:00 or 7-00."
)
@click.option("--mem", metavar="SIZE", help="Memory per node, such as 16G.")
@click.option("--partition", "--queue", metavar="NAME", help="Partition or queue.")
@click.option("--account", metavar="NAME", help="Account to charge.")
@click.option("--name", metavar="NAME", show_default="farm-COMMAND", help="The job's name.")
@click.option(
    "--output",
    metavar="FILE",
    show_default="the scheduler's",
    help="File for what the job prints. Slurm replaces %j with the job's id.",
)
@click.option(
    "--requeue",
    is_flag=True,
    help="Stop near the time limit, go back in the queue and resume, until all tasks are done. "
    "For quantize, each and python, on Slurm.",
)
@click.option(
    "--setup",
    metavar="LINE",
    multiple=True,
    help="A shell line to run first, such as 'module load openmpi'. Repeatable.",
)
@click.option(
    "--directive",
    metavar="OPTION",
    multiple=True,
    help="Any other option of sbatch or qsub, such as --qos=long. Repeatable.",
)
@click.option(
    "--launcher",
    metavar="WORDS",
    default="",
    show_default="the MPI library's mpiexec",
    help="The command that starts the ranks, such as 'srun --mpi=pmi2'.",
)
@click.option(
    "--python",
    metavar="PATH",
    show_default="the one running now",
    help="The Python to run on the nodes.",
)
@click.option("--dry-run", is_flag=True, help="Print the job script and submit nothing.")
@click.option("--wait", is_flag=True, help="Wait for the job, and fail if it fails.")
@click.option("--force", is_flag=True, help="Let --output overwrite an existing file.")
@json_flag
def command(
    words: tuple[str, ...],
    scheduler: str | None,
    ranks: int | None,
    nodes: int | None,
    ranks_per_node: int | None,
    time: str | None,
    mem: str | None,
    partition: str | None,
    account: str | None,
    name: str | None,
    output: str | None,
    requeue: bool,
    setup: tuple[str, ...],
    directive: tuple[str, ...],
    launcher: str,
    python: str | None,
    dry_run: bool,
    wait: bool,
    force: bool,
    json: bool,
) -> int:
    """Submit a farm command to Slurm or PBS, and print the job's id.

    The command runs under MPI in the current folder. Its flags are checked before it is queued.
    """
    scheduler = scheduler or default_scheduler()
    ranks = ranks or (nodes * ranks_per_node if nodes and ranks_per_node else DEFAULT_RANKS)
    arguments = checked_command(list(words), requeue, ranks)
    if scheduler == "slurm":
        name = name or os.environ.get("SBATCH_JOB_NAME")
    request = Request(
        arguments,
        ranks,
        name or f"farm-{arguments[0]}",
        nodes=nodes,
        ranks_per_node=ranks_per_node,
        seconds=None if time is None else time_limit(time, scheduler),
        megabytes=None if mem is None else megabytes(mem, scheduler),
        partition=partition,
        account=account,
        output=output or None,
        requeue=requeue,
        directives=directive,
        setup=setup,
        launcher=_launcher_words(launcher),
        python=python or sys.executable,
    )
    script = SCHEDULERS[scheduler].script(request)
    report: dict[str, Any] = {"scheduler": scheduler, "script": script}
    job = Submission()
    if not dry_run:
        if output:
            _check_log(SCHEDULERS[scheduler].log_name(request, "%j"), arguments, force)
        job = submit(scheduler, request, wait, _announce)
        report |= {"job_id": job.job_id, "log": job.log}
        report |= {"cluster": job.cluster} if job.cluster else {}
        report |= {"exit_status": job.exit_status} if wait else {}
        if job.remarks:
            note(job.remarks)
        if job.job_id is None:
            note("the scheduler reported success but gave no job id; look in the queue for the job")
    if json:
        print_json(report)
    elif dry_run or job.job_id:
        print(job.job_id or script.rstrip("\n"))
    if job.exit_status:
        note(f"job {job.job_id} failed with status {job.exit_status}; see {job.log}")
        return InputError.exit_status if job.exit_status == InputError.exit_status else 1
    return 0


def _announce(job: Submission) -> None:
    place = f" to cluster {job.cluster}" if job.cluster else ""
    note(f"submitted job {job.job_id}{place}; its output goes to {job.log}")


def _check_log(log: str, arguments: tuple[str, ...], force: bool) -> None:
    """The scheduler empties this file, and silently fails the job if its folder is missing."""
    path = Path(log)
    named = [word.partition("=")[2] if word.startswith("--") else word for word in arguments[1:]]
    if path.absolute() in (Path(word).absolute() for word in named):
        raise InputError(f"the command itself uses {log}; give --output another name")
    if "%j" in path.parent.as_posix():
        raise InputError(f"cannot write {log}: Slurm makes no folder for a job's output")
    if "%" not in path.parent.as_posix():
        Outputs(named, force=force).add(path)


def _launcher_words(launcher: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(launcher))
    except ValueError as error:
        raise InputError(f"--launcher: {error}") from error
