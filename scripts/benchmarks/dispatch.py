"""`farm.map` beside `multiprocessing`, joblib and mpi4py's executor, and what it promises alone."""

import json
import sys
from pathlib import Path

import job_shapes
from harness import FARM, Options, best_times, geometric_mean, run_command, table

import farm
from farm.cluster.launcher import mpiexec_command

RANKS = job_shapes.WORKERS + 1
PEERS = ("Pool.map", "joblib", "MPICommExecutor")

STARTS = {
    "farm.map": "import farm; farm.map(abs, range(4), workers=4)",
    "Pool.map": "import multiprocessing as m; m.Pool(4).map(abs, range(4))",
    "joblib": "import joblib as j; j.Parallel(4)(map(j.delayed(abs), range(4)))",
}
STREAM = "import sys, farm; print(sum(farm.imap(abs, iter(range(int(sys.argv[1]))))))"
SLOW_TASKS = """
import sys, time, farm
sleeps = [3.0 if number % 40 == 0 else 0.12 for number in range(160)]
run = farm.LocalPool(8).map if "threads" in sys.argv else farm.imap
options = {"workers": 8} if run is farm.imap else {}
list(run(time.sleep, [0] * 8, **options))
start = time.perf_counter()
list(run(time.sleep, iter(sleeps), **options))
print(time.perf_counter() - start)
"""
RECORDED = """
import json, random, sys, time, farm
draw = random.Random(0)
jobs = {
    "200 lognormal sleeps": [(0.015 * draw.lognormvariate(0, 1), 0) for _ in range(200)],
    "2,000 sleeps of 2 ms": [(0.002, 0)] * 2000,
    "100 sleeps of 40 ms with results of 1 MB": [(0.04, 1_000_000)] * 100,
    "3,000 empty tasks, then 30 of 0.15 s": [(0, 0)] * 3000 + [(0.15, 0)] * 30,
}
def task(item):
    if item[0]:
        time.sleep(item[0])
    return bytes(item[1])
farm.map(task, [(0.01, 0)] * 6, workers=6)
times = {}
for name, items in jobs.items():
    farm.map(task, items, workers=2, save_workload=f"{sys.argv[1]}/{name}.json")
    start = time.perf_counter()
    farm.map(task, items, workers=6)
    times[name] = time.perf_counter() - start
print(json.dumps(times))
"""


def run(options: Options) -> None:
    names = list(job_shapes.shapes())
    compare("Five shapes", names[:5])
    if not options.quick:
        compare("Further shapes", names[5:])
    start_up()
    memory()
    slow_tasks()
    prediction(options.scratch)


def python(code: str, *arguments: object, ranks: int = 0) -> list[object]:
    return [*(mpiexec_command(ranks) if ranks else []), sys.executable, "-c", code, *arguments]


def compare(title: str, names: list[str]) -> None:
    times = {name: {} for name in names}
    for group in ("others", "executor"):
        command = [*mpiexec_command(RANKS), sys.executable, job_shapes.__file__, group, *names]
        for name, seconds in json.loads(run_command(command).output).items():
            times[name] |= seconds
    rows = []
    for name in names:
        row = {"job": name} | times[name]
        best = min(row[peer] for peer in PEERS)
        slower = max(row["farm"], row["farm on ranks"])
        rows.append(row | {"our slower / best peer": slower / best})
    table(f"{title}: seconds on {job_shapes.WORKERS} workers", rows)
    speed_ups = {
        peer: geometric_mean(row[peer] / row[ours] for row in rows)
        for peer, ours in zip(PEERS, ("farm", "farm", "farm on ranks"), strict=True)
    }
    table(f"{title}: our speed over the peer's, in geometric mean", [speed_ups])


def start_up() -> None:
    calls = [lambda code=code: run_command(python(code)) for code in STARTS.values()]
    table(
        "A whole program of four tasks, seconds",
        [dict(zip(STARTS, best_times(*calls), strict=True))],
    )


def memory() -> None:
    rows = []
    for count in (10**6, 10**7):
        usage = run_command(python(STREAM, count))
        assert int(usage.output) == count * (count - 1) // 2
        rows.append({"items": count, "seconds": usage.seconds, "peak MB": usage.peak_bytes / 1e6})
    table("imap over an iterator", rows)


def slow_tasks() -> None:
    commands = {
        "threads": python(SLOW_TASKS, "threads"),
        "processes": python(SLOW_TASKS),
        "ranks": python(SLOW_TASKS, ranks=9),
    }
    row = {name: float(run_command(command).output) for name, command in commands.items()}
    table("160 sleeps of 0.12 s, every 40th of 3 s, in order on 8 workers: seconds", [row])


def prediction(scratch: Path) -> None:
    rows, machine = [], scratch / "here.toml"
    run_command([*FARM, "calibrate", "-o", machine])
    for pool, ranks in (("processes", 0), ("ranks", 7)):
        times = json.loads(run_command(python(RECORDED, scratch, ranks=ranks)).output)
        for job, measured in times.items():
            row = {"job": job, "pool": pool, "measured s": measured}
            for name, topology in (("calibrated", machine), ("ideal", "ideal")):
                modelled = farm.simulate(scratch / f"{job}.json", topology, workers=6).farm_s
                row[f"error, {name} links"] = f"{modelled / measured - 1:+.1%}"
            rows.append(row)
    table("Jobs on 6 workers, predicted from a recording on 2", rows)
