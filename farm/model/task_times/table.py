"""Finds the separator, the heading and the first row of data in a table as people save it."""

import csv
import io
import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice, starmap
from operator import itemgetter
from statistics import median_low

from farm.errors import InputError
from farm.model.task_times.cells import looks_like_time

SAMPLE_ROWS = 200
_BLOCK_ROWS = 500
_SEPARATORS = ("\t", "|", ";", ",", " ")
_RULE = re.compile(r"[-=+:\s]*")
# A number among words, infinity, or a spreadsheet's error such as #DIV/0!
_VALUE = re.compile(r"(^| )\d[\d.,]*$|^-?inf$|^#[A-Z/0]+[!?]$")
MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
TIME_NAME = re.compile(
    r"time(?!out|d.?out)|durat|elapsed|wall|latency|dauer|zeit|dur[eé.]e|temps|tiempo|duraci"
    r"|(?<![a-z])(sec(ond)?s?|minutes|hours|[mun]?s)(?![a-z])"
)

Row = list[str]
# Rows with the numbers of their lines. Checking many at once is several times faster.
Block = tuple[Sequence[int], list[Row]]


@dataclass(frozen=True)
class Table:
    """`separator` is empty for a plain list. The data starts after `heading_line`."""

    text: str
    separator: str
    heading: Row
    heading_line: int
    sample: list[Row]
    """The first rows of data."""

    def blocks(self) -> Iterator[Block]:
        """The rows after the heading."""
        for lines, rows in _blocks(self.text, self.separator):
            if (start := bisect(lines, self.heading_line)) < len(rows):
                yield lines[start:], rows[start:]


def find_table(text: str, numbered_columns: bool) -> Table:
    """`numbered_columns` says that the user named a column by its number, so there are several."""
    separator = _separator(text, numbered_columns)
    numbered = chain.from_iterable(starmap(zip, _blocks(text, separator)))
    stripped = ((line, [cell.strip() for cell in row]) for line, row in numbered)
    rows = [*islice(((line, row) for line, row in stripped if not is_blank(row)), SAMPLE_ROWS)]
    timed = [place for place, (_, row) in enumerate(rows) if _has_time(row)]
    if not timed:
        raise InputError("found no times; expected values such as 12.5, 90s, 1h30m or 00:12:31")
    # Notes above the table, such as `Runs;250`, may hold numbers, but they are narrower than it.
    usual = median_low(_filled(rows[place][1]) for place in timed)
    start = next(place for place in timed if _filled(rows[place][1]) >= usual)
    above = [(line, row) for line, row in rows[:start] if not _has_time(row)]
    line, heading = max(reversed(above), key=lambda entry: _as_heading(entry[1]), default=(0, []))
    if _filled(heading) < usual - 1 or (
        not separator and re.match(r"[-+]?\d\S*$", "".join(heading))
    ):
        # It is a title, or a mistyped first time.
        line, heading = line if separator else line - 1, []
    return Table(text, separator, heading, line, [row for at, row in rows if at > line])


def is_blank(row: Row) -> bool:
    """Empty, or a rule such as the one that `sacct` draws under its heading."""
    return bool(_RULE.fullmatch("".join(row)))


def is_comment(row: Row) -> bool:
    return bool(row) and bool(re.match(r"\s*#(?!\d|[A-Z/0]+[!?]$)", row[0]))


def _blocks(text: str, separator: str) -> Iterator[Block]:
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # Smaller than a StringIO.
    # Logs quote nothing, and a stray quote in a command must not swallow the lines after it.
    is_log = (separator == "|" and text[:1] != '"') or text.startswith("Seq\t")
    last = 0
    if is_log or separator == " ":
        mark = separator.strip(" ") or None
        while rows := [line.split(mark) for line in islice(stream, _BLOCK_ROWS)]:
            yield range(last + 1, last + len(rows) + 1), rows
            last += len(rows)
        return
    reader = csv.reader(stream, delimiter=separator or "\t", skipinitialspace=True, strict=True)
    try:
        while rows := [*islice(reader, _BLOCK_ROWS)]:
            lines: Sequence[int] = range(last + 1, reader.line_num + 1)
            if len(lines) > len(rows):  # A quoted cell has several lines.
                lines = [last + at for at in accumulate(1 + "".join(r).count("\n") for r in rows)]
            last = reader.line_num
            yield lines, rows
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not valid CSV: {error}") from error


def _separator(text: str, numbered_columns: bool) -> str:
    trimmed = (line.strip(" ") for line in text[:1_000_000].split("\n"))
    lines = [*islice((line for line in trimmed if line and not is_comment([line])), SAMPLE_ROWS)]
    # Titles have no say, and neither does what is in quotes.
    data = [re.sub(r'"[^"]*"', "x", line) for line in lines if re.search(r"\d", line)]
    data = ["0" if line == "x" else line for line in data]
    if 2 * sum(map(looks_like_time, data)) > len(data) and not _are_columns(
        lines, numbered_columns
    ):
        return ""
    counts = {mark: sum(mark in line for line in data) for mark in _SEPARATORS}
    return next((mark for mark in _SEPARATORS if 2 * counts[mark] > len(data)), "")


def _are_columns(lines: list[str], numbered_columns: bool) -> bool:
    """Whether lines that each look like a time, such as `12,5`, are really two cells."""
    values = [line for line in lines if looks_like_time(line)]
    if not values or not all(re.fullmatch(r"\d+[, ]\d+(\.\d+)?", line) for line in values):
        return False
    above = lines[: lines.index(values[0])]
    if numbered_columns or " " in values[0] or any("." in line for line in values):
        return True
    if above:
        return "," in re.sub(r'"[^"]*"', "", above[-1])
    if any(re.search(r",0\d", line) for line in values) or any(v[:2] == "0," for v in values[1:]):
        return False
    raise InputError(
        f"{values[0]} may be one time with a decimal comma, or two columns; add a first line "
        "that says seconds, or choose a column with --column 2"
    )


def _as_heading(row: Row) -> tuple[int, bool, bool]:
    """Ranks the rows above the first time, which may be titles, or tasks that have no time."""
    named = _filled(row) > 1 and any(TIME_NAME.search(cell.lower()) for cell in row)
    like_a_task = any(cell and (cell.lower() in MISSING or _VALUE.search(cell)) for cell in row)
    return _filled(row), named, not like_a_task


def _has_time(row: Row) -> bool:
    return not is_comment(row) and any(map(looks_like_time, row))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def column_of(rows: list[Row], place: int) -> list[str]:
    """One cell of each row, without spaces around it. It is empty where a row is too short."""
    try:
        return [*map(str.strip, map(itemgetter(place), rows))]
    except IndexError:
        return ["".join(row[place : place + 1]).strip() for row in rows]
