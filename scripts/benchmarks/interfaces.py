"""Times one feature through each interface that users call."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness import FARM, best_times, run_command

from farm.cluster.launcher import mpiexec_command

REPEAT_BELOW_S = 1.5  # A shorter run is timed twice, and the better time counts.


def each_interface(
    words: Sequence[object],
    api: Callable[[], object] | None = None,
    on_ranks: bool = True,
    cwd: Path | None = None,
) -> tuple[dict[str, object], str]:
    """A table's columns for `farm WORDS` and its Python call, and what the command printed."""

    def best(command: list):
        first = run_command(command, cwd)
        if first.seconds > REPEAT_BELOW_S:
            return first
        return min(first, run_command(command, cwd), key=lambda usage: usage.seconds)

    usage = best([*FARM, *words])
    repeats = 1 if usage.seconds > REPEAT_BELOW_S else 2
    columns = {
        "API s": best_times(api, repeats=repeats)[0] if api else "-",
        "command s": usage.seconds,
        "3 ranks s": best([*mpiexec_command(3), *FARM, *words]).seconds if on_ranks else "-",
        "peak MB": round(usage.peak_bytes / 1e6),
    }
    return columns, usage.output
