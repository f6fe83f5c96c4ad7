"""Measured strong and weak scaling of any job, beside the calibrated model's prediction."""

import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median
from typing import TYPE_CHECKING, Any

from farm.model.recording import RecordingPool, RepeatingPool, replayed
from farm.model.simulator import simulate
from farm.model.topology import Topology
from farm.model.workload import Farm, Tasks, Workload
from farm.pools.base import Pool
from farm.pools.local import allowed_cores
from farm.studies.calibration import measure_links

if TYPE_CHECKING:
    from farm.pools.mpi import MpiPool

MODELLED_WORKERS = (64, 256, 1024, 4096)
MAX_MODELLED_TASKS = 5_000_000  # A larger point is left out, so that predicting takes seconds.


@dataclass(frozen=True)
class Point:
    """One worker count. The measured fields are None where there is only a prediction."""

    scaling: str
    workers: int
    source: str  # "measured" or "modelled"
    oversubscribed: bool | None = None  # more workers than the cores that they may use
    median_s: float | None = None
    min_s: float | None = None
    max_s: float | None = None
    speedup: float | None = None
    efficiency: float | None = None
    serial_fraction: float | None = None
    modelled_s: float | None = None
    modelled_speedup: float | None = None


def karp_flatt(speedup: float, workers: int) -> float | None:
    """The serial fraction with which Amdahl's law would give this speed-up."""
    return (1 / speedup - 1 / workers) / (1 - 1 / workers) if workers > 1 else None


def measure_scaling(
    job: Callable[[Pool], object],
    pool: "MpiPool",
    counts: Sequence[int],
    scalings: Sequence[str],
    repeats: int,
    watch: Callable[[list[Any]], Iterable[Any]] = iter,
) -> list[Point]:
    """Time `job` on the first few workers of `pool`, for each of `counts` and for one worker.

    Weak scaling runs every farmed task once for each worker. `watch` may show progress.
    """
    counts = sorted({1, *counts})
    cores = pool.on_every_rank(_gather_cores)
    links = measure_links(pool)
    pool.workers = counts[-1]
    job(RepeatingPool(pool, pool.workers))  # so that every worker loads its kernels
    pool.settle()
    pool.workers = 1
    recorder = RecordingPool(pool)
    job(recorder)
    model = _Model(recorder.workload("measured job"), recorder.handling_s, links)

    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    # The repeats take turns, so that a drifting machine treats all points alike.
    for _, scaling, workers in watch(list(product(range(repeats), scalings, counts))):
        pool.settle()
        pool.workers = workers
        start = time.perf_counter()
        job(RepeatingPool(pool, _copies(scaling, workers)))
        times[scaling, workers].append(time.perf_counter() - start)

    points = []
    for scaling, workers in product(scalings, sorted({*counts, *MODELLED_WORKERS})):
        copies = _copies(scaling, workers)
        fields = model.predict(workers, copies)
        if runs := times.get((scaling, workers)):
            speedup = copies * median(times[scaling, 1]) / median(runs)
            fields |= {
                "oversubscribed": workers > len(set().union(*cores[1 : workers + 1])),
                "median_s": median(runs),
                "min_s": min(runs),
                "max_s": max(runs),
                "speedup": speedup,
                "efficiency": speedup / workers,
                "serial_fraction": karp_flatt(speedup, workers),
            }
        if fields:
            points.append(Point(scaling, workers, "measured" if runs else "modelled", **fields))
    return points


def _copies(scaling: str, workers: int) -> int:
    return workers if scaling == "weak" else 1


@dataclass(frozen=True)
class _Model:
    """A recorded one-worker run on measured links."""

    recording: Workload
    handling_s: float
    links: Topology

    def predict(self, workers: int, copies: int) -> dict[str, Any]:
        if len(self._tasks) * copies > MAX_MODELLED_TASKS:
            return {}
        seconds = self._seconds(workers, copies)
        return {"modelled_s": seconds, "modelled_speedup": copies * self._seconds(1, 1) / seconds}

    @property
    def _tasks(self) -> list[Tasks]:
        farms = (phase for phase in self.recording.phases if isinstance(phase, Farm))
        return [task for phase in farms for task in phase.tasks]

    def _seconds(self, workers: int, copies: int) -> float:
        from farm.pools.mpi import prefetch_depth

        machine = self.links.override(workers=workers)
        if tasks := self._tasks:
            # The job's own handling of items and results is spread over their messages.
            machine = machine.override(
                overhead=machine.overhead + self.handling_s / (2 * len(tasks) * copies),
                prefetch=prefetch_depth(median(task.seconds for task in tasks)),
            )
        return simulate(replayed(self.recording, workers, copies), machine).farm_s


def _gather_cores(comm: Any) -> list[set[tuple[str, int]]]:
    """On the master: for each rank, the cores that it may run on."""
    return comm.gather({(socket.gethostname(), core) for core in allowed_cores()})
