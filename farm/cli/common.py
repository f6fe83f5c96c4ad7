"""Flags and output that every command shares."""

from pathlib import Path
from typing import Any
lazy import json

import click

from farm.errors import InputError
lazy from farm.report.tables import STANDARD_OUTPUT

FILE = click.Path(path_type=Path, readable=False)  # Whoever opens it says what is wrong.

json_flag = click.option("--json", is_flag=True, help="Print the result as JSON.")
force_flag = click.option("--force", is_flag=True, help="Replace existing output files.")
seed_flag = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="Seed for all random choices."
)
colors_flag = click.option(
    "--colors", type=click.IntRange(2, 256), default=256, help="Number of colours in the palette."
)
threads_flag = click.option(
    "--threads",
    type=click.IntRange(min=1),
    show_default="one per core; under MPI, 1",
    help="Number of threads.",
)
save_workload_flag = click.option(
    "--save-workload", type=FILE, help="Record the job for farm simulate."
)
job_report_flag = click.option(
    "--report", type=FILE, help="Write the timeline and predicted scaling as HTML."
)


def csv_file(csv: Path | None, json: bool) -> Path | None:
    """The file that `--csv` names, if it names one and not standard output."""
    if csv == STANDARD_OUTPUT and json:
        raise InputError("--csv - and --json both print to standard output; choose one")
    return None if csv == STANDARD_OUTPUT else csv


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))
