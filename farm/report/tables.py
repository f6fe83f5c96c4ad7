"""Rows, which are dictionaries with the same keys, as aligned text and as CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from operator import call
from pathlib import Path
from typing import Any

from farm.files import AnyPath, write_file
from farm.report.console import printable

Rows = Sequence[Mapping[str, Any]]

STANDARD_OUTPUT = Path("-")

_NUMBER = re.compile(r"[-+]?\.?\d|unlimited$|-?$")


def show(value: Any) -> str:
    """A cell as people read it. Floats get about three significant figures."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return "-" if value is None else printable(str(value))


def cells(rows: Rows) -> tuple[list[list[str]], list[bool]]:
    """The heading and the rows as text, and for each column whether it holds numbers."""
    body = [[show(row.get(key)) for key in rows[0]] for row in rows]
    numeric = [all(map(_NUMBER.match, column)) for column in zip(*body, strict=True)]
    return [[*rows[0]], *body], numeric


def text_table(rows: Rows) -> str:
    """Aligned columns. No cell is cut or wrapped, so that the output can be piped."""
    lines, numeric = cells(rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    pads = [str.rjust if right else str.ljust for right in numeric]
    return "\n".join(
        "  ".join(map(call, pads, line, widths, strict=False)).rstrip() for line in lines
    )


def print_table(rows: Rows, title: str = "") -> None:
    if title:
        print(printable(title))
    print(text_table(rows))


def write_csv(path: AnyPath, rows: Rows) -> None:
    """Write rows at full precision, to standard output if `path` is `-`."""
    text = io.StringIO()
    lines: list[list[Any]] = [[*rows[0]], *([row.get(key) for key in rows[0]] for row in rows)]
    csv.writer(text).writerows([map(_csv_cell, line) for line in lines])
    if Path(path) == STANDARD_OUTPUT:
        print(text.getvalue().replace("\r\n", "\n"), end="")
    else:
        write_file(path, text.getvalue().encode(errors="backslashreplace"))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = " ".join(map(str, value))
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
