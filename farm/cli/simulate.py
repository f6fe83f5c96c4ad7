"""`farm simulate`: the model alone, at one point or over a sweep."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from farm.cli import emulate as emulation
from farm.cli import model_flags as flags
from farm.cli.common import Force, Json, Threads, csv_file, print_json
from farm.cli.help import help_page
from farm.cli.model_flags import Text, parameter
from farm.cli.pool import local_pool
from farm.errors import InputError
from farm.files import Outputs
from farm.model import keys, units
from farm.model.topology import DEFAULT, RATE_KEYS, TIME_KEYS
from farm.papers.settings import PAPER_DEFAULTS
from farm.pools import mpi_pool
from farm.report.console import note

if TYPE_CHECKING:
    from farm.studies.sweep_plan import Plan


def _paper(key: str, text: str) -> typer.models.OptionInfo:
    return parameter("N", f"{text} [default: {PAPER_DEFAULTS[key]}]")


@help_page(
    [
        "farm simulate --workers 1..16 --report lvq.html",
        "farm simulate --topology infiniband --task-times jobs.csv --deadline 2h",
        "farm simulate --topology infiniband --tasks 1000 --task-time 1min --cv 2 --workers 16,64",
    ],
    {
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
def command(
    context: typer.Context,
    topology: flags.TopologyFlag = DEFAULT,
    workers: flags.Workers = None,
    workers_per_node: flags.WorkersPerNode = None,
    workers_with_master: flags.WorkersWithMaster = None,
    shape: flags.Shape = None,
    fan_out: flags.FanOut = None,
    columns: flags.Columns = None,
    max_links: flags.MaxLinks = None,
    latency: flags.Latency = None,
    bandwidth: flags.Bandwidth = None,
    local_latency: flags.LocalLatency = None,
    local_bandwidth: flags.LocalBandwidth = None,
    duplex: flags.Duplex = None,
    header: flags.Header = None,
    routing: flags.Routing = None,
    overhead: flags.Overhead = None,
    prefetch: flags.Prefetch = None,
    messages: flags.Messages = None,
    operation_time: flags.OperationTime = None,
    speeds: flags.Speeds = None,
    schedule: flags.Schedule = None,
    chunk: flags.Chunk = None,
    broadcast: flags.Broadcast = None,
    startup: flags.Startup = None,
    mtbf: flags.Mtbf = None,
    workload: Annotated[
        Path | None, parameter("FILE", "A workload file written by --save-workload.")
    ] = None,
    task_times: Annotated[
        Path | None,
        parameter(
            "FILE",
            "A file with one time per task: a plain list, CSV, a GNU parallel job log, or the "
            "output of sacct -P. - is standard input.",
        ),
    ] = None,
    column: Annotated[Text, parameter("NAME", "The column of times, by name or number.")] = None,
    tasks: Annotated[Text, parameter("N", "Number of tasks, without a file of times.")] = None,
    task_time: Annotated[
        Text, parameter("TIME", "Mean time per task, such as 20ms or 1h30m.")
    ] = None,
    send: Annotated[Text, parameter("SIZE", "Bytes sent to a worker with each task.")] = None,
    receive: Annotated[Text, parameter("SIZE", "Bytes in each task's result.")] = None,
    shared: Annotated[
        Text, parameter("SIZE", "Bytes sent once to every worker, before its first task.")
    ] = None,
    serial: Annotated[
        Text, parameter("TIME", "Time that the master works alone, after the last task.")
    ] = None,
    distribution: Annotated[
        Text, parameter("NAME", "Vary task times: fixed, exponential, lognormal, gamma or uniform.")
    ] = None,
    cv: Annotated[
        Text,
        parameter(
            "RATIO",
            "Standard deviation of the task times divided by their mean. Without --distribution, "
            "the times are lognormal.",
        ),
    ] = None,
    repeats: Annotated[
        Text, parameter("N", "Number of random runs to average. [default: up to 50]")
    ] = None,
    seed: Annotated[Text, parameter("N", "Seed of random times and failures. [default: 0]")] = None,
    longest_first: Annotated[
        bool | None, typer.Option("--longest-first", help="Hand out the longest tasks first.")
    ] = None,
    batches: Annotated[
        Text, _paper("batches", "Number of batches of training pixels. Each is one task.")
    ] = None,
    batch_size: Annotated[Text, _paper("batch_size", "Random pixels per batch.")] = None,
    colors: Annotated[Text, _paper("colors", "Number of colours in the palette.")] = None,
    passes: Annotated[Text, _paper("passes", "Passes of the first layer.")] = None,
    merge_passes: Annotated[Text, _paper("merge_passes", "Passes of the second layer.")] = None,
    width: Annotated[Text, _paper("width", "Width of the image.")] = None,
    height: Annotated[Text, _paper("height", "Height of the image.")] = None,
    deadline: Annotated[
        Text, parameter("TIME", "Find the fewest workers that finish within this time.")
    ] = None,
    report: flags.Report = None,
    csv: flags.Csv = None,
    trace: flags.Trace = None,
    emulate: emulation.Scale = None,
    live: emulation.Live = None,
    json: Json = False,
    force: Force = False,
    threads: Threads = None,
) -> None:
    """Predict time, speed-up, cost and bottleneck on a modelled machine.

    It needs no MPI. Give any flag of the model a list or a range to try every combination, such as
    --workers 1..200 --latency 5us,1ms.
    """
    from farm.model.limits import check_timeline
    from farm.report import tables, terminal
    from farm.studies.sweep import run_study
    from farm.studies.sweep_plan import read_study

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
        from farm.report.model_page import write_sweep_page

        write_sweep_page(report_out, sweep, measured.sections() if measured else ())


def check_flags(params: dict[str, Any]) -> dict[str, Any]:
    """The model's flags as lists. It reads no file, as `farm submit` calls it before it queues."""
    from farm.studies.sweep_plan import PARAMETERS, read_axes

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
