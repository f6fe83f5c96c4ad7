"""A real job as its pool measured it, and the workload that the simulator replays."""

import time
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import repeat
from statistics import median

from farm.model.workload import Farm, Phase, Serial, Workload
from farm.pools.log import RunLog
from farm.pools.run import Dispatcher


@dataclass
class Recording:
    start: float
    end: float = 0.0
    runs: list[RunLog] = field(default_factory=list)

    @property
    def overhead(self) -> float:
        """The master's time per message: that of a quick send, with little to pickle."""
        times = sorted(seconds for run in self.runs for seconds in run.sending_s)
        return times[len(times) // 4] if times else 0.0

    def workload(self, name: str, copies: int = 1) -> Workload:
        """The job, or what it would be with each farmed task run `copies` times."""
        phases: list[Phase] = []
        now, overhead = self.start, self.overhead
        for run in self.runs:
            # All workers load the function at once, so more of them do not shorten that.
            serial = max(0.0, run.start - run.starting_s - now) + median(run.loading_s or [0.0])
            phases += Serial("serial work", seconds=serial), _farm(run, overhead, copies)
            now = max(now, run.end)
        phases.append(Serial("serial work", seconds=max(0.0, self.end - now)))
        return Workload(name, tuple(phases), overhead=overhead)


@contextmanager
def recording(pool: Dispatcher) -> Iterator[Recording]:
    """Record all that runs on `pool` in the block. The result is complete when the block ends."""
    outer, runs = pool.log, list[RunLog]()
    pool.log, record = runs, Recording(time.time())
    try:
        yield record
    finally:
        record.end = time.time()
        record.runs = sorted((run for run in runs if run.chunks), key=lambda run: run.start)
        pool.log = outer
        if outer is not None:
            outer += runs


def _farm(run: RunLog, overhead: float, copies: int) -> Farm:
    seconds, sent, received = array("d"), array("d"), array("d")
    for chunk in sorted(run.chunks, key=lambda chunk: chunk.first):
        seconds += chunk.times
        sent.extend(repeat(round(chunk.sent), len(chunk.times)))
        received.extend(repeat(round(chunk.received), len(chunk.times)))
    messages_s = 2 * overhead * len(run.sending_s)
    handling_s = max(0.0, run.end - run.start - run.waited_s - messages_s)
    # Each copy of a task is pickled, but its item is made and its result is used only once.
    pickling_s = min(handling_s, max(0.0, 2 * sum(run.sending_s) - messages_s))
    return Farm(
        "tasks",
        {"seconds": seconds, "send": sent, "receive": received, "count": copies},
        shared=run.shared_bytes,
        master_seconds=(pickling_s + (handling_s - pickling_s) / copies) / len(seconds),
        schedule=run.schedule,
        chunk=run.chunk,
    )
