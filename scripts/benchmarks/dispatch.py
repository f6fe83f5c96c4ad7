"""What it costs to hand a task to a rank, beside mpi4py's own executor."""

import json
import sys

from harness import Options, best_times, run_command, table

from farm.cluster.launcher import mpiexec_command

# Tasks, and the bytes that each carries there and back.
CASES = ((1000, 0), (1000, 3_000), (20, 1_000_000))


def run(options: Options) -> None:
    rows = []
    for ranks in (2, 3, 17):
        ours, peer = (
            json.loads(run_command([*mpiexec_command(ranks), sys.executable, __file__, who]).output)
            for who in ("farm", "peer")
        )
        rows += [
            {"ranks": ranks, "bytes": size, "farm us": a, "MPICommExecutor us": b, "ratio": a / b}
            for (_, size), a, b in zip(CASES, ours, peer, strict=True)
        ]
    table("Time a task, for tasks that do nothing", rows)


def echo(payload: bytes) -> bytes:
    return payload


def measure(pool) -> int:
    calls = [lambda n=n, size=size: list(pool.map(echo, [bytes(size)] * n)) for n, size in CASES]
    times = best_times(*calls, repeats=3)
    print(json.dumps([1e6 * time / tasks for time, (tasks, _) in zip(times, CASES, strict=True)]))
    return 0


if __name__ == "__main__" and sys.argv[1] == "farm":
    from farm.pools.job import mpi_pool, run_job

    sys.exit(run_job(lambda: measure(mpi_pool())))
elif __name__ == "__main__":
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor() as executor:
        if executor:
            measure(executor)
