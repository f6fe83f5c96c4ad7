"""The farm's and the simulator's commands through each interface, at rising sizes.

The jobs are made here, and no constant was chosen on them.
"""

import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from harness import Options, run_command, table
from interfaces import each_interface

import farm
from farm.media.samples import COFFEE

SCRIPT = """
import sys, zlib
{imports}

def check(number):
    return zlib.crc32(str(number).encode() * 2000)

if __name__ == "__main__":
    items = range(int(sys.argv[1]))
    print(sum({call}))
"""
SCRIPTS = {
    "map.py": ("import farm", "farm.map(check, items)"),
    "imap.py": ("import farm", "farm.imap(check, items)"),
    "journal.py": (
        "import farm, tempfile",
        "farm.map(check, items, resume=(folder := tempfile.TemporaryDirectory()).name + '/j')",
    ),
    "peer.py": ("import multiprocessing", "multiprocessing.Pool().map(check, items)"),
}
CLUSTER = {"topology": "gigabit-ethernet", "workers": 255}


def run(options: Options) -> None:
    sizes = slice(1 if options.quick else None)
    table("Users' jobs", [row for n in (100, 10**5, 10**6)[sizes] for row in maps(options, n)])
    table("Commands", [row for n in (10, 1000, 10_000)[sizes] for row in each(options, n)])
    tasks = (1000, 10**5, 10**6)[sizes]
    table("The simulator", [row for n in tasks for row in simulations(options.scratch, n)])
    table("The other commands", others(options.scratch))


def maps(options: Options, tasks: int) -> list[dict]:
    folder = options.scratch
    for name, (imports, call) in SCRIPTS.items():
        (folder / name).write_text(SCRIPT.format(imports=imports, call=call))
    peer = run_command([sys.executable, "peer.py", tasks], folder)

    def task(number: int) -> int:
        return zlib.crc32(str(number).encode() * 2000)

    farm.map(task, range(9))  # A program's first call starts the workers.
    cases = {
        "farm.map": (["map.py"], lambda: farm.map(task, range(tasks))),
        "farm.imap": (["imap.py"], lambda: sum(farm.imap(task, range(tasks)))),
        "with a journal": (["journal.py"], None),
        "recorded": (["--force", "--save-workload=job.json", "map.py"], None),
        "with a report": (["--force", "--report=job.html", "map.py"], None),
    }
    rows = []
    for name, (words, api) in cases.items():
        columns, printed = each_interface(["python", *words, tasks], api, cwd=folder)
        assert printed == peer.output
        beside = {"Pool.map s": peer.seconds, "its MB": round(peer.peak_bytes / 1e6)}
        rows.append({"feature": name, "tasks": f"{tasks:,}", **columns, **beside})
    return rows


def each(options: Options, count: int) -> list[dict]:
    folder = options.scratch
    (folder / "items").write_text("".join(f"in/{number}.txt\n" for number in range(count)))
    (folder / "lines").write_text("".join(f"expr {number} + 1 | cat\n" for number in range(count)))
    cases = {
        "a template": (["--from=items", "--", "basename"], "xargs -P2 -n1 basename <items"),
        "pipelines, logged": (
            ["lines", "--force", "--joblog=log"],
            "xargs -P2 -d '\\n' -n1 bash -c <lines",
        ),
    }
    return [
        {"feature": name, "commands": f"{count:,}"}
        | each_interface(["each", *words], cwd=folder)[0]
        | {"xargs -P2 s": run_command(["sh", "-c", peer], folder).seconds}
        for name, (words, peer) in cases.items()
        if count <= 1000 or name == "a template"
    ]


def simulations(folder: Path, tasks: int) -> list[dict]:
    np.savetxt(times := folder / "times.txt", np.random.default_rng(7).gamma(2, 9, tasks), "%.3f")
    unsized = {"topology": CLUSTER["topology"], "task_times": times, "send": "20kB"}
    job = unsized | CLUSTER
    uniform = CLUSTER | {"tasks": tasks, "task_time": "2s", "send": "20kB"}
    cases = {
        "task times": (job, []),
        "schedule auto": (job | {"schedule": "auto"}, []),
        "failures": (job | {"mtbf": "2d", "repeats": 5}, []),
        "random times": (uniform | {"cv": 1, "repeats": 5}, []),
        "a ring": (uniform | {"shape": "ring", "max_links": 2}, []),
        "a deadline": (unsized | {"deadline": f"{tasks / 5}s"}, []),
        "a report": (job, ["--report=page.html"]),
        "a trace": (job, ["--trace=trace.json"]),
    }
    rows = []
    for name, (settings, extra) in cases.items():
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
        api = None if extra else partial(farm.sweep, **settings)
        words = ["simulate", *flags, *extra, "--force"]
        columns, _ = each_interface(words, api, on_ranks=name == "random times", cwd=folder)
        rows.append({"feature": name, "tasks": f"{tasks:,}", **columns})
    return rows


def others(folder: Path) -> list[dict]:
    axes = {"workers": list(range(1, 41)), "latency": [f"{n}us" for n in range(1, 26)]}
    sweep = [f"--{key}={','.join(map(str, values))}" for key, values in axes.items()]
    local, report = ["run", COFFEE, "--backend=local"], ["--report=page.html", "--force"]
    # The words, the Python call, and whether the same words work under mpiexec -n 3.
    cases = {
        "--help": (["--help"], None, False),
        "simulate": (["simulate"], farm.simulate, True),
        "simulate, 1,000 points": (["simulate", *sweep], partial(farm.sweep, **axes), True),
        "run, threads": (local, None, False),
        "run, threads, 160 batches": ([*local, "--batches=160"], None, False),
        "run, 3 ranks": (["run", COFFEE, "--ranks=3"], None, True),
        "run, 17 ranks": (["run", COFFEE], None, False),
        "run, 17 ranks, report": (["run", COFFEE, *report], None, False),
        "paper": (["paper", COFFEE], None, True),
        "paper, report": (["paper", COFFEE, *report], None, True),
        "calibrate": (["calibrate", "-o", "here.toml", "--force"], None, True),
        "bench, 1 repeat": (["bench", "--workers=1,2", "--repeats=1"], None, True),
        "submit --dry-run": (["submit", "--dry-run", "--", "run"], None, False),
        "warm, all compiled": (["warm"], None, False),
    }
    return [
        {"feature": name, **each_interface(*case, cwd=folder)[0]} for name, case in cases.items()
    ]
