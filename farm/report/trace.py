"""Timelines in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from farm.files import AnyPath, atomic_write
from farm.model.simulation import Simulation
from farm.model.timeline import COMPUTE, LOST, RECEIVE, SEND, Timeline

_MICROSECONDS = 1e6
_EVENT = ',\n{"name":%%s,"ph":"X","pid":%d,"tid":%%d,"ts":%%.3f,"dur":%%.3f,"args":{"task":%%d}}'
_TRACK = ',\n{"name":"thread_name","ph":"M","pid":%d,"tid":%d,"args":{"name":%s}}'
_NAMES = {SEND: '"send"', RECEIVE: '"receive"', LOST: '"lost to a failure"'}


def write_trace(
    path: AnyPath, *timelines: Timeline | Simulation, more: Iterable[dict[str, Any]] = ()
) -> None:
    """Each timeline has one track per processor, and one for its phases. `more` events follow."""
    with atomic_write(path) as stream:
        stream.write(b'{"displayTimeUnit":"ms","traceEvents":[\n')
        for process, shown in enumerate(timelines, 1):
            timeline = shown if isinstance(shown, Timeline) else shown.timeline()
            stream.write(b",\n" * (process > 1))
            stream.writelines(text.encode() for text in _tracks_and_phases(timeline, process))
            for name, spans in timeline.batches():
                stream.write(_events(spans, _NAMES | {COMPUTE: json.dumps(name)}, process).encode())
        stream.writelines(f",\n{json.dumps(event)}".encode() for event in more)
        stream.write(b"\n]}\n")


def _events(spans: np.ndarray, names: dict[int, str], process: int) -> str:
    """Formatted by hand, which is several times faster than the json module."""
    start, end = _ticks(spans["start"]), _ticks(spans["end"])
    columns = (spans["node"] + 1, start, end - start, spans["task"])
    rows = zip(map(names.get, spans["kind"].tolist()), *(c.tolist() for c in columns), strict=True)
    return "".join(map((_EVENT % process).__mod__, rows))


def _ticks(seconds: Any) -> Any:
    """Viewers round to nanoseconds. Rounding both ends first keeps neighbours from overlapping."""
    return np.round(seconds * _MICROSECONDS, 3)


def _tracks_and_phases(timeline: Timeline, process: int) -> Iterator[str]:
    title = {"name": timeline.title}
    yield json.dumps({"name": "process_name", "ph": "M", "pid": process, "args": title})
    for node, name in enumerate(timeline.processors):
        yield _TRACK % (process, node + 1, json.dumps(f"worker {name}" if node else name))
    track = len(timeline.processors) + 1
    yield _TRACK % (process, track, '"phases"')
    for name, start_s, seconds, _ in timeline.phases:
        start, end = _ticks(start_s), _ticks(start_s + seconds)
        span = {"ph": "X", "pid": process, "tid": track, "ts": start, "dur": round(end - start, 3)}
        yield ",\n" + json.dumps({"name": name} | span)
