"""Image files to palette files. A worker reads and writes its own, and returns a few numbers."""

import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from farm.color.palette import palette_from_summary
from farm.color.summary import Summary, merge_summaries, summarise
from farm.errors import FarmError, InputError
from farm.files import write_file
from farm.media import indexed
from farm.media.image import Picture, open_input, read_image
from farm.media.stamp import DIGEST_BYTES, Stamp, read_stamp, stamped
from farm.pools import LocalPool, Pool
from farm.stills.plan import STANDARD_STREAM, Job, Outcome
from farm.stills.quantize import quantize

# libdeflate's level at each effort. From 10 it searches for the best parse, which is far slower.
_DEFLATE_LEVELS = (2, 4, 5, 6, 6, 7, 7, 10, 11, 12)


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that shapes an output."""

    kind: str  # png or gif
    colors: int
    method: str
    metric: str
    dither: float
    effort: int
    seed: int
    srgb: bool  # whether a colour profile is converted rather than kept
    palette: np.ndarray | None = None

    def digest(self) -> bytes:
        settings = vars(self) | {"palette": self.palette is None or self.palette.tolist()}
        return hashlib.sha256(repr(sorted(settings.items())).encode()).digest()[:DIGEST_BYTES]


@dataclass(frozen=True)
class Policy:
    """When a result is written."""

    force: bool = False
    resume: bool = False
    min_psnr: float = 0
    skip_if_larger: bool = False


def convert_files(
    jobs: Sequence[Job], recipe: Recipe, policy: Policy, pool: Pool, piped: bytes = b""
) -> Iterator[Outcome]:
    """Do the jobs: one over tiles, or several a file to a task. `piped` is standard input."""
    task = partial(_convert, recipe=recipe, settings=recipe.digest(), policy=policy, piped=piped)
    # Asked here, once: the second copy of a task must not take the first one's file for an old one.
    items = ((job, os.path.isfile(job.target)) for job in jobs)  # noqa: PTH113  Path's may raise.
    if len(jobs) == 1:
        return map(partial(task, pool=pool), items)
    return pool.map(partial(task, pool=_spare_threads(pool, len(jobs))), items)


def summarise_files(jobs: Sequence[Job], recipe: Recipe, pool: Pool) -> Iterator[Summary | None]:
    """A summary of each input, or None for one whose fault `convert_files` will report."""
    return pool.map(partial(_summarise, recipe=recipe, pool=_spare_threads(pool, len(jobs))), jobs)


def with_shared_palette(recipe: Recipe, summaries: Iterator[Summary | None]) -> Recipe:
    readable = filter(None, summaries)
    if (first := next(readable, None)) is None:
        return recipe
    summary = merge_summaries(chain([first], readable))
    palette = palette_from_summary(summary, recipe.colors, recipe.metric, recipe.effort)
    return replace(recipe, palette=palette)


def _spare_threads(pool: Pool, files: int) -> LocalPool:
    """With fewer files than threads, each file's tiles get a share."""
    return LocalPool(max(1, pool.workers // files) if isinstance(pool, LocalPool) else 1)


def _summarise(job: Job, recipe: Recipe, pool: Pool) -> Summary | None:
    if job.problem:
        return None
    try:
        with open_input(job.source) as stream:
            pixels = _read(stream, job, recipe).pixels
    except InputError:
        return None
    return summarise(pixels, recipe.metric, recipe.effort, pool)


def _read(stream: BinaryIO, job: Job, recipe: Recipe) -> Picture:
    picture = read_image(stream, srgb=recipe.srgb, name=_name(job))
    if recipe.kind == "gif":
        indexed.binarise_alpha(picture.pixels)
    return picture


def _name(job: Job) -> str:
    return "standard input" if job.source == STANDARD_STREAM else job.source


def _convert(
    item: tuple[Job, bool],
    recipe: Recipe,
    settings: bytes,
    policy: Policy,
    piped: bytes,
    pool: Pool,
) -> Outcome:
    job, target_exists = item
    try:
        if job.problem:
            raise InputError(job.problem)
        with open_input(piped if job.source == STANDARD_STREAM else job.source) as stream:
            source, source_size = _digest(stream), stream.tell()
            if target_exists and (stamp := _finished(job, source, settings, policy)):
                size, content = Path(job.target).stat().st_size, b""
            else:
                content, colors, mse = _encode(stream, job, recipe, pool)
                stamp = Stamp(source, settings, colors, mse)
                content = stamped(content, stamp)
                size = len(content)
        outcome = Outcome(job, stamp.colors, stamp.mse, size, source_size, resumed=not content)
        return _deliver(outcome, content, policy) if content else outcome
    except MemoryError:
        return Outcome(job, error=FarmError(f"there is not enough memory for {_name(job)}"))
    except FarmError as error:
        if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise FarmError(f"{error}; free some, then add --resume to finish") from error
        # A new error, because the traceback of this one would keep the pixels in memory.
        return Outcome(job, error=type(error)(str(error)))


def _digest(stream: BinaryIO) -> bytes:
    """Not hashlib.file_digest, which would make a second copy of standard input."""
    digest = hashlib.sha256()
    while block := stream.read(1 << 18):
        digest.update(block)
    return digest.digest()[:DIGEST_BYTES]


def _finished(job: Job, source: bytes, settings: bytes, policy: Policy) -> Stamp | None:
    """The stamp of an output that need not be made again. Refuses to replace any other."""
    target = Path(job.target)
    if job.target == STANDARD_STREAM:
        return None
    # An input that was converted in place is gone, so only the settings can be compared.
    in_place = job.source != STANDARD_STREAM and target.samefile(job.source)
    stamp = read_stamp(target) if policy.resume or (in_place and policy.force) else None
    if stamp and stamp.settings == settings and (stamp.source == source or in_place):
        return stamp
    if policy.force:
        return None
    if policy.resume:
        reason = "was made from other input or settings" if stamp else "is not a finished output"
        raise InputError(f"{target} {reason}; add --force to replace it")
    raise InputError(f"{target} exists; use --force to replace it, or --resume to keep it")


def _encode(stream: BinaryIO, job: Job, recipe: Recipe, pool: Pool) -> tuple[bytes, int, float]:
    picture = _read(stream, job, recipe)
    try:
        result = quantize(
            picture,
            recipe.colors,
            recipe.method,
            recipe.metric,
            recipe.dither,
            recipe.seed,
            effort=recipe.effort,
            palette=recipe.palette,
            pool=pool,
        )
        del picture  # The encoder can use its memory.
        if recipe.kind == "gif":
            content = indexed.encode_gif(result.indices, result.palette)
        else:
            level = _DEFLATE_LEVELS[recipe.effort - 1]
            content = indexed.encode_png(
                result.indices, result.palette, result.metadata, level, pool.map
            )
    except InputError as error:
        raise InputError(f"cannot convert {_name(job)}: {error}") from error
    return content, len(result.palette), result.mse


def _deliver(outcome: Outcome, content: bytes, policy: Policy) -> Outcome:
    if outcome.psnr < policy.min_psnr:
        reason = f"its PSNR of {outcome.psnr:.2f} dB is below {policy.min_psnr:g}"
        return outcome._replace(skipped=reason)
    if policy.skip_if_larger and outcome.size > outcome.source_size:
        reason = f"it would grow from {outcome.source_size:,} to {outcome.size:,} bytes"
        return outcome._replace(skipped=reason)
    if outcome.job.target == STANDARD_STREAM:
        return outcome._replace(content=content)
    target = Path(outcome.job.target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FarmError(f"cannot write {target}: {error.strerror}") from error
    write_file(target, content)
    return outcome
