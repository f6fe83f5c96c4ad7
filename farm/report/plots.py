"""Plots that any report can use, in one style."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from farm.model.units import DAY, HOUR, MINUTE, show_seconds
from farm.report.console import printable
from farm.report.tables import show

WIDTH = 10.2  # Inches, which fill the page's column.
_LONG_UNITS = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")]
_ROUND_TIMES = (
    *(float(f"{digit}e{power}") for power in range(-9, 1) for digit in (1, 2, 5)),
    *(10, 30),
    *(count * MINUTE for count in (1, 2, 5, 10, 30)),
    *(count * HOUR for count in (1, 2, 5, 12)),
    *(digit * 10**power * DAY for power in range(5) for digit in (1, 2, 5)),
)


@dataclass(frozen=True)
class Line:
    """A measured or modelled curve or, if `dashed`, a bound or a prediction.

    `x` may be names. `spread` is the lowest and the highest value at each x.
    """

    label: str
    x: Sequence[Any]
    y: Sequence[float]
    dashed: bool = False
    color: str | None = None
    spread: tuple[Sequence[float], Sequence[float]] | None = None


def new_figure(panels: int = 1, height: float = 3.8) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = list(figure.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def line_plot(lines: Iterable[Line], x_label: str, y_label: str, log: str = "") -> Figure:
    """A figure with one panel. `log` names the logarithmic axes: "x", "y" or "xy"."""
    figure, (axes,) = new_figure()
    draw_lines(axes, lines, x_label, y_label, log)
    return figure


def draw_lines(
    axes: Axes, lines: Iterable[Line], x_label: str, y_label: str, log: str = ""
) -> None:
    handles, labels, whole = [], [], True
    for line in lines:
        x = [plain(value) if isinstance(value, str) else value for value in line.x]
        whole &= all(isinstance(value, int) for value in x)
        style = "--" if line.dashed else "o-" if len(x) <= 40 else "-"
        # Nothing lies between two names, so their points are not joined.
        names = all(isinstance(value, str) and value[:1].isalpha() for value in x)
        style, size = ("o", 7) if names else (style, 4)
        (drawn,) = axes.plot(x, line.y, style, color=line.color, markersize=size, linewidth=1.5)
        if line.spread and names:
            axes.vlines(x, *line.spread, color=drawn.get_color())
        elif line.spread:
            axes.fill_between(x, *line.spread, color=drawn.get_color(), alpha=0.2, linewidth=0)
        if line.label:
            handles.append(drawn)
            labels.append(plain(line.label))
    axes.set(xlabel=plain(x_label), ylabel=plain(y_label))
    if whole:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if name in log:
            # Powers of two suit counts of workers, until their labels grow long.
            low, high = axis.get_data_interval()
            base = 10 if high > 30 * low and not 1 / 8 <= low < high < 10_000 else 2
            getattr(axes, f"set_{name}scale")("log", base=base)
            axis.set_major_formatter(lambda value, _: _tick_label(value))
            axis.set_minor_formatter(ticker.NullFormatter())
    if "y" not in log:
        axes.set_ylim(0, 1.05 * axes.dataLim.ymax if axes.dataLim.ymax > 0 else 1)
    axes.grid(alpha=0.25)
    if handles:
        beside = (1.01, 0) if len(handles) > 4 else None
        axes.legend(handles, labels, fontsize=8.5, frameon=False, loc=beside)


def time_axis(axis: Axis) -> None:
    """Label an axis of seconds at round numbers of the unit that suits its length."""
    (low, high), long_units = axis.get_view_interval(), _LONG_UNITS
    if axis.get_scale() == "log":
        ticks = [time for time in _ROUND_TIMES if low <= time <= high]
        axis.set_minor_locator(ticker.NullLocator())
        if len(ticks) > 2:
            axis.set_ticks(ticks[:: -(-len(ticks) // 8)])
        else:
            axis.set_major_locator(ticker.MaxNLocator(5))
    else:
        long_units = [(unit, name) for unit, name in _LONG_UNITS if high >= 5 * unit][:1]
        unit = long_units[0][0] if long_units else 1
        counts = ticker.MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(low / unit, high / unit)
        axis.set_ticks([count * unit for count in counts if low <= count * unit <= high])
    axis.set_major_formatter(lambda value, _: _time_label(value, long_units))


def _tick_label(value: float) -> str:
    if value >= 10_000:
        return f"{value / 1e6:,.3g}M" if value >= 1e6 else f"{value / 1e3:.3g}k"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _time_label(seconds: float, long_units: list[tuple[int, str]]) -> str:
    for unit, name in long_units:
        if seconds % unit == 0 or len(long_units) == 1:
            return f"{seconds / unit:,g} {name}"
    return show_seconds(seconds)


def heat_map(
    values: np.ndarray, x_ticks: Sequence[str], y_ticks: Sequence[str], labels: Sequence[str]
) -> Figure:
    """`values[y, x]` as coloured cells. `labels` names x, y and the value."""
    figure, (axes,) = new_figure(height=min(1.8 + 0.45 * len(y_ticks), 6))
    image = axes.imshow(values, origin="lower", aspect="auto", cmap="viridis")
    figure.colorbar(image, label=labels[2], pad=0.02)
    for axis, ticks in ((axes.xaxis, x_ticks), (axes.yaxis, y_ticks)):
        step = -(-len(ticks) // 10)
        axis.set_ticks(range(0, len(ticks), step), ticks[::step])
    axes.set(xlabel=labels[0], ylabel=labels[1])
    for (y, x), value in np.ndenumerate(values) if max(values.shape) <= 14 else ():
        ink = "black" if np.asarray(image.norm(value)) > 0.6 else "white"
        axes.text(x, y, show(value), ha="center", va="center", color=ink, fontsize=9)
    return figure


def plain(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return printable(text).replace("$", r"\$")
