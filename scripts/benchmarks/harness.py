"""What every benchmark suite shares: its options, clocks and tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from rich import box
from rich.console import Console
from rich.table import Table

__all__ = ["FARM", "Options", "Usage", "best_times", "geometric_mean", "run_command", "table"]

FARM = [sys.executable, "-m", "farm"]


@dataclass(frozen=True)
class Options:
    data: Path  # holds photos/, large/, graphics/ and video/
    scratch: Path  # an empty folder, removed afterwards
    quick: bool  # fewer inputs and repeats


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int  # of the largest process
    output: str


def best_times(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """Each call's least time. They take turns, so that a drifting machine treats all alike."""
    best = [float("inf")] * len(calls)
    for _ in range(repeats):
        for position, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def run_command(command: Sequence[object], cwd: Path | None = None) -> Usage:
    """Run a command that must succeed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        # Any preexec_fn forces a real fork; after vfork the child would report our own peak.
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, stdout=output, stderr=errors, preexec_fn=os.getpid
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read()}")
        return Usage(seconds, usage.ru_maxrss * 1024, output.read())


def table(title: str, rows: Iterable[dict[str, object]]) -> None:
    """Print rows with the same keys as a Markdown table."""
    rows = list(rows)
    layout = Table(*rows[0], box=box.MARKDOWN)
    for row in rows:
        layout.add_row(*map(_cell, row.values()))
    print(f"\n### {title}")
    Console(width=200, markup=False).print(layout)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return str(value)
