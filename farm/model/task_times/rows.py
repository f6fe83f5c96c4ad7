"""Which rows of a table are tasks: in any table, in a GNU parallel job log, and in `sacct`'s."""

import re
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np

from farm.errors import InputError
from farm.model.task_times.table import MISSING, Block, Row, Table, column_of, is_blank, is_comment

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum(me)?|mean|average|avg|median|min(imum)?|max(imum)?|gesamt)"
    r"( time| \(.*\))?:?",
    re.IGNORECASE,
)
_MOST_SUMMARY_ROWS = 8
_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "REQUEUED", "RESIZING")
_SLURM_STEP = re.compile(r"\d[\d_+]*\.(batch|extern|ba\+|ex\+)")
_JOB_NUMBER = re.compile(r"\d+(\.\d+)?([eE]\+?\d+)?")  # A spreadsheet may save 12 as 12.0.
_FAILED = "{} of them failed, and count with the time that they ran."


@dataclass
class TaskCells:
    """The cell that holds each task's time, and its line. `remarks` counts what else was seen."""

    cells: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    remarks: Counter[str] = field(default_factory=Counter)


def task_cells(table: Table, place: int) -> TaskCells:
    found, names = TaskCells(), [name.lower() for name in table.heading]
    if {"seq", "jobruntime"} <= {name.replace(" ", "") for name in names}:
        _add_parallel_jobs(found, table, names, place)
    elif (job_id := _slurm_id_column(table, names)) is not None:
        _add_rows(found, table, _slurm_jobs(table, names, job_id, place, found.remarks), place)
    else:
        _add_rows(found, table, table.blocks(), place)
    if not found.cells:
        raise InputError("found no times of finished tasks")
    return found


def _add_rows(found: TaskCells, table: Table, blocks: Iterable[Block], place: int) -> None:
    """All rows but blanks, comments, repeated headings and the totals at the end."""
    last_rows: deque[Row] = deque(maxlen=_MOST_SUMMARY_ROWS)
    width = len(table.heading) if table.heading and table.separator in ",; " else 0

    def is_task(cell: str, row: Row) -> bool:
        if cell[:1].isdigit() and row[0][:1] != "#":
            return True
        if is_blank(row) or is_comment(row) or [cell] == table.heading[place : place + 1]:
            return False
        found.remarks["Left out {} rows that have no time."] += cell.lower() in MISSING
        return cell.lower() not in MISSING

    for lines, rows in blocks:
        cells = column_of(rows, place)
        all_start_with_digits = "0" <= min(cells, default="") <= max(cells, default="") < ":"
        if not all_start_with_digits or (place and "#" in "".join(map(itemgetter(0), rows))):
            lines, rows, cells = _kept(
                [*map(is_task, cells, rows, strict=False)], lines, rows, cells
            )
        if width and max(map(len, rows), default=0) > width:
            for line, row in zip(lines, rows, strict=True):
                if any(map(str.strip, row[width:])):
                    raise InputError(
                        f"line {line} has {len(row)} cells, but the heading has {width}"
                    )
        found.cells += cells
        found.lines += lines
        last_rows += rows[-_MOST_SUMMARY_ROWS:]
    while last_rows and any(_SUMMARY.fullmatch(cell.strip()) for cell in last_rows.pop()[:2]):
        found.remarks["Left out {} rows of totals."] += 1
        del found.cells[-1], found.lines[-1]


def _add_parallel_jobs(found: TaskCells, table: Table, names: list[str], place: int) -> None:
    """The last run of each job. The log is in the order of their ends, so sort it as they began."""
    jobs, all_lines, failed = array("d"), array("q"), array("q")
    cells: list[str] = []
    for lines, rows in table.blocks():
        numbers, times = column_of(rows, names.index("seq")), column_of(rows, place)
        if not (all(map(str.isdecimal, numbers)) and all(times)):
            # A command may have several lines, but only the first has a time.
            pairs = zip(numbers, times, strict=True)
            whole = [bool(time and _JOB_NUMBER.fullmatch(number)) for number, time in pairs]
            strays = sum(number.lower() not in ("", "seq") for number in numbers) - sum(whole)
            found.remarks["Left out {} lines that are not jobs."] += strays
            lines, rows, numbers, times = _kept(whole, lines, rows, numbers, times)
        jobs.extend(map(float, numbers))
        all_lines.extend(lines)
        cells += times
        if "exitval" in names:
            failed.extend(compress(lines, map("0".__ne__, column_of(rows, names.index("exitval")))))
    runs = len(jobs) - 1 - np.unique(np.array(jobs)[::-1], return_index=True)[1]
    last_lines = np.array(all_lines)[runs]
    found.cells, found.lines = np.array(cells, object)[runs].tolist(), last_lines.tolist()
    found.remarks["Left out {} earlier runs of jobs that were run again."] = len(jobs) - len(runs)
    found.remarks[_FAILED] = int(np.isin(failed, last_lines).sum())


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
    table: Table, names: list[str], job_id: int, place: int, remarks: Counter[str]
) -> Iterator[Block]:
    """Jobs that have ended. A job's steps, such as 123.batch, repeat its time."""
    state_at = names.index("state") if "state" in names else None

    def has_ended(job: str, state: str, time: str) -> bool:
        if "[" not in job and (state.upper() in ("COMPLETED", "") or not job[:1].isdigit()):
            return True
        ended = "[" not in job and state.upper() not in _UNFINISHED and bool(time.strip("0:"))
        remarks[_FAILED if ended else "Left out {} jobs that have not run to an end."] += 1
        return ended

    for lines, rows in table.blocks():
        jobs = column_of(rows, job_id)
        if "." in "".join(jobs):
            whole = ["." not in job or not job[0].isdigit() for job in jobs]
            remarks["Left out {} job steps."] += whole.count(False)
            lines, rows, jobs = _kept(whole, lines, rows, jobs)
        states = [""] * len(rows) if state_at is None else column_of(rows, state_at)
        times = column_of(rows, place)
        if "[" in "".join(jobs) or set(states) - {"COMPLETED", ""}:
            lines, rows, times = _kept(
                [*map(has_ended, jobs, states, times, strict=False)], lines, rows, times
            )
        if 0 < "".join(times).count(":") < 2 * len(times):
            for row, time in zip(rows, times, strict=True):
                if time.count(":") == 1:  # To Slurm this is minutes and seconds.
                    row[place] = f"0:{time}"
        yield lines, rows


def _kept(keep: list[bool], *columns: Iterable[Any]) -> list[list[Any]]:
    return [[*compress(column, keep)] for column in columns]
