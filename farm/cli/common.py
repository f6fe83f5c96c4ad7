"""Flags and output that every command shares."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from farm.errors import InputError
from farm.report.tables import STANDARD_OUTPUT

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace existing output files.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed for all random choices.")]
Colors = Annotated[int, typer.Option(min=2, max=256, help="Number of colours in the palette.")]
Threads = Annotated[
    int | None,
    typer.Option(min=1, help="Number of threads.", show_default="one per core; under MPI, 1"),
]


def csv_file(csv: Path | None, json: bool) -> Path | None:
    """The file that `--csv` names, if it names one and not standard output."""
    if csv == STANDARD_OUTPUT and json:
        raise InputError("--csv - and --json both print to standard output; choose one")
    return None if csv == STANDARD_OUTPUT else csv


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))
