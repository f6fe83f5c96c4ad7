"""`farm video`: a clip, an animation or image files to a GIF, an APNG or numbered PNGs."""

import time
from typing import Any, get_args

import click

from farm.cli.common import FILE, colors_flag, force_flag, json_flag, seed_flag, threads_flag
from farm.cli.help import Page
from farm.cli.pool import job_pool, local_pool
from farm.cli.video_flags import check_flags
from farm.color.options import METRICS
from farm.media.edits import DEFAULT_FILTER, FILTERS
from farm.papers.settings import SomSettings, SomStart
from farm.video.options import DEFAULT_QUALITY, MAX_QUALITY, MIN_QUALITY, VIDEO_METHODS
lazy from farm.cli.video_run import run


def _side(name: str) -> Any:
    text = f"Scale to this {name}, keeping the shape."
    return click.option(f"--{name}", type=click.IntRange(1, 65_535), help=text)


@click.command(
    cls=Page,
    examples=[
        "farm video clip.mp4 -o clip.gif",
        "farm video clip.mov -o part.gif --start 1:30 --duration 4 --max-size 8MB",
        "farm video sprite*.png -o large.gif --fps 10 --width 512 --filter nearest",
    ],
    groups={
        "Time": "--start --duration --fps --speed --plays",
        "Picture": "--crop --width --height --filter --background",
        "Colours": "--colors --palette --dither --method --metric",
        "Reports": "--json --csv --plot",
        "For --method som, the self-organising map": "--som-start --samples --radius --shrink",
        "Rarely needed": "--seed --threads",
    },
)
@click.argument(
    "sources",
    type=FILE,
    metavar="INPUT...",
    nargs=-1,
    required=True,
    help="A video, an animation, a folder of frames, or frame files.",
)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    help="A .gif, or - for a GIF on standard output; a .png or .apng; or for numbered PNGs a "
    "folder/ or a name%04d.png.",
)
@click.option(
    "--quality",
    type=click.IntRange(MIN_QUALITY, MAX_QUALITY),
    show_default=str(DEFAULT_QUALITY),
    help="Lower makes smaller files.",
)
@click.option(
    "--max-size",
    metavar="SIZE",
    help="Fit the GIF in 8MB, say, by lowering quality, then frame rate and width.",
)
@force_flag
@click.option(
    "--start", metavar="TIME", default="0", help="Skip to 2.5, 300ms or 1:30 of the input."
)
@click.option("--duration", metavar="TIME", help="Take this much of the input.")
@click.option(
    "--fps", metavar="RATE", help="Frames per second; for frame files, their own rate (25)."
)
@click.option("--speed", metavar="FACTOR", default="1", help="Play faster (2) or slower (0.5).")
@click.option(
    "--plays",
    type=click.IntRange(0, 65536),
    show_default="as the input",
    help="Times to play; 0 is for ever.",
)
@click.option(
    "--crop", metavar="WxH+X+Y", help="Keep this box, before scaling; X and Y are its top left."
)
@_side("width")
@_side("height")
@click.option(
    "--filter",
    metavar="|".join(FILTERS),
    default=DEFAULT_FILTER,
    help="How to scale; nearest keeps pixel art sharp.",
)
@click.option(
    "--background", metavar="COLOUR", help="Put this behind transparent pixels: white, ff8800..."
)
@colors_flag
@click.option("--palette", type=FILE, help="Use only the colours of an image or a palette file.")
@click.option("--dither", type=float, metavar="0..1", help="Strength of dithering; 0 turns it off.")
@click.option("--method", default="fast", help=f"One of {', '.join(VIDEO_METHODS)}.")
@click.option("--metric", metavar="|".join(METRICS), help="What counts as the nearest colour.")
@json_flag
@click.option("--csv", type=FILE, help="Write each frame's error and bytes.")
@click.option("--plot", type=FILE, help="Plot each frame's error, as .png, .svg or .pdf.")
@click.option(
    "--som-start",
    type=click.Choice(get_args(SomStart)),
    show_default=str(SomSettings.start),
    help="How the first frame's map starts.",
)
@click.option(
    "--samples",
    type=int,
    show_default=str(SomSettings.samples),
    help="Pixels drawn from each frame.",
)
@click.option(
    "--radius",
    type=int,
    show_default=str(SomSettings.radius),
    help="The neighbourhood's radius as a frame starts.",
)
@click.option(
    "--shrink",
    type=float,
    show_default=str(SomSettings.shrink),
    help="The radius reaches 0 after 1/SHRINK of the samples.",
)
@seed_flag
@threads_flag
@click.pass_context
def command(context: click.Context, threads: int | None, **_: Any) -> None:
    """Make a GIF, an APNG or numbered PNGs from a clip."""
    began = time.perf_counter()
    request = check_flags(context.params)

    run(request, job_pool(context, threads), local_pool(threads), began)
