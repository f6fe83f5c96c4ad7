"""Simulations in words and rows, for the terminal and for the page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from farm.model.topology import Topology, show_value
from farm.model.units import show_seconds
from farm.report.console import printable
from farm.report.tables import Rows, print_table, show
lazy from farm.model.simulation import Simulation

_MOST_SIZES_LISTED = 24


class Modelled(Protocol):
    """A point of a sweep. The studies make them; reports only read them."""

    @property
    def parameters(self) -> dict[str, Any]: ...
    @property
    def simulation(self) -> Simulation: ...
    @property
    def chosen(self) -> bool | None: ...


class ModelledSweep(Protocol):
    deadline: float | None
    notes: Sequence[str]

    @property
    def swept(self) -> list[str]: ...
    @property
    def shown(self) -> Modelled: ...
    def __iter__(self) -> Iterator[Modelled]: ...
    def __len__(self) -> int: ...


def print_simulation(simulation: Simulation) -> None:
    """Print the modelled time of each phase, the speed-up and its bottleneck."""
    print_table(phase_rows(simulation), f"Modelled on {describe(simulation.topology)}")
    print(
        "", *map(printable, [verdict(simulation), *fitted_notes([simulation.topology])]), sep="\n"
    )


def print_sweep(sweep: ModelledSweep, given: Iterable[str]) -> None:
    """Print one row per point. The other `given` parameters are echoed, as they were read."""
    points, swept = [*sweep], sweep.swept
    first = points[0].simulation
    if len(points) == 1:
        print_table(phase_rows(first), f"Modelled on {describe(first.topology)}")
        print()
    where = "" if "topology" in swept else f" on {first.topology.name}"
    title = f"{first.workload.name}, modelled{where}" if len(points) > 1 else ""
    listed = points if sweep.deadline is None else _rows_that_matter(sweep)
    print_table(sweep_rows(listed, sweep), title)
    if len(listed) < len(points):
        print(f"({len(listed):,} of {len(points):,} rows; --csv and --json have them all)")
    notes = [advice(sweep), *explanations(sweep)]
    if fixed := [key for key in given if key not in (*swept, "workers")]:
        notes.insert(1, f"With {label(points[0].parameters, fixed)}.")
    print("", *map(printable, filter(None, notes)), sep="\n")


def phase_rows(simulation: Simulation) -> Rows:
    """One row for each name of phase: a name that repeats, as in an iteration, is summed."""
    by_name: dict[str, list[Any]] = {}
    for phase in simulation.phases:
        by_name.setdefault(phase.name, []).append(phase)
    return [
        {
            "phase": name if len(phases) == 1 else f"{name} (x{len(phases)})",
            "time": show_seconds(seconds := sum(phase.seconds for phase in phases)),
            "share": f"{seconds / simulation.farm_s:.0%}",
            "messages": f"{sum(phase.messages for phase in phases):,}",
            "limited by": max(phases, key=lambda phase: phase.seconds).bottleneck,
        }
        for name, phases in by_name.items()
    ]


def sweep_rows(points: Sequence[Modelled], sweep: ModelledSweep) -> Rows:
    """A column is left out where it would say nothing of any point."""
    swept = sweep.swept
    columns = swept if "workers" in swept else [*swept, "workers"]
    runs = [point.simulation for point in points]
    unused = {
        "5% to 95%": all(run.variation.repeats == 1 for run in runs),
        "over own work": not any(run.workload.baseline for run in runs),
        "chunks": all(
            run.topology.schedule == "dynamic" and not run.topology.chunk for run in runs
        ),
        "failures": not any(run.failures for run in runs),
        "deadline": sweep.deadline is None,
    }
    rows: Iterable[dict[str, Any]] = (
        {key.replace("_", " "): show_value(key, point.parameters[key]) for key in columns}
        | {
            "time": show_seconds(run.farm_s),
            "5% to 95%": band(run) if run.variation.repeats > 1 else None,
            "speed-up": run.speedup,
            "over own work": run.work_speedup,
            "efficiency": f"{run.efficiency:.1%}",
            "core-hours": run.core_hours,
            "chunks": f"{run.chunks:,.0f}",
            "failures": run.failures,
            "bottleneck": run.bottleneck,
            "deadline": _against_deadline(point, sweep.deadline or 0),
        }
        for point, run in zip(points, runs, strict=True)
    )
    return [{key: value for key, value in row.items() if not unused.get(key)} for row in rows]


def band(simulation: Simulation) -> str:
    return f"{show_seconds(simulation.farm_s_low)} to {show_seconds(simulation.farm_s_high)}"


def label(parameters: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {show_value(key, parameters[key])}" for key in keys)


def describe(topology: Topology) -> str:
    workers = _counted(topology.workers, "worker")
    if topology.workers_per_node > 1:
        workers += f", {topology.workers_per_node:,} per node,"
    shape = {"links": "on listed links", "switch": "on a switch"}.get(topology.shape)
    return f"{topology.name}: a master and {workers} {shape or f'in a {topology.shape}'}"


def verdict(simulation: Simulation) -> str:
    baseline = simulation.workload.baseline
    alone = baseline.name if baseline else "the same work"
    own = f" Over the farm's own work it is {simulation.work_speedup:,.2f}." if baseline else ""
    share = simulation.causes[simulation.bottleneck] / simulation.farm_s
    return (
        f"Modelled speed-up {simulation.speedup:,.2f}: {show_seconds(simulation.farm_s)} against "
        f"{show_seconds(simulation.baseline_s)} for {alone} on one processor.{own} "
        f"Bottleneck: {simulation.bottleneck} ({share:.0%} of the time)."
    )


def advice(sweep: ModelledSweep) -> str:
    """Which point to choose, and why. One point without a deadline needs no advice."""
    point, run = sweep.shown, sweep.shown.simulation
    others = label(point.parameters, [key for key in sweep.swept if key != "workers"])
    if sweep.deadline is None:
        if compares_sizes(sweep):
            return recommendation(run, others)
        return others and f"Highest speed-up: {others}, in {show_seconds(run.farm_s)}."
    limit = f"the deadline of {show_seconds(sweep.deadline)}"
    if run.variation.repeats > 1:
        limit += " in 95% of the repeats"
    if point.chosen:
        return f"To meet {limit}: {_offer(run, others)}."
    fastest = f"The fastest is {_offer(run, others)}, limited by {run.bottleneck}"
    if (longest := run.longest_task_s) > sweep.deadline:
        fastest += f". One task alone takes {show_seconds(longest)}"
    return f"Nothing tried meets {limit}. {fastest}."


def compares_sizes(sweep: ModelledSweep) -> bool:
    return len({point.simulation.topology.workers for point in sweep}) > 1


def recommendation(simulation: Simulation, others: str = "") -> str:
    return (
        f"Recommended: {_offer(simulation, others)}. Of these sizes, it is the fastest that costs "
        "at most 25% more than the cheapest."
    )


def explanations(sweep: ModelledSweep) -> list[str]:
    """What the figures are measured against, and what in them is random or fitted."""
    runs = [point.simulation for point in sweep]
    notes = [*sweep.notes, baseline_note(runs[0])]
    if (repeats := max(run.variation.repeats for run in runs)) > 1:
        fewer = any(run.variation.repeats < repeats for run in runs)
        notes.append(f"Each time is the mean of {'up to ' * fewer}{repeats:,} random repeats.")
    return notes + fitted_notes(run.topology for run in runs)


def baseline_note(simulation: Simulation) -> str:
    if baseline := simulation.workload.baseline:
        return (
            f'Speed-up compares with {baseline.name} on one processor. "Over own work" compares '
            "with the farm's own work on one processor, and efficiency is that per worker."
        )
    return "Speed-up and efficiency compare with the same work on one processor."


def fitted_notes(topologies: Iterable[Topology]) -> list[str]:
    notes = (
        f"The {key} of {topology.name}, {show_value(key, getattr(topology, key))}, "
        f"is {topology.origins[key].rstrip('.')}."
        for topology in topologies
        for key in topology.fitted
    )
    return [*dict.fromkeys(notes)]


def _rows_that_matter(sweep: ModelledSweep) -> list[Modelled]:
    """Of a long range of sizes: its ends, one per doubling, and those around the answer."""
    others, deadline = [key for key in sweep.swept if key != "workers"], sweep.deadline or 0
    curves: dict[str, dict[int, Simulation]] = {}
    for point in sweep:
        run = point.simulation
        curves.setdefault(label(point.parameters, others), {})[run.topology.workers] = run
    kept = {sweep.shown.simulation}
    for curve in curves.values():
        runs = [curve[workers] for workers in sorted(curve)]
        in_time = [run for run in runs if run.meets(deadline)]
        answer = runs.index(in_time[0] if in_time else min(runs, key=lambda run: run.farm_s_high))
        doublings = {run.topology.workers.bit_length(): run for run in reversed(runs)}
        few = [*doublings.values(), *runs[max(answer - 2, 0) : answer + 3], runs[-1]]
        kept.update(runs if len(runs) <= _MOST_SIZES_LISTED else few)
    return [point for point in sweep if point.simulation in kept]


def _against_deadline(point: Modelled, deadline: float) -> str:
    if point.simulation.meets(deadline):
        return "met <- chosen" if point.chosen else "met"
    return f"{show_seconds(point.simulation.farm_s_high - deadline)} late"


def _offer(run: Simulation, others: str) -> str:
    workers, time = run.topology.workers, show_seconds(run.farm_s)
    if run.variation.repeats > 1:
        time += f" ({band(run)})"
    return (
        f"{_counted(workers, 'worker')} ({workers + 1:,} ranks){others and ' with '}{others}, "
        f"{time} and {show(run.core_hours)} core-hours"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
