"""`farm bench`: measured strong and weak scaling of another farm command."""

import io
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict
from itertools import pairwise
from typing import Annotated, Literal

import typer

from farm.cli import model_flags as flags
from farm.cli.common import Force, Json, csv_file, print_json, progress
from farm.cluster.launcher import MAX_LOCAL_RANKS, current_launch, library, relaunch
from farm.errors import InputError, check_whole
from farm.files import check_outputs
from farm.pools import Pool, mpi_pool
from farm.pools.local import usable_cores
from farm.report.tables import STANDARD_OUTPUT, print_table, write_csv

DEFAULT_JOB = ["run", "--batches", "64", "--batch-size", "20000", "--messages", "batch"]
FARMED_COMMANDS = ("run", "quantize", "video", "paper")
UNTIMEABLE = {
    "--resume": "would skip the work on every repeat",
    "--emulate": "waits out modelled time",
    "--backend=local": "does not use the ranks",
    "-": "can be read or written only once",
}


def command(
    job: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]",
            help="The farm command to time. It runs many times and rewrites its own outputs.",
            show_default=" ".join(DEFAULT_JOB),
        ),
    ] = None,
    workers: Annotated[
        str | None,
        typer.Option(
            metavar="N,N,...",
            help="Real worker counts, without the master.",
            show_default="1,2,4,... up to the ranks or cores",
        ),
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, max=1000, help="Timed runs of each point.")] = 5,
    scaling: Annotated[
        Literal["strong", "weak", "both"],
        typer.Option(help="Strong keeps the job's size; weak grows it with the workers."),
    ] = "both",
    csv: flags.Csv = None,
    report: flags.Report = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Measure how a farm command scales over real ranks."""
    words = _checked_job(job or DEFAULT_JOB)
    check_outputs(csv_file(csv, json), report, force=force)
    pool = mpi_pool()
    counts = _counts(workers, pool.workers if pool else max(usable_cores(), 2))
    if current_launch() is None:
        relaunch(check_whole("--workers", max(counts), 1, MAX_LOCAL_RANKS - 1) + 1)
    if pool is None or max(counts) > pool.workers:
        raise InputError(
            f"{max(counts)} workers and a master need {max(counts) + 1} ranks, but the launcher "
            f"started {pool.ranks if pool else 1}"
        )

    from farm.studies.scaling import measure_scaling
    from farm.studies.scaling_report import (
        CAVEAT,
        NOTES,
        by_scaling,
        scaling_rows,
        write_scaling_page,
    )

    # Once as typed, so that only outputs of its own are ever replaced.
    _run(words, pool)
    again = [words[0], "--force", *words[1:]]
    points = measure_scaling(
        lambda lent: _run(again, lent),
        pool,
        counts,
        ("strong", "weak") if scaling == "both" else (scaling,),
        repeats,
        lambda runs: progress(runs, "Timing", len(runs)),
    )
    lead = f"farm {shlex.join(words)}, on {library()}; runs a point: {repeats}; start-up apart."
    rows = [asdict(point) for point in points]
    if csv:
        write_csv(csv, rows)
    if report:
        write_scaling_page(report, points, lead)
    if json:
        print_json(rows)
    elif csv != STANDARD_OUTPUT:
        print(lead)
        for name, group in by_scaling(points).items():
            print()
            print_table(scaling_rows(group), f"{name.capitalize()} scaling. {NOTES[name]}")
        print(f"\n{CAVEAT}")


def _checked_job(words: list[str]) -> list[str]:
    words = words[1:] if words[0] == "farm" else words
    if not words or words[0] not in FARMED_COMMANDS:
        raise InputError(f"bench times one of {', '.join(FARMED_COMMANDS)}, not {words[:1]}")
    spellings = {*words, *(word.split("=")[0] for word in words), *map("=".join, pairwise(words))}
    for word, reason in UNTIMEABLE.items():
        if word in spellings:
            raise InputError(f"bench cannot time a command with {word}, which {reason}")
    # The single-layer LVQ is what the farm is compared with, and no part of its job.
    return ["run", "--no-baseline", *words[1:]] if words[0] == "run" else words


def _counts(text: str | None, most: int) -> list[int]:
    if text is None:
        return [*(2**power for power in range(most.bit_length())), most]
    counts = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and int(word) > 0 for word in counts):
        raise InputError(f"--workers takes whole numbers above 0, as in 1,2,4, not {text!r}")
    return [int(word) for word in counts]


def _run(words: list[str], pool: Pool) -> None:
    """Run the command quietly on `pool`. If it fails, so does the benchmark, in its words."""
    from farm.cli.main import execute

    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        status = execute(words, pool)
    if status:
        sys.stderr.write(errors.getvalue())
        raise typer.Exit(status)
