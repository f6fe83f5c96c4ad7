"""Simulations in words and rows, for the terminal and for the page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from farm.model.topology import Topology, show_value
from farm.model.units import show_seconds
from farm.report.console import printable
from farm.report.tables import Rows, print_table

if TYPE_CHECKING:
    from farm.model.simulator import Simulation


class Point(Protocol):
    @property
    def parameters(self) -> dict[str, Any]: ...

    @property
    def simulation(self) -> "Simulation": ...


def print_simulation(simulation: "Simulation") -> None:
    """Print the modelled time of each phase, the speed-up and its bottleneck."""
    print_table(phase_rows(simulation), f"Modelled on {describe(simulation.topology)}")
    print(f"\n{printable(verdict(simulation))}")
    for sentence in fitted_notes([simulation.topology]):
        print(printable(sentence))


def print_sweep(points: Sequence[Point], swept: Sequence[str], given: Iterable[str]) -> None:
    """Print a row a point. The other `given` parameters are echoed, to show how they were read."""
    first = points[0].simulation
    if len(points) == 1:
        print_table(phase_rows(first), f"Modelled on {describe(first.topology)}")
        print()
    where = "" if "topology" in swept else f" on {first.topology.name}"
    title = f"{first.workload.name}, modelled{where}" if len(points) > 1 else ""
    print_table(sweep_rows(points, swept), title)
    notes = [baseline_note(first), *fitted_notes(point.simulation.topology for point in points)]
    if fixed := [key for key in given if key not in (*swept, "workers")]:
        notes.insert(0, f"With {label(points[0].parameters, fixed)}.")
    print("", *map(printable, notes), sep="\n")


def phase_rows(simulation: "Simulation") -> Rows:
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


def sweep_rows(points: Sequence[Point], swept: Sequence[str]) -> Rows:
    columns = swept if "workers" in swept else [*swept, "workers"]
    return [
        {key.replace("_", " "): show_value(key, point.parameters[key]) for key in columns}
        | {
            "time": show_seconds(point.simulation.farm_s),
            "speed-up": point.simulation.speedup,
            "efficiency": f"{point.simulation.efficiency:.1%}",
            "bottleneck": point.simulation.bottleneck,
        }
        for point in points
    ]


def label(parameters: Mapping[str, Any], keys: Iterable[str]) -> str:
    return ", ".join(f"{key.replace('_', ' ')} {show_value(key, parameters[key])}" for key in keys)


def describe(topology: Topology) -> str:
    workers = f"{topology.workers:,} worker{'s' * (topology.workers > 1)}"
    shape = {"links": "on listed links", "switch": "on a switch"}.get(topology.shape)
    return f"{topology.name}: a master and {workers} {shape or f'in a {topology.shape}'}"


def verdict(simulation: "Simulation") -> str:
    baseline = simulation.workload.baseline
    alone = baseline.name if baseline else "the same work"
    share = simulation.causes[simulation.bottleneck] / simulation.farm_s
    return (
        f"Modelled speed-up {simulation.speedup:.2f}: {show_seconds(simulation.farm_s)} against "
        f"{show_seconds(simulation.baseline_s)} for {alone}"
        f" on one processor. Bottleneck: {simulation.bottleneck} ({share:.0%} of the time)."
    )


def baseline_note(simulation: "Simulation") -> str:
    if baseline := simulation.workload.baseline:
        return (
            f"Speed-up is against {baseline.name} on one processor; "
            "efficiency uses the farm's own summed work."
        )
    return "Speed-up and efficiency are against the summed work on one processor."


def fitted_notes(topologies: Iterable[Topology]) -> list[str]:
    notes = (
        f"The {key} of {topology.name}, {show_value(key, getattr(topology, key))}, "
        f"is {topology.origins[key].rstrip('.')}."
        for topology in topologies
        for key in topology.fitted
    )
    return [*dict.fromkeys(notes)]
