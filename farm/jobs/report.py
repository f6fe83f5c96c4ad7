"""The page behind `--report` for a user's job: what was measured, and what that predicts."""

from statistics import median

import numpy as np

from farm.files import AnyPath
from farm.model.recording import Recording
from farm.model.timeline import SPAN, Timeline, make_spans
from farm.model.topology import load_topology
from farm.model.units import show_seconds
from farm.pools import Dispatcher
from farm.pools.log import RunLog
from farm.report.model_page import write_recorded_page
from farm.report.page import Table


def write_report(path: AnyPath, name: str, record: Recording, pool: Dispatcher) -> None:
    workers = max((run.workers for run in record.runs), default=1)
    names = ["master", *(f"worker {number + 1}" for number in range(workers))]
    phases, origin = [], record.start
    for run in record.runs:
        origin += run.starting_s  # As in the workload, the workers' start-up is left out.
        phases.append(("tasks", run.start - origin, run.end - run.start, _spans(run, origin)))
    wall_s = record.end - origin
    timeline = Timeline(name, names, wall_s, phases)
    preset = "gigabit-ethernet" if getattr(pool, "round_trip", 0) else "infiniband"
    note = (
        f"Shares of all {workers:,} workers' time. Starting them took another "
        f"{show_seconds(origin - record.start)}, which this page leaves out. The model below "
        f"assumes the links of the {preset} preset. For your own, give farm simulate a topology "
        "from farm calibrate."
    )
    machine = load_topology(preset).override(workers=workers)
    measured = Table("Where the measured time went", _shares(record, workers, wall_s), note)
    write_recorded_page(path, record.workload(name), machine, timeline, [measured])


def _spans(run: RunLog, origin: float) -> np.ndarray:
    spans = [np.empty(0, SPAN)]
    for chunk in run.chunks:
        ends = chunk.start - origin + np.cumsum(chunk.times)
        positions = chunk.first + np.arange(len(ends))
        spans.append(make_spans(ends - chunk.times, ends, chunk.worker + 1, task=positions))
    return np.concatenate(spans)


def _shares(record: Recording, workers: int, wall_s: float) -> list[dict[str, str]]:
    """The job's time, split by what the average worker was doing."""
    tasks_s = loading_s = end_s = 0.0
    for run in record.runs:
        finished = [run.start] * workers
        for chunk in run.chunks:
            tasks_s += (seconds := sum(chunk.times)) / workers
            finished[chunk.worker] = max(finished[chunk.worker], chunk.start + seconds)
        end_s += max(0.0, run.end - sum(finished) / workers)
        loading_s += median(run.loading_s or [0.0])
    farms_s = min(wall_s, sum(run.end - run.start for run in record.runs))
    causes = {
        "running tasks": tasks_s,
        "loading the function": loading_s,
        "waiting for the master or the network": max(0.0, farms_s - tasks_s - loading_s - end_s),
        "idle until the last task ended": end_s,
        "serial work": wall_s - farms_s,
    }
    return [
        {"cause": cause, "time": show_seconds(seconds), "share": f"{seconds / wall_s:.1%}"}
        for cause, seconds in causes.items()
    ]
