"""Pools that wrap a real one: to record any job's workload, and to multiply its farmed work."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from farm.model.workload import Broadcast, Farm, Phase, Serial, Tasks, Workload
from farm.pools.base import Item, Pool, Result


@dataclass
class RepeatingPool:
    """Runs every task `copies` times, which makes any job's farmed work that much larger."""

    pool: Pool
    copies: int

    @property
    def workers(self) -> int:
        return self.pool.workers

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        repeated = (item for item in items for _ in range(self.copies))
        return islice(self.pool.map(task, repeated), self.copies - 1, None, self.copies)


def replayed(recording: Workload, workers: int, copies: int) -> Workload:
    """A recording as `workers` ranks would run it through a RepeatingPool.

    The pool sends a farm's shared data with each worker's first item, and so never to an idle one.
    """
    phases: list[Phase] = []
    shared = 0.0
    for phase in recording.phases:
        if isinstance(phase, Broadcast):
            shared = phase.size
        elif isinstance(phase, Farm):
            runs, unreached = [], workers
            for task in phase.tasks:
                firsts = min(unreached, copies)
                unreached -= firsts
                runs.append(replace(task, count=firsts, send=task.send + shared))
                runs.append(replace(task, count=copies - firsts))
            phases.append(Farm(phase.name, tuple(run for run in runs if run.count)))
        else:
            phases.append(phase)
    return replace(recording, phases=tuple(phases))


class RecordingPool:
    """Notes each task's seconds and bytes, and the master's time between and during the farms."""

    def __init__(self, pool: Pool) -> None:
        self.workers = pool.workers
        self.handling_s = 0.0  # making items and using results, while workers are busy
        self._pool = pool
        self._phases: list[Phase] = []
        self._open_farms = 0
        self._since = time.perf_counter()

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
    ) -> Iterator[Result]:
        self._note_serial()
        self._open_farms += 1
        sent: list[int] = []
        tasks: list[Tasks] = []

        def measured_items() -> Iterator[Item]:
            asked = time.perf_counter()
            for item in items:
                self.handling_s += time.perf_counter() - asked
                sent.append(_size(item))
                yield item
                asked = time.perf_counter()

        try:
            for result, seconds in self._pool.map(partial(_timed, task), measured_items()):
                tasks.append(Tasks(seconds=seconds, send=sent[len(tasks)], receive=_size(result)))
                handed = time.perf_counter()
                yield result
                self.handling_s += time.perf_counter() - handed
        finally:
            if tasks:
                self._phases += Broadcast("shared data", _size(task)), Farm("tasks", tuple(tasks))
            self._open_farms -= 1
            self._since = time.perf_counter()

    def workload(self, name: str) -> Workload:
        """Everything from this pool's making until now."""
        self._note_serial()
        return Workload(name, tuple(self._phases))

    def _note_serial(self) -> None:
        if not self._open_farms:
            self._phases.append(Serial("serial work", seconds=time.perf_counter() - self._since))


def _timed(task: Callable[[Item], Result], item: Item) -> tuple[Result, float]:
    start = time.perf_counter()
    return task(item), time.perf_counter() - start


def _size(value: Any) -> int:
    return len(pickle.dumps(value, protocol=5))
