"""The paper's job emulated hop by hop on 17 ranks, beside the model. It redraws links.png."""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from harness import FARM, Options, run_command, table

from farm.cli.main import execute
from farm.cluster.launcher import mpiexec_command
from farm.report.papers_page import link_plot
from farm.studies.link_study import WORKERS

PLOT = Path(__file__).parents[2] / "docs" / "benchmarks" / "links.png"
SCALE = "0.03"
OCCAM = "--topology t800-occam"
MACHINES = (
    ("tree", ""),
    ("chain", OCCAM),
    ("torus", "--speeds 1:0.5"),
    ("hypercube", OCCAM),
    ("tree", "--merge weighted --messages batch"),
    ("tree", f"{OCCAM} --bandwidth 5kB/s"),
    ("chain", f"{OCCAM} --bandwidth 5kB/s"),
    ("ring", f"{OCCAM} --bandwidth 5kB/s"),
    ("torus", f"{OCCAM} --bandwidth 5kB/s"),
    ("hypercube", f"{OCCAM} --bandwidth 5kB/s"),
    ("chain", f"{OCCAM} --bandwidth 12kB/s"),
    ("ring", "--bandwidth 12kB/s"),
    ("torus", "--bandwidth 10kB/s --prefetch 2"),
    ("chain", "--bandwidth 20kB/s"),
    ("tree", f"{OCCAM} --bandwidth 20kB/s --messages batch --latency 20ms"),
)
POINTS = (
    ("weighted", "chain", "bandwidth", 200e3),
    ("weighted", "tree", "bandwidth", 50e3),
    ("weighted", "hypercube", "bandwidth", 20e3),
    ("proximity", "ring", "bandwidth", 8e3),
    ("weighted", "ring", "latency", 0.01),
    ("weighted", "torus", "latency", 0.1),
    ("proximity", "chain", "latency", 0.08),
)


def run(options: Options) -> None:
    step = 7 if options.quick else 1
    points = [
        (shape, f"--merge {merge} --messages batch --{key} {value:g}")
        for merge, shape, key, value in POINTS[::step]
    ]
    machines = [*MACHINES[::step], *points]
    commands = [f"--shape {shape} --workers {WORKERS[shape]} {flags}" for shape, flags in machines]
    # One launch for all, since starting the ranks takes as long as a run.
    output = run_command([*mpiexec_command(17), *FARM, "python", __file__, *commands]).output
    answers = [json.loads(line) for line in output.splitlines()]
    plain = {
        weighted: _run("--backend local" + " --merge weighted" * weighted)
        for weighted in (False, True)
    }
    rows = [
        {"shape": shape, "flags": flags} | _compare(answer, plain["weighted" in flags])
        for (shape, flags), answer in zip(machines, answers, strict=True)
    ]
    table(f"farm run --emulate {SCALE}", rows)
    if not options.quick:
        emulated = [
            {"shape": shape, key: value, "speedup": answer["emulated"]["speedup"]}
            for (_, shape, key, value), answer in zip(POINTS, answers[len(MACHINES) :], strict=True)
            if answer
        ]
        study = json.loads(run_command([*FARM, "paper", "--seeds", 1, "--json"]).output)
        link_plot(study["links"], emulated).savefig(PLOT, dpi=100)


def _run(flags: str) -> dict:
    """What `farm run` prints, or nothing if it fails."""
    with redirect_stdout(io.StringIO()) as printed:
        execute(["run", "--json", "--no-baseline", *flags.split()])
    return json.loads(printed.getvalue() or "{}")


def _compare(answer: dict, plain: dict) -> dict[str, object]:
    columns = "bottleneck", "modelled s", "emulated s", "difference", "equal links", "same palette"
    if not answer:
        return dict.fromkeys(columns, "refused")
    model, emulated = answer["model"], answer["emulated"]
    equal = [
        all(link[key] == link[f"modelled_{key}"] for key in ("bytes_down", "bytes_up"))
        for link in emulated["links"]
    ]
    values = (
        model["bottleneck"],
        f"{model['farm_s']:.1f}",
        f"{emulated['farm_s'] / emulated['scale']:.1f}",
        f"{emulated['difference']:+.2%}",
        f"{sum(equal)} of {len(equal)}",
        "yes" if all(answer[key] == plain[key] for key in ("palette", "mse")) else "NO",
    )
    return dict(zip(columns, values, strict=True))


if __name__ == "__main__":
    for flags in sys.argv[1:]:
        print(json.dumps(_run(f"--emulate {SCALE} {flags}")))
