"""The page of `farm paper --report`, and its plots."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from farm.files import AnyPath
from farm.model.units import show_rate, show_seconds
from farm.report.page import Pictures, Plot, Section, Table, write_page
from farm.report.papers import findings
from farm.report.plots import Line, draw_lines, line_plot, new_figure
from farm.report.tables import Rows


def write_papers_page(
    path: AnyPath, study: Mapping[str, Any], images: Mapping[str, Any], frames: Mapping[str, Any]
) -> None:
    first, *speed_up, last = (Table(*finding) for finding in findings(study))
    sections: list[Section] = [first, Pictures("The quantized images", images), *speed_up]
    sections += [Plot("Modelled speed-up against the links", link_plot(study["links"]))]
    sections += [last, Pictures("Frames of the sequence", frames)]
    sections += [
        Plot(title, figure) for title, figure in _sequence_plots(study["sequence"]).items()
    ]
    lead = (
        "Kotropoulos, Augé and Pitas's two-layer LVQ, and González, Graña, D'Anjou, Albizuri and "
        "Cottrell's one-pass SOM: their figures beside those computed for this page."
    )
    write_page(path, "Two papers, reproduced", sections, lead)


def link_plot(study: Mapping[str, Any], emulated: Rows = ()) -> Figure:
    """A panel for bandwidth and one for latency, with a curve for each merge and wiring.

    Each `emulated` row has a shape, a speed-up, and either a bandwidth or a latency.
    """
    figure, panels = new_figure(2, height=4.6)
    shapes = dict.fromkeys(row["shape"] for row in study["rows"])
    colors = {shape: f"C{place}" for place, shape in enumerate(shapes)}
    styles = dict(
        zip(dict.fromkeys(row["merge"] for row in study["rows"]), ("--", "-"), strict=True)
    )
    units = {"bandwidth": show_rate, "latency": show_seconds}
    for axes, (key, with_unit) in zip(panels, units.items(), strict=True):
        for row in study["rows"]:
            axes.plot(
                study[key], row[f"by_{key}"], styles[row["merge"]], color=colors[row["shape"]]
            )
        for row in (row for row in emulated if key in row):
            point = row[key], row["speedup"]
            axes.plot(*point, "o", color=colors[row["shape"]], mec="black")
        axes.set(xscale="log", xlabel=f"link {key}", ylabel="speed-up", ylim=(0, None))
        axes.xaxis.set_major_formatter(partial(_tick, with_unit))
        axes.grid(alpha=0.25)
    panels[0].invert_xaxis()
    keys = [Line2D([], [], color=color, label=shape) for shape, color in colors.items()]
    keys += [
        Line2D([], [], color="k", ls=ls, label=f"{merge} merge") for merge, ls in styles.items()
    ]
    if emulated:
        keys.append(Line2D([], [], ls="", marker="o", color="w", mec="k", label="emulated"))
    figure.legend(handles=keys, loc="outside upper center", ncols=8, frameon=False, fontsize=9)
    return figure


def _tick(with_unit: Callable[[float], str], value: float, _: int) -> str:
    return with_unit(value)


def _sequence_plots(study: Mapping[str, Any]) -> dict[str, Figure]:
    x = range(1, study["frames"] + 1)
    each = Line("minimum variance, each frame", x, study["minvar_each_frame"]["mse"], True, "black")
    first = Line("first frame's palette", x, study["minvar_first_frame"]["mse"], True, "grey")
    plots = {"The two references": line_plot([each, first], "frame", "MSE")}
    for samples, curves in groupby(study["som"], lambda row: row["samples"]):
        plots[f"The SOM with {samples:,} samples per frame"], panels = new_figure(2)
        settings = groupby(curves, lambda row: (row["radius"], row["shrink"]))
        for axes, ((radius, shrink), starts) in zip(panels, settings, strict=True):
            lines = [Line(f"{row['start']} start", x, row["mse"]) for row in starts]
            draw_lines(axes, [*lines, replace(each, label="")], "frame", "MSE")
            axes.set_title(f"radius {radius}, shrink {shrink:g}; dashed: minimum variance", size=10)
    return plots
