"""Reads users' task times: a plain list, CSV, a GNU parallel job log, or Slurm's `sacct -P`."""

import re
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.errors import InputError
from farm.model import keys, units
from farm.model.task_times.cells import looks_like_time, read_seconds, unit_of, with_whole_clocks
from farm.model.task_times.table import (
    MISSING,
    TIME_NAME,
    Row,
    Table,
    find_table,
    is_blank,
    is_comment,
)

_MOMENT_NAME = re.compile(r"start|(?<![a-z])end|begin|finish|stamp|date|submit|limit|timeout")
_COUNTER_NAME = re.compile(r"((task|job)?[ _]?(id|no|nr|number)?|index|seq|#)\.?")
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum(me)?|mean|average|avg|median|min(imum)?|max(imum)?|gesamt)"
    r"( time| \(.*\))?:?",
    re.IGNORECASE,
)
_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "REQUEUED", "RESIZING")
_SLURM_STEP = re.compile(r"\d[\d_+]*\.(batch|extern|ba\+|ex\+)")

Rows = Iterable[tuple[int, Row]]


@dataclass(frozen=True, repr=False)
class TaskTimes:
    seconds: list[float]
    account: str
    """A sentence on what was read and what was left out, for the user to check."""


def read_task_times(path: Path | str, column: str | int | None = None) -> TaskTimes:
    """`column` is a heading or a number from 1. It is needed only if several could hold times."""
    with keys.naming(path):
        # Only the times matter, so names in another encoding do no harm.
        text = keys.read_text(Path(path), errors="replace")
        if "\0" in text[:20]:
            raise InputError("the file is not UTF-8 text; save it as CSV in UTF-8")
        if text[:1] == "[" and text.rstrip()[-1] == "]":  # A list as Python or JSON writes it.
            text = text.rstrip()[1:-1].replace(",", "\n").replace("'", '"')
        table = find_table(text, str(column).isdecimal() and str(column) != "1")
        if len(table.sample) == 1 and not table.heading and table.separator and column is None:
            table = find_table("\n".join(table.sample[0]), False)  # All the times on one line.
        names = [name.lower() for name in table.heading]
        place = _choose_column(table, names, column)
        remarks: Counter[str] = Counter()
        rows: Rows = table.rows()
        if {"seq", "jobruntime"} <= set(names):
            rows = _parallel_jobs(rows, names, place, remarks)
        elif (job_id := _slurm_id_column(table, names)) is not None:
            rows = _slurm_jobs(rows, names, job_id, place, remarks)
        cells, lines = _column_cells(table, rows, place, remarks)
        heading = table.heading[place] if place < len(names) else ""
        cells = with_whole_clocks(cells, heading)
        seconds = read_seconds(cells, lines, unit_of(heading), table.separator == ";")
    mean, longest = (units.show_seconds(time) for time in (sum(seconds) / len(cells), max(seconds)))
    source = f"the column {heading!r}" if heading else Path(path).name
    said = [f"Read {len(seconds):,} task times from {source}: mean {mean}, longest {longest}."]
    said += [remark.format(f"{count:,}") for remark, count in remarks.items() if count]
    return TaskTimes(seconds, " ".join(said))


def _choose_column(table: Table, names: list[str], asked: str | int | None) -> int:
    width = max(map(len, [names, *table.sample]))
    columns = [[row[at] for row in table.sample if row[at:] and row[at]] for at in range(width)]
    labels = [*table.heading, *[""] * width]
    if asked is not None:
        if str(asked).isdecimal() and str(asked) not in names:
            return units.whole(1, width)(asked) - 1
        if not names:
            raise InputError(f"the columns have no names; give --column a number up to {width}")
        chosen = keys.spelled(asked, [*filter(None, table.heading)], "column")
        found = [at for at in range(width) if labels[at] == chosen]
    else:
        timed = [at for at in range(width) if any(map(looks_like_time, columns[at]))]
        for known in ("jobruntime", "elapsedraw", "elapsed"):
            if known in names and {"seq", "jobid", "jobidraw"} & set(names):
                return names.index(known)
        found = [at for at in timed if not _MOMENT_NAME.search(labels[at].lower())]
        named = [at for at in found if TIME_NAME.search(labels[at].lower())]
        with_units = [at for at in found if re.search(r":\d\d:|\d ?[a-z]+$", columns[at][0])]
        others = [at for at in found if not _counts_rows(labels[at], columns[at])]
        found = named or (with_units if not names else []) or others or timed[: width == 1]
        if not found:
            listed = ", ".join(labels[at] or str(at + 1) for at in range(min(width, 20)))
            raise InputError(f"no column seems to hold task times; the columns are {listed}")
    if len(found) > 1:
        listed = ", ".join(f"{at + 1} ({labels[at] or columns[at][0]})" for at in found[:20])
        raise InputError(f"several columns could hold the times: {listed}; choose with --column")
    return found[0]


def _counts_rows(label: str, cells: list[str]) -> bool:
    if label:
        return bool(_COUNTER_NAME.fullmatch(label.lower()))
    return any(cells == [*map(str, range(first, first + len(cells)))] for first in (0, 1))


def _parallel_jobs(rows: Rows, names: list[str], time: int, remarks: Counter[str]) -> Rows:
    """The last run of each job. The log is in the order of their ends, so sort it as they began."""
    number, status = names.index("seq"), names.index("exitval") if "exitval" in names else None
    last_place, jobs, failed, runs = max(number, time, status or 0), {}, set(), 0
    for line, row in rows:
        if len(row) > last_place and row[number].strip().isdecimal():
            jobs[job := int(row[number])] = line, row[time]
            runs += 1
            if status and row[status].strip() != "0":
                failed.add(job)
            elif failed:
                failed.discard(job)
        elif not is_blank(row) and names[0] != row[0].strip().lower():
            remarks["Left out {} lines that are not jobs."] += 1
    remarks["Left out {} earlier runs of jobs that were run again."] = runs - len(jobs)
    remarks["{} of them failed, and count with the time that they ran."] = len(failed)
    return ((line, [cell] * (time + 1)) for line, cell in map(jobs.__getitem__, sorted(jobs)))


def _slurm_id_column(table: Table, names: list[str]) -> int | None:
    for place, name in enumerate(names):
        if name in ("jobid", "jobidraw"):
            return place
    for row in table.sample:
        for place, cell in enumerate(row):
            if _SLURM_STEP.fullmatch(cell):
                return place
    if "elapsed" in names and any("batch" in row or "extern" in row for row in table.sample):
        raise InputError("jobs cannot be told from their steps; run sacct with -X or with JobID")
    return None


def _slurm_jobs(
    rows: Rows, names: list[str], job_id: int, time: int, remarks: Counter[str]
) -> Iterator[tuple[int, Row]]:
    """Jobs that have ended. A job's steps, such as 123.batch, repeat its time."""
    state_at = names.index("state") if "state" in names else None
    last_place = max(job_id, time)
    for line, row in rows:
        if len(row) > last_place and row[job_id][:1].isdigit():
            if "." in row[job_id]:
                remarks["Left out {} job steps."] += 1
                continue
            state = "COMPLETED" if state_at is None or state_at >= len(row) else row[state_at]
            state = state.strip().upper()
            never_ran = "[" in row[job_id] or (state != "COMPLETED" and not row[time].strip("0:"))
            if never_ran or state in _UNFINISHED:
                remarks["Left out {} jobs that have not run to an end."] += 1
                continue
            if state != "COMPLETED":
                remarks["{} of them failed, and count with the time that they ran."] += 1
            if row[time].count(":") == 1:  # To Slurm this is minutes and seconds.
                row[time] = f"0:{row[time]}"
        yield line, row


def _column_cells(
    table: Table, rows: Rows, place: int, remarks: Counter[str]
) -> tuple[list[str], array]:
    """The column's cells with their lines, without blanks, repeated headings and totals."""
    cells, lines = [], array("q")
    last_rows: deque[Row] = deque(maxlen=8)
    width = len(table.heading) if table.heading and table.separator in ",; " else 0
    for line, row in rows:
        cell = row[place].strip() if place < len(row) else ""
        if not cell[:1].isdigit() or row[0][:1] == "#":
            if is_blank(row) or is_comment(row) or [cell] == table.heading[place : place + 1]:
                continue
            if cell.lower() in MISSING:
                remarks["Left out {} rows that have no time."] += 1
                continue
        if width and len(row) > width and any(map(str.strip, row[width:])):
            raise InputError(f"line {line} has {len(row)} cells, but the heading has {width}")
        cells.append(cell)
        lines.append(line)
        last_rows.append(row)
    while last_rows and any(_SUMMARY.fullmatch(cell.strip()) for cell in last_rows.pop()[:2]):
        remarks["Left out {} rows of totals."] += 1
        del cells[-1], lines[-1]
    if not cells:
        raise InputError("found no times of finished tasks")
    return cells, lines
