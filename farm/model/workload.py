"""What a farm has to do, apart from the machine that does it.

Work is given in operations, whose time a topology states, or in seconds, or both. Sizes are bytes.
"""

import json
from array import array
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cached_property
from itertools import groupby
from numbers import Real
from pathlib import Path
from typing import Any

from farm.errors import InputError
from farm.files import write_file
from farm.model import keys, units

VERSION = 1
MAX_TASKS = 100_000_000
MAX_RECORDS = 1_000_000_000


@dataclass(frozen=True)
class Tasks:
    """`count` equal tasks. The master sends each `send` bytes and receives `receive` from it.

    The bytes hold `send_records` and `receive_records` records, which a topology may carry as a
    message each.
    """

    count: int = 1
    operations: float = 0
    seconds: float = 0
    send: float = 0
    receive: float = 0
    send_records: int = 1
    receive_records: int = 1


@dataclass(frozen=True)
class Farm:
    """Tasks handed out in order, each to the worker whose result has just come back."""

    name: str
    tasks: tuple[Tasks, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "tasks", tuple(self.tasks))
        if not self.tasks:
            raise InputError(f"the farm phase {self.name!r} has no tasks")

    @property
    def count(self) -> int:
        return sum(group.count for group in self.tasks)

    @cached_property
    def numbers(self) -> array:
        """The fields of each of `tasks` in turn, gathered once for all points of a sweep."""
        return array("d", [value for group in self.tasks for value in vars(group).values()])


@dataclass(frozen=True)
class Broadcast:
    """The master sends the same `size` bytes, in `records` records, to each worker in turn."""

    name: str
    size: float
    records: int = 1


@dataclass(frozen=True)
class Serial:
    """Work that one processor does alone."""

    name: str
    operations: float = 0
    seconds: float = 0


Phase = Farm | Broadcast | Serial


@dataclass(frozen=True)
class Workload:
    """Phases, each starting when the last has ended, and the one-processor job to compare with."""

    name: str
    phases: tuple[Phase, ...]
    baseline: Serial | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "phases", tuple(self.phases))
        _check_numbers(self)

    @cached_property
    def counts_operations(self) -> bool:
        return any(getattr(part, "operations", 0) for _, part in _parts(self))

    def save(self, path: Path | str) -> None:
        document = {"version": VERSION} | _to_table(self)
        for phase, table in zip(self.phases, document["phases"], strict=True):
            table["kind"] = kind_of(phase)
        write_file(Path(path), json.dumps(document, indent=1, default=float) + "\n")


def kind_of(phase: Phase) -> str:
    return type(phase).__name__.lower()


def uniform_workload(
    tasks: int | str,
    task_time: float | str,
    send: float | str = 0,
    receive: float | str = 0,
    serial: float | str = 0,
) -> Workload:
    """A farm of equal tasks, then `serial` work on the master. Values may be text with units."""
    given = {"tasks": tasks, "task_time": task_time, "send": send, "receive": receive}
    values = keys.read_table(given | {"serial": serial}, UNIFORM_KEYS)
    group = Tasks(values["tasks"], 0, values["task_time"], values["send"], values["receive"])
    phases: list[Phase] = [Farm("tasks", (group,))]
    if values["serial"]:
        phases.append(Serial("serial work", seconds=values["serial"]))
    return Workload("uniform farm", tuple(phases))


def load_workload(path: Path | str) -> Workload:
    parsers = {
        "phases": keys.list_of(_read_phase),
        "name": keys.text,
        "version": keys.version(VERSION),
        "baseline": lambda table: None if table is None else _read_serial(table, "baseline"),
    }
    with keys.naming(path):
        try:
            document = json.loads(keys.read_text(Path(path)), object_pairs_hook=_without_repeats)
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"not valid JSON: {error}") from error
        values = keys.read_table(document, parsers, required=["phases"])
    return Workload(values.get("name", Path(path).stem), values["phases"], values.get("baseline"))


def _check_numbers(workload: Workload) -> None:
    """Refuse a workload built in Python that a file could not hold."""
    for name, part in _parts(workload):
        for key, value in vars(part).items():
            lowest, highest = _RANGES.get(key, (0, 1e30))
            fits = isinstance(value, float | int | Real) and lowest <= float(value) <= highest
            if key != "name" and (not fits or (key in _RANGES and value % 1)):
                kind = "whole number" if key in _RANGES else "number"
                raise InputError(
                    f"{name}: {key} must be a {kind} from {lowest} to {highest:,}, not {value!r}"
                )


def _parts(workload: Workload) -> Iterator[tuple[str, Tasks | Broadcast | Serial]]:
    """Everything in a workload that holds numbers, with the name of its phase."""
    for phase in (*workload.phases, *filter(None, [workload.baseline])):
        if isinstance(phase, Farm):
            yield from ((phase.name, tasks) for tasks in phase.tasks)
        else:
            yield phase.name, phase


_RANGES = {"count": (1, MAX_TASKS)} | dict.fromkeys(
    ("records", "send_records", "receive_records"), (1, MAX_RECORDS)
)
_RECORDS = units.whole(1, MAX_RECORDS)
_WORK_KEYS: dict[str, keys.Parser] = {"operations": units.number, "seconds": units.seconds}
_TASK_KEYS = _WORK_KEYS | {
    "count": units.whole(1, MAX_TASKS),
    "send": units.size,
    "receive": units.size,
    "send_records": _RECORDS,
    "receive_records": _RECORDS,
}
UNIFORM_KEYS: dict[str, keys.Parser] = {
    "tasks": _TASK_KEYS["count"],
    "task_time": units.seconds,
    "send": units.size,
    "receive": units.size,
    "serial": units.seconds,
}


def _read_phase(table: Any) -> Phase:
    rest = dict(table) if isinstance(table, dict) else {}
    kinds = [rest.pop(key) for key in [*rest] if key.strip().lower() == "kind"]
    if len(kinds) != 1:
        raise InputError("a phase needs a 'kind': farm, broadcast or serial")
    kind = keys.spelled(kinds[0], ("farm", "broadcast", "serial"), "kind")
    if kind == "serial":
        return _read_serial(rest, kind)
    if kind == "broadcast":
        parsers = {"name": keys.text, "size": units.size, "records": _RECORDS}
        return Broadcast(**keys.read_table(rest, parsers, ["size"], name=kind))
    parsers = {"name": keys.text, "tasks": _read_tasks}
    return Farm(**keys.read_table(rest, parsers, ["tasks"], name=kind))


def _read_tasks(tables: Any) -> tuple[Tasks, ...]:
    return keys.list_of(lambda table: Tasks(**keys.read_table(table, _TASK_KEYS)))(tables)


def _read_serial(table: Any, name: str) -> Serial:
    return Serial(**keys.read_table(table, {"name": keys.text, **_WORK_KEYS}, name=name))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        names = sorted(name for name, _ in pairs)
        repeated = next(name for name, run in groupby(names) if len([*run]) > 1)
        raise InputError(f"{repeated} is given twice")
    return table


def _to_table(value: Any) -> Any:
    """Plain lists and dictionaries, without the values that are defaults."""
    if isinstance(value, tuple):
        return [_to_table(member) for member in value]
    if not is_dataclass(value):
        return value
    return {
        field.name: _to_table(getattr(value, field.name))
        for field in fields(value)
        if field.default is MISSING or getattr(value, field.name) != field.default
    }
