"""A scaling study as tables for people, and as a page."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from farm.files import AnyPath
from farm.model.units import show_seconds
from farm.report.tables import Rows, show
from farm.studies.scaling import ScalingRow
lazy from farm.report import page
lazy from farm.report.plots import Line, draw_lines, new_figure, time_axis

NOTES = {
    "strong": "The same job on more workers.",
    "weak": "Each farmed task is run once for each worker, so speed-up compares work per second.",
}
CAVEAT = (
    "Modelled figures replay a recorded one-worker run on the measured links, with a core for each "
    "worker. 'Limited by' also comes from the model. The serial fraction is Karp and Flatt's. "
    "A star marks more workers than cores."
)


def by_scaling(rows: Sequence[ScalingRow]) -> dict[str, list[ScalingRow]]:
    return {name: list(group) for name, group in groupby(rows, lambda row: row.scaling)}


def scaling_table(rows: Sequence[ScalingRow]) -> Rows:
    return [
        {
            "workers": f"{row.workers:,}{'*' * bool(row.oversubscribed)}",
            "median": _time(row.median_s),
            "spread": row.median_s and _spread(row),
            "speed-up": row.speedup,
            "efficiency": row.efficiency and f"{row.efficiency:.0%}",
            "serial fraction": row.serial_fraction and f"{row.serial_fraction:.3f}",
            "modelled speed-up": row.modelled_speedup
            and f"{show(row.modelled_speedup)} ({_time(row.modelled_s)})",
            "limited by": row.bottleneck,
        }
        for row in rows
    ]


def write_scaling_page(path: AnyPath, rows: Sequence[ScalingRow], lead: str) -> None:
    sections: list[page.Section] = []
    for name, group in by_scaling(rows).items():
        title = f"{name.capitalize()} scaling"
        sections += [
            page.Plot(f"{title}: speed-up", _figure(group, "speed-up"), NOTES[name]),
            page.Plot(f"{title}: time", _figure(group, "time"), "The band spans the repeats."),
            page.Table(f"{title} in figures", scaling_table(group), CAVEAT),
        ]
    page.write_page(path, "Measured scaling", sections, lead)


def _figure(rows: Sequence[ScalingRow], quantity: str) -> Any:
    """The measured worker counts on the left, and the model's whole range on the right."""

    def value(row: ScalingRow, seconds: float | None) -> float:
        if quantity == "time":
            return seconds or 0
        return (row.speedup or 0) * (row.median_s or 0) / (seconds or 1)

    measured = [row for row in rows if row.median_s]
    ends = [sorted([value(row, row.min_s), value(row, row.max_s)]) for row in measured]
    counts, medians = [row.workers for row in measured], [value(r, r.median_s) for r in measured]
    spread = [low for low, _ in ends], [high for _, high in ends]
    real = Line("measured", counts, medians, color="C0", spread=spread)
    figure, panels = new_figure(2)
    for axes, shown, log in zip(panels, (measured, rows), ("", "xy"), strict=True):
        field = "modelled_s" if quantity == "time" else "modelled_speedup"
        known = {row.workers: getattr(row, field) for row in shown if row.modelled_s}
        lines = [real, Line("modelled", [*known], [*known.values()], dashed=True, color="C1")]
        if quantity == "speed-up" and not log:
            lines.append(Line("ideal", counts, counts, dashed=True, color="0.6"))
        draw_lines(axes, lines, "workers", quantity, log)
        if quantity == "time":
            time_axis(axes.yaxis)
    return figure


def _spread(row: ScalingRow) -> str:
    low, high = (getattr(row, end) / row.median_s - 1 for end in ("min_s", "max_s"))
    return f"{low:+.0%} to {high:+.0%}"


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else show_seconds(seconds)
