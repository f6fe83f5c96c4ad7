"""The simulator beside SimPy and SimGrid, at scale, and through its command."""

import sys
from functools import partial
from pathlib import Path

from harness import FARM, Options, best_times, run_command, table

import farm
from farm.model.workload import uniform_workload

sys.path.append(str(Path(__file__).parents[2] / "tests"))  # The peers are the tests' oracles.
from simgrid_runner import has_simgrid, run_simgrid
from simpy_farm import SimpyFarm

TASK = {"task_time": "10ms", "send": "3kB", "receive": "1kB"}
TREE = ["--topology", "t800-occam", "--task-time", "1s", "--send", "300B", "--receive", "100B"]


def run(options: Options) -> None:
    table("A star of 16 workers", beside_peers(options))
    table("Scale: farm simulate on a tree of T800s", at_scale(options))
    table("Sweeps and pictures: farm simulate", sweeps_and_pictures(options))


def beside_peers(options: Options) -> list[dict[str, object]]:
    from farm.model.topology import load_topology

    star = load_topology("ideal", bandwidth="1.7MB/s", latency="5us", overhead="100us")
    workload = uniform_workload(tasks := 4_000 if options.quick else 20_000, **TASK)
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
            "tasks a second": tasks / seconds[name],
            "ours is faster by": seconds[name] / seconds["farm.simulate"],
        }
        for name in seconds
    ]


def at_scale(options: Options) -> list[dict[str, object]]:
    sizes = [(16, 10**6), (4096, 10**5), (4096, 10**6), (4096, 10**7), (65_536, 10**6)]
    rows = []
    for workers, tasks in sizes[1:3] if options.quick else sizes:
        usage = run_command([*FARM, "simulate", *TREE, "--workers", workers, "--tasks", tasks])
        rows.append(
            {
                "workers": f"{workers:,}",
                "tasks": f"{tasks:,}",
                "seconds": usage.seconds,
                "peak MB": usage.peak_bytes / 1e6,
            }
        )
    return rows


def sweeps_and_pictures(options: Options) -> list[dict[str, object]]:
    def listed(unit: str) -> str:
        return ",".join(f"{value}{unit}" for value in range(1, 11))

    sweep = ["--workers", listed(""), "--latency", listed("ms"), "--bandwidth", listed("MB/s")]
    large = [*TREE, "--workers", 4096, "--tasks", 10**5 if options.quick else 10**6]
    jobs = {
        "the paper's job": [],
        "with --report and --trace": ["--report", "a.html", "--trace", "a.json"],
        "a sweep of 1,000 points of it": sweep,
        "with --report": [*sweep, "--report", "b.html"],
        f"{large[-1]:,} tasks on 4,096 workers, --report": [*large, "--report", "c.html"],
        "the same with --trace": [*large, "--trace", "c.json"],
    }
    simulate = partial(run_command, cwd=options.scratch)
    usages = {job: simulate([*FARM, "simulate", *flags]) for job, flags in jobs.items()}
    return [
        {"job": job, "seconds": usage.seconds, "peak MB": usage.peak_bytes / 1e6}
        for job, usage in usages.items()
    ]
