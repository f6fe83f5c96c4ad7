"""A clip to a GIF, an APNG or numbered PNGs. Each writer yields a record of every frame."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from farm.color.options import check_opaque
from farm.files import atomic_write
from farm.media import gif
from farm.media.clip import Clip, Frame
from farm.media.timing import ticks
from farm.pools import LocalPool, Pool
from farm.video.options import VideoOptions
from farm.video.segments import Coded, with_next

# Browsers show a frame for a tenth of a second if its delay is 10 ms or less.
SHORTEST = {"gif": Fraction(2, 100), "apng": Fraction(11, 1000), "png": Fraction(0)}
# So few colours are asked for as a look, so the screen never shows more.
MOST_WHOLE_COLORS = 32
_SAMPLES = 1 << 17


class Written(NamedTuple):
    start: Fraction
    end: Fraction
    width: int
    height: int
    size: int
    mse: float


def write_gif(
    clip: Clip, path: Path, options: VideoOptions, pool: Pool, readers: LocalPool
) -> Generator[Written, None, None]:
    options = replace(options, colors=min(options.colors, 255))  # One index is transparent.
    frames = clip.frames(SHORTEST["gif"], binary_alpha=True, mapper=readers.map)
    first = next(frames)
    height, width = first.pixels.shape[:2]
    header, frames = gif.header(width, height, clip.plays), chain([first], frames)
    with atomic_write(path) as stream:
        stream.write(header)
        for coded in _gif_pictures(frames, options, pool):
            delay = ticks(coded.frame.start, coded.frame.end, 100)
            yield _written(coded, sum(map(stream.write, gif.frame_blocks(coded.picture, delay))))
        stream.write(gif.TRAILER)


def write_apng(
    clip: Clip, path: Path, options: VideoOptions, pool: Pool, readers: LocalPool
) -> Generator[Written, None, None]:
    """The format has one palette, so the clip is read twice."""
    from farm.color.space import with_alpha
    from farm.media import apng
    from farm.video.whole import apng_picture, code_whole

    read = partial(clip.frames, SHORTEST["apng"], mapper=readers.map)
    palette, count = _one_palette(read(), options, pool)
    stored = palette
    if palette.shape[1] == 3 and len(palette) < 256:  # An entry for "as in the frame before".
        stored = np.vstack([np.zeros(4, np.uint8), with_alpha(palette)])
    chunks, encode = apng.ApngChunks(stored, count, clip.plays), partial(apng_picture, stored)
    with atomic_write(path) as stream:
        for coded in code_whole(read(), lambda pixels: palette, encode, options, pool):
            yield _written(coded, stream.write(chunks.frame(coded.picture, coded.frame.end)))
        stream.write(apng.TRAILER)


def write_pngs(
    clip: Clip, pattern: Path, options: VideoOptions, pool: Pool, readers: LocalPool
) -> Generator[Written, None, None]:
    from farm.media.numbered import numbered_files
    from farm.video.tracking import make_tracker
    from farm.video.whole import code_whole, png_file

    frames = clip.frames(mapper=readers.map)
    with numbered_files(pattern) as write:
        for coded in code_whole(frames, make_tracker(options), png_file, options, pool):
            write(coded.picture)
            yield _written(coded, len(coded.picture))


WRITERS = {"gif": write_gif, "apng": write_apng, "png": write_pngs}


def _written(coded: Coded, size: int) -> Written:
    pixels, start, end = coded.frame
    return Written(start, end, pixels.shape[1], len(pixels), size, coded.mse)


def _gif_pictures(frames: Iterator[Frame], options: VideoOptions, pool: Pool) -> Iterator[Coded]:
    """Paint as long as the clip is opaque. From the frame before it is not, draw whole frames."""
    if options.method == "fast" and options.colors > MOST_WHOLE_COLORS:
        from farm.video.painted import code_painted

        unpainted: list[Frame] = []

        def opaque() -> Iterator[Frame]:
            for frame, after in with_next(frames):
                pair = [frame, after] if after else [frame]
                if any(one.pixels.shape[2] == 4 for one in pair):
                    unpainted.extend(pair)
                    return
                yield frame

        yield from code_painted(opaque(), options, pool)
        if not unpainted:
            return
        frames = chain(unpainted, frames)
    from farm.video.tracking import make_tracker
    from farm.video.whole import code_whole, gif_picture

    yield from code_whole(frames, make_tracker(options), gif_picture, options, pool)


def _one_palette(
    frames: Iterable[Frame], options: VideoOptions, pool: Pool
) -> tuple[np.ndarray, int]:
    """A palette for a whole clip, and the number of its frames."""
    from farm.color.palette import palette_from_summary
    from farm.color.summary import merge_summaries, summarise
    from farm.video.tracking import EFFORT, make_tracker

    count, first = 0, np.empty(0)

    def counted() -> Iterator[np.ndarray]:
        nonlocal count, first
        for frame in frames:
            count, first = count + 1, first if count else frame.pixels
            yield frame.pixels

    task = partial(summarise, metric=options.metric, effort=EFFORT)
    summary = merge_summaries(pool.map(task, counted()))
    opaque, colors = summary.least_alpha == 255, options.colors
    if options.method == "fast":
        # Unchanged pixels save far more bytes as a transparent index than one colour is worth.
        colors = min(colors, 255) if opaque and not summary.fits(colors) else colors
        return palette_from_summary(summary, colors, options.metric), count
    check_opaque(opaque, options.method)
    if options.method != "first":
        shares = summary.weights / summary.weights.sum()
        cells = np.random.default_rng(options.seed).choice(len(shares), (1, _SAMPLES), p=shares)
        first = np.rint(summary.colors[:, :3]).astype(np.uint8)[cells]
    return make_tracker(options)(first), count
