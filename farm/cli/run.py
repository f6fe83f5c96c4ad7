"""`farm run`: the paper's experiment on real ranks, timed on a modelled farm."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from farm.cli import model_flags as flags
from farm.cli.common import Colors, Force, Json, Seed, Threads, print_json
from farm.cli.pool import job_pool, local_pool
from farm.cluster.launcher import MAX_LOCAL_RANKS, current_launch, library, relaunch
from farm.errors import InputError
from farm.files import check_outputs
from farm.media.names import output_format
from farm.model.topology import DEFAULT, Topology, load_topology
from farm.papers.costs import paper_workload
from farm.papers.settings import Merge, TwoLayerSettings
from farm.pools import mpi_pool

if TYPE_CHECKING:
    from farm.model.simulator import Simulation

PAPER = TwoLayerSettings()
USUAL_RANKS = 17


def command(
    context: typer.Context,
    image: Annotated[
        Path | None, typer.Argument(help="An image file.", show_default="a bundled photograph")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write an indexed PNG.")
    ] = None,
    batches: Annotated[int, typer.Option(help="First-layer tasks.")] = PAPER.batches,
    batch_size: Annotated[int, typer.Option(help="Random pixels a batch.")] = PAPER.batch_size,
    colors: Colors = PAPER.colors,
    passes: Annotated[int, typer.Option(help="Passes of the first layer.")] = PAPER.passes,
    merge_passes: Annotated[
        int, typer.Option(help="Passes of the second layer.")
    ] = PAPER.merge_passes,
    merge: Annotated[
        Merge,
        typer.Option(
            help="The second layer: the paper's with one of its two similarity tests, or a "
            "farmed one that weighs classes by their pixels (use it with --messages batch)."
        ),
    ] = PAPER.merge,
    seed: Seed = PAPER.seed,
    topology: flags.TopologyFlag = DEFAULT,
    workers: flags.Workers = None,
    latency: flags.Latency = None,
    bandwidth: flags.Bandwidth = None,
    overhead: flags.Overhead = None,
    messages: flags.Messages = None,
    shape: flags.Shape = None,
    prefetch: flags.Prefetch = None,
    backend: Annotated[
        Literal["mpi", "local"], typer.Option(help="Where tasks really run: ranks or threads.")
    ] = "mpi",
    ranks: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_LOCAL_RANKS,
            help="Ranks to start, with the master, when no launcher has started any.",
            show_default=f"one a modelled processor, at most {USUAL_RANKS}",
        ),
    ] = None,
    threads: Threads = None,
    emulate: Annotated[
        float | None,
        typer.Option(
            metavar="SCALE",
            help="Have each rank wait out SCALE times its modelled time, and time the farm.",
        ),
    ] = None,
    baseline: Annotated[
        bool, typer.Option(help="Also run the single-layer LVQ, for its error.")
    ] = True,
    report: flags.Report = None,
    trace: flags.Trace = None,
    save_workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the workload for farm simulate.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Run the paper's job on MPI ranks, and model its speed-up."""
    settings = TwoLayerSettings(batches, batch_size, colors, passes, merge_passes, merge, seed)
    machine = load_topology(
        topology,
        workers=workers,
        latency=latency,
        bandwidth=bandwidth,
        overhead=overhead,
        messages=messages,
        shape=shape,
        prefetch=prefetch,
    )
    check_outputs(output, report, trace, save_workload, force=force)
    if emulate is not None and backend == "local":
        raise InputError("--emulate needs MPI ranks, so it cannot go with --backend local")

    if image and image.is_fifo() and backend == "mpi" and current_launch() is None:
        raise InputError(f"{image} is a pipe, and ranks need a file; or use --backend local")

    from farm.media.samples import ASTRONAUT
    from farm.model.simulator import check_size, simulate
    from farm.papers.experiment import read_opaque, run_single_layer, snr_db
    from farm.papers.two_layer import run_two_layer
    from farm.studies import emulation

    # All that can be refused is refused here, before any rank is started.
    if output:
        output_format(output)
    picture = read_opaque(image or ASTRONAUT)
    pixels = picture.pixels
    check_size(
        paper_workload(pixels.shape[1], pixels.shape[0], **settings.sizes, merge=()), machine
    )
    if backend == "mpi":
        _start_ranks(ranks or min(machine.workers + 1, USUAL_RANKS), machine, emulate)

    on_ranks = mpi_pool() if backend == "mpi" else None
    pool = job_pool(context, threads) if backend == "mpi" else local_pool(threads)
    job = partial(run_two_layer, pixels, settings)
    start = time.perf_counter()
    result, workload = job(pool)
    wall_s = time.perf_counter() - start
    alone = run_single_layer(pixels, settings) if baseline else None
    simulation = simulate(workload, machine)
    summary: dict[str, Any] = {
        "ranks": on_ranks.workers + 1 if on_ranks else 1,
        "mpi": str(library()) if on_ranks else None,
        "palette": result.palette.tolist(),
        "mse": result.mse,
        "snr_db": snr_db(pixels, result.mse),
        "baseline_mse": alone and alone.mse,
        "baseline_snr_db": alone and snr_db(pixels, alone.mse),
        "wall_s": wall_s,
        "model": simulation.summary(),
    }
    if emulate is not None and on_ranks:
        by_rows = partial(job, row_tasks=True)
        emulated = emulation.emulate(by_rows, workload, machine, emulate, on_ranks)
        summary["emulated"] = emulated.summary()

    if output:
        replace(result, metadata=picture.metadata).save(output)
    if save_workload:
        workload.save(save_workload)
    if trace:
        from farm.report.trace import write_trace

        write_trace(trace, simulation)
    if report:
        from farm.report.model_page import write_run_page

        results = {"two-layer LVQ": result, "single-layer LVQ": alone}
        images = {f"{name}, MSE {r.mse:.1f}": r.to_pil() for name, r in results.items() if r}
        write_run_page(report, simulation, {"original": pixels} | images, result.palette)
    if json:
        print_json(summary)
    else:
        _print_run(summary, simulation, merge, pool.workers)


def _start_ranks(ranks: int, machine: Topology, emulate: float | None) -> None:
    """Start again under mpiexec, unless a launcher has already started this process."""
    from farm.studies.emulation import check_emulation

    launched = current_launch() is not None
    if launched:
        ranks = pool.workers + 1 if (pool := mpi_pool()) else 1
    if emulate is not None:
        check_emulation(machine, emulate, ranks)
    if not launched and ranks > 1:
        relaunch(ranks)


def _print_run(summary: dict[str, Any], simulation: "Simulation", merge: str, threads: int) -> None:
    from farm.report.tables import print_table
    from farm.report.terminal import print_simulation

    where = f"{threads} thread{'s' * (threads > 1)}"
    if summary["mpi"]:
        where = f"{summary['ranks']} ranks of {summary['mpi']}"
    print(f"{len(summary['palette'])} colours in {summary['wall_s']:.2f} s on {where}\n")
    methods = {f"two-layer LVQ ({merge})": "", "single-layer LVQ": "baseline_"}
    print_table(
        [
            {
                "method": method,
                "MSE": f"{summary[f'{key}mse']:.1f}",
                "SNR": "exact" if (snr := summary[f"{key}snr_db"]) is None else f"{snr:.1f} dB",
            }
            for method, key in methods.items()
            if summary[f"{key}mse"] is not None
        ]
    )
    print()
    print_simulation(simulation)
    if emulated := summary.get("emulated"):
        print(
            f"Emulated speed-up {emulated['speedup']:.2f}: {emulated['farm_s']:.2f} s against "
            f"{emulated['baseline_s']:.2f} s of wall-clock time."
        )
