"""`farm quantize`: images and folders to palette images."""

import math
import os
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from farm.cli.common import FILE, force_flag, json_flag, seed_flag, threads_flag
from farm.cli.help import Page
from farm.cli.pool import job_pool
from farm.cli.quantize_report import report
from farm.color import options
from farm.errors import InputError
from farm.files import Output, Outputs, status, write_file
from farm.media.names import output_format, palette_format
from farm.report.console import note, progress
from farm.stills.inputs import STANDARD_STREAM, Excluded
from farm.stills.outcome import failed
from farm.stills.plan import Conversion, names_one_file, plan_batch, plan_in_place
from farm.stills.recipe import Recipe
lazy from farm.media.palettes import encode_palette, read_palette
lazy from farm.stills import batch, convert

# Each flag, the flags that cannot go with it, and why.
_CONFLICTS = (
    ("palette", "shared_palette", "--palette gives a palette and --shared-palette makes one"),
    ("palette", "quality", "--palette already sets the colours"),
    ("shared_palette", "quality", "--quality chooses the colours of each image"),
    ("in_place", "output kind shared_palette save_palette copy_skipped", "it only shrinks PNGs"),
    ("check", "output kind shared_palette save_palette copy_skipped", "it tests --in-place"),
)


@click.command(
    cls=Page,
    examples=[
        "farm quantize photo.jpg",
        "farm quantize photos/ -o small/ --colors 128",
        "farm quantize assets/ --in-place --exclude vendor",
    ],
    groups={
        "Batches and asset folders": "--in-place --check --exclude --resume --min-psnr"
        " --skip-if-larger --copy-skipped",
        "Palettes and dithering": "--palette --shared-palette --save-palette --dither --pattern",
        "Rarely needed": "--method --metric --seed --threads",
    },
)
@click.argument(
    "inputs",
    metavar="INPUT...",
    nargs=-1,
    required=True,
    help="Images, folders, or - for standard input.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE|DIR",
    show_default="STEM-farm.png beside the input",
    help="A .png or .gif file, a folder (end it with /), or - for standard output.",
)
@click.option(
    "--colors", type=click.IntRange(2, 256), show_default="256", help="Maximum number of colours."
)
@click.option(
    "--quality", type=click.IntRange(1, 100), help="Use the fewest colours that reach this quality."
)
@click.option(
    "--effort",
    type=click.IntRange(options.MIN_EFFORT, options.MAX_EFFORT),
    default=options.DEFAULT_EFFORT,
    help="Higher is slower, and gives better and smaller files.",
)
@click.option(
    "--format",
    "kind",
    type=click.Choice(["png", "gif"]),
    show_default="png",
    help="The format, when -o is a folder or -.",
)
@click.option("--in-place", is_flag=True, help="Replace each PNG that gets smaller.")
@click.option(
    "--check", is_flag=True, help="Write nothing; exit with 1 if --in-place would shrink a file."
)
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Leave out these files or folders. Repeatable."
)
@click.option(
    "--resume", is_flag=True, help="Keep outputs already made from the same input and settings."
)
@click.option(
    "--min-psnr",
    type=click.FloatRange(min=0),
    metavar="DB",
    default=0,
    help="Do not write a result with a lower PSNR.",
)
@click.option("--skip-if-larger", is_flag=True, help="Do not write a result larger than its input.")
@click.option(
    "--copy-skipped",
    is_flag=True,
    help="Make the -o folder ready to deploy: copy skipped inputs and animations to it, and"
    " compress as --in-place does.",
)
@click.option("--palette", type=FILE, help="Use the colours of an image, .gpl, .pal or hex list.")
@click.option("--shared-palette", is_flag=True, help="Make one palette for all the inputs.")
@click.option(
    "--save-palette", type=FILE, help="Also write the palette, as .gpl, .pal, .hex, .txt or .png."
)
@click.option(
    "--dither",
    type=float,
    metavar="0..1",
    show_default="on for --method fast",
    help="Strength of dithering; 0 turns it off.",
)
@click.option(
    "--pattern",
    metavar="|".join(options.PATTERNS),
    default="diffuse",
    help="Dither by error diffusion, or with a fixed pattern that suits sprites.",
)
@click.option(
    "--method", metavar="NAME", default="fast", help=f"One of {', '.join(options.METHODS)}."
)
@click.option(
    "--metric",
    metavar="|".join(options.METRICS),
    show_default="perceptual for --method fast, else rgb",
    help="How the distance between colours is measured.",
)
@seed_flag
@threads_flag
@force_flag
@json_flag
@click.pass_context
def command(
    context: click.Context,
    inputs: tuple[str, ...],
    output: str | None,
    colors: int | None,
    quality: int | None,
    kind: str | None,
    in_place: bool,
    check: bool,
    exclude: tuple[str, ...],
    resume: bool,
    copy_skipped: bool,
    palette: Path | None,
    shared_palette: bool,
    save_palette: Path | None,
    threads: int | None,
    json: bool,
    **_: Any,
) -> int:
    """Reduce images to palette PNGs or GIFs."""
    recipe, excluded = check_flags(context.params), Excluded(exclude)
    if in_place or check:
        plan = plan_in_place(list(inputs), excluded)
    else:
        recipe = replace(recipe, kind=_format(list(inputs), output, kind))
        plan = plan_batch(list(inputs), output, recipe.kind, excluded, copy_skipped)
    if palette:
        plan = _sparing(palette, plan)
    if all(each.problem for each in plan):  # Said at once, without loading the quantizer.
        return report((failed(each, InputError(each.problem)) for each in plan), json)[0]
    _check_streams(plan[0], json)
    saved = save_palette and _palette_output(save_palette, plan, context.params)

    pool = job_pool(context, threads)
    if palette:
        recipe = replace(recipe, palette=(fixed := read_palette(palette)))
        if colors:
            note(f"--colors is ignored beside --palette: {palette} has {len(fixed)} colours")
    elif shared_palette and len(plan) > 1:
        earlier = batch.with_palette_of_first_release(recipe, plan) if resume else None
        recipe = earlier or batch.with_shared_palette(
            recipe, progress(batch.summarise_files(plan, recipe, pool), "Palette", len(plan))
        )
    access = Outputs([palette], force=False).access
    flags: dict[str, Any] = context.params | {"in_place": in_place or check, "access": access}
    policy = convert.Policy(**{field.name: flags[field.name] for field in fields(convert.Policy)})
    piped = sys.stdin.buffer.read() if plan[0].source == STANDARD_STREAM else b""
    outcomes = batch.convert_files(plan, recipe, policy, pool, piped)
    if not (json and sys.stdout.isatty()):  # Or the bar would be drawn over the rows.
        outcomes = progress(outcomes, "Images", len(plan))
    exit_status, done = report(outcomes, json, quality)
    if saved and done:
        used = recipe.palette
        used = read_palette(done.content or done.conversion.target) if used is None else used
        _save_palette(saved, encode_palette(used, palette_format(saved.path), saved.path.stem))
    return exit_status


def check_flags(params: dict[str, Any]) -> Recipe:
    """Refuse wrong flags without opening a file. `farm submit` calls this before it queues."""
    for key, others, why in _CONFLICTS:
        for other in others.split():
            if params[key] and params[other]:
                raise InputError(f"{_flag(key)} cannot go with {_flag(other)}: {why}; choose one")
    if math.isnan(params["min_psnr"]):
        raise InputError("--min-psnr must be a number")
    if params["shared_palette"] and params["method"] != "fast":
        raise InputError("--shared-palette works only with --method fast")
    if STANDARD_STREAM in params["inputs"] and (params["in_place"] or params["check"]):
        raise InputError("--in-place and --check take files and folders, not standard input")
    inputs, output = list(params["inputs"]), params["output"]
    # An input that a queued job will find may not exist yet, and may then be a folder.
    to_one_file = names_one_file(inputs, output) and (inputs[0] == "-" or status(inputs[0]))
    if params["copy_skipped"] and (output is None or to_one_file):
        raise InputError("--copy-skipped needs a folder to copy to; give -o DIR/")
    if to_one_file and Path(output).suffix:
        output_format(Path(output))
    if params["save_palette"]:
        palette_format(Path(params["save_palette"]))
    names = ("colors", "method", "metric", "dither", "effort", "seed", "quality", "pattern")
    given = {name: params[name] for name in names if params[name] is not None}
    recipe = Recipe(**given, shared=params["shared_palette"])
    recipe.metric_and_dither()
    return recipe


def _flag(key: str) -> str:
    return "--format" if key == "kind" else "--" + key.replace("_", "-")


def _format(inputs: list[str], output: str | None, asked: str | None) -> str:
    if output in (None, "", STANDARD_STREAM) or not names_one_file(inputs, output):
        return asked or "png"
    target = Outputs(force=True).add(Path(str(output))).path
    if not target.suffix:
        if target.exists() and not target.is_file():  # A pipe, or /dev/null.
            return asked or "png"
        raise InputError(f"end {output} in .png or .gif for a file, or in / for a folder")
    if asked not in (None, output_format(target)):
        raise InputError(f"--format {asked} does not fit the name {output}")
    return output_format(target)


def _check_streams(first: Conversion, json: bool) -> None:
    if first.source == STANDARD_STREAM and sys.stdin.isatty():
        raise InputError("standard input is a terminal; pipe an image in, or name a file")
    if first.target == STANDARD_STREAM and json:
        raise InputError("--json and the image cannot share standard output; name a file with -o")
    if first.target == STANDARD_STREAM and sys.stdout.isatty():
        raise InputError("standard output is a terminal; redirect it, or name a file with -o")


def _sparing(palette: Path, plan: list[Conversion]) -> list[Conversion]:
    """The plan, with no output in place of the palette file."""
    if not (own := status(palette)):
        return plan
    problem = f"{palette} is the palette, which an output must not replace"
    return [
        each._replace(problem=problem)
        if (found := status(each.target)) and os.path.samestat(found, own)
        else each
        for each in plan
    ]


def _palette_output(path: Path, plan: list[Conversion], params: dict[str, Any]) -> Output:
    if len(plan) > 1 and not (params["palette"] or params["shared_palette"]):
        raise InputError("--save-palette needs one image, or --shared-palette for several")
    real = path.resolve()
    if any(Path(name).resolve() == real for each in plan for name in (each.source, each.target)):
        raise InputError(f"{path} is one of the images; give the palette another name")
    inputs = [params["palette"], *(each.source for each in plan)]
    outputs = Outputs(inputs, force=params["force"])
    # Its folder may be one that the images are about to make.
    if path.parent.exists() or not any(path.parent in Path(each.target).parents for each in plan):
        outputs.add(path, may_exist=params["resume"])
    return Output(path, params["force"], outputs.access)


def _save_palette(output: Output, content: bytes) -> None:
    if output.path.is_file() and not output.force and output.path.read_bytes() != content:
        raise InputError(f"{output} holds another palette; use --force to replace it")
    write_file(output, content)
