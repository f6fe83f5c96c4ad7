"""Plots that compare simulations: along the workers, along another parameter, and over repeats."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from farm.model.simulation import Simulation
from farm.model.topology import show_value
from farm.model.workload import Farm
from farm.report.page import Plot
from farm.report.plots import Line, draw_lines, heat_map, new_figure, time_axis
from farm.report.terminal import Modelled, ModelledSweep, label

MOST_LINES = 10

Curves = Mapping[str, Sequence[Simulation]]


def curves_along(sweep: ModelledSweep, key: str) -> dict[str, list[Modelled]]:
    """The points by their other parameters. Of too many curves, a spread and the best remain."""
    others = [other for other in sweep.swept if other != key]
    curves: dict[str, list[Modelled]] = {}
    for point in sweep:
        curves.setdefault(label(point.parameters, others), []).append(point)
    names = [*curves]
    if len(names) > MOST_LINES:
        spread = np.linspace(0, len(names) - 1, MOST_LINES - 1).round().astype(int)
        names = [*(names[place] for place in spread), label(sweep.shown.parameters, others)]
    return {name: curves[name] for name in names}


def scaling_plots(
    curves: Curves, marked: Simulation, deadline: float | None = None, note: str = ""
) -> Iterator[Plot]:
    """Speed-up, efficiency, time and cost against workers. A ring marks one simulation."""
    ordered = {name: sorted(runs, key=_workers) for name, runs in curves.items()}
    everyone = sorted((run for runs in ordered.values() for run in runs), key=_workers)
    log = "x" * (_workers(everyone[-1]) > 8 * _workers(everyone[0]))

    def draw(axes: Axes, figure: str, title: str, log: str, more: Sequence[Line] = ()) -> None:
        named = axes is axes.figure.axes[-1]  # One legend serves all the panels.
        lines = [
            Line(
                (name or "modelled" * bool(more)) * named,
                [*map(_workers, runs)],
                [getattr(run, figure) for run in runs],
                color=f"C{place}",
                spread=_band(runs) if figure == "farm_s" else None,
            )
            for place, (name, runs) in enumerate(ordered.items())
        ]
        draw_lines(axes, [*lines, *more], "workers", title, log)
        axes.plot(_workers(marked), getattr(marked, figure), "o", ms=12, mfc="none", mec="k")

    ideal = {_workers(run): run.capacity for run in everyone}
    bounds = [Line("ideal", [*ideal], [*ideal.values()], dashed=True, color="0.7")]
    amdahl = {tuple(round(run.amdahl, 6) for run in runs): runs for runs in ordered.values()}
    for place, (values, runs) in enumerate(amdahl.items()):
        if any(run.amdahl < 0.999 * run.capacity for run in runs):
            name = "" if place else "Amdahl bound"
            bounds.append(Line(name, [*map(_workers, runs)], values, dashed=True, color="0.2"))
    baseline = marked.workload.baseline
    figure, panels = new_figure(2 if baseline else 1)
    title = "speed-up over the farm's own work" if baseline else "speed-up"
    draw(panels[-1], "work_speedup", title, log and "xy", bounds)
    if baseline:
        draw(panels[0], "speedup", f"speed-up over {baseline.name}", log)
    yield Plot("Speed-up against workers", figure, note)

    figure, (time, efficiency, cost) = new_figure(3, height=3.3)
    draw(time, "farm_s", "time", log + _log_if_wide(everyone, lambda run: run.farm_s))
    if deadline:
        time.axhline(deadline, color="C3", linestyle=":")
        time.set_ylim(top=max(time.get_ylim()[1], 1.1 * deadline))
        time.annotate(
            "deadline",
            (0.02, deadline),
            xycoords=time.get_yaxis_transform(),
            color="C3",
            va="bottom",
        )
    time_axis(time.yaxis)
    draw(efficiency, "efficiency", "efficiency", log)
    efficiency.set_ylim(0, 1.05)
    efficiency.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    draw(cost, "core_hours", "core-hours", log + _log_if_wide(everyone, lambda run: run.core_hours))
    if legend := cost.get_legend():  # The plot above has it.
        legend.remove()
    banded = any(run.variation.repeats > 1 for run in everyone)
    yield Plot(
        "Time, efficiency and cost", figure, "The band holds 5% to 95% of the repeats." * banded
    )


def parameter_plot(sweep: ModelledSweep, key: str) -> Plot:
    """Time and speed-up along a parameter, with its values evenly spaced in the order given."""
    times, speedups = [], []
    for name, points in curves_along(sweep, key).items():
        x = [show_value(key, point.parameters[key]) for point in points]
        runs = [point.simulation for point in points]
        times.append(Line("", x, [run.farm_s for run in runs], spread=_band(runs)))
        speedups.append(Line(name, x, [run.speedup for run in runs]))
    name, (figure, panels) = key.replace("_", " "), new_figure(2)
    log = _log_if_wide([point.simulation for point in sweep], lambda run: run.farm_s)
    draw_lines(panels[0], times, name, "time", log)
    time_axis(panels[0].yaxis)
    draw_lines(panels[1], speedups, name, "speed-up")
    for axes in panels:
        axes.set_xticks(axes.get_xticks()[:: -(-len(times[0].x) // 7)])
        axes.tick_params("x", labelsize=8.5)
        axes.set_xlim(-0.5, max(len(line.x) for line in times) - 0.5)
    return Plot(f"Time and speed-up against {name}", figure)


def link_map(sweep: ModelledSweep) -> Plot:
    others = [key for key in sweep.swept if key not in ("latency", "bandwidth")]
    shown = sweep.shown.parameters
    cells: dict[Any, float] = {
        (point.parameters["latency"], point.parameters["bandwidth"]): point.simulation.speedup
        for point in sweep
        if all(point.parameters[key] == shown[key] for key in others)
    }
    latencies, rates = (sorted(set(values)) for values in zip(*cells, strict=True))
    figure = heat_map(
        np.array([[cells.get((latency, rate), np.nan) for rate in rates] for latency in latencies]),
        [show_value("bandwidth", rate) for rate in rates],
        [show_value("latency", latency) for latency in latencies],
        ("bandwidth", "latency", "speed-up"),
    )
    where = label(shown, others)
    return Plot("Latency by bandwidth", figure, where and f"With {where}.")


def spread_plots(simulation: Simulation) -> Iterator[Plot]:
    """Histograms of the listed tasks' times and of the repeats' times, where those differ."""
    farms = [phase.tasks for phase in simulation.workload.phases if isinstance(phase, Farm)]
    listed = [tasks.columns["seconds"] for tasks in farms if tasks.total("count") == len(tasks)]
    samples = {
        ("Task times", "tasks"): np.concatenate([[], *(one for one in listed if len(one) > 1)]),
        ("The job's time in each repeat", "repeats"): simulation.times,
    }
    for (title, counted), times in samples.items():
        if len(times) >= 10 and times.max() > 1.000001 * times.min():
            figure, (axes,) = new_figure(height=2.4)
            axes.hist(times, min(len(times) // 2, 60), log=len(times) > 200)
            axes.yaxis.set_major_formatter("{x:,g}")
            axes.yaxis.set_minor_formatter("")
            axes.set(xlabel="time", ylabel=counted)
            time_axis(axes.xaxis)
            yield Plot(title, figure)


def _workers(simulation: Simulation) -> int:
    return simulation.topology.workers


def _band(runs: Sequence[Simulation]) -> tuple[list[float], list[float]] | None:
    if all(run.variation.repeats == 1 for run in runs):
        return None
    return [run.farm_s_low for run in runs], [run.farm_s_high for run in runs]


def _log_if_wide(runs: Sequence[Simulation], value: Callable[[Simulation], float]) -> str:
    return "y" * (max(map(value, runs)) > 16 * min(map(value, runs)))
