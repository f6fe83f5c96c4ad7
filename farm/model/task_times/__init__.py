"""Reads users' task times: a plain list, CSV, a GNU parallel job log, or Slurm's `sacct -P`."""

import re
from dataclasses import dataclass
from pathlib import Path

from farm.errors import InputError
from farm.model import keys, units
from farm.model.task_times.cells import looks_like_time, read_seconds, unit_of, with_whole_clocks
from farm.model.task_times.rows import task_cells
from farm.model.task_times.table import TIME_NAME, Table, find_table

_MOMENT_NAME = re.compile(r"start|(?<![a-z])end|begin|finish|stamp|date|submit|limit|timeout")
_COUNTER_NAME = re.compile(r"((task|job)?[ _]?(id|no|nr|number)?|index|seq|#)\.?")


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
        if "\0" in text:
            raise InputError("the file is not UTF-8 text; save it as CSV in UTF-8")
        if text[:1] == "[" and text.rstrip()[-1] == "]":  # A list as Python or JSON writes it.
            text = text.rstrip()[1:-1].replace(",", "\n").replace("'", '"')
        table = find_table(text, str(column).isdecimal() and str(column) != "1")
        if len(table.sample) == 1 and not table.heading and table.separator and column is None:
            table = find_table("\n".join(table.sample[0]), False)  # All the times on one line.
        names = [name.lower() for name in table.heading]
        place = _choose_column(table, names, column)
        found, heading = task_cells(table, place), "".join(table.heading[place : place + 1])
        cells = with_whole_clocks(found.cells, heading)
        seconds = read_seconds(cells, found.lines, unit_of(heading), table.separator == ";")
    mean, longest = (units.show_seconds(time) for time in (sum(seconds) / len(cells), max(seconds)))
    source = f"the column {heading!r}" if heading else Path(path).name
    said = [f"Read {len(seconds):,} task times from {source}: mean {mean}, longest {longest}."]
    said += [remark.format(f"{count:,}") for remark, count in found.remarks.items() if count]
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
