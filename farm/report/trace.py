"""A simulation's timeline in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from pathlib import Path

from farm.files import atomic_write
from farm.model.simulator import Simulation
from kernels.events import COMPUTE, RECEIVE, SEND

_MICROSECONDS = 1e6
_CHUNK = 100_000


def write_trace(path: Path, simulation: Simulation) -> None:
    """One track for the phases, and one for each processor."""
    timeline = simulation.timeline()
    with atomic_write(path) as stream:
        stream.write(b'{"displayTimeUnit":"ms","traceEvents":[\n')
        stream.write(",\n".join(map(json.dumps, _tracks_and_phases(simulation))).encode())
        for phase, spans in zip(simulation.phases, timeline, strict=True):
            names = {COMPUTE: json.dumps(phase.name), SEND: '"send"', RECEIVE: '"receive"'}
            for first in range(0, len(spans), _CHUNK):
                events = (
                    f',\n{{"name":{names[kind]},"ph":"X","pid":1,"tid":{node + 1},'
                    f'"ts":{(begin := _tick(start))},"dur":{_tick(end) - begin:.3f},'
                    f'"args":{{"task":{task}}}}}'
                    for start, end, node, kind, task in spans[first : first + _CHUNK].tolist()
                )
                stream.write("".join(events).encode())
        stream.write(b"\n]}\n")


def _tick(seconds: float) -> float:
    """Viewers round to nanoseconds. Rounding both ends first keeps neighbours from overlapping."""
    return round(seconds * _MICROSECONDS, 3)


def _tracks_and_phases(simulation: Simulation) -> Iterator[dict[str, object]]:
    topology = simulation.topology
    workers = topology.network.names[1 : topology.workers + 1]
    title = f"{simulation.workload.name}, modelled on {topology.name}"
    yield {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": title}}
    tracks = ["master", *(f"worker {name}" for name in workers), "phases"]
    for track, name in enumerate(tracks, 1):
        yield {"name": "thread_name", "ph": "M", "pid": 1, "tid": track, "args": {"name": name}}
    for phase in simulation.phases:
        start, end = _tick(phase.start_s), _tick(phase.start_s + phase.seconds)
        span = {"ts": start, "dur": round(end - start, 3), "args": {"limit": phase.bottleneck}}
        yield {"name": phase.name, "ph": "X", "pid": 1, "tid": len(tracks)} | span
