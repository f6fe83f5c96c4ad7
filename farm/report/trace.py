"""A simulation's timeline in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from farm.files import atomic_write
from farm.model.simulator import COMPUTE, RECEIVE, SEND, Simulation

_MICROSECONDS = 1e6
_CHUNK = 100_000
_EVENT = ',\n{"name":%s,"ph":"X","pid":1,"tid":%d,"ts":%.3f,"dur":%.3f,"args":{"task":%d}}'


def write_trace(path: Path, simulation: Simulation) -> None:
    """One track for the phases, and one for each processor."""
    timeline = simulation.timeline()
    with atomic_write(path) as stream:
        stream.write(b'{"displayTimeUnit":"ms","traceEvents":[\n')
        stream.write(",\n".join(map(json.dumps, _tracks_and_phases(simulation))).encode())
        for phase, spans in zip(simulation.phases, timeline, strict=True):
            names = {COMPUTE: json.dumps(phase.name), SEND: '"send"', RECEIVE: '"receive"'}
            for first in range(0, len(spans), _CHUNK):
                stream.write(_events(spans[first : first + _CHUNK], names).encode())
        stream.write(b"\n]}\n")


def _events(spans: np.ndarray, names: dict[int, str]) -> str:
    """Formatted by hand, which is several times faster than the json module."""
    start, end = _ticks(spans["start"]), _ticks(spans["end"])
    columns = (spans["node"] + 1, start, end - start, spans["task"])
    rows = zip(map(names.get, spans["kind"].tolist()), *(c.tolist() for c in columns), strict=True)
    return "".join(map(_EVENT.__mod__, rows))


def _ticks(seconds: Any) -> Any:
    """Viewers round to nanoseconds. Rounding both ends first keeps neighbours from overlapping."""
    return np.round(seconds * _MICROSECONDS, 3)


def _tracks_and_phases(simulation: Simulation) -> Iterator[dict[str, object]]:
    topology = simulation.topology
    workers = topology.network.names[1 : topology.workers + 1]
    title = f"{simulation.workload.name}, modelled on {topology.name}"
    yield {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": title}}
    tracks = ["master", *(f"worker {name}" for name in workers), "phases"]
    for track, name in enumerate(tracks, 1):
        yield {"name": "thread_name", "ph": "M", "pid": 1, "tid": track, "args": {"name": name}}
    for phase in simulation.phases:
        start, end = _ticks(phase.start_s), _ticks(phase.start_s + phase.seconds)
        span = {"ts": start, "dur": round(end - start, 3), "args": {"limit": phase.bottleneck}}
        yield {"name": phase.name, "ph": "X", "pid": 1, "tid": len(tracks)} | span
