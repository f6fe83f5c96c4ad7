"""Calibrate on a really slow link, then predict farms that the calibration never ran.

    sudo .venv/bin/python scripts/throttled_link.py

It needs root and iproute2. The master and the workers get a network namespace each, which
this script makes and removes, joined by a veth pair that a token bucket holds to 20 Mbit/s. It
exits with 1 if the median error is above 5% or the worst above 10%.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from two_hosts import two_hosts

import farm
from farm.cluster.launcher import find_mpiexec, library
from farm.model.units import show_size
from farm.model.workload import Farm, Tasks, Workload
from farm.pools import mpi_pool
from farm.pools.job import run_job
from farm.report.tables import print_table
from farm.studies.host import reference_task

SHAPER = "tbf rate 20mbit burst 32kb latency 100ms"
REPEATS = 3
MEDIAN_ERROR, WORST_ERROR = 0.05, 0.10


class Case(NamedTuple):
    workers: int
    tasks: int
    batches: int  # The work of a task, in the paper's first-layer batches.
    send: int
    receive: int


CASES = (
    Case(1, 6, 10, 700_000, 100),
    Case(1, 6, 10, 100, 700_000),
    Case(2, 10, 10, 500_000, 100),
    Case(2, 10, 10, 100, 500_000),
    Case(2, 60, 5, 80_000, 100),
    Case(1, 3, 500, 600_000, 600_000),
    Case(1, 8, 500, 2_000, 2_000),
    Case(2, 16, 500, 2_000, 2_000),
    Case(2, 5, 1500, 10_000, 100),
    Case(2, 100, 80, 100, 100),
)


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("throttled_link.py needs root, to make network namespaces")
    reference_task()[0]()  # Compiles the kernels before anything is timed.
    with tempfile.TemporaryDirectory() as folder, two_hosts(SHAPER) as hosts:
        launch = [*hosts.launcher(find_mpiexec(), library().vendor), sys.executable]
        machine = Path(folder, "link.toml")
        subprocess.run([*launch, "-m", "farm", "calibrate", "-o", machine], check=True)
        before = hosts.bytes_carried()
        measured = json.loads(subprocess.check_output([*launch, __file__, "--on-ranks"]))
        payload = REPEATS * sum(case.tasks * (case.send + case.receive) for case in CASES)
        if hosts.bytes_carried() - before < payload:
            sys.exit("the messages did not cross the link")
        rows, errors = [], []
        for case, seconds in zip(CASES, measured, strict=True):
            model = farm.simulate(workload(case), machine, workers=case.workers)
            errors.append(abs(error := model.farm_s / seconds - 1))
            rows.append(
                case._asdict()
                | {"send": show_size(case.send), "receive": show_size(case.receive)}
                | {"bottleneck": model.bottleneck, "modelled s": model.farm_s}
                | {"measured s": seconds, "error": f"{error:+.1%}"}
            )
    print()
    print_table(rows)
    print(f"\nmedian error {median(errors):.1%}, worst {max(errors):.1%}")
    return int(median(errors) > MEDIAN_ERROR or max(errors) > WORST_ERROR)


def workload(case: Case) -> Workload:
    operations = case.batches * reference_task()[1]
    tasks = Tasks(case.tasks, operations, send=case.send, receive=case.receive)
    return Workload("check", (Farm("tasks", (tasks,)),))


def measure_cases() -> int:
    run_farm(Case(2, 2, 1, 0, 0))
    rounds = [[run_farm(case) for case in CASES] for _ in range(REPEATS)]
    print(json.dumps([median(times) for times in zip(*rounds, strict=True)]))
    return 0


def run_farm(case: Case) -> float:
    """The wall time of a real farm, with one task outstanding at each worker."""
    pool, payload = mpi_pool(), bytes(case.send)
    assert pool
    task = partial(work, reference_task()[0], case.batches, case.receive)
    start = time.perf_counter()
    for worker in range(case.workers):
        pool.submit(worker, task, payload)
    for done in range(case.tasks):
        worker, _ = pool.collect()
        if done + case.workers < case.tasks:
            pool.submit(worker, task, payload)
    return time.perf_counter() - start


def work(batch: Callable[[], object], batches: int, receive: int, payload: bytes) -> bytes:
    for _ in range(batches):
        batch()
    return bytes(receive)


if __name__ == "__main__":
    sys.exit(run_job(measure_cases) if sys.argv[1:] == ["--on-ranks"] else main())
