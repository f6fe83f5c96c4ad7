"""`farm simulate`: the model alone, at one point or over a sweep."""

import re
from pathlib import Path
from typing import Annotated

import typer

from farm.cli import model_flags as flags
from farm.cli.common import Force, Json, csv_file, note, print_json, progress
from farm.cli.model_flags import parameter
from farm.errors import InputError
from farm.files import check_outputs
from farm.model.topology import DEFAULT

# A bare number is seconds or bytes a second, which nobody means by the 1 of "1,2,5ms".
_NEED_UNITS = (
    "latency",
    "overhead",
    "operation_time",
    "task_time",
    "serial",
    "bandwidth",
    "duplex",
)


def command(
    context: typer.Context,
    topology: flags.TopologyFlag = DEFAULT,
    workers: flags.Workers = None,
    shape: flags.Shape = None,
    fan_out: flags.FanOut = None,
    columns: flags.Columns = None,
    max_links: flags.MaxLinks = None,
    latency: flags.Latency = None,
    bandwidth: flags.Bandwidth = None,
    duplex: flags.Duplex = None,
    header: flags.Header = None,
    routing: flags.Routing = None,
    overhead: flags.Overhead = None,
    prefetch: flags.Prefetch = None,
    messages: flags.Messages = None,
    operation_time: flags.OperationTime = None,
    speeds: flags.Speeds = None,
    workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A saved workload, in place of the paper's.")
    ] = None,
    tasks: Annotated[str | None, parameter("N", "Uniform farm: number of tasks.")] = None,
    task_time: Annotated[str | None, parameter("TIME", "Uniform farm: time of a task.")] = None,
    send: Annotated[
        str | None, parameter("SIZE", "Uniform farm: master to worker, a task.")
    ] = None,
    receive: Annotated[str | None, parameter("SIZE", "Uniform farm: size of a result.")] = None,
    serial: Annotated[str | None, parameter("TIME", "Uniform farm: the master's own work.")] = None,
    batches: Annotated[str | None, parameter("N", "Paper's job: batches (16).")] = None,
    batch_size: Annotated[str | None, parameter("N", "Paper's job: pixels a batch (1000).")] = None,
    colors: Annotated[str | None, parameter("N", "Paper's job: palette size (256).")] = None,
    passes: Annotated[str | None, parameter("N", "Paper's job: first-layer passes (4).")] = None,
    merge_passes: Annotated[str | None, parameter("N", "Paper's job: merge passes (6).")] = None,
    width: Annotated[str | None, parameter("N", "Paper's job: image width (256).")] = None,
    height: Annotated[str | None, parameter("N", "Paper's job: image height (256).")] = None,
    csv: flags.Csv = None,
    report: flags.Report = None,
    trace: flags.Trace = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Model a farm: its time, speed-up and bottleneck. Needs no MPI.

    The workload is the paper's job, a saved one, or a uniform farm (--tasks, --task-time).
    A comma list in any model flag makes a sweep, as in --workers 1,2,4,8 --latency 5us,1ms.
    """
    from farm.report import tables, terminal
    from farm.studies import sweep as study

    check_outputs(csv_file(csv, json), report, trace, force=force)
    given = {
        key: context.params[key] for key in study.PARAMETERS if context.params.get(key) is not None
    }
    topologies = [topology] if Path(topology).is_file() else _split("topology", topology)
    plans = study.plan_sweep(workload, topologies, **{k: _split(k, v) for k, v in given.items()})
    if trace:
        from farm.model.simulator import check_timeline

        for _, job, machine in plans:
            check_timeline(job, machine)
    points = study.run_plans(progress(plans, "Simulating", len(plans)))
    rows, swept = [point.row() for point in points], study.swept_keys(points)
    best = max(points, key=lambda point: point.simulation.speedup)

    if json:
        print_json(rows)
    elif csv != tables.STANDARD_OUTPUT:
        terminal.print_sweep(points, swept, given)
    if csv:
        tables.write_csv(csv, rows)
    if trace:
        from farm.report.trace import write_trace

        write_trace(trace, best.simulation)
        if swept:
            note(f"the trace shows the best point: {terminal.label(best.parameters, swept)}")
    if report:
        from farm.report.model_page import write_sweep_page

        write_sweep_page(report, points, swept, best)


def _split(key: str, text: str) -> list[str]:
    values = [value.strip() for value in text.split(",")]
    flag = f"--{key.replace('_', '-')}"
    if not all(values):
        raise InputError(f"{flag} {text!r} has an empty value")
    if any(re.match(r"0\d\d", value) for value in values[1:]):
        raise InputError(f"{flag} {text}: commas separate values; use no thousands separator")
    bare = [value for value in values if re.fullmatch(r"[\d.]*[1-9][\d.]*", value)]
    if key in _NEED_UNITS and bare and re.search(r"\d\s*[^\d\s.,eE+-]", text):
        raise InputError(f"{flag} {text}: commas separate values, so give {bare[0]} its own unit")
    return values
