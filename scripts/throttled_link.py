"""Calibrate on a really slow link, then predict farms that the calibration never ran.

    sudo .venv/bin/python scripts/throttled_link.py

It needs root, iproute2 and MPICH. The master and the workers get a network namespace each, which
this script makes and removes, joined by a veth pair that a token bucket holds to 20 Mbit/s. It
exits with 1 if the median error is above 5% or the worst above 10%.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import farm
from farm.methods.host import reference_task
from farm.model.units import show_size
from farm.model.workload import Farm, Tasks, Workload
from farm.pools import mpi_pool
from farm.pools.job import run_job
from farm.pools.launcher import find_mpiexec, library
from farm.report.tables import print_table

SHAPER = "tbf rate 20mbit burst 32kb latency 100ms"
ADDRESSES = {"master": "10.77.0.1", "workers": "10.77.0.2"}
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
    if os.geteuid() != 0 or library().vendor != "MPICH":
        sys.exit("throttled_link.py needs root, for network namespaces, and MPICH")
    reference_task()[0]()  # Compiles the kernels before anything is timed.
    with tempfile.TemporaryDirectory() as folder, slow_link(Path(folder)) as (launch, carried):
        machine = Path(folder, "link.toml")
        subprocess.run([*launch, "-m", "farm", "calibrate", "-o", machine], check=True)
        before = carried()
        measured = json.loads(subprocess.check_output([*launch, __file__, "--on-ranks"]))
        payload = REPEATS * sum(case.tasks * (case.send + case.receive) for case in CASES)
        if carried() - before < payload:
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


@contextmanager
def slow_link(folder: Path) -> Iterator[tuple[list[str], Callable[[], int]]]:
    """Yield the words that start Python on three ranks across the link, and its byte counter."""
    spaces = {side: f"farm-{os.getpid()}-{side}" for side in ADDRESSES}
    near, far = spaces.values()
    with ExitStack() as cleanup:
        for space in spaces.values():
            ip(f"netns add {space}")
            cleanup.callback(ip, f"netns delete {space}")
        ip(f"link add wire netns {near} type veth peer name wire netns {far}")
        for side, space in spaces.items():
            ip(f"-n {space} address add {ADDRESSES[side]}/24 dev wire")
            ip(f"-n {space} link set lo up")
            ip(f"-n {space} link set wire up")
            ip(f"netns exec {space} tc qdisc add dev wire root {SHAPER}")
        while not all("state UP" in ip(f"-n {space} link show wire") for space in (near, far)):
            time.sleep(0.1)
        # MPICH starts a remote host's ranks with: rsh HOST COMMAND...
        rsh = folder / "rsh"
        rsh.write_text(
            f'#!/bin/sh\n[ "$1" = {ADDRESSES["master"]} ] && space={near} || space={far}\n'
            'shift\nexec ip netns exec "$space" sh -c "$*"\n'
        )
        rsh.chmod(0o755)
        hosts = f"{ADDRESSES['master']}:1,{ADDRESSES['workers']}:2"
        # Left to itself, UCX would see one machine and use shared memory.
        launch = ["ip", "netns", "exec", near, "env", "UCX_TLS=tcp,self", find_mpiexec()]
        launch += ["-launcher", "rsh", "-launcher-exec", str(rsh), "-iface", "wire"]
        yield [*launch, "-hosts", hosts, "-n", "3", sys.executable], partial(bytes_carried, near)


def ip(words: str) -> str:
    return subprocess.check_output(["ip", *words.split()], text=True)


def bytes_carried(space: str) -> int:
    counters = json.loads(ip(f"-n {space} -json -stats link show wire"))[0]["stats64"]
    return counters["rx"]["bytes"] + counters["tx"]["bytes"]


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
