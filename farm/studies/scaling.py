"""Measured strong and weak scaling of any job, beside the calibrated model's prediction."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import median
from typing import TYPE_CHECKING, Any

from farm.model.recording import Recording, recording
from farm.model.simulator import simulate
from farm.model.topology import Topology
from farm.studies.calibration import measure_links

if TYPE_CHECKING:
    from farm.pools.mpi import MpiPool

MODELLED_WORKERS = (64, 256, 1024, 4096)
MAX_MODELLED_TASKS = 5_000_000  # A larger point is left out, so that predicting takes seconds.


@dataclass(frozen=True)
class ScalingRow:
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
    bottleneck: str | None = None  # in the model


def karp_flatt(speedup: float, workers: int) -> float | None:
    """The serial fraction with which Amdahl's law would give this speed-up."""
    return (1 / speedup - 1 / workers) / (1 - 1 / workers) if workers > 1 else None


def record_job(job: Callable[[], object], pool: MpiPool) -> Recording:
    """Run `job` on one worker, where no other disturbs its tasks' times."""
    pool.drain()
    pool.workers, pool.copies = 1, 1
    with recording(pool) as record:
        job()
    return record


def measure_scaling(
    job: Callable[[], object],
    pool: MpiPool,
    record: Recording,
    counts: Sequence[int],
    scalings: Sequence[str],
    repeats: int,
) -> list[ScalingRow]:
    """Time `job` on the first few workers of `pool`, for each of `counts`, which start at 1.

    Weak scaling runs every farmed task once for each worker.
    """
    pool.workers = pool.ranks - 1
    links = measure_links(pool)
    times: dict[tuple[str, int], list[float]] = defaultdict(list)
    # The repeats take turns, so that a drifting machine treats all points alike.
    for _, scaling, workers in product(range(repeats), scalings, counts):
        pool.drain()
        pool.workers, pool.copies = workers, _copies(scaling, workers)
        start = time.perf_counter()
        job()
        times[scaling, workers].append(time.perf_counter() - start)

    alone_s = simulate(record.workload("job"), links.override(workers=1)).farm_s
    rows = []
    for scaling, workers in product(scalings, sorted({*counts, *MODELLED_WORKERS})):
        copies = _copies(scaling, workers)
        fields = _predict(record, links.override(workers=workers), copies, alone_s)
        if runs := times.get((scaling, workers)):
            speedup = copies * median(times[scaling, 1]) / median(runs)
            cores = set().union(*(pool.cores[rank] for rank in range(1, workers + 1)))
            fields |= {
                "oversubscribed": workers > len(cores),
                "median_s": median(runs),
                "min_s": min(runs),
                "max_s": max(runs),
                "speedup": speedup,
                "efficiency": speedup / workers,
                "serial_fraction": karp_flatt(speedup, workers),
            }
        if fields:
            rows.append(ScalingRow(scaling, workers, "measured" if runs else "modelled", **fields))
    return rows


def _copies(scaling: str, workers: int) -> int:
    return workers if scaling == "weak" else 1


def _predict(record: Recording, machine: Topology, copies: int, alone_s: float) -> dict[str, Any]:
    tasks = sum(len(chunk.times) for run in record.runs for chunk in run.chunks)
    if tasks * copies > MAX_MODELLED_TASKS:
        return {}
    result = simulate(record.workload("job", copies), machine)
    return {
        "modelled_s": result.farm_s,
        "modelled_speedup": copies * alone_s / result.farm_s,
        "bottleneck": result.bottleneck,
    }
