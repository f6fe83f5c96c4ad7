"""`farm paper`: both papers' tables and figures beside ours."""

from pathlib import Path
from textwrap import fill
from typing import Annotated

import typer

from farm.cli import model_flags as flags
from farm.cli.common import Force, Json, Seed, Threads, print_json
from farm.cli.help import help_page
from farm.cli.pool import job_pool
from farm.files import Outputs

PAN = "a pan over a bundled photograph"


@help_page(
    ["farm paper --report papers.html", "farm paper photo.png --sequence clip.mp4 --json"],
    {"Rarely needed": "--frames --seeds --seed --threads"},
)
def command(
    context: typer.Context,
    image: Annotated[
        Path | None,
        typer.Argument(
            metavar="[IMAGE]",
            help="The image for the first paper's table of errors.",
            show_default="a bundled photograph",
        ),
    ] = None,
    sequence: Annotated[
        Path | None,
        typer.Option(
            metavar="CLIP",
            help="A clip, animation or folder of frames for the second paper.",
            show_default=PAN,
        ),
    ] = None,
    frames: Annotated[
        int,
        typer.Option(min=1, max=1000, help="Number of frames to use, from the sequence's start."),
    ] = 50,
    seeds: Annotated[
        int, typer.Option(min=1, max=1000, help="Number of runs of each randomised method.")
    ] = 5,
    seed: Seed = 0,
    threads: Threads = None,
    report: flags.Report = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Reproduce the two papers, and report which claims hold.

    They are "Two-layer learning vector quantizer for color image quantization" by Kotropoulos, Augé
    and Pitas, and "Self organizing map for adaptive nonstationary clustering" by González, Graña,
    D'Anjou, Albizuri and Cottrell.
    """
    from farm.media.frame_files import folder_images
    from farm.media.samples import ASTRONAUT, COFFEE
    from farm.papers.experiment import read_opaque
    from farm.report.papers import findings
    from farm.report.tables import print_table
    from farm.studies import table_one
    from farm.studies.link_study import link_study
    from farm.studies.sequence_study import pan, read_sequence, study_sequence
    from farm.studies.speed_up import merge_workloads, speed_ups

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
        from farm.report.papers_page import write_papers_page

        images = {"original": pixels} | table_one.pictures(pixels, seed)
        some_frames = {f"frame {number + 1}": frame for number, frame in enumerate(shown[:3])}
        write_papers_page(report_file, study, images, some_frames)
    if json:
        print_json(study)
        return
    for title, table, note in findings(study):
        print_table(table, title)
        print(f"\n{fill(note, 100)}\n")
