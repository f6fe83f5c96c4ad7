"""Turns the parameters of a sweep into its points, all checked before any is simulated."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Any

from farm.errors import InputError
from farm.model import keys, units
from farm.model.limits import check_hops, check_size
from farm.model.steps import as_run
from farm.model.task_times import read_task_times
from farm.model.tasks import TaskTable
from farm.model.topology import KEYS, Topology, load_topology
from farm.model.variation import VARIATION_KEYS, Variation, usual_cv
from farm.model.workload import (
    UNIFORM_KEYS,
    Farm,
    Phase,
    Workload,
    load_workload,
    one_farm,
    uniform_workload,
)
from farm.papers.costs import PAPER_KEYS, paper_workload

MAX_POINTS = 10_000
MAX_SWEPT_WORKERS = 16_000_000
# Random runs are repeated this often by default, or less if that would be over so many tasks.
USUAL_REPEATS, REPEATED_TASKS = 50, 5_000_000

PARAMETERS = KEYS | UNIFORM_KEYS | PAPER_KEYS | VARIATION_KEYS
_RANGE = re.compile(r"\s*(\d{1,9})\s*\.\.\s*(\d{1,9})\s*")

WorkloadSource = Workload | Path | str | None
TopologySource = Topology | Path | str


@dataclass(frozen=True)
class Plan:
    """One point. All its `parameters` are in seconds, bytes and bytes per second."""

    parameters: dict[str, Any]
    workload: Workload
    topology: Topology
    variation: Variation
    hops: int
    """About how many links the messages of one repeat cross."""


@dataclass
class Study:
    """What a sweep was asked: the values of each parameter, and how to make a workload."""

    topologies: list[Topology]
    axes: dict[str, list[Any]]
    build: Callable[..., Workload]
    defaults: dict[str, Any]
    deadline: float | None = None
    notes: list[str] = field(default_factory=list)

    def combinations(self) -> list[tuple[Topology, dict[str, Any]]]:
        return [
            (topology, dict(zip(self.axes, values, strict=True)))
            for topology, *values in product(self.topologies, *self.axes.values())
        ]

    def plans(self) -> list[Plan]:
        plans = [self.plan(*combination) for combination in self.combinations()]
        check_hops(sum(plan.hops * plan.variation.repeats for plan in plans))
        return plans

    def plan(self, base: Topology, chosen: dict[str, Any]) -> Plan:
        job = {key: chosen.get(key, default) for key, default in self.defaults.items()}
        workload = _overridden(self.build(**job), chosen)
        topology = base.override(**{key: chosen[key] for key in chosen if key in KEYS})
        topology = as_run(workload, topology)
        variation = self._variation(chosen, workload, topology)
        described = {"topology": topology.name} | {key: getattr(topology, key) for key in KEYS}
        hops = check_size(workload, topology, variation)
        return Plan(described | job | vars(variation), workload, topology, variation, hops)

    def _variation(
        self, chosen: dict[str, Any], workload: Workload, topology: Topology
    ) -> Variation:
        name = chosen.get("distribution", "lognormal" if chosen.get("cv") else "fixed")
        cv = chosen.get("cv", usual_cv(name))
        if name in ("fixed", "exponential") and len(self.axes.get("distribution", ())) > 1:
            cv = usual_cv(name)  # The cv that was given is for the other distributions.
        repeats = 1
        if cv or topology.mtbf < math.inf:
            tasks = sum(phase.count for phase in workload.phases if isinstance(phase, Farm))
            usual = min(max(REPEATED_TASKS // max(tasks, 1), 1), USUAL_REPEATS)
            repeats = chosen.get("repeats", usual)
        return Variation(
            name, cv, repeats, chosen.get("seed", 0), chosen.get("longest_first", False)
        )


def read_study(
    workload: WorkloadSource,
    topology: TopologySource | Iterable[TopologySource],
    task_times: Any = None,
    column: str | int | None = None,
    deadline: Any = None,
    **parameters: Any,
) -> Study:
    axes = read_axes(parameters)
    with keys.naming("topology"):
        sources = _axis(_path_or(Topology))(topology)
    count = len(sources) * math.prod(map(len, axes.values()))
    if count > MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}")
    notes: list[str] = []
    build, defaults = _workload_builder(workload, task_times, column, axes, notes)
    topologies = [load_topology(source) for source in sources]
    if "chunk" in axes and "auto" in axes.get("schedule", [each.schedule for each in topologies]):
        notes.append("The schedule auto chooses its own chunks, so --chunk does not apply to it.")
    counts = axes.get("workers") or [each.workers for each in topologies]
    if (total := sum(counts) * count // len(counts)) > MAX_SWEPT_WORKERS:
        raise InputError(
            f"the points have {total:,} workers in all, and the limit is {MAX_SWEPT_WORKERS:,}"
        )
    with keys.naming("deadline"):
        deadline = keys.optional(units.seconds)(deadline)
    return Study(topologies, axes, cache(build), defaults, deadline, notes)


def read_axes(parameters: dict[str, Any]) -> dict[str, list[Any]]:
    """The values of each parameter that was given."""
    given = {key: value for key, value in parameters.items() if value is not None}
    return keys.read_table(given, _AXES)


def has_several(value: Any) -> bool:
    """Whether a parameter's value is a list or a range."""
    if isinstance(value, str):
        return bool(_RANGE.fullmatch(value))
    return isinstance(value, Iterable)


def _workload_builder(
    source: WorkloadSource, times: Any, column: Any, axes: dict[str, Any], notes: list[str]
) -> tuple[Callable[..., Workload], dict[str, Any]]:
    """The function that makes each point's workload, and its parameters with their defaults."""
    listed = times is not None
    own_keys = ("tasks", "task_time") if listed else UNIFORM_KEYS
    uniform, paper = ([key for key in group if key in axes] for group in (own_keys, PAPER_KEYS))
    described = ["workload"] * (source is not None) + ["task_times"] * listed
    if len(described := described + uniform[:1] + paper[:1]) > 1:
        first, second = (key.replace("_", "-") for key in described[:2])
        raise InputError(f"--{first} and --{second} describe different workloads; give one of them")
    if column is not None and not isinstance(times, Path | str):
        raise InputError("--column chooses a column of --task-times FILE, which is missing")
    if source is not None:
        with keys.naming("workload"):
            _path_or(Workload)(source)
        saved = source if isinstance(source, Workload) else load_workload(source)
        return (lambda workload: saved), {"workload": saved.name}
    if listed:
        return _listed_farm(times, column, notes)
    if uniform and not {"tasks", "task_time"} <= set(uniform):
        raise InputError("a uniform farm needs both --tasks and --task-time")
    build: Callable[..., Workload] = uniform_workload if uniform else paper_workload
    defaults = signature(build).parameters
    return build, {key: defaults[key].default for key in (UNIFORM_KEYS if uniform else PAPER_KEYS)}


def _listed_farm(
    times: Any, column: Any, notes: list[str]
) -> tuple[Callable[..., Workload], dict[str, Any]]:
    name = "task times"
    if isinstance(times, Path | str):
        name, read = Path(times).name, read_task_times(times, column)
        times = read.seconds
        notes.append(read.account)
    with keys.naming("task_times"):
        table = TaskTable({"seconds": times})

    def build(workload: str, tasks: int, send: float, receive: float, **rest: float) -> Workload:
        return one_farm(workload, table.with_sizes(send, receive), **rest)

    sizes = dict.fromkeys(("send", "receive", "shared", "serial"), 0)
    return build, {"workload": name, "tasks": len(table)} | sizes


def _overridden(workload: Workload, chosen: dict[str, Any]) -> Workload:
    """A parameter wins over what a recording says of itself."""
    if "overhead" in chosen and workload.overhead:
        workload = replace(workload, overhead=0)
    if not chosen.keys() & {"schedule", "chunk"}:
        return workload

    def rescheduled(phase: Phase) -> Phase:
        if not isinstance(phase, Farm) or not (phase.schedule or phase.chunk):
            return phase
        # As in farm.map, a chunk size alone turns auto into dynamic.
        own = "dynamic" if phase.schedule == "auto" else phase.schedule
        return replace(phase, schedule=chosen.get("schedule", own), chunk=chosen.get("chunk"))

    return replace(workload, phases=tuple(map(rescheduled, workload.phases)))


def _path_or(kind: type) -> keys.Parser:
    return keys.instance_of(kind | Path | str, f"{kind.__name__} or the name of one")


def _axis(parse: keys.Parser) -> Callable[[Any], list[Any]]:
    def parse_all(given: Any) -> list[Any]:
        values: list[Any] = []
        for value in given if has_several(given) and not isinstance(given, str) else [given]:
            ends = _RANGE.fullmatch(value) if isinstance(value, str) else None
            members = range(int(ends[1]), int(ends[2]) + 1) if ends else [value]
            if not members:
                raise InputError(f"the range {value} is empty; put the lower end first")
            if len(values) + len(members) > MAX_POINTS:
                raise InputError(f"has more values than the limit of {MAX_POINTS:,} points")
            values += map(parse, members)
        if not values:
            raise InputError("the list is empty")
        return values

    return parse_all


_AXES = {key: _axis(parse) for key, parse in PARAMETERS.items()}
