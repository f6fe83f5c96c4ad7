"""Each processor's state on the terminal, redrawn in place while an emulation runs.

It writes the escape codes itself: a layout library would hold up the master for each frame.
"""

import shutil
import sys
from collections.abc import Sequence
from itertools import repeat

from farm.cluster.terminal import error_terminal
from farm.model.units import show_seconds
from farm.report.console import printable
from farm.studies.emulation.processor import State

_COLORS = {"computing": "32", "messages": "35", "sending": "33", "idle": "2"}
_CELL = 69  # columns


class LiveView:
    def __init__(self, names: Sequence[str], seconds: float) -> None:
        self._names = [printable(name)[:8] for name in names]
        self._seconds = seconds
        self._lines_drawn = 0

    def show(self, phase: str, now: float, states: Sequence[State]) -> None:
        size = error_terminal() or shutil.get_terminal_size()  # The window may have been resized.
        width, height = size.columns or 80, size.lines or 24
        title = f"Emulating {show_seconds(now)} of about {show_seconds(self._seconds)}: "
        lines = [(title + printable(phase))[: width - 1]]
        rows = min(len(states), max(height - 3, 1))
        shown = min(len(states), rows * max(width // _CELL, 1))
        cells = [*map(_cell, self._names[:shown], states, repeat(width))]
        lines += ["".join(cells[row::rows]) for row in range(rows)]
        if shown < len(states):
            lines.append(f"and {len(states) - shown} more")
        self._draw(lines)

    def clear(self) -> None:
        self._draw([])

    def _draw(self, lines: list[str]) -> None:
        up = f"\x1b[{self._lines_drawn}F" if self._lines_drawn else ""
        text = "".join(f"{line.rstrip()}\x1b[K\n" for line in lines)
        print(f"{up}{text}\x1b[J", end="", file=sys.stderr, flush=True)
        self._lines_drawn = len(lines)


def _cell(name: str, state: State, width: int) -> str:
    passed = f"{state.forwarded:,} forwarded" if state.forwarded else ""
    queue = f"{state.queued:,} queued" if state.queued else ""
    text = f"{name:>8}  {state.activity:<9} {state.tasks_done:>7,} done {passed:>19}{queue:>15}"
    return f"\x1b[{_COLORS[state.activity]}m{text[: width - 1]}\x1b[0m  "
