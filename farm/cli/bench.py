"""`farm bench`: measured strong and weak scaling of a farm command or a user's script."""

import os
import shlex
import sys
import tempfile
from contextlib import chdir
from dataclasses import asdict
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import click

from farm.cli import model_flags as flags
from farm.cli.common import csv_file, force_flag, json_flag, print_json, save_workload_flag
from farm.cli.help import Page
from farm.cluster.launcher import MAX_LOCAL_RANKS, library, relaunch
from farm.cluster.rank import current_launch, granted_cores
from farm.errors import InputError, check_whole
from farm.files import Outputs
from farm.pools import Pool, mpi_pool
from farm.report.console import note, printable
from farm.report.tables import STANDARD_OUTPUT, print_table, write_csv
lazy from farm.cli.main import execute
lazy from farm.cli.submit_values import checked_command
lazy from farm.studies import scaling_report as shown
lazy from farm.studies.scaling import measure_scaling, record_job

DEFAULT_JOB = ["run", "--batches", "64", "--batch-size", "20000", "--messages", "batch"]
USERS_JOBS = ("python", "each")
FARMED_COMMANDS = ("run", "quantize", "video", "paper", *USERS_JOBS)
UNTIMEABLE = {
    "--resume": "would skip the work on every repeat",
    "--in-place": "would change its own inputs",
    "--emulate": "waits out modelled time",
    "--backend=local": "does not use the ranks",
    "-": "can be read or written only once",
}


@click.command(
    cls=Page,
    examples=[
        "farm bench --workers 1,2,4 --report scaling.html",
        "mpiexec -n 65 farm bench --save-workload fit.json -- python fit.py",
        "farm bench --repeats 3 -- each commands.txt",
    ],
    groups={"Output": "--csv --report --save-workload --json --force"},
)
@click.argument(
    "job",
    metavar="[-- COMMAND...]",
    nargs=-1,
    help=f"The farm command to time, such as: python fit.py  [default: {' '.join(DEFAULT_JOB)}]",
)
@click.option(
    "--workers",
    metavar="N,N,...",
    show_default="1,2,4,... up to the number of worker ranks or cores",
    help="Worker counts to measure, not counting the master.",
)
@click.option(
    "--repeats", type=click.IntRange(1, 1000), default=5, help="Timed runs per worker count."
)
@click.option(
    "--scaling",
    type=click.Choice(["strong", "weak", "both"]),
    show_default="both; strong for python and each",
    help="strong: the same job on more workers. weak: the job grows with the workers, by running"
    " each task once per worker.",
)
@flags.csv
@flags.report
@save_workload_flag
@force_flag
@json_flag
def command(
    job: tuple[str, ...],
    workers: str | None,
    repeats: int,
    scaling: str | None,
    csv: Path | None,
    report: Path | None,
    save_workload: Path | None,
    force: bool,
    json: bool,
) -> None:
    """Measure how a command or script speeds up with more workers.

    It runs the command many times on real MPI ranks, so its outputs are rewritten and its side
    effects repeat.
    """
    words = _checked_job(list(job or DEFAULT_JOB))
    is_users = words[0] in USERS_JOBS
    chosen = scaling or ("strong" if is_users else "both")
    scalings = ("strong", "weak") if chosen == "both" else (chosen,)
    outputs = Outputs([word.rpartition("=")[2] for word in words[1:]], force=force)
    table = outputs.add(csv_file(csv, json)) or csv
    page, workload = outputs.add(report), outputs.add(save_workload)
    pool = mpi_pool()
    counts = _counts(workers, pool.workers if pool else max(granted_cores(), 2))
    if current_launch() is None:
        relaunch(check_whole("--workers", max(counts), 1, MAX_LOCAL_RANKS - 1) + 1)
    if pool is None or max(counts) > pool.workers:
        raise InputError(
            f"{max(counts)} workers and a master need {max(counts) + 1} ranks, but the launcher "
            f"started {pool.ranks if pool else 1}"
        )
    if is_users:
        copies = ", and weak scaling runs each task once per worker" if chosen != "strong" else ""
        note(f"bench runs the whole job {2 + repeats * len(scalings) * len(counts)} times{copies}")

    pool.on_every_rank(_silence_worker)
    pool.workers, pool.repeating = max(counts), True
    _run(words, pool)  # Once as typed, so that only outputs of its own are ever replaced.
    again = [words[0], "--force", *words[1:]]
    if not is_users:
        pool.copies = pool.workers
        _run(again, pool)  # Every worker loads its kernels.
    record = record_job(lambda: _run(again, pool), pool)
    if is_users and not record.runs:
        raise InputError("the job ran no task; a script must call farm.map or farm.imap")
    if workload:
        record.workload(shlex.join(words)).save(workload)
    results = measure_scaling(lambda: _run(again, pool), pool, record, counts, scalings, repeats)

    lead = f"farm {shlex.join(words)}, on {library()}: {repeats} run(s) per count, after start-up."
    rows = [asdict(row) for row in results]
    if table:
        write_csv(table, rows)
    if page:
        shown.write_scaling_page(page, results, lead)
    if json:
        print_json(rows)
    elif csv != STANDARD_OUTPUT:
        print(printable(lead))
        for name, group in shown.by_scaling(results).items():
            print()
            title = f"{name.capitalize()} scaling. {shown.NOTES[name]}"
            print_table(shown.scaling_table(group), title)
        print(f"\n{shown.CAVEAT}")


def check_flags(params: dict[str, Any]) -> None:
    """For `farm submit`, before the job waits in a queue."""
    _counts(params["workers"], 1)
    checked_command(_checked_job(list(params["job"] or DEFAULT_JOB)), requeue=False)


def _checked_job(words: list[str]) -> list[str]:
    words = words[1:] if words[0] == "farm" else words
    if not words or words[0] not in FARMED_COMMANDS:
        raise InputError(f"bench times one of {', '.join(FARMED_COMMANDS)}, not {words[:1]}")
    # A script's arguments and the template of `each` are not flags of ours.
    ours = words[:1] if words[0] == "python" else list(takewhile("--".__ne__, words))
    pieces = (piece for word in ours for piece in word.split("=", 1))
    spellings = {*ours, *pieces, *map("=".join, pairwise(ours))}
    for word, reason in UNTIMEABLE.items():
        if word in spellings:
            raise InputError(f"bench cannot time a command with {word}, which {reason}")
    # The single-layer LVQ is what the farm is compared with, and no part of its job.
    return ["run", "--no-baseline", *words[1:]] if words[0] == "run" else words


def _counts(text: str | None, most: int) -> list[int]:
    if text is None:
        return sorted({*(2**power for power in range(most.bit_length())), most})
    counts = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) > 0 for word in counts):
        raise InputError(f"--workers takes whole numbers above 0, as in 1,2,4, not {text!r}")
    return sorted({1, *map(int, counts)})


def _silence_worker(comm: object) -> None:
    """What tasks print must not mix with the results."""
    if mpi_pool() is None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _run(words: list[str], pool: Pool) -> None:
    """Run the command quietly on `pool`. If it fails, so does the benchmark, in its words."""
    streams, files = (sys.stdout, sys.stderr), (os.dup(1), os.dup(2))
    with open(os.devnull, "wb") as nowhere, tempfile.TemporaryFile() as errors:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        try:
            with chdir(os.curdir):  # Each repeat starts here, wherever a script goes.
                status = execute(words, pool)
        finally:
            sys.stdout, sys.stderr = streams
            for number, (stream, file) in enumerate(zip(streams, files, strict=True), 1):
                stream.flush()
                os.dup2(file, number)
                os.close(file)
        if status:
            errors.seek(0)
            sys.stderr.buffer.writelines(errors)
            raise click.exceptions.Exit(status)
