"""`farm quantize`: images and folders to palette images."""

import json as json_text
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from farm.cli.common import Colors, Force, Json, Seed, Threads, note, progress
from farm.cli.help import help_page
from farm.cli.pool import job_pool
from farm.color.options import (
    DEFAULT_EFFORT,
    MAX_EFFORT,
    METHODS,
    METRICS,
    MIN_EFFORT,
    check_options,
)
from farm.errors import FarmError, InputError
from farm.files import check_outputs, write_file
from farm.media.names import output_format, palette_format
from farm.stills.plan import STANDARD_STREAM, Job, Outcome, names_one_file, plan_jobs


@help_page(
    ["farm quantize photo.jpg", "farm quantize photos/ -o small/ --colors 128"],
    {
        "Palettes": "--palette --shared-palette --save-palette",
        "Rarely needed": "--method --metric --seed --threads",
    },
)
def command(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT", help="Images, folders, or - for standard input."),
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE|DIR",
            help="A .png or .gif file, a folder (end it with /), or - for standard output.",
            show_default="STEM-farm.png beside the input",
        ),
    ] = None,
    colors: Colors = 256,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = "fast",
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(METRICS),
            help="What counts as the nearest colour.",
            show_default="perceptual for fast, else rgb",
        ),
    ] = None,
    dither: Annotated[
        float | None,
        typer.Option(
            metavar="0..1",
            help="Strength of error diffusion; 0 turns it off.",
            show_default="on for fast",
        ),
    ] = None,
    effort: Annotated[
        int,
        typer.Option(min=MIN_EFFORT, max=MAX_EFFORT, help="Time spent on quality and file size."),
    ] = DEFAULT_EFFORT,
    palette: Annotated[
        Path | None, typer.Option(help="Use the colours of an image, GIMP palette or hex list.")
    ] = None,
    shared_palette: Annotated[
        bool, typer.Option("--shared-palette", help="Make one palette for all the inputs.")
    ] = False,
    save_palette: Annotated[
        Path | None, typer.Option(help="Also write the palette, as .gpl, .hex, .txt or .png.")
    ] = None,
    kind: Annotated[
        Literal["png", "gif"] | None,
        typer.Option("--format", help="For a folder or standard output.", show_default="png"),
    ] = None,
    min_psnr: Annotated[
        float, typer.Option(min=0, metavar="DB", help="Quality floor: skip a result below it.")
    ] = 0,
    skip_if_larger: Annotated[
        bool, typer.Option("--skip-if-larger", help="Skip a result larger than its input.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep outputs made from the same input and settings.")
    ] = False,
    seed: Seed = 0,
    threads: Threads = None,
    force: Force = False,
    json: Json = False,
) -> int:
    """Reduce images to palette PNGs or GIFs."""
    metric, dither = check_options(colors, method, metric, dither, seed, effort)
    if palette and shared_palette:
        raise InputError("--palette gives a palette and --shared-palette makes one; choose one")
    if shared_palette and method != "fast":
        raise InputError("--shared-palette merges the summaries of --method fast, and no other")
    chosen_kind = _format(inputs, output, kind)
    jobs = plan_jobs(inputs, output, chosen_kind)
    _check_streams(jobs[0], json)
    if save_palette:
        _check_palette_output(save_palette, jobs, bool(palette or shared_palette), force or resume)

    if all(job.problem for job in jobs):  # Said at once, without loading the quantizer.
        return _report((Outcome(job, error=InputError(job.problem)) for job in jobs), json)[0]

    from farm.media.palettes import read_palette
    from farm.stills import batch

    pool = job_pool(context, threads)
    srgb = chosen_kind == "gif" or shared_palette or palette is not None
    fixed = read_palette(palette) if palette else None
    recipe = batch.Recipe(chosen_kind, colors, method, metric, dither, effort, seed, srgb, fixed)
    if shared_palette and len(jobs) > 1:
        summaries = progress(batch.summarise_files(jobs, recipe, pool), "Palette", len(jobs))
        recipe = batch.with_shared_palette(recipe, summaries)
    policy = batch.Policy(force, resume, min_psnr, skip_if_larger)
    piped = sys.stdin.buffer.read() if jobs[0].source == STANDARD_STREAM else b""
    outcomes = batch.convert_files(jobs, recipe, policy, pool, piped)
    if not (json and sys.stdout.isatty()):  # Or the bar would be drawn over the rows.
        outcomes = progress(outcomes, "Images", len(jobs))
    status, done = _report(outcomes, json)
    if save_palette and done:
        common = recipe.palette
        used = read_palette(done.content or done.job.target) if common is None else common
        _save_palette(save_palette, used, force)
    return status


def _format(inputs: list[str], output: str | None, asked: str | None) -> str:
    if output in (None, "", STANDARD_STREAM) or not names_one_file(inputs, output):
        return asked or "png"
    target = Path(str(output))
    check_outputs(target, force=True)
    if not target.suffix:
        if target.exists() and not target.is_file():  # A pipe, or /dev/null.
            return asked or "png"
        raise InputError(f"end {output} in .png or .gif for a file, or in / for a folder")
    if asked not in (None, output_format(target)):
        raise InputError(f"--format {asked} does not fit the name {output}")
    return output_format(target)


def _check_streams(job: Job, json: bool) -> None:
    if job.source == STANDARD_STREAM and sys.stdin.isatty():
        raise InputError("standard input is a terminal; pipe an image in, or name a file")
    if job.target == STANDARD_STREAM and json:
        raise InputError("--json and the image cannot share standard output; name a file with -o")
    if job.target == STANDARD_STREAM and sys.stdout.isatty():
        raise InputError("standard output is a terminal; redirect it, or name a file with -o")


def _check_palette_output(path: Path, jobs: list[Job], common: bool, may_exist: bool) -> None:
    palette_format(path)
    if len(jobs) > 1 and not common:
        raise InputError("--save-palette needs one image, or --shared-palette for several")
    named = (Path(name) for job in jobs for name in job[:2])
    if any(other.name == path.name and other.resolve() == path.resolve() for other in named):
        raise InputError(f"{path} is one of the images; give the palette another name")
    # Its folder may be the one that the images are about to make.
    if path.parent.exists() or not any(
        Path(job.target).is_relative_to(path.parent) for job in jobs
    ):
        check_outputs(path, force=may_exist)


def _save_palette(path: Path, palette: Any, force: bool) -> None:
    from farm.media.palettes import encode_palette

    content = encode_palette(palette, palette_format(path))
    if not (path.is_file() and path.read_bytes() == content):
        check_outputs(path, force=force)
        write_file(path, content)


def _report(outcomes: Iterable[Outcome], json: bool) -> tuple[int, Outcome | None]:
    """Tell the user of each outcome. Returns the exit status and the last one with an output."""
    tally: Counter[str] = Counter()
    statuses, done = set(), None
    for outcome in _printed_as_json(outcomes) if json else outcomes:
        if outcome.error:
            note(str(outcome.error))
            tally["failed"] += 1
            statuses.add(outcome.error.exit_status)
        elif outcome.skipped:
            note(f"skipped {outcome.job.source}: {outcome.skipped}")
            tally["skipped"] += 1
            if outcome.job.target == STANDARD_STREAM:  # A pipeline must not go on with no image.
                statuses.add(FarmError.exit_status)
        else:
            done = outcome
            tally["resumed" if done.resumed else "written"] += 1
            tally.update(size=done.size, source_size=done.source_size)
    if done and done.content:
        sys.stdout.buffer.write(done.content)
        sys.stdout.flush()
    elif done and not json and Path(done.job.target).is_file():  # A pipe may be our own stdout.
        print(_summary(done, tally))
    return min(statuses, default=0), done


def _printed_as_json(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Print each row as it comes: memory stays flat, and a broken run still lists its work."""
    stream, separator = sys.stdout, ""  # Taken now, because a progress bar diverts sys.stdout.
    stream.write("[")
    try:
        for outcome in outcomes:
            stream.write(separator + json_text.dumps(_row(outcome)))
            separator = ", "
            yield outcome
    finally:
        stream.write("]\n")


def _row(outcome: Outcome) -> dict[str, Any]:
    if outcome.error:
        return {"input": outcome.job.source, "error": str(outcome.error)}
    row = {
        "input": outcome.job.source,
        "output": None if outcome.skipped else outcome.job.target,
        "colors": outcome.colors,
        "mse": outcome.mse,
        "bytes": outcome.size,
    }
    extras = {"skipped": outcome.skipped, "resumed": outcome.resumed}
    return row | {key: value for key, value in extras.items() if value}


def _summary(last: Outcome, tally: Counter[str]) -> str:
    kinds = ("written", "resumed", "skipped", "failed")
    if sum(tally[kind] for kind in kinds) > 1:
        parts = [f"{tally[kind]:,} {kind}" for kind in kinds if tally[kind]]
    else:
        name = typer.format_filename(last.job.target) + " (resumed)" * last.resumed
        parts = [
            f"{name}: {last.colors} colours",
            f"PSNR {last.psnr:.1f} dB" if last.mse else "exact",
        ]
    share = tally["size"] / tally["source_size"]
    return ", ".join([*parts, f"{tally['size']:,} bytes ({share:.0%} of the input)"])
