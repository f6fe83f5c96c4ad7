"""`farm run`: the paper's experiment on real ranks, timed on a modelled farm."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from farm.cli import emulate as emulation
from farm.cli import model_flags as flags
from farm.cli.common import (
    FILE,
    colors_flag,
    force_flag,
    json_flag,
    print_json,
    seed_flag,
    threads_flag,
)
from farm.cli.help import Page
from farm.cli.pool import job_pool, local_pool
from farm.cluster.launcher import MAX_LOCAL_RANKS, library, relaunch
from farm.cluster.rank import current_launch
from farm.errors import InputError
from farm.files import Outputs, write_file
from farm.media.names import output_format
from farm.model.topology import load_topology
from farm.papers.costs import paper_workload
from farm.papers.settings import SIZES, Merge, TwoLayerSettings
from farm.pools import mpi_pool
lazy from farm.media.samples import ASTRONAUT
lazy from farm.model.simulation import Simulation
lazy from farm.model.simulator import check_size, simulate
lazy from farm.papers.experiment import read_opaque, run_single_layer, snr_db
lazy from farm.papers.two_layer import run_two_layer
lazy from farm.report.model_page import write_run_page
lazy from farm.report.tables import print_table
lazy from farm.report.terminal import print_simulation
lazy from farm.report.trace import write_trace

PAPER = TwoLayerSettings()
USUAL_RANKS = 17
MACHINE_KEYS = (
    *("workers", "shape", "max_links", "latency", "bandwidth", "duplex", "routing"),
    *("overhead", "messages", "prefetch", "speeds"),
)


@click.command(
    cls=Page,
    examples=[
        "farm run photo.png -o small.png --report run.html",
        "farm run --merge weighted --messages batch",
        "farm run --shape chain --bandwidth 10kB/s --emulate 0.03",
    ],
    groups={
        "The two-layer LVQ": "--batches --batch-size --colors --passes --merge-passes --merge",
        "The modelled machine": " ".join(
            f"--{key.replace('_', '-')}" for key in ("topology", *MACHINE_KEYS)
        ),
        "Where the tasks really run": "--backend --ranks --threads",
        "Rarely needed": "--seed --baseline --live --save-workload",
    },
)
@click.argument(
    "image", type=FILE, required=False, help="An image file.  [default: a bundled photograph]"
)
@click.option("-o", "--output", type=FILE, help="Write the result as a palette PNG.")
@click.option(
    "--batches",
    type=int,
    default=PAPER.batches,
    help="Number of batches of training pixels. Each is one task.",
)
@click.option("--batch-size", type=int, default=PAPER.batch_size, help="Random pixels per batch.")
@colors_flag
@click.option("--passes", type=int, default=PAPER.passes, help="Passes of the first layer.")
@click.option(
    "--merge-passes", type=int, default=PAPER.merge_passes, help="Passes of the second layer."
)
@click.option(
    "--merge",
    type=click.Choice(get_args(Merge)),
    default=PAPER.merge,
    help="How the second layer merges the batches. proximity and statistical are the paper's two"
    " tests, and run on the master. weighted runs on the workers, and weights each colour "
    "by its pixel count; use it with --messages batch.",
)
@seed_flag
@flags.topology
@flags.workers
@flags.shape
@flags.max_links
@flags.latency
@flags.bandwidth
@flags.duplex
@flags.routing
@flags.overhead
@flags.messages
@flags.prefetch
@flags.speeds
@click.option(
    "--backend",
    type=click.Choice(["mpi", "local"]),
    default="mpi",
    help="Run the tasks on MPI ranks (mpi) or on threads (local).",
)
@click.option(
    "--ranks",
    type=click.IntRange(1, MAX_LOCAL_RANKS),
    show_default=f"one per modelled processor, at most {USUAL_RANKS} without --emulate",
    help="Number of ranks to start, including the master. Ignored under mpiexec or srun.",
)
@threads_flag
@emulation.scale_flag
@emulation.live_flag
@click.option(
    "--baseline/--no-baseline",
    default=True,
    help="Also run the single-layer LVQ, and compare the errors.",
)
@flags.report
@flags.trace
@click.option(
    "--save-workload",
    type=FILE,
    help="Write the workload for farm simulate. It is computed, not measured.",
)
@force_flag
@json_flag
@click.pass_context
def command(
    context: click.Context,
    image: Path | None,
    output: Path | None,
    merge: Merge,
    topology: str,
    backend: str,
    ranks: int | None,
    threads: int | None,
    emulate: float | None,
    live: bool | None,
    baseline: bool,
    report: Path | None,
    trace: Path | None,
    save_workload: Path | None,
    force: bool,
    json: bool,
    **_: Any,
) -> None:
    """Run the two-layer LVQ experiment of Kotropoulos, Augé and Pitas.

    MPI ranks quantize the image's colours with two layers of learning vector quantizers (LVQ). The
    simulator then models the same job on the paper's 16 transputers, or on another machine.
    """
    settings = check_flags(context.params)
    machine = load_topology(topology, **{key: context.params[key] for key in MACHINE_KEYS})
    outputs = Outputs([image, topology], force=force)
    image_file, report_file, trace_file, workload_file = (
        outputs.add(path) for path in (output, report, trace, save_workload)
    )
    by_hand = current_launch() is None
    if image and backend == "mpi" and by_hand:
        _check_image(image)
    # The image is read only once the ranks are running, since decoding it loads numba.
    if emulate is not None:
        emulation.start_ranks(paper_workload(**settings.sizes, merge=()), machine, emulate, ranks)
    elif backend == "mpi" and by_hand and ranks != 1:
        relaunch(ranks or min(machine.workers + 1, USUAL_RANKS))

    picture = read_opaque(image or ASTRONAUT)
    pixels = picture.pixels
    height, width = pixels.shape[:2]
    check_size(paper_workload(width, height, **settings.sizes, merge=()), machine)
    on_ranks = mpi_pool() if backend == "mpi" else None
    pool = job_pool(context, threads) if backend == "mpi" else local_pool(threads)
    job = partial(run_two_layer, pixels, settings)
    start = time.perf_counter()
    result, workload = job(pool, cold=on_ranks is not None)
    wall_s = time.perf_counter() - start
    alone = run_single_layer(pixels, settings) if baseline else None
    simulation = simulate(workload, machine)
    measured = None
    if emulate is not None:
        measured = emulation.run(simulation, emulate, live, partial(job, row_tasks=True))
        result = measured.emulation.result[0]
    summary: dict[str, Any] = {
        "ranks": on_ranks.ranks if on_ranks else 1,
        "mpi": str(library()) if on_ranks else None,
        "palette": result.palette.tolist(),
        "mse": result.mse,
        "snr_db": snr_db(pixels, result.mse),
        "baseline_mse": alone and alone.mse,
        "baseline_snr_db": alone and snr_db(pixels, alone.mse),
        "wall_s": wall_s,
        "model": simulation.summary(),
    } | ({"emulated": measured.summary()} if measured else {})

    if image_file:
        encoded = replace(result, metadata=picture.metadata)
        write_file(image_file, encoded.to_bytes(output_format(Path(image_file))))
    if workload_file:
        workload.save(workload_file)
    if trace_file and measured:
        measured.write_trace(trace_file)
    elif trace_file:
        write_trace(trace_file, simulation)
    if report_file:
        results = {"two-layer LVQ": result, "single-layer LVQ": alone}
        images = {f"{name}, MSE {r.mse:.1f}": r.to_pil() for name, r in results.items() if r}
        more = measured.sections() if measured else []
        write_run_page(report_file, simulation, {"original": pixels} | images, result.palette, more)
    if json:
        print_json(summary)
        return
    _print_run(summary, simulation, merge, pool.workers)
    if measured:
        measured.print()


def check_flags(params: dict[str, Any]) -> TwoLayerSettings:
    """Refuse bad values and combinations, without touching any file."""
    if params["emulate"] is not None and params["backend"] == "local":
        raise InputError("--emulate needs MPI ranks, so it cannot go with --backend local")
    if params["output"]:
        output_format(Path(params["output"]))
    return TwoLayerSettings(**{key: params[key] for key in (*SIZES, "merge", "seed")})


def _check_image(image: Path) -> None:
    if not image.exists():
        raise InputError(f"{image}: no such file")
    if image.is_fifo():
        raise InputError(f"{image} is a pipe, and ranks need a file; or use --backend local")


def _print_run(summary: dict[str, Any], simulation: Simulation, merge: str, threads: int) -> None:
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
