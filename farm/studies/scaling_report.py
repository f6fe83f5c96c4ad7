"""A scaling study as rows for people, and as a page."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from farm.model.units import show_seconds
from farm.report.tables import Rows, show
from farm.studies.scaling import Point

NOTES = {
    "strong": "The same job on more workers.",
    "weak": "Each farmed task is run once for each worker; speed-up is the work done a second.",
}
CAVEAT = (
    "Modelled figures replay a recorded one-worker run on the measured links, with a core for each "
    "worker. Serial fraction is Karp and Flatt's. 'Above the cores' marks more workers than cores."
)


def by_scaling(points: Sequence[Point]) -> dict[str, list[Point]]:
    return {name: list(group) for name, group in groupby(points, lambda point: point.scaling)}


def scaling_rows(points: Sequence[Point]) -> Rows:
    return [
        {
            "workers": point.workers,
            "median": _time(point.median_s),
            "spread": point.median_s and _spread(point),
            "speed-up": point.speedup,
            "efficiency": point.efficiency and f"{point.efficiency:.0%}",
            "serial fraction": point.serial_fraction and f"{point.serial_fraction:.3f}",
            "modelled speed-up": point.modelled_speedup
            and f"{show(point.modelled_speedup)} ({_time(point.modelled_s)})",
            "note": "above the cores" if point.oversubscribed else point.source,
        }
        for point in points
    ]


def write_scaling_page(path: Path, points: Sequence[Point], lead: str) -> None:
    from farm.report.page import Plot, Section, Table, write_page
    from farm.report.plots import Line, draw_lines, new_figure

    sections: list[Section] = []
    for name, group in by_scaling(points).items():
        measured = [point for point in group if point.speedup]
        counts, speedups = [p.workers for p in measured], [p.speedup or 0 for p in measured]
        lows, highs = (
            [(p.speedup or 0) * (p.median_s or 0) / getattr(p, extreme) for p in measured]
            for extreme in ("max_s", "min_s")
        )
        real = Line("measured", counts, speedups, color="C0", spread=(lows, highs))
        figure, (near, far) = new_figure(2)
        for axes, shown, log in ((near, measured, ""), (far, group, "xy")):
            known = {p.workers: p.modelled_speedup for p in shown if p.modelled_speedup}
            model = Line("modelled", [*known], [*known.values()], dashed=True, color="C1")
            draw_lines(axes, [real, model], "workers", "speed-up", log)
        sections += [
            Plot(f"{name.capitalize()} scaling", figure, NOTES[name]),
            Table(f"{name.capitalize()} scaling in figures", scaling_rows(group), CAVEAT),
        ]
    write_page(path, "Measured scaling", sections, lead)


def _spread(point: Point) -> str:
    low, high = (getattr(point, end) / point.median_s - 1 for end in ("min_s", "max_s"))
    return f"{low:+.0%} to {high:+.0%}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else show_seconds(seconds)
