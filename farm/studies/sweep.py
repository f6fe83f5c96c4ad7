"""Speed-up studies: the simulator with the paper's job as its default, at one point or many."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.errors import InputError
from farm.model import keys
from farm.model.topology import DEFAULT, KEYS, Topology, load_topology
from farm.model.workload import UNIFORM_KEYS, Workload, load_workload, uniform_workload
from farm.papers.costs import PAPER_KEYS, paper_workload

if TYPE_CHECKING:
    from farm.model.simulator import Simulation

MAX_POINTS = 10_000
MAX_SWEPT_WORKERS = 4_000_000

PARAMETERS = KEYS | UNIFORM_KEYS | PAPER_KEYS
_FIGURES = ("farm_s", "baseline_s", "speedup", "efficiency", "amdahl", "bottleneck")

WorkloadSource = Workload | Path | str | None
TopologySource = Topology | Path | str


@dataclass(frozen=True)
class Point:
    """One point of a sweep. All its `parameters` are in seconds, bytes and bytes a second."""

    parameters: dict[str, Any]
    simulation: "Simulation"

    def row(self) -> dict[str, Any]:
        """The parameters and the figures as plain data. What is unlimited is None."""
        row = {key: None if value == math.inf else value for key, value in self.parameters.items()}
        figures = {name: getattr(self.simulation, name) for name in _FIGURES}
        return row | figures | {"fitted": self.simulation.topology.fitted}


def simulate(
    workload: WorkloadSource = None, topology: TopologySource = DEFAULT, **parameters: Any
) -> "Simulation":
    """Model a workload on a topology, and return its times, speed-up and bottleneck.

    `workload` is a Workload or a saved one's path. Without one, `tasks`, `task_time`, `send`,
    `receive` and `serial` describe a uniform farm; without those, the paper's job is modelled.
    `topology` is a preset's name, a path or a Topology, and any of its keys may be overridden:
    `simulate(tasks=1000, task_time="5ms", topology="infiniband", workers=64)`.
    """
    # A list of speeds is one value.
    for key, value in parameters.items():
        if key != "speeds" and _is_list(value):
            raise InputError(f"{key} has several values; farm.sweep takes lists")
    point = {key: [value] for key, value in parameters.items() if value is not None}
    return sweep(workload, [topology], **point)[0].simulation


def sweep(
    workload: WorkloadSource = None,
    topology: TopologySource | Iterable[TopologySource] = DEFAULT,
    **parameters: Any,
) -> list[Point]:
    """As `simulate`, for every combination of the values of the parameters that are lists."""
    return run_plans(plan_sweep(workload, topology, **parameters))


Plan = tuple[dict[str, Any], Workload, Topology]


def plan_sweep(
    workload: WorkloadSource, topology: TopologySource | Iterable[TopologySource], **parameters: Any
) -> list[Plan]:
    """Every point of a sweep, read and checked before any is simulated."""
    given = {key: value for key, value in parameters.items() if value is not None}
    axes = keys.read_table(given, {key: _axis(parse) for key, parse in PARAMETERS.items()})
    sources = _axis(lambda source: source)(topology)
    count = len(sources) * math.prod(map(len, axes.values()))
    if count > MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}")
    build, defaults = _workload_builder(workload, axes)
    machines = [load_topology(source) for source in sources]
    counts = axes.get("workers") or [machine.workers for machine in machines]
    if (total := sum(counts) * count // len(counts)) > MAX_SWEPT_WORKERS:
        raise InputError(
            f"the points have {total:,} workers in all, and the limit is {MAX_SWEPT_WORKERS:,}"
        )
    plans = []
    for base, *values in product(machines, *axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        machine = base.override(**{key: chosen[key] for key in chosen if key in KEYS})
        job = {key: chosen.get(key, default) for key, default in defaults.items()}
        described = {"topology": machine.name} | {key: getattr(machine, key) for key in KEYS}
        plans.append((described | job, build(**job), machine))

    from farm.model.limits import check_hops, check_size

    check_hops(sum(check_size(job, machine) for _, job, machine in plans))
    return plans


def run_plans(plans: Iterable[Plan]) -> list[Point]:
    from farm.model import simulator

    return [Point(values, simulator.simulate(job, machine)) for values, job, machine in plans]


def swept_keys(points: list[Point]) -> list[str]:
    """The parameters that tell the points apart, without those that merely follow from others."""
    varying = [
        key for key in points[0].parameters if len({point.parameters[key] for point in points}) > 1
    ]
    swept: list[str] = []
    distinct = 1
    for key in varying:
        combinations = {tuple(point.parameters[k] for k in (*swept, key)) for point in points}
        if len(combinations) > distinct:
            swept.append(key)
            distinct = len(combinations)
    return swept


def _workload_builder(
    source: WorkloadSource, axes: dict[str, Any]
) -> tuple[Callable[..., Workload], dict[str, Any]]:
    """The function that makes each point's workload, and its parameters with their defaults."""
    uniform = [key for key in UNIFORM_KEYS if key in axes]
    paper = [key for key in PAPER_KEYS if key in axes]
    described = [*([] if source is None else ["workload"]), *uniform[:1], *paper[:1]]
    if len(described) > 1:
        first, second = (key.replace("_", "-") for key in described[:2])
        raise InputError(f"--{first} and --{second} describe different workloads; give one of them")
    if source is not None:
        saved = source if isinstance(source, Workload) else load_workload(source)
        return (lambda workload: saved), {"workload": saved.name}
    if uniform and not {"tasks", "task_time"} <= set(uniform):
        raise InputError("a uniform farm needs both --tasks and --task-time")
    build: Callable[..., Workload] = uniform_workload if uniform else paper_workload
    defaults = signature(build).parameters
    return build, {key: defaults[key].default for key in (UNIFORM_KEYS if uniform else PAPER_KEYS)}


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _axis(parse: keys.Parser) -> Callable[[Any], list[Any]]:
    def parse_all(given: Any) -> list[Any]:
        values = [parse(value) for value in (given if _is_list(given) else [given])]
        if not values:
            raise InputError("the list is empty")
        return values

    return parse_all
