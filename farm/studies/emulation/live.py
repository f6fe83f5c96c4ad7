"""Each processor's state on the terminal, redrawn in place while an emulation runs.

It writes the escape codes itself: a layout library would hold up the master for each frame.
"""

import os
import sys
from collections.abc import Sequence

from farm.model.units import show_seconds
from farm.report.console import printable
from farm.studies.emulation.processor import State

_COLORS = {"computing": "32", "messages": "35", "sending": "33", "idle": "2"}
_CELL = 50  # columns


class LiveView:
    def __init__(self, names: Sequence[str], seconds: float, size: os.terminal_size) -> None:
        self._names = [printable(name)[:8] for name in names]
        self._seconds = seconds
        self._width, self._height = size.columns or 80, size.lines or 24
        self._lines_drawn = 0

    def show(self, phase: str, now: float, states: Sequence[State]) -> None:
        title = f"Emulating {show_seconds(now)} of about {show_seconds(self._seconds)}: "
        lines = [(title + printable(phase))[: self._width - 1]]
        rows = min(len(states), max(self._height - 3, 1))
        shown = min(len(states), rows * max(self._width // _CELL, 1))
        cells = [*map(self._cell, self._names[:shown], states)]
        lines += ["".join(cells[row::rows]) for row in range(rows)]
        if shown < len(states):
            lines.append(f"and {len(states) - shown} more")
        self._draw(lines)

    def clear(self) -> None:
        self._draw([])

    def _cell(self, name: str, state: State) -> str:
        queue = f"{state.queued:,} queued" if state.queued else ""
        text = f"{name:>8}  {state.activity:<9} {state.tasks_done:>7,} done {queue:>14}"
        return f"\x1b[{_COLORS[state.activity]}m{text[: self._width - 1]}\x1b[0m  "

    def _draw(self, lines: list[str]) -> None:
        up = f"\x1b[{self._lines_drawn}F" if self._lines_drawn else ""
        text = "".join(f"{line.rstrip()}\x1b[K\n" for line in lines)
        print(f"{up}{text}\x1b[J", end="", file=sys.stderr, flush=True)
        self._lines_drawn = len(lines)
