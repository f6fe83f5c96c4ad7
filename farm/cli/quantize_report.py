"""What `farm quantize` prints: a line for each problem, and then JSON rows or a summary."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from farm.cluster.progress import note_progress
from farm.errors import FarmError
from farm.report.console import note, printable
from farm.stills.inputs import STANDARD_STREAM
from farm.stills.outcome import Ending, Outcome


def report(
    outcomes: Iterable[Outcome], as_json: bool, quality: int | None = None
) -> tuple[int, Outcome | None]:
    """Tell the user of each outcome. Returns the exit status, and the last one with a result."""
    endings: Counter[Ending] = Counter()
    statuses, done, size, source_size = set(), None, 0, 0
    for outcome in _printed_as_json(outcomes) if as_json else outcomes:
        endings[outcome.ending] += 1
        if message := _message(outcome, quality):
            note(message)
        if outcome.error:
            statuses.add(outcome.error.exit_status)
        elif outcome.ending != Ending.SKIPPED:
            size, source_size = size + outcome.size, source_size + outcome.source_size
        elif outcome.conversion.target == STANDARD_STREAM:
            statuses.add(FarmError.exit_status)  # A pipeline must not go on with no image.
        if outcome.ending in (Ending.WRITTEN, Ending.RESUMED):
            done = outcome
        if outcome.ending == Ending.WRITTEN:
            note_progress()
    if done and done.content:
        sys.stdout.buffer.write(done.content)
    # An output that is no file may be our own standard output.
    elif source_size and not as_json and (not done or Path(done.conversion.target).is_file()):
        print(f"{_summary(endings, done)}, {size:,} bytes ({size / source_size:.0%} of the input)")
    return min(statuses, default=int(Ending.WOULD_SHRINK in endings)), done


def _message(outcome: Outcome, quality: int | None) -> str | None:
    source = outcome.conversion.source
    if outcome.error:
        return str(outcome.error)
    if outcome.reason:
        return f"{outcome.ending} {source}: {outcome.reason}"
    if outcome.ending == Ending.WOULD_SHRINK:
        return f"{source} would shrink from {outcome.source_size:,} to {outcome.size:,} bytes"
    if quality and outcome.quality is not None and outcome.quality < quality:
        reached = int(outcome.quality)
        return (
            f"{source} reaches quality {reached}, not {quality}, with all {outcome.colors} colours"
        )
    return None


def _summary(endings: Counter[Ending], done: Outcome | None) -> str:
    if not done or endings.total() > 1:
        return ", ".join(f"{endings[each]:,} {each}" for each in Ending if endings[each])
    name = printable(done.conversion.target) + " (resumed)" * (done.ending == Ending.RESUMED)
    return f"{name}: {done.colors} colours, " + (
        f"PSNR {done.psnr:.1f} dB" if done.mse else "exact"
    )


def _printed_as_json(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Print each row as it comes: memory stays flat, and a broken run still lists its work."""
    stream, separator = sys.stdout, ""  # Taken now, because a progress bar diverts sys.stdout.
    stream.write("[")
    try:
        for outcome in outcomes:
            stream.write(separator + json.dumps(_row(outcome)))
            separator = ", "
            yield outcome
    finally:
        stream.write("]\n")


def _row(outcome: Outcome) -> dict[str, Any]:
    conversion, ending = outcome.conversion, outcome.ending
    row: dict[str, Any] = {"input": conversion.source}
    if outcome.error:
        return row | {"error": str(outcome.error)}
    written = ending not in (Ending.SKIPPED, Ending.COPIED, Ending.WOULD_SHRINK)
    row["output"] = conversion.target if written else None
    if outcome.colors:
        row |= {"colors": outcome.colors, "mse": outcome.mse}
    row["bytes"] = outcome.size
    if outcome.quality is not None:
        row["quality"] = outcome.quality
    if outcome.reason:
        row["skipped"] = outcome.reason
    if ending == Ending.COPIED:
        row["copy"] = conversion.copy
    if ending in (Ending.RESUMED, Ending.UNCHANGED, Ending.WOULD_SHRINK):
        row[ending.name.lower()] = True
    return row
