"""The jobs of the dispatch benchmark, and the program that times the tools on them.

`mpiexec -n 5 python job_shapes.py GROUP SHAPE...` prints each tool's least time, with the workers
already up. GROUP is `executor` for mpi4py's executor, which needs the ranks to itself, or `others`.
"""

import json
import os
import random
import signal
import sys
import time
import zlib
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing import Pool
lazy from unittest.mock import patch

import numpy as np
lazy from joblib import Parallel, delayed
lazy from mpi4py.futures import MPICommExecutor

import farm

WORKERS = 4
REPEATS = 7


def small(number):
    return sum(range(1100)) + number  # about 5 us


def tiny(number):
    return sum(range(200)) + number  # about 1 us


def nap(seconds):
    if seconds:
        time.sleep(seconds)
    return seconds


def echo(item):
    return item


def look_up(table, index):
    return float(table[index])


def words(text):
    return {"words": len(text.split()), "check": zlib.crc32(text.encode())}


def spin(steps):
    return sum(step * step for step in range(steps))


def noise(seed):
    return np.random.default_rng(seed).random(60_000)


def norm(row):
    return float(row @ row)


def shapes():
    """Each shape's function, a maker of its items, and how many calls make up the job."""
    draw = random.Random(1)
    few_long = [1.0 if number % 20 == 7 else 0.03 for number in range(100)]
    amid = [0] * 2000 + [1.0] * 4 + [0] * 2000
    return {
        "50,000 tasks of 5 us": lambda: (small, range(50_000), 1),
        "100 sleeps, 5 of them long": lambda: (nap, few_long, 1),
        "5,000 empty tasks, then 40 of 0.1 s": lambda: (nap, [0] * 5000 + [0.1] * 40, 1),
        "60 arrays of 4 MB, there and back": lambda: (
            echo,
            [np.full(500_000, float(number)) for number in range(60)],
            1,
        ),
        "100 tasks that share 16 MB": lambda: (partial(look_up, np.ones(2_000_000)), range(100), 1),
        "50,000 tasks of 1 us": lambda: (tiny, range(50_000), 1),
        "200 calls of 32 small tasks": lambda: (norm, list(np.ones((32, 10))), 200),
        "20,000 texts of 1 kB": lambda: (words, [f"word {n:4} " * 100 for n in range(20_000)], 1),
        "600 lognormal loops": lambda: (
            spin,
            [int(draw.lognormvariate(9.5, 1.2)) for _ in range(600)],
            1,
        ),
        "20,000 arrays of 10 numbers": lambda: (norm, list(np.ones((20_000, 10))), 1),
        "4 sleeps of 1 s amid 4,000 empty tasks": lambda: (nap, amid, 1),
        "200 sleeps, longest first": lambda: (nap, [0.3 / n for n in range(1, 201)], 1),
        "400 results of 480 kB": lambda: (noise, range(400), 1),
        "1,500 loops that lengthen": lambda: (spin, range(0, 15_000, 10), 1),
        "300 lists of 5,000 floats": lambda: (
            sorted,
            [[draw.random() for _ in range(5000)] for _ in range(300)],
            1,
        ),
        "10 calls that share 2 MB": lambda: (partial(look_up, np.ones(250_000)), range(16), 10),
        "1,000 eigenvalue problems": lambda: (
            np.linalg.eigvalsh,
            list(np.random.default_rng(0).random((1000, 50, 50))),
            1,
        ),
        # The pools were not tuned to the rest.
        "10,000 records of JSON": lambda: (
            json.loads,
            [json.dumps({"id": n, "tags": ["a", "b"], "x": [n / 7] * 20}) for n in range(10_000)],
            1,
        ),
        "40 blocks of 500 kB to compress": lambda: (
            zlib.compress,
            [draw.randbytes(1000) * 500 for _ in range(40)],
            1,
        ),
        "300 exponential sleeps": lambda: (nap, [draw.expovariate(100) for _ in range(300)], 1),
    }


def measure(tools):
    """Each tool is a context manager that gives a map. They take turns, as the machine drifts."""
    least = {}
    for name in sys.argv[2:]:
        function, items, calls = shapes()[name]()
        times = {tool: [] for tool in tools}
        for tool in [*tools] * REPEATS:
            if sum(times[tool]) > 1.0:
                continue
            with tools[tool]() as run:
                if not times[tool]:
                    run(nap, [0.02] * 2 * WORKERS)
                start = time.perf_counter()
                for _ in range(calls):
                    results = run(function, items)
                times[tool].append(time.perf_counter() - start)
            assert len(results) == len(items)
            del results
        least[name] = {tool: min(seconds) for tool, seconds in times.items()}
    print(json.dumps(least))


def measure_others():
    """Idle ranks poll, so they are stopped while a local tool has its turn."""
    ranks = farm.map(lambda _: os.getpid(), range(WORKERS), schedule="static")

    @contextmanager
    def local(run):
        for rank in ranks:
            os.kill(rank, signal.SIGSTOP)
        try:
            with patch("farm.jobs.functions.script_pool", lambda: None):
                yield run
        finally:
            for rank in ranks:
                os.kill(rank, signal.SIGCONT)

    with Pool(WORKERS) as pool, Parallel(WORKERS) as parallel:
        tools = {
            "farm": lambda: local(partial(farm.map, workers=WORKERS)),
            "farm on ranks": lambda: nullcontext(farm.map),
            "Pool.map": lambda: local(pool.map),
            "joblib": lambda: local(lambda task, items: parallel(map(delayed(task), items))),
        }
        measure(tools)


def measure_executor():
    with MPICommExecutor() as executor:
        if executor:
            measure({"MPICommExecutor": lambda: nullcontext(lambda *job: [*executor.map(*job)])})


if __name__ == "__main__":
    import job_shapes  # Every tool then finds the tasks in a module.

    getattr(job_shapes, f"measure_{sys.argv[1]}")()
