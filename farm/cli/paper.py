"""`farm paper`: both papers' tables and figures beside ours."""

from pathlib import Path
from textwrap import fill

import click

from farm.cli import model_flags as flags
from farm.cli.common import FILE, force_flag, json_flag, print_json, seed_flag, threads_flag
from farm.cli.help import Page
from farm.cli.pool import job_pool
from farm.files import Outputs
lazy from farm.media.frame_files import folder_images
lazy from farm.media.samples import ASTRONAUT, COFFEE
lazy from farm.papers.experiment import read_opaque
lazy from farm.report.papers import findings
lazy from farm.report.papers_page import write_papers_page
lazy from farm.report.tables import print_table
lazy from farm.studies import table_one
lazy from farm.studies.link_study import link_study
lazy from farm.studies.sequence_study import pan, read_sequence, study_sequence
lazy from farm.studies.speed_up import merge_workloads, speed_ups

PAN = "a pan over a bundled photograph"


@click.command(
    cls=Page,
    examples=["farm paper --report papers.html", "farm paper photo.png --sequence clip.mp4 --json"],
    groups={"Rarely needed": "--frames --seeds --seed --threads"},
)
@click.argument(
    "image",
    type=FILE,
    required=False,
    help="The image for the first paper's table of errors.  [default: a bundled photograph]",
)
@click.option(
    "--sequence",
    type=FILE,
    metavar="CLIP",
    show_default=PAN,
    help="A clip, animation or folder of frames for the second paper.",
)
@click.option(
    "--frames",
    type=click.IntRange(1, 1000),
    default=50,
    help="Number of frames to use, from the sequence's start.",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 1000),
    default=5,
    help="Number of runs of each randomised method.",
)
@seed_flag
@threads_flag
@flags.report
@force_flag
@json_flag
@click.pass_context
def command(
    context: click.Context,
    image: Path | None,
    sequence: Path | None,
    frames: int,
    seeds: int,
    seed: int,
    threads: int | None,
    report: Path | None,
    force: bool,
    json: bool,
) -> None:
    """Reproduce the two papers, and report which claims hold.

    They are "Two-layer learning vector quantizer for color image quantization" by Kotropoulos, Augé
    and Pitas, and "Self organizing map for adaptive nonstationary clustering" by González, Graña,
    D'Anjou, Albizuri and Cottrell.
    """
    frame_files = folder_images(sequence, None) if sequence and sequence.is_dir() else []
    report_file = Outputs([image, sequence, *frame_files], force=force).add(report)
    pixels = read_opaque(image or ASTRONAUT).pixels
    shown = (
        read_sequence(sequence, frames) if sequence else pan(read_opaque(COFFEE).pixels)[:frames]
    )
    pool = job_pool(context, threads)
    rows = table_one.table_one(pixels, range(seed, seed + seeds), pool)
    merges = merge_workloads(pixels, seed, pool)
    study = {
        "image": (image or ASTRONAUT).name,
        "seeds": seeds,
        "table1": rows,
        "ranking": table_one.fair_ranking(rows),
        "lbg_colors_at_papers_error": table_one.lbg_colors_at_papers_error(pixels),
        "speedup": speed_ups(merges),
        "links": link_study(merges),
        "sequence": {"name": sequence.name if sequence else PAN}
        | study_sequence(shown, seed, pool),
    }
    if report_file:
        images = {"original": pixels} | table_one.pictures(pixels, seed)
        some_frames = {f"frame {number + 1}": frame for number, frame in enumerate(shown[:3])}
        write_papers_page(report_file, study, images, some_frames)
    if json:
        print_json(study)
        return
    for title, table, note in findings(study):
        print_table(table, title)
        print(f"\n{fill(note, 100)}\n")
