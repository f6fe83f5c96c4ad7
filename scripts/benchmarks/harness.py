"""What every benchmark suite shares: its options, clocks and tables."""

import subprocess
import sys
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

# A child's peak memory starts at its parent's, so a small process in between takes the measure.
_METER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("", time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)
"""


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
    words = [sys.executable, "-Sc", _METER, *map(str, command)]
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    seconds, peak_kib = done.stderr.split()[-2:]
    return Usage(float(seconds), int(peak_kib) * 1024, done.stdout)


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
