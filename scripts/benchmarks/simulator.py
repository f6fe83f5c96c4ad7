"""The simulator beside SimPy and SimGrid, at scale, and through its command."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
from harness import FARM, Options, best_times, run_command, table

import farm
from farm.model.task_times import read_task_times
from farm.model.topology import load_topology
from farm.model.workload import load_workload, uniform_workload

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # The peers are the tests' oracles.
from simgrid_runner import has_simgrid, run_simgrid
from simpy_farm import SimpyFarm

TASK = {"task_time": "10ms", "send": "3kB", "receive": "1kB"}
T800 = ["--topology", "t800-occam", "--task-time", "1s", "--send", "300B", "--receive", "100B"]


def run(options: Options) -> None:
    table("A star of 16 workers", beside_peers(options))
    table("Scale: farm simulate on T800s", at_scale(options))
    table("A million different task times: farm simulate", from_files(options))
    table("Sweeps and pictures: farm simulate", sweeps_and_pictures(options))


def beside_peers(options: Options) -> list[dict[str, object]]:
    star = load_topology("ideal", bandwidth="1.7MB/s", latency="5us", overhead="100us")
    workload = uniform_workload(tasks := 4_000 if options.quick else 10_000, **TASK)
    models = {
        "farm.simulate": lambda: farm.simulate(workload, star).farm_s,
        "SimPy": lambda: SimpyFarm(star).run(workload),
    }
    modelled = {name: model() for name, model in models.items()}
    seconds = dict(zip(models, best_times(*models.values(), repeats=3), strict=True))
    if has_simgrid():
        answer = run_simgrid(workload.phases[0].tasks, star)
        modelled["SimGrid"], seconds["SimGrid"] = answer["farm_s"], answer["wall_s"]
    return [
        {
            "simulator": name,
            "modelled time, s": f"{modelled[name]:.9f}",
            "tasks per second": tasks / seconds[name],
            "ours is faster by": seconds[name] / seconds["farm.simulate"],
        }
        for name in seconds
    ]


def at_scale(options: Options) -> list[dict[str, object]]:
    sizes = [
        ("tree", 16, 10**6),
        ("tree", 4096, 10**6),
        ("tree", 65_536, 10**6),
        ("tree", 2**20, 4 * 10**6),
        ("ring", 6554, 10**5),
    ]
    jobs = {
        f"{tasks:,} tasks on a {shape} of {workers:,}": [
            *(*T800, "--shape", shape, "--workers", workers, "--tasks", tasks)
        ]
        for shape, workers, tasks in (sizes[:2] if options.quick else sizes)
    }
    return _timed(jobs, options)


def from_files(options: Options) -> list[dict[str, object]]:
    times = np.random.default_rng(0).lognormal(4, 1, 10**5 if options.quick else 10**6).tolist()
    log = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand"
    forms: dict[str, tuple[str, Callable[[int, float], str]]] = {
        "a plain list": ("", lambda _, time: f"{time:.6f}"),
        "a list with units": ("", lambda _, time: f"{1000 * time:.3f}ms"),
        "CSV with decimal commas": (
            "Nr;Dauer",
            lambda job, time: f"{job};{time:f}".replace(".", ","),
        ),
        "a job log": (log, lambda job, time: f"{job}\t:\t1e9\t{time:10.3f}\t0\t4\t0\t0\trun {job}"),
        "sacct -P": ("JobID|Elapsed", lambda job, time: f"7_{job}|{timedelta(0, round(time))}"),
        "the same with a step per job": (
            "JobID|Elapsed",
            lambda job, time: "7_{0}|{1}\n7_{0}.batch|{1}".format(job, timedelta(0, round(time))),
        ),
    }
    jobs: dict[str, list[object]] = {}
    for name, (heading, line) in forms.items():
        (options.scratch / name).write_text("\n".join([heading, *starmap(line, enumerate(times))]))
        jobs[name] = ["--topology", "ideal", "--task-times", name]
    workloads: dict[str, Callable[[float], object]] = {
        "a workload of bare times": float,
        "a workload with a table per task": lambda time: {"seconds": time},
        "the same with sizes": lambda time: {"seconds": time, "send": round(time), "receive": 50},
    }
    for name, task in workloads.items():
        document = {"phases": [{"kind": "farm", "tasks": [*map(task, times)]}]}
        (options.scratch / name).write_text(json.dumps(document))
        jobs[name] = ["--topology", "ideal", "--workload", name]
    readers = [
        partial(read_task_times if name in forms else load_workload, options.scratch / name)
        for name in jobs
    ]
    rows = zip(_timed(jobs, options), best_times(*readers, repeats=2), strict=True)
    return [row | {"of which reading": seconds} for row, seconds in rows]


def sweeps_and_pictures(options: Options) -> list[dict[str, object]]:
    def listed(unit: str) -> str:
        return ",".join(f"{value}{unit}" for value in range(1, 11))

    sweep = ["--workers", listed(""), "--latency", listed("ms"), "--bandwidth", listed("MB/s")]
    large = [*T800, "--workers", 4096, "--tasks", 10**5 if options.quick else 10**6]
    random = [*T800, "--workers", "64,256", "--tasks", 10**5, "--cv", 1, "--repeats", 30]
    jobs = {
        "the paper's job": [],
        "with --report and --trace": ["--report", "a.html", "--trace", "a.json"],
        "a sweep of 1,000 points of it": sweep,
        "with --report": [*sweep, "--report", "b.html"],
        f"{large[-1]:,} tasks on 4,096 workers, --report": [*large, "--report", "c.html"],
        "the same with --trace": [*large, "--trace", "c.json"],
        "60 repeats of 100,000 random tasks": random,
        "the same with --threads 1": [*random, "--threads", 1],
    }
    return _timed(jobs, options)


def _timed(jobs: Mapping[str, Sequence[object]], options: Options) -> list[dict[str, object]]:
    simulate = partial(run_command, cwd=options.scratch)
    usages = {job: simulate([*FARM, "simulate", *flags]) for job, flags in jobs.items()}
    return [
        {"job": job, "seconds": usage.seconds, "peak MB": usage.peak_bytes / 1e6}
        for job, usage in usages.items()
    ]
