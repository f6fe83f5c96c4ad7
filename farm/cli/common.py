"""Flags and output that every command shares."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from farm.errors import InputError
from farm.report.tables import STANDARD_OUTPUT

Step = TypeVar("Step")

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on standard output.")]
Force = Annotated[bool, typer.Option("--force", help="Replace outputs that exist.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of every random choice.")]
Colors = Annotated[int, typer.Option(min=2, max=256, help="Size of the palette.")]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1, help="Threads of this process.", show_default="one a core; under a launcher, one"
    ),
]


def csv_file(csv: Path | None, json: bool) -> Path | None:
    """The file that `--csv` names, if it names one and not standard output."""
    if csv == STANDARD_OUTPUT and json:
        raise InputError("--csv - and --json both print to standard output; choose one")
    return None if csv == STANDARD_OUTPUT else csv


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def note(message: str) -> None:
    """Tell the user something, apart from the command's result."""
    print(f"farm: {message}", file=sys.stderr)


def progress(steps: Iterable[Step], label: str, total: int | None) -> Iterator[Step]:
    """Yield `steps`, with a progress bar if a person is watching."""
    if not sys.stderr.isatty() or total == 1:
        yield from steps
        return
    from rich.console import Console
    from rich.progress import track

    yield from track(steps, label, total, console=Console(stderr=True), transient=True)
