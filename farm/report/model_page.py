"""The pages of modelled farms: a sweep, the paper's run, and the recorded run of a user's job."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from farm.errors import InputError
from farm.files import AnyPath
from farm.model.limits import check_size
from farm.model.simulation import Simulation, best_value
from farm.model.simulator import simulate
from farm.model.timeline import Timeline
from farm.model.topology import KEYS, Topology, show_value
from farm.model.units import show_seconds
from farm.model.workload import Farm, Workload
from farm.report import sweep_plots, terminal
from farm.report.network_plot import network_plot
from farm.report.page import (
    Facts,
    Pictures,
    Plot,
    Section,
    Swatches,
    Table,
    render_page,
    write_page,
)
from farm.report.tables import show
from farm.report.terminal import ModelledSweep
from farm.report.timeline_plot import timeline_plot

# What a page may spend on the points of a scaling curve that nobody asked for.
_EXTRA_HOPS = 30_000_000
_MOST_PREDICTED_WORKERS = 1024
_NOTEBOOK_ROWS = 50
_SMALLEST_SHARE = 0.0005
_IDLE = "White is idle. A worker's tasks, or chunks of tasks, alternate in shade."
# Keys that most farms leave alone, which a page lists only when they are set.
_RARE_KEYS = (
    *("columns", "workers_per_node", "workers_with_master", "local_latency", "local_bandwidth"),
    *("chunk", "startup", "mtbf"),
)


def write_run_page(
    path: AnyPath,
    simulation: Simulation,
    images: Mapping[str, Image.Image | np.ndarray],
    palette: np.ndarray,
    more: Sequence[Section] = (),
) -> None:
    """The model's sections after a run's images, by caption, its palette, and `more`."""
    notes = [terminal.baseline_note(simulation), *terminal.fitted_notes([simulation.topology])]
    sections = [
        _headline(simulation, "", notes),
        *(Pictures("Images", images), Swatches("Palette", palette), *more),
        *_scaling(_other_sizes(simulation)),
        *_details(simulation),
    ]
    write_page(path, _title(simulation), sections, terminal.verdict(simulation))


def write_recorded_page(
    path: AnyPath,
    workload: Workload,
    topology: Topology,
    measured: Timeline,
    more: Sequence[Section] = (),
) -> None:
    """A real run's timeline and `more`, then what the model says of it and of other sizes."""
    simulation = simulate(workload, topology)
    facts = {
        "Workers": f"{topology.workers:,}",
        "Measured time": show_seconds(measured.seconds),
        "Measured speed-up": f"{simulation.work_s / measured.seconds:.2f}",
        "Modelled time": show_seconds(simulation.farm_s),
        "Modelled bottleneck": simulation.bottleneck,
    }
    tasks = max((phase.count for phase in workload.phases if isinstance(phase, Farm)), default=1)
    sizes = _other_sizes(simulation, min(2 * tasks - 1, _MOST_PREDICTED_WORKERS))
    rows = [
        {
            "workers": f"{run.topology.workers:,}",
            "time": show_seconds(run.farm_s),
            "speed-up": run.speedup,
            "efficiency": f"{run.efficiency:.1%}",
            "core-hours": run.core_hours,
            "bottleneck": run.bottleneck,
        }
        for run in sizes
    ]
    sections = [
        Facts("", facts, "Speed-up is over the sum of the measured tasks and serial work."),
        Plot("Measured timeline", timeline_plot(measured), _IDLE),
        *more,
        _causes(simulation),
        *sweep_plots.spread_plots(simulation),
        Table("Predicted scaling", rows, "Modelled, with a core for each worker."),
        *_scaling(sizes),
        _machine(simulation.topology),
    ]
    write_page(path, measured.title, sections)


def write_sweep_page(path: AnyPath, sweep: ModelledSweep, more: Sequence[Section] = ()) -> None:
    """Plots over the swept parameters, and the details of one point."""
    shown, swept = sweep.shown, sweep.swept
    simulation, where = shown.simulation, terminal.label(shown.parameters, swept)
    reason = "Chosen" if shown.chosen else "Fastest"
    if sweep.deadline is None:
        reason = "Recommended" if terminal.compares_sizes(sweep) else "Highest speed-up"
    notes = [terminal.advice(sweep), *terminal.explanations(sweep)]
    sections: list[Section] = [_headline(simulation, where and f"{reason}: {where}", notes), *more]
    sections += _sweep_plots(sweep)
    if "workers" not in swept:
        sections += _scaling(_other_sizes(simulation), where)
    sections += [*sweep_plots.spread_plots(simulation), *_details(simulation)]
    if swept:
        sections.append(Table("All points", terminal.sweep_rows([*sweep], sweep)))
    write_page(path, _title(simulation), sections, terminal.verdict(simulation))


def notebook_view(sweep: ModelledSweep) -> str:
    """The table, with the plots of a sweep or the timeline of one point."""
    simulation, points = sweep.shown.simulation, [*sweep]
    note = f"The first {_NOTEBOOK_ROWS} of {len(points):,} points." * (len(points) > _NOTEBOOK_ROWS)
    table = Table("", terminal.sweep_rows(points[:_NOTEBOOK_ROWS], sweep), note)
    plots = [*_sweep_plots(sweep)] or [Plot("Timeline", timeline_plot(simulation.timeline()))]
    lead = " ".join([terminal.advice(sweep), *terminal.explanations(sweep)])
    return render_page(_title(simulation), [table, *plots], lead, whole=False)


def _title(simulation: Simulation) -> str:
    return f"{simulation.workload.name}, modelled on {simulation.topology.name}"


def _headline(simulation: Simulation, title: str, notes: Sequence[str]) -> Facts:
    values = {
        "Workers": f"{simulation.topology.workers:,}",
        "Modelled time": show_seconds(simulation.farm_s),
        "5% to 95%": terminal.band(simulation) * (simulation.variation.repeats > 1),
        "Speed-up": f"{simulation.speedup:,.2f}",
        "Over own work": f"{simulation.work_speedup:,.2f}" * bool(simulation.workload.baseline),
        "Efficiency": f"{simulation.efficiency:.0%}",
        "Core-hours": show(simulation.core_hours),
        "Bottleneck": simulation.bottleneck,
    }
    return Facts(title, {name: value for name, value in values.items() if value}, " ".join(notes))


def _sweep_plots(sweep: ModelledSweep) -> Iterator[Plot]:
    swept = sweep.swept
    if "workers" in swept:
        curves = sweep_plots.curves_along(sweep, "workers")
        runs = {name: [point.simulation for point in points] for name, points in curves.items()}
        note = "The ring marks the point that this page describes."
        yield from sweep_plots.scaling_plots(runs, sweep.shown.simulation, sweep.deadline, note)
    mapped = ("latency", "bandwidth") if {"latency", "bandwidth"} <= set(swept) else ()
    if mapped:
        yield sweep_plots.link_map(sweep)
    if "workers" not in swept and (others := [key for key in swept if key not in mapped]):
        yield sweep_plots.parameter_plot(sweep, others[-1])


def _scaling(sizes: list[Simulation], name: str = "") -> Iterator[Plot]:
    best = best_value(sizes)
    note = f"{terminal.recommendation(best)} A ring marks it."
    return sweep_plots.scaling_plots({name: sizes}, best, note=note)


def _details(simulation: Simulation) -> Iterator[Section]:
    topology = simulation.topology
    which = " This is the repeat with the median time." * (simulation.variation.repeats > 1)
    yield Plot("Timeline", timeline_plot(simulation.timeline()), _IDLE + which)
    load = simulation.link_load
    note = f"{terminal.describe(topology)}. The busiest link is busy {load.max():.1%} of the time."
    yield Plot("Link load", network_plot(topology, load), note)
    yield Table("Phases", terminal.phase_rows(simulation))
    yield _causes(simulation)
    yield _machine(topology)


def _causes(simulation: Simulation) -> Table:
    rows = [
        {"cause": cause, "time": show_seconds(time), "share": f"{time / simulation.farm_s:.1%}"}
        for cause, time in simulation.causes.items()
        if time >= _SMALLEST_SHARE * simulation.farm_s
    ]
    note = 'Modelled. "The workers" is the time of the tasks if they were shared perfectly.'
    return Table("Where the time goes", rows, note)


def _machine(topology: Topology) -> Table:
    unused = {key for key in _RARE_KEYS if getattr(topology, key) == getattr(Topology, key)}
    rows = [
        {
            "key": key,
            "value": show_value(key, getattr(topology, key)),
            "origin": topology.origins.get(key, ""),
        }
        for key in KEYS
        if key not in unused and (key != "fan_out" or topology.shape == "tree")
    ]
    return Table("The machine", rows)


def _other_sizes(simulation: Simulation, at_least: int = 0) -> list[Simulation]:
    """The same farm with up to four times the workers, where its shape and the limits allow."""
    workload, variation = simulation.workload, simulation.variation
    workers, topologies, hops = simulation.topology.workers, [], 0
    for count in (1 << power for power in range(max(4 * workers, at_least).bit_length())):
        with suppress(InputError):
            topology = simulation.topology.override(workers=count)
            hops += check_size(workload, topology) * variation.repeats
            topologies.append(topology)
    budget = _EXTRA_HOPS + 2 * check_size(workload, simulation.topology) * variation.repeats
    chosen = [each for each in topologies[:: 1 + hops // budget] if each.workers != workers]
    sizes = [simulation, *(simulate(workload, topology, variation) for topology in chosen)]
    return sorted(sizes, key=lambda run: run.topology.workers)
