"""What a farm has to do, apart from the machine that does it.

Work is given in operations, whose time a topology states, or in seconds, or both. Sizes are bytes.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.errors import InputError
from farm.files import AnyPath, write_file
from farm.model import keys, units
from farm.model.tasks import MAX_TASKS, RECORDS, TASK_KEYS, Tasks, TaskTable
from farm.model.topology import KEYS

__all__ = ["MAX_TASKS", "Broadcast", "Farm", "Phase", "Serial", "Tasks", "Workload"]

VERSION = 2


@dataclass(frozen=True, init=False)
class Farm:
    """Tasks that the master hands out in order.

    `tasks` is a list of `Tasks` or of bare times, or columns such as `{"seconds": [...], "send":
    100}`. Each worker needs `shared` bytes before its first task. The master spends
    `master_seconds` on each task, to make its item and to use its result. A recording names the
    `schedule` and `chunk` that it ran with.
    """

    name: str
    tasks: TaskTable
    shared: float = 0
    master_seconds: float = 0
    schedule: str | None = None
    chunk: int | None = None

    def __init__(
        self,
        name: str,
        tasks: Iterable[Tasks | float | str] | Mapping[str, Any],
        shared: float | str = 0,
        master_seconds: float | str = 0,
        schedule: str | None = None,
        chunk: int | None = None,
    ) -> None:
        vars(self).update(name=name, tasks=tasks, shared=shared, master_seconds=master_seconds)
        vars(self).update(schedule=schedule, chunk=chunk)
        _parse_fields(self, _FARM_KEYS)
        if not self.tasks:
            raise InputError(f"the farm phase {self.name!r} has no tasks")

    @cached_property
    def count(self) -> int:
        return int(self.tasks.total("count"))


@dataclass(frozen=True)
class Broadcast:
    """Every worker gets the same `size` bytes, in `records` records."""

    name: str
    size: float
    records: int = 1

    def __post_init__(self) -> None:
        _parse_fields(self, _BROADCAST_KEYS)


@dataclass(frozen=True)
class Serial:
    """Work that one processor does alone."""

    name: str
    operations: float = 0
    seconds: float = 0

    def __post_init__(self) -> None:
        _parse_fields(self, _SERIAL_KEYS)


Phase = Farm | Broadcast | Serial


@dataclass(frozen=True, repr=False)
class Workload:
    """Phases that run one after another, and the one-processor job to compare them with.

    A recording also holds `overhead`, the time that its master spent on each message.
    """

    name: str
    phases: tuple[Phase, ...]
    baseline: Serial | None = None
    overhead: float = 0

    def __post_init__(self) -> None:
        _parse_fields(self, _WORKLOAD_KEYS)

    @cached_property
    def counts_operations(self) -> bool:
        return any(
            any(part.tasks.columns["operations"]) if isinstance(part, Farm) else part.operations
            for part in (*self.phases, self.baseline)
            if isinstance(part, Farm | Serial)
        )

    def save(self, path: AnyPath) -> None:
        """Write a workload file, with one line for each phase."""
        document = {"version": VERSION} | _as_data(self)
        del document["phases"]
        lines = (json.dumps({"kind": kind_of(phase)} | _as_data(phase)) for phase in self.phases)
        phases = ",\n ".join(lines)
        write_file(path, f'{json.dumps(document)[:-1]}, "phases": [\n {phases}\n]}}\n')

    def __repr__(self) -> str:
        tasks = sum(phase.count for phase in self.phases if isinstance(phase, Farm))
        return f"<Workload {self.name!r}: {len(self.phases):,} phase(s), {tasks:,} task(s)>"


def kind_of(phase: Phase) -> str:
    return type(phase).__name__.lower()


def uniform_workload(
    tasks: int | str,
    task_time: float | str,
    send: float | str = 0,
    receive: float | str = 0,
    serial: float | str = 0,
    shared: float | str = 0,
) -> Workload:
    """A farm of equal tasks. Values may be text with units."""
    return one_farm("uniform farm", [Tasks(tasks, 0, task_time, send, receive)], shared, serial)


def one_farm(name: str, tasks: Any, shared: float | str = 0, serial: float | str = 0) -> Workload:
    """One farm phase, and then `serial` work on the master."""
    farm, last = Farm("tasks", tasks, shared), Serial("serial work", seconds=units.seconds(serial))
    return Workload(name, (farm, last) if last.seconds else (farm,))


def load_workload(path: Path | str) -> Workload:
    """Read a workload file of any released version."""
    parsers = _WORKLOAD_KEYS | {
        "version": keys.version(VERSION),
        "phases": keys.list_of(_read_phase),
        "baseline": keys.optional(lambda table: _read_serial(table, "baseline")),
    }
    with keys.naming(path):
        document = keys.parse_json(keys.read_text(Path(path)))
        values = keys.read_table(document, parsers, ["phases"], name=Path(path).stem)
    values.pop("version", None)
    return Workload(**values)


def _parse_fields(part: Any, parsers: Mapping[str, keys.Parser]) -> None:
    """Hold what is built in Python to the same rules as a file, and read its units."""
    vars(part).update(keys.read_table(vars(part), parsers))


_FARM_KEYS: dict[str, keys.Parser] = {
    "name": keys.text,
    "tasks": TaskTable.of,
    "shared": units.size,
    "master_seconds": units.seconds,
    "schedule": keys.optional(KEYS["schedule"]),
    "chunk": keys.optional(KEYS["chunk"]),
}
_BROADCAST_KEYS: dict[str, keys.Parser] = {
    "name": keys.text,
    "size": units.size,
    "records": RECORDS,
}
_SERIAL_KEYS: dict[str, keys.Parser] = {
    "name": keys.text,
    "operations": units.number,
    "seconds": units.seconds,
}
_WORKLOAD_KEYS: dict[str, keys.Parser] = {
    "phases": keys.list_of(keys.instance_of(Phase, "Farm, Broadcast or Serial")),
    "name": keys.text,
    "baseline": keys.optional(keys.instance_of(Serial, "Serial")),
    "overhead": units.seconds,
}
UNIFORM_KEYS: dict[str, keys.Parser] = {
    "tasks": TASK_KEYS["count"],
    "task_time": units.seconds,
    "send": units.size,
    "receive": units.size,
    "shared": units.size,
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
        return Broadcast(**keys.read_table(rest, _BROADCAST_KEYS, ["size"], name=kind))
    return Farm(**keys.read_table(rest, _FARM_KEYS, ["tasks"], name=kind))


def _read_serial(table: Any, name: str) -> Serial:
    return Serial(**keys.read_table(table, _SERIAL_KEYS, name=name))


def _as_data(value: Any) -> Any:
    """Plain dictionaries, without the values that are defaults."""
    if isinstance(value, TaskTable):
        return value.as_data()
    if not is_dataclass(value):
        return value
    return {
        field.name: _as_data(getattr(value, field.name))
        for field in fields(value)
        if field.default is MISSING or getattr(value, field.name) != field.default
    }
