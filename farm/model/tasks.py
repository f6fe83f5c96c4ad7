"""The tasks of a farm: runs of equal tasks, and a table that holds millions of different ones."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Any

lazy import numpy as np

from farm.errors import InputError
from farm.model import keys, units

MAX_TASKS = 100_000_000
MAX_RECORDS = 1_000_000_000

RECORDS = units.whole(1, MAX_RECORDS)
TASK_KEYS: dict[str, keys.Parser] = {
    "count": units.whole(1, MAX_TASKS),
    "operations": units.number,
    "seconds": units.seconds,
    "send": units.size,
    "receive": units.size,
    "send_records": RECORDS,
    "receive_records": RECORDS,
}
_WHOLE = ("count", "send_records", "receive_records")


@dataclass(frozen=True, init=False)
class Tasks:
    """`count` equal tasks. The master sends `send` bytes with each, and gets `receive` bytes back.

    Values may be text with units, as in `Tasks(100, seconds="5ms", send="3kB")`. The bytes hold
    `send_records` and `receive_records` records, which a topology may send as separate messages.
    """

    count: int = 1
    operations: float = 0
    seconds: float = 0
    send: float = 0
    receive: float = 0
    send_records: int = 1
    receive_records: int = 1

    def __init__(
        self,
        count: int | str = 1,
        operations: float | str = 0,
        seconds: float | str = 0,
        send: float | str = 0,
        receive: float | str = 0,
        send_records: int | str = 1,
        receive_records: int | str = 1,
        **unknown: Any,
    ) -> None:
        values = (count, operations, seconds, send, receive, send_records, receive_records)
        # A script may build a million of these, so defaults are neither parsed nor stored.
        for key, value, default in zip(TASK_KEYS, values, _DEFAULTS, strict=True):
            if value is not default:
                try:
                    vars(self)[key] = TASK_KEYS[key](value)
                except ValueError as error:
                    raise InputError(f"{key}: {error}") from error
        if unknown:
            vars(self).update(keys.read_table(unknown, TASK_KEYS))


_DEFAULTS = tuple(getattr(Tasks, key) for key in TASK_KEYS)


class TaskTable(Sequence[Tasks]):
    """A sequence of `Tasks`, stored as one array of numbers for each of their fields.

    A column whose values are all the same holds just one.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        """Each column is a sequence with a value for each row, or one value for all rows."""
        parsers = {key: _column_parser(key) for key in TASK_KEYS}
        given = keys.read_table(columns, parsers)
        lengths = {len(column) for column in given.values()}
        if len(lengths - {1}) > 1:
            sizes = ", ".join(f"{key} has {len(column):,}" for key, column in given.items())
            raise InputError(f"the lists of the tasks differ in length: {sizes}")
        self._length = max(lengths - {1}, default=1)
        self.columns = {key: array("d", [getattr(Tasks, key)]) for key in TASK_KEYS} | {
            key: column[:1] if column[1:] == column[:-1] else column
            for key, column in given.items()
        }

    @classmethod
    def of(cls, tasks: Any) -> TaskTable:
        """A table from columns, or from a list of `Tasks`, tables of their keys, or bare times."""
        if isinstance(tasks, TaskTable):
            return tasks
        if isinstance(tasks, Mapping):
            return cls(tasks)
        if isinstance(tasks, Tasks):
            tasks = [tasks]
        if isinstance(tasks, str) or not isinstance(tasks, Iterable):
            raise InputError(f"expected a list of tasks or of their times, not {tasks!r}")
        if getattr(tasks, "dtype", object) != object:  # noqa: E721 - An array of numbers.
            return cls({"seconds": tasks})
        rows = [*tasks]
        if not (kinds := set(map(type, rows))) & {dict, Tasks}:
            return cls({"seconds": rows})
        if kinds != {dict}:
            rows = [vars(row) if type(row) is Tasks else row for row in rows]
            rows = [row if type(row) is dict else {"seconds": row} for row in rows]
        if not (used := set().union(*rows)) <= TASK_KEYS.keys():  # Other spellings, or mistakes.
            rows = [*keys.list_of(lambda row: keys.read_table(row, TASK_KEYS))(rows)]
            used = set().union(*rows)
        defaults = {key: getattr(Tasks, key) for key in TASK_KEYS if key in used or not used}
        return cls({key: [row.get(key, value) for row in rows] for key, value in defaults.items()})

    def with_sizes(self, send: float, receive: float) -> TaskTable:
        """The same tasks, each of which sends and receives these bytes."""
        table, sizes = copy(self), {"send": array("d", [send]), "receive": array("d", [receive])}
        table.columns = self.columns | sizes
        return table

    def total(self, key: str) -> float:
        """The sum of a field over all tasks. For "count", the number of tasks."""
        counts = self.columns["count"]
        values = array("d", [1]) if key == "count" else self.columns[key]
        if len(counts) == len(values) == self._length:
            return sum(map(float.__mul__, counts, values, strict=False))
        return sum(counts) * sum(values) * (self._length if len(counts) == len(values) else 1)

    def as_data(self) -> list[dict[str, Any]] | dict[str, Any]:
        """What a file holds: a few runs as a list, and many as columns. Defaults are left out."""
        columns = {
            key: [*map(int, column)] if key in _WHOLE else column.tolist()
            for key, column in self.columns.items()
            if len(column) > 1 or column[0] != getattr(Tasks, key)
        }
        if len(self) <= 16 or all(len(column) == 1 for column in columns.values()):
            return [{key: getattr(row, key) for key in columns} for row in self]
        return {key: column if len(column) > 1 else column[0] for key, column in columns.items()}

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        rows = range(self._length)[index]
        if isinstance(rows, range):
            return tuple(self[row] for row in rows)
        return Tasks(**{key: column[rows % len(column)] for key, column in self.columns.items()})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TaskTable):
            return (len(self), self.columns) == (len(other), other.columns)
        return isinstance(other, list | tuple) and [*self] == [*other]

    def __hash__(self) -> int:
        return hash((len(self), *(column.tobytes() for column in self.columns.values())))

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 3 else f"<{self.total('count'):,.0f} tasks>"


def _column_parser(key: str) -> keys.Parser:
    parse = TASK_KEYS[key]

    def parse_column(given: Any) -> array:
        if getattr(getattr(given, "dtype", None), "kind", "") == "m":
            given = given.astype("m8[us]")  # NumPy would list nanoseconds as bare numbers.
        values = given.tolist() if hasattr(given, "tolist") else given
        if isinstance(values, str) or not isinstance(values, Iterable):
            return array("d", [parse(values)])
        values = values if isinstance(values, list) else [*values]
        with suppress(ValueError, OverflowError):
            return _parse_quickly(values, parse, key in _WHOLE)
        return array("d", keys.list_of(parse)(values))  # Its error names the entry.

    return parse_column


def _parse_quickly(values: list[Any], parse: keys.Parser, whole: bool) -> array:
    """Text that repeats is parsed once. Of plain numbers, only the extremes need a check."""
    kinds = set(map(type, values))
    if kinds == {str}:
        repeats = len(set(sample := values[:1000])) < len(sample) / 2
        return array("d", map(cache(parse) if repeats else parse, values))
    if not kinds <= ({int} if whole else {int, float}):
        raise ValueError("the values are of several kinds")
    numbers = array("d", values)
    for extreme in (np.min(numbers), np.max(numbers)):  # Either is NaN if any value is.
        parse(float(extreme))
    return numbers
