"""Many image files on a pool. Each worker reads and writes its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from farm import files
from farm.color.palette import palette_from_summary
from farm.color.summary import Summary, merge_summaries, summarise
from farm.errors import InputError
from farm.media.image import open_input
from farm.media.palettes import read_palette
from farm.media.stamp import file_digest, read_stamp
from farm.pools import LocalPool, Pool
from farm.stills.convert import Converter, Policy, read_picture
from farm.stills.inputs import STANDARD_STREAM
from farm.stills.outcome import Outcome
from farm.stills.plan import Conversion
from farm.stills.recipe import Recipe


def convert_files(
    plan: Sequence[Conversion], recipe: Recipe, policy: Policy, pool: Pool, piped: bytes = b""
) -> Iterator[Outcome]:
    """Convert a single image in tiles, or several with a file per task. `piped` is stdin."""
    if not policy.check:
        for folder in {Path(each.target).parent for each in plan}:
            files.clear_abandoned(folder)
    items = (_with_state_of_target(each, alone=len(plan) == 1) for each in plan)
    if len(plan) == 1:
        return map(Converter(recipe, policy, pool, piped), items)
    return pool.map(Converter(recipe, policy, _spare_threads(pool, len(plan))), items)


def summarise_files(
    plan: Sequence[Conversion], recipe: Recipe, pool: Pool
) -> Iterator[Summary | None]:
    """A summary of each input, or None for one whose fault `convert_files` will report."""
    return pool.map(partial(_summarise, recipe=recipe, pool=_spare_threads(pool, len(plan))), plan)


def with_shared_palette(recipe: Recipe, summaries: Iterator[Summary | None]) -> Recipe:
    readable = filter(None, summaries)
    if (first := next(readable, None)) is None:
        return recipe
    summary = merge_summaries(chain([first], readable))
    metric, dither = recipe.metric_and_dither()
    diffused = dither if recipe.pattern == "diffuse" else 0.0
    palette = palette_from_summary(summary, recipe.colors, metric, recipe.effort, dither=diffused)
    return replace(recipe, palette=palette)


def with_palette_of_first_release(recipe: Recipe, plan: Sequence[Conversion]) -> Recipe | None:
    """The shared palette of a batch that release 0.1.0 began, if this is one.

    Today's method would choose another palette, and so outdate the finished outputs.
    """
    stamps = {each: stamp for each in plan if (stamp := read_stamp(each.target))}
    if not stamps:
        return None
    stored = read_palette(next(iter(stamps)).target)
    settings = {stamp.settings for stamp in stamps.values()}
    # An output may have gained a clear entry at the end, and an alpha channel with it.
    for palette in (stored, stored[:-1], stored[:-1, :3]):
        if (earlier := replace(recipe, palette=palette)).first_digest() in settings:
            same = all(stamp.source == file_digest(each.source) for each, stamp in stamps.items())
            return earlier if same else None
    return None


def _with_state_of_target(conversion: Conversion, alone: bool) -> tuple[Conversion, bool]:
    """Asked on the master, so that a task's second copy does not find the first one's file."""
    target = conversion.target
    if conversion.problem or target == STANDARD_STREAM or not files.status(target):
        return conversion, False
    if Path(target).is_file():
        return conversion, True
    # A pipe would block the worker that opens it, out of reach of Ctrl-C.
    problem = None if alone else f"cannot write {target}: it is not a file"
    return conversion._replace(problem=problem), False


def _spare_threads(pool: Pool, images: int) -> LocalPool:
    """With fewer images than threads, the tiles of each image get a share."""
    return LocalPool(max(1, pool.workers // images) if isinstance(pool, LocalPool) else 1)


def _summarise(conversion: Conversion, recipe: Recipe, pool: Pool) -> Summary | None:
    if conversion.problem:
        return None
    try:
        with open_input(conversion.source) as stream:
            pixels = read_picture(stream, conversion.source, recipe).pixels
    except InputError:
        return None
    return summarise(pixels, recipe.metric_and_dither()[0], recipe.effort, pool)
