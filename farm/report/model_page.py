"""The pages of `farm simulate --report` and `farm run --report`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from farm.errors import InputError
from farm.files import AnyPath
from farm.model.simulator import Simulation, check_size, check_timeline, simulate
from farm.model.topology import KEYS, show_value
from farm.model.units import show_seconds
from farm.report import terminal
from farm.report.network_plot import network_plot
from farm.report.page import Facts, Pictures, Plot, Section, Swatches, Table, write_page
from farm.report.plots import Line, draw_lines, heat_map, line_plot, new_figure
from farm.report.terminal import Point
from farm.report.timeline_plot import timeline_plot

MOST_LINES = 10
# What a page may spend on the points of a scaling curve that nobody asked for.
_EXTRA_HOPS = 30_000_000


def write_run_page(
    path: AnyPath,
    simulation: Simulation,
    images: Mapping[str, Image.Image | np.ndarray],
    palette: np.ndarray,
    more: Sequence[Section] = (),
) -> None:
    """The model's sections after a run's images, by caption, its palette, and `more`."""
    results = [Pictures("Images", images), Swatches("Palette", palette), *more]
    scaling = _scaling({"": _other_sizes(simulation)})
    sections = [_headline(simulation, "", [simulation]), *results, scaling, *_details(simulation)]
    write_page(path, _title(simulation), sections, terminal.verdict(simulation))


def write_sweep_page(
    path: AnyPath, points: Sequence[Point], swept: Sequence[str], shown: Point
) -> None:
    """Plots over the `swept` parameters, and the details of the point `shown`."""
    simulation, where = shown.simulation, terminal.label(shown.parameters, swept)
    sections: list[Section] = [
        _headline(simulation, where and f"The best point: {where}", [p.simulation for p in points])
    ]
    if "workers" in swept:
        curves = _curves(points, swept, "workers", shown)
        sizes = {label: [point.simulation for point in curve] for label, curve in curves.items()}
        sections.append(_scaling(sizes))
    else:
        sections.append(_scaling({where: _other_sizes(simulation)}))
    mapped = ("latency", "bandwidth") if {"latency", "bandwidth"} <= set(swept) else ()
    if mapped:
        sections.append(_link_map(points, swept, shown))
    if "workers" not in swept and (others := [key for key in swept if key not in mapped]):
        sections.append(_against(others[-1], _curves(points, swept, others[-1], shown)))
    sections += _details(simulation)
    if swept:
        sections.append(Table("All points", terminal.sweep_rows(points, swept)))
    write_page(path, _title(simulation), sections, terminal.verdict(simulation))


def _title(simulation: Simulation) -> str:
    return f"{simulation.workload.name} on {simulation.topology.name}"


def _headline(simulation: Simulation, title: str, among: Sequence[Simulation]) -> Facts:
    values = {
        "Workers": f"{simulation.topology.workers:,}",
        "Modelled time": show_seconds(simulation.farm_s),
        "Speed-up": f"{simulation.speedup:.2f}",
        "Efficiency": f"{simulation.efficiency:.0%}",
        "Bottleneck": simulation.bottleneck,
    }
    fitted = terminal.fitted_notes(other.topology for other in among)
    return Facts(title, values, " ".join([terminal.baseline_note(simulation), *fitted]))


def _details(simulation: Simulation) -> Iterator[Section]:
    topology = simulation.topology
    try:
        check_timeline(simulation.workload, topology)
    except InputError as error:
        yield Facts("Timeline", {}, f"Not drawn: {error}.")
    else:
        note = "White is idle. A worker's tasks alternate in shade."
        yield Plot("Timeline", timeline_plot(simulation.timeline()), note)
    yield Plot(
        "Link load", network_plot(topology, simulation.link_load), f"{terminal.describe(topology)}."
    )
    yield Table("Phases", terminal.phase_rows(simulation))
    causes = [
        {"cause": cause, "time": show_seconds(time), "share": f"{time / simulation.farm_s:.1%}"}
        for cause, time in simulation.causes.items()
    ]
    note = '"The workers" is the farmed work shared perfectly; the rest is what was lost.'
    yield Table("Where the time goes", causes, note)
    unused = {"fan_out": topology.shape != "tree", "columns": topology.columns is None}
    machine = [
        {
            "key": key,
            "value": show_value(key, getattr(topology, key)),
            "origin": topology.origins.get(key, ""),
        }
        for key in KEYS
        if not unused.get(key)
    ]
    yield Table("The machine", machine)


def _other_sizes(simulation: Simulation) -> list[Simulation]:
    """The same farm with up to four times the workers, where its shape and the limits allow."""
    workload, workers = simulation.workload, simulation.topology.workers
    topologies, hops = [], 0
    for count in (1 << power for power in range((4 * workers).bit_length())):
        with suppress(InputError):
            topology = simulation.topology.override(workers=count)
            hops += check_size(workload, topology)
            topologies.append(topology)
    budget = _EXTRA_HOPS + 2 * check_size(workload, simulation.topology)
    chosen = topologies[:: 1 + hops // budget]
    return [simulation, *(simulate(workload, t) for t in chosen if t.workers != workers)]


def _curves(
    points: Sequence[Point], swept: Sequence[str], along: str, shown: Point
) -> dict[str, list[Point]]:
    """The points by their other parameters. Of too many curves, a spread and the best remain."""
    others = [key for key in swept if key != along]
    curves: dict[str, list[Point]] = {}
    for point in points:
        curves.setdefault(terminal.label(point.parameters, others), []).append(point)
    labels = [*curves]
    if len(labels) > MOST_LINES:
        spread = np.linspace(0, len(labels) - 1, MOST_LINES - 1).round().astype(int)
        labels = [*(labels[place] for place in spread), terminal.label(shown.parameters, others)]
    return {label: curves[label] for label in labels}


def _scaling(curves: Mapping[str, list[Simulation]]) -> Plot:
    """Speed-up over the summed work with its Amdahl bound and, beside it, over any baseline."""
    own, bounds, against_baseline = [], {}, []
    for place, (label, curve) in enumerate(curves.items()):
        curve = sorted(curve, key=lambda simulation: simulation.topology.workers)
        x, color = [simulation.topology.workers for simulation in curve], f"C{place}"
        own.append(Line(label or "modelled", x, [s.work_s / s.farm_s for s in curve], color=color))
        against_baseline.append(Line("", x, [s.speedup for s in curve], color=color))
        bounds[tuple(float(f"{simulation.amdahl:.6g}") for simulation in curve)] = x, color
    for place, (y, (x, color)) in enumerate(bounds.items()):
        ink = color if len(bounds) > 1 else "0.3"
        own.append(Line("" if place else "Amdahl bound", x, y, dashed=True, color=ink))
    baseline = curve[0].workload.baseline
    figure, panels = new_figure(2 if baseline else 1)
    log = "x" * (max(x) > 8 * min(x)) + "y" * (max(map(max, bounds)) > 32)
    draw_lines(panels[-1], own, "workers", "speed-up over the summed work", log)
    if baseline:
        draw_lines(panels[0], against_baseline, "workers", f"speed-up over {baseline.name}", log)
    return Plot("Speed-up against workers", figure)


def _against(key: str, curves: Mapping[str, list[Point]]) -> Plot:
    """Speed-up along a parameter, with its values evenly spaced in the order given."""
    lines = [
        Line(
            label,
            [show_value(key, point.parameters[key]) for point in curve],
            [point.simulation.speedup for point in curve],
        )
        for label, curve in curves.items()
    ]
    name = key.replace("_", " ")
    figure = line_plot(lines, name, "speed-up")
    figure.axes[0].set_xticks(figure.axes[0].get_xticks()[:: -(-len(lines[0].x) // 12)])
    return Plot(f"Speed-up against {name}", figure)


def _link_map(points: Sequence[Point], swept: Sequence[str], shown: Point) -> Plot:
    others = [key for key in swept if key not in ("latency", "bandwidth")]
    cells: dict[Any, float] = {
        (point.parameters["latency"], point.parameters["bandwidth"]): point.simulation.speedup
        for point in points
        if all(point.parameters[key] == shown.parameters[key] for key in others)
    }
    latencies, rates = (sorted(set(values)) for values in zip(*cells, strict=True))
    figure = heat_map(
        np.array([[cells.get((latency, rate), np.nan) for rate in rates] for latency in latencies]),
        [show_value("bandwidth", rate) for rate in rates],
        [show_value("latency", latency) for latency in latencies],
        ("bandwidth", "latency", "speed-up"),
    )
    where = terminal.label(shown.parameters, others)
    return Plot("Latency by bandwidth", figure, where and f"With {where}.")
