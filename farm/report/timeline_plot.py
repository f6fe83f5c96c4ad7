"""A picture of what each processor did and when."""

from collections import defaultdict
from itertools import cycle

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from farm.model.timeline import COMPUTE, LOST, Timeline
from farm.report.plots import new_figure, plain, time_axis

_COLUMNS = 1500
_MOST_ROWS = 256
_PHASE_COLORS = ("C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9")
_MESSAGES, _LOST = "the master handles messages", "lost to a failure"


def timeline_plot(timeline: Timeline, seconds: float | None = None) -> Figure:
    """One row per processor, coloured while it is busy. The workers of a large farm share rows.

    `seconds` is the length of the time axis, for plots that are to be compared.
    """
    workers, seconds = len(timeline.processors) - 1, seconds or timeline.seconds
    names = dict.fromkeys(phase[0] for phase in timeline.phases)
    colors: dict[str, str] = defaultdict(cycle(_PHASE_COLORS).__next__)
    colors |= {_LOST: "C3", _MESSAGES: "0.25"}
    canvas, drawn, with_spans = _Canvas(workers, seconds), set(), set()
    for phase, spans in timeline.batches():
        with_spans.add(phase)
        computing, lost = spans["kind"] == COMPUTE, spans["kind"] == LOST
        for name, chosen in ((phase, computing), (_LOST, lost), (_MESSAGES, ~(computing | lost))):
            if chosen.any():
                canvas.add(spans[chosen], colors[name], alternate=name == phase)
                drawn.add(name)

    figure, (axes,) = new_figure(height=min(1.7 + 0.17 * workers, 6))
    # Above its workers the master keeps a row that can be seen, however many they are.
    top, picture = min(0.5 - workers / 30, -0.5), canvas.picture()
    for part, edges in ((picture[:1], (0.5, top)), (picture[1:], (workers + 0.5, 0.5))):
        axes.imshow(part, extent=(0, seconds, *edges), aspect="auto", interpolation="none")
    ticks = np.unique(np.linspace(1, workers, min(workers, 32 if workers <= 32 else 9)).astype(int))
    if workers > 32:
        ticks = ticks[1:]
    labels = [plain(timeline.processors[node]) for node in (0, *ticks)]
    axes.set_yticks([(top + 0.5) / 2, *ticks], labels, fontsize=8)
    axes.hlines(np.arange(workers if workers <= 64 else 1) + 0.5, 0, seconds, "w", lw=1.5)
    axes.set(ylim=(workers + 0.5, top), xlabel="time", ylabel="processor")
    time_axis(axes.xaxis)
    legend = {
        name: Patch(color=colors[name]) for name in (*names, _LOST, _MESSAGES) if name in drawn
    }
    for name in [name for name in names if name not in with_spans][:4]:  # Such as the start-up.
        times = [(start, length) for phase, start, length, _ in timeline.phases if phase == name]
        axes.broken_barh(times, (top, workers + 0.5 - top), color=colors[name], alpha=0.15)
        legend[name] = Patch(color=colors[name], alpha=0.15)
    patches, labels = [*legend.values()][:12], [*map(plain, legend)][:12]
    figure.legend(patches, labels, loc="outside upper center", ncols=4, frameon=False)
    return figure


class _Canvas:
    """Adds up how much of each pixel the spans cover, so that they need not be kept."""

    def __init__(self, workers: int, seconds: float) -> None:
        rows = min(workers, _MOST_ROWS)
        self.seconds = seconds
        self.row_of = np.concatenate([[0], 1 + np.arange(workers) * rows // workers])
        self.sharing = np.bincount(self.row_of)
        self.spans_so_far = np.zeros(workers + 1, np.int64)
        self.steps: dict[str, np.ndarray] = {}  # For each colour, the change from pixel to pixel.

    def add(self, spans: np.ndarray, color: str, alternate: bool) -> None:
        rows = self.row_of[spans["node"]]
        ink = 1 / self.sharing[rows]
        if alternate and self.sharing.max() == 1:
            ink *= np.where((self._turns(spans["node"]) % 2 == 1) & (rows > 0), 0.72, 1.0)
        if color not in self.steps:
            self.steps[color] = np.zeros((len(self.sharing), _COLUMNS + 2))
        steps = self.steps[color].reshape(-1)
        for times, sign in ((spans["start"], ink), (spans["end"], -ink)):
            place = (times / self.seconds).clip(0, 1) * _COLUMNS
            column = place.astype(int)
            pixel, fraction = rows * (_COLUMNS + 2) + column, place - column
            np.add.at(steps, pixel, sign * (1 - fraction))
            np.add.at(steps, pixel + 1, sign * fraction)

    def picture(self) -> np.ndarray:
        picture = np.ones((len(self.sharing), _COLUMNS, 3))
        for color, steps in self.steps.items():
            picture -= steps.cumsum(axis=1)[:, :_COLUMNS, None] * (1 - np.array(to_rgb(color)))
        return (picture.clip(0, 1) * 255).round().astype(np.uint8)

    def _turns(self, nodes: np.ndarray) -> np.ndarray:
        """How many spans of its processor came before each of these."""
        order, turns = np.argsort(nodes, kind="stable"), self.spans_so_far[nodes]
        turns[order] += np.arange(len(nodes)) - np.searchsorted(nodes[order], nodes[order])
        self.spans_so_far += np.bincount(nodes, minlength=len(self.spans_so_far))
        return turns
