"""`farm simulate`: the model alone, at one point or over a sweep."""

import re
from pathlib import Path
from typing import Any

import click

from farm.cli import emulate as emulation
from farm.cli import model_flags as flags
from farm.cli.common import FILE, csv_file, force_flag, json_flag, print_json, threads_flag
from farm.cli.help import Page
from farm.cli.pool import local_pool
from farm.errors import InputError
from farm.files import Outputs
from farm.model import keys, units
from farm.model.topology import DEFAULT, RATE_KEYS, TIME_KEYS
from farm.papers.settings import PAPER_DEFAULTS
from farm.pools import mpi_pool
from farm.report.console import note
lazy from farm.model.limits import check_timeline
lazy from farm.report import tables, terminal
lazy from farm.report.model_page import write_sweep_page
lazy from farm.studies.sweep import run_study
lazy from farm.studies.sweep_plan import PARAMETERS, Plan, read_axes, read_study


def _paper(key: str, text: str) -> Any:
    flag = f"--{key.replace('_', '-')}"
    return click.option(flag, metavar="N", help=f"{text} [default: {PAPER_DEFAULTS[key]}]")


@click.command(
    cls=Page,
    examples=[
        "farm simulate --workers 1..16 --report lvq.html",
        "farm simulate --topology infiniband --task-times jobs.csv --deadline 2h",
        "farm simulate --topology infiniband --tasks 1000 --task-time 1min --cv 2 --workers 16,64",
    ],
    groups={
        "Your own job": "--task-times --column --tasks --task-time --send --receive --shared "
        "--serial --workload",
        "The machine": "--topology --workers --workers-per-node --latency --bandwidth --overhead "
        "--startup --mtbf",
        "The schedule": "--schedule --chunk --longest-first --prefetch --broadcast",
        "Random times": "--distribution --cv --repeats --seed",
        "The default job, the two-layer learning vector quantizer (LVQ)": "--batches "
        "--batch-size --colors --passes --merge-passes --width --height",
        "Rarely needed": "--shape --fan-out --columns --max-links --routing --duplex --header "
        "--messages --speeds --operation-time --workers-with-master --local-latency "
        "--local-bandwidth --live --threads",
    },
)
@flags.topology
@flags.workers
@flags.workers_per_node
@flags.workers_with_master
@flags.shape
@flags.fan_out
@flags.columns
@flags.max_links
@flags.latency
@flags.bandwidth
@flags.local_latency
@flags.local_bandwidth
@flags.duplex
@flags.header
@flags.routing
@flags.overhead
@flags.prefetch
@flags.messages
@flags.operation_time
@flags.speeds
@flags.schedule
@flags.chunk
@flags.broadcast
@flags.startup
@flags.mtbf
@click.option("--workload", type=FILE, help="A workload file written by --save-workload.")
@click.option(
    "--task-times",
    type=FILE,
    help="A file with one time per task: a plain list, CSV, a GNU parallel job log, or the "
    "output of sacct -P. - is standard input.",
)
@click.option("--column", metavar="NAME", help="The column of times, by name or number.")
@click.option("--tasks", metavar="N", help="Number of tasks, without a file of times.")
@click.option("--task-time", metavar="TIME", help="Mean time per task, such as 20ms or 1h30m.")
@click.option("--send", metavar="SIZE", help="Bytes sent to a worker with each task.")
@click.option("--receive", metavar="SIZE", help="Bytes in each task's result.")
@click.option(
    "--shared", metavar="SIZE", help="Bytes sent once to every worker, before its first task."
)
@click.option(
    "--serial", metavar="TIME", help="Time that the master works alone, after the last task."
)
@click.option(
    "--distribution",
    metavar="NAME",
    help="Vary task times: fixed, exponential, lognormal, gamma or uniform.",
)
@click.option(
    "--cv",
    metavar="RATIO",
    help="Standard deviation of the task times divided by their mean. Without --distribution, "
    "the times are lognormal.",
)
@click.option(
    "--repeats", metavar="N", help="Number of random runs to average. [default: up to 50]"
)
@click.option("--seed", metavar="N", help="Seed of random times and failures. [default: 0]")
@click.option("--longest-first", is_flag=True, help="Hand out the longest tasks first.")
@_paper("batches", "Number of batches of training pixels. Each is one task.")
@_paper("batch_size", "Random pixels per batch.")
@_paper("colors", "Number of colours in the palette.")
@_paper("passes", "Passes of the first layer.")
@_paper("merge_passes", "Passes of the second layer.")
@_paper("width", "Width of the image.")
@_paper("height", "Height of the image.")
@click.option(
    "--deadline", metavar="TIME", help="Find the fewest workers that finish within this time."
)
@flags.report
@flags.csv
@flags.trace
@emulation.scale_flag
@emulation.live_flag
@json_flag
@force_flag
@threads_flag
@click.pass_context
def command(
    context: click.Context,
    topology: str,
    workers: str | None,
    workload: Path | None,
    task_times: Path | None,
    column: str | None,
    tasks: str | None,
    deadline: str | None,
    report: Path | None,
    csv: Path | None,
    trace: Path | None,
    emulate: float | None,
    live: bool | None,
    json: bool,
    force: bool,
    threads: int | None,
    **_: Any,
) -> None:
    """Predict time, speed-up, cost and bottleneck on a modelled machine.

    It needs no MPI. Give any flag of the model a list or a range to try every combination, such as
    --workers 1..200 --latency 5us,1ms.
    """
    given = check_flags(context.params)
    topologies = [topology] if Path(topology).is_file() else _split("topology", topology)
    if task_times == Path("-"):
        task_times = Path("/dev/stdin")
    inputs = [workload, task_times, *topologies]
    outputs = Outputs(inputs, force=force)
    csv_out = outputs.add(csv_file(csv, json)) or csv
    report_out, trace_out = outputs.add(report), outputs.add(trace)
    once = {} if emulate is None else {"repeats": 1}
    study = read_study(workload, topologies, task_times, column, deadline, **(once | given))
    if (task_times or tasks) and topology == DEFAULT:
        study.notes.append(f"{DEFAULT} is the paper's machine; choose another with --topology.")
    plans = None if deadline and not workers else study.plans()
    for plan in plans if trace and plans else ():
        check_timeline(plan.workload, plan.topology)
    if emulate is not None:
        plan = _plan_to_emulate(None if deadline else plans, inputs)
        emulation.start_ranks(plan.workload, plan.topology, emulate)
    pool = context.obj or mpi_pool() or (local_pool(threads) if threads else None)
    sweep = run_study(study, pool, plans)
    measured = None if emulate is None else emulation.run(sweep[0].simulation, emulate, live)

    if json or csv == tables.STANDARD_OUTPUT:
        missed = [sweep.advice()] if deadline and not sweep.chosen else []
        for sentence in [*sweep.notes, *missed]:
            note(sentence)
    else:
        terminal.print_sweep(sweep, given)
        if measured:
            measured.print()
    if json:
        print_json(
            [sweep[0].row() | {"emulated": measured.summary()}] if measured else sweep.rows()
        )
    if csv_out:
        tables.write_csv(csv_out, sweep.rows())
    if trace_out:
        (measured.write_trace if measured else sweep.save_trace)(trace_out)
        if swept := sweep.swept:
            note(f"the trace shows {terminal.label(sweep.shown.parameters, swept)}")
    if report_out:
        write_sweep_page(report_out, sweep, measured.sections() if measured else ())


def check_flags(params: dict[str, Any]) -> dict[str, Any]:
    """The model's flags as lists. It reads no file, as `farm submit` calls it before it queues."""
    given = {
        key: value if value is True else _split(key, value)
        for key in PARAMETERS
        if (value := params[key]) not in (None, False)
    }
    read_axes(given)
    keys.read_table({"deadline": params["deadline"]}, {"deadline": keys.optional(units.seconds)})
    return given


def _plan_to_emulate(plans: list[Plan] | None, inputs: list[Any]) -> Plan:
    if not plans or len(plans) > 1:
        raise InputError("--emulate runs one point; give one value per flag, and no --deadline")
    if plans[0].variation.repeats > 1 and plans[0].variation.cv:
        raise InputError("--emulate runs the job once; leave out --repeats")
    for path in map(Path, filter(None, inputs)):
        if path.exists() and not path.is_file():
            raise InputError(f"--emulate reads {path} again on its ranks, so save it as a file")
    return plans[0]


def _split(key: str, text: str) -> list[str]:
    values = [value.strip() for value in text.split(",")]
    flag = f"--{key.replace('_', '-')}"
    if not all(values):
        raise InputError(f"{flag} {text!r} has an empty value")
    if key != "topology" and any(re.match(r"0\d\d", value) for value in values[1:]):
        raise InputError(f"{flag} {text}: commas separate values; use no thousands separator")
    bare = [value for value in values if re.fullmatch(r"[\d.]*[1-9][\d.]*", value)]
    # A bare number is seconds or bytes per second, which nobody means by the 1 of "1,2,5ms".
    if key in (*TIME_KEYS, *RATE_KEYS) and bare and re.search(r"\d\s*[^\d\s.,eE+-]", text):
        raise InputError(f"{flag} {text}: commas separate values, so give {bare[0]} its own unit")
    return values
