"""Speed-up studies: the simulator at one point or many, by default on the paper's job."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from farm.cluster.rank import granted_cores
from farm.errors import InputError
from farm.model.machine import Stop
from farm.model.simulator import Repeat, combine, run_repeats
from farm.model.topology import DEFAULT, MAX_WORKERS, Topology
from farm.model.workload import Farm
from farm.pools import LocalPool, Pool
from farm.report.console import progress
from farm.studies.sweep_plan import (
    Plan,
    Study,
    TopologySource,
    WorkloadSource,
    has_several,
    read_study,
)
from farm.studies.sweep_results import Result, Sweep, SweepPoint

# One task of the pool holds a point's repeats up to about this many hops, or a tenth of a second.
_HOPS_PER_TASK = 2_000_000
# Below this, Python's share of a run is the larger, and threads would only wait for each other.
_HOPS_FOR_THREADS = 20_000
# The threads together may hold this many workers and random tasks: about 4 GB.
_HELD_AT_ONCE = 16_000_000


def simulate(
    workload: WorkloadSource = None,
    topology: TopologySource = DEFAULT,
    *,
    pool: Pool | None = None,
    **parameters: Any,
) -> Result:
    """Model a workload on a topology, and return its times, speed-up and bottleneck.

    `workload` is a Workload or the path of a saved one. Without it, `task_times` is a file or a
    list of times, or `tasks` and `task_time` describe equal tasks. Without those, the two-layer LVQ
    experiment is modelled. `topology` is a preset's name, a path or a Topology. The other
    parameters are the flags of `farm simulate`, as numbers or as text with units:
    `simulate(tasks=1000, task_time="5ms", topology="infiniband", workers=64)`.

    With a `deadline` and no `workers`, the result is that of the fewest workers that meet it.
    """
    whole_lists = ("speeds", "task_times")
    for key, value in (parameters | {"topology": topology}).items():
        if key not in whole_lists and has_several(value):
            raise InputError(f"{key} has several values; farm.sweep takes lists")
    if parameters.get("speeds") is not None:
        parameters["speeds"] = [parameters["speeds"]]
    points = sweep(workload, topology, pool=pool, **parameters)
    if points.deadline is not None and points.chosen is None:
        raise InputError(points.advice())
    return points.shown.simulation


def sweep(
    workload: WorkloadSource = None,
    topology: TopologySource | Iterable[TopologySource] = DEFAULT,
    *,
    pool: Pool | None = None,
    **parameters: Any,
) -> Sweep:
    """As `simulate`, for every combination of the values of the parameters that are lists.

    The points and their repeats run on `pool`, or else on all the cores.
    """
    if pool is not None and not hasattr(pool, "map"):
        raise InputError(f"pool: expected a pool, such as farm.LocalPool(4), not {pool!r}")
    return run_study(read_study(workload, topology, **parameters), pool)


def run_study(study: Study, pool: Pool | None, plans: list[Plan] | None = None) -> Sweep:
    """`plans` are the study's own, if the caller has made them already."""
    if study.deadline is not None and "workers" not in study.axes:
        searches = (_search(study, *combination, pool) for combination in study.combinations())
        points = [*chain.from_iterable(searches)]
    else:
        points = _run_plans(plans or study.plans(), pool)
    return Sweep(points, study.deadline, study.notes)


@dataclass
class _Runner:
    """The pool's task. The plans reach each rank once, and an item is a plan's number."""

    plans: Sequence[Plan]
    stop: Stop = field(default_factory=Stop)

    def __call__(self, item: tuple[int, range]) -> list[Repeat]:
        plan = self.plans[item[0]]
        return [*run_repeats(plan.workload, plan.topology, plan.variation, item[1], self.stop)]


def _run_plans(plans: Sequence[Plan], pool: Pool | None) -> list[SweepPoint]:
    runner, items = _Runner(plans), [*_items(plans)]
    pool = (pool or _threads(plans)) if len(items) > 1 else LocalPool(1)
    repeats = chain.from_iterable(progress(pool.map(runner, items), "Simulating", len(items)))
    points = []
    try:
        for plan in plans:
            own = islice(repeats, plan.variation.repeats)
            simulation = combine(plan.workload, plan.topology, plan.variation, own)
            points.append(SweepPoint(plan.parameters, Result.of(simulation, plan.parameters)))
        next(repeats, None)  # Lets the pool and the progress bar finish.
    finally:
        runner.stop.requested = True
    return points


def _items(plans: Sequence[Plan]) -> Iterator[tuple[int, range]]:
    for number, plan in enumerate(plans):
        repeats = range(plan.variation.repeats)
        size = max(_HOPS_PER_TASK // (plan.hops + 10 * plan.topology.workers), 1)
        yield from ((number, repeats[first : first + size]) for first in repeats[::size])


def _threads(plans: Sequence[Plan]) -> LocalPool:
    if all(plan.hops < _HOPS_FOR_THREADS * len(plan.workload.phases) for plan in plans):
        return LocalPool(1)
    held = max(
        plan.topology.workers + _most_tasks(plan) * bool(plan.variation.cv) for plan in plans
    )
    return LocalPool(max(min(granted_cores(), _HELD_AT_ONCE // held), 1))


def _most_tasks(plan: Plan) -> int:
    return max(
        (phase.count for phase in plan.workload.phases if isinstance(phase, Farm)), default=1
    )


def _search(
    study: Study, topology: Topology, chosen: dict[str, Any], pool: Pool | None
) -> list[SweepPoint]:
    """Double the workers until the deadline is met or the time stops falling, and then bisect."""
    assert study.deadline is not None
    deadline, first = study.deadline, study.plan(topology, chosen | {"workers": 1})
    points = {1: _run_plans([first], pool)[0]}

    def time_on(workers: int) -> float:
        if workers not in points:
            plan = study.plan(topology, chosen | {"workers": workers})
            points[workers] = _run_plans([plan], pool)[0]
        return points[workers].simulation.farm_s_high

    most, workers, crowded = min(_most_tasks(first), MAX_WORKERS), 1, False
    while not points[workers].simulation.meets(deadline) and workers < most:
        earlier = 1 << max(workers.bit_length() - 4, 0)  # Three doublings ago.
        if workers >= 8 and time_on(workers) > 0.999 * time_on(earlier):
            break
        larger = (workers + most + 1) // 2 if crowded else min(2 * workers, most)
        try:
            time_on(larger)
            workers = larger
        except InputError:  # The topology has no room for so many, so go halfway from now on.
            most, crowded = larger - 1, True

    while True:
        tried = sorted(points)
        meeting = [count for count in tried if points[count].simulation.meets(deadline)]
        best = meeting[0] if meeting else min(tried, key=time_on)
        place = tried.index(best)
        beside = tried[max(place - 1, 0) : place + (1 if meeting else 2)]
        # Short of the deadline, only a dip between two slower sizes can hide a faster one.
        if not meeting and time_on(beside[-1]) < 1.001 * time_on(best):
            beside = []
        if not (middles := {(best + count) // 2 for count in beside} - {*tried}):
            return [points[count] for count in tried]
        for count in middles:
            time_on(count)
