"""`farm video`: a clip, an animation or image files to a GIF, an APNG or numbered PNGs."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from farm.cli.common import Colors, Force, Json, Seed, Threads
from farm.cli.help import help_page
from farm.cli.pool import job_pool, local_pool
from farm.cli.video_flags import check_flags
from farm.color.options import METRICS
from farm.media.edits import DEFAULT_FILTER, FILTERS
from farm.papers.settings import SomSettings, SomStart
from farm.video.options import DEFAULT_QUALITY, MAX_QUALITY, MIN_QUALITY, VIDEO_METHODS


def _text(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _side(name: str) -> Any:
    return typer.Option(min=1, max=65_535, help=f"Scale to this {name}, keeping the shape.")


def _som_option(text: str, default: object) -> Any:
    return typer.Option(help=text, show_default=str(default))


@help_page(
    [
        "farm video clip.mp4 -o clip.gif",
        "farm video clip.mov -o part.gif --start 1:30 --duration 4 --max-size 8MB",
        "farm video sprite*.png -o large.gif --fps 10 --width 512 --filter nearest",
    ],
    {
        "Time": "--start --duration --fps --speed --plays",
        "Picture": "--crop --width --height --filter --background",
        "Colours": "--colors --palette --dither --method --metric",
        "Reports": "--json --csv --plot",
        "For --method som, the self-organising map": "--som-start --samples --radius --shrink",
        "Rarely needed": "--seed --threads",
    },
)
def command(
    context: typer.Context,
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...", help="A video, an animation, a folder of frames, or frame files."
        ),
    ],
    output: Annotated[
        str,
        typer.Option(
            "-o",
            "--output",
            metavar="OUT",
            help="A .gif, or - for a GIF on standard output; a .png or .apng; or for numbered PNGs"
            " a folder/ or a name%04d.png.",
        ),
    ],
    quality: Annotated[
        int | None,
        typer.Option(
            min=MIN_QUALITY,
            max=MAX_QUALITY,
            help="Lower makes smaller files.",
            show_default=str(DEFAULT_QUALITY),
        ),
    ] = None,
    max_size: Annotated[
        str | None,
        _text("SIZE", "Fit the GIF in 8MB, say, by lowering quality, then frame rate and width."),
    ] = None,
    force: Force = False,
    start: Annotated[str, _text("TIME", "Skip to 2.5, 300ms or 1:30 of the input.")] = "0",
    duration: Annotated[str | None, _text("TIME", "Take this much of the input.")] = None,
    fps: Annotated[
        str | None, _text("RATE", "Frames per second; for frame files, their own rate (25).")
    ] = None,
    speed: Annotated[str, _text("FACTOR", "Play faster (2) or slower (0.5).")] = "1",
    plays: Annotated[
        int | None,
        typer.Option(
            min=0, max=65_536, help="Times to play; 0 is for ever.", show_default="as the input"
        ),
    ] = None,
    crop: Annotated[
        str | None, _text("WxH+X+Y", "Keep this box, before scaling; X and Y are its top left.")
    ] = None,
    width: Annotated[int | None, _side("width")] = None,
    height: Annotated[int | None, _side("height")] = None,
    filter: Annotated[
        str, _text("|".join(FILTERS), "How to scale; nearest keeps pixel art sharp.")
    ] = DEFAULT_FILTER,
    background: Annotated[
        str | None, _text("COLOUR", "Put this behind transparent pixels: white, ff8800...")
    ] = None,
    colors: Colors = 256,
    palette: Annotated[
        Path | None, typer.Option(help="Use only the colours of an image or a palette file.")
    ] = None,
    dither: Annotated[float | None, _text("0..1", "Strength of dithering; 0 turns it off.")] = None,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(VIDEO_METHODS)}.")] = "fast",
    metric: Annotated[
        str | None, _text("|".join(METRICS), "What counts as the nearest colour.")
    ] = None,
    json: Json = False,
    csv: Annotated[Path | None, typer.Option(help="Write each frame's error and bytes.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Plot each frame's error, as .png, .svg or .pdf.")
    ] = None,
    som_start: Annotated[
        SomStart | None, _som_option("How the first frame's map starts.", SomSettings.start)
    ] = None,
    samples: Annotated[
        int | None, _som_option("Pixels drawn from each frame.", SomSettings.samples)
    ] = None,
    radius: Annotated[
        int | None, _som_option("The neighbourhood's radius as a frame starts.", SomSettings.radius)
    ] = None,
    shrink: Annotated[
        float | None,
        _som_option("The radius reaches 0 after 1/SHRINK of the samples.", SomSettings.shrink),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Make a GIF, an APNG or numbered PNGs from a clip."""
    began = time.perf_counter()
    request = check_flags(context.params)

    from farm.cli.video_run import run

    run(request, job_pool(context, threads), local_pool(threads), began)
