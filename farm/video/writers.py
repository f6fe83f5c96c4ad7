"""A clip to a GIF, an APNG or numbered PNGs. Each writer yields a record of every frame."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from farm.color.options import check_opaque
from farm.color.palette import fit_transparency, palette_from_summary
from farm.color.space import with_alpha
from farm.color.summary import merge_summaries, summarise
from farm.media import apng
from farm.media.clip import Clip, Frame
from farm.media.timing import ticks
from farm.pools import LocalPool, Pool
from farm.video.gif_file import GifFile
from farm.video.options import VideoOptions
from farm.video.painted import paint_clip
from farm.video.patches import MAX_COLORS
from farm.video.segments import Coded, items_ahead
from farm.video.tracking import EFFORT, make_tracker
from farm.video.whole import apng_picture, code_whole, png_file

# Browsers show a frame for a tenth of a second if its delay is 10 ms or less.
SHORTEST = {"gif": Fraction(2, 100), "apng": Fraction(11, 1000), "png": Fraction(0)}
_SAMPLES = 1 << 17

# Takes the next bytes of an animation, or the next numbered file.
Write = Callable[[bytes], object]


@dataclass
class Written:
    """A frame of the output. In a GIF, its size is known only once the file is complete."""

    start: Fraction
    end: Fraction
    size: int
    mse: float

    def grow(self, size: int) -> None:
        self.size += size


def write_gif(
    clip: Clip, options: VideoOptions, write: Write, pool: Pool, readers: LocalPool
) -> Generator[Written]:
    options = replace(options, colors=min(options.colors, MAX_COLORS))
    frames = clip.frames(SHORTEST["gif"], binary_alpha=True, mapper=readers.map)
    file = GifFile(write, *clip.size, clip.plays)
    for coded in paint_clip(frames, clip.size, options, pool):
        written = _written(coded, 0)
        file.add(coded.picture, ticks(written.start, written.end, 100), written.grow)
        yield written
    file.finish()


def write_apng(
    clip: Clip, options: VideoOptions, write: Write, pool: Pool, readers: LocalPool
) -> Generator[Written]:
    """The format has one palette, so the clip is read twice."""
    read = partial(clip.frames, SHORTEST["apng"], mapper=readers.map)
    palette, count = _one_palette(read(), clip.size, options, pool)
    stored = palette
    if palette.shape[1] == 3 and len(palette) < 256:  # An entry for "as in the frame before".
        stored = np.vstack([np.zeros(4, np.uint8), with_alpha(palette)])
    chunks, encode = apng.ApngChunks(stored, count, clip.plays), partial(apng_picture, stored)
    for coded in code_whole(read(), clip.size, lambda pixels: palette, encode, options, pool):
        write(content := chunks.frame(coded.picture, coded.frame.end))
        yield _written(coded, len(content))
    write(apng.TRAILER)


def write_pngs(
    clip: Clip, options: VideoOptions, write: Write, pool: Pool, readers: LocalPool
) -> Generator[Written]:
    frames = clip.frames(mapper=readers.map)
    for coded in code_whole(frames, clip.size, make_tracker(options), png_file, options, pool):
        write(coded.picture)
        yield _written(coded, len(coded.picture))


WRITERS = {"gif": write_gif, "apng": write_apng, "png": write_pngs}


class Tally:
    """Totals over the written frames, and if they are wanted a row for each."""

    def __init__(self, keep_rows: bool) -> None:
        self.frames = 0
        self.seconds = self._error = 0.0
        self._written: list[Written] = []
        self._keep_rows = keep_rows

    def add(self, frame: Written) -> None:
        if self._keep_rows:
            self._written.append(frame)
        self.frames += 1
        self._error += frame.mse
        self.seconds = float(frame.end)

    @property
    def rows(self) -> list[dict[str, float]]:
        return [
            {
                "frame": number,
                "start_s": float(frame.start),
                "duration_s": float(frame.end - frame.start),
                "mse": frame.mse,
                "bytes": frame.size,
            }
            for number, frame in enumerate(self._written)
        ]

    @property
    def mse(self) -> float:
        return self._error / self.frames

    @property
    def rate(self) -> float:
        return self.frames / self.seconds

    def make_exact(self, sizes: Iterable[int]) -> None:
        """Describe the same frames without any error, in these sizes."""
        self._error = 0.0
        for frame, size in zip(self._written, sizes, strict=False):
            frame.mse, frame.size = 0.0, size


def _written(coded: Coded, size: int) -> Written:
    return Written(coded.frame.start, coded.frame.end, size, coded.mse)


def _one_palette(
    frames: Iterable[Frame], size: tuple[int, int], options: VideoOptions, pool: Pool
) -> tuple[np.ndarray, int]:
    """A palette for a whole clip, and the number of its frames."""
    count, first = 0, np.empty(0)

    def counted() -> Iterator[np.ndarray]:
        nonlocal count, first
        for frame in frames:
            count, first = count + 1, first if count else frame.pixels
            yield frame.pixels

    task = partial(summarise, metric=options.metric, effort=EFFORT)
    summary = merge_summaries(
        pool.map(task, counted(), items_ahead(pool, 4 * size[0] * size[1], 0))
    )
    opaque, colors = summary.least_alpha == 255, options.colors
    if options.palette is not None:
        return fit_transparency(options.palette, summary.least_alpha, summary.greatest_alpha), count
    if options.method == "fast":
        # Unchanged pixels save far more bytes as a transparent index than one colour is worth.
        colors = min(colors, 255) if opaque and not summary.fits(colors) else colors
        return palette_from_summary(summary, colors, options.metric), count
    check_opaque(opaque, options.method)
    pixels: np.ndarray = first
    if options.method != "first":
        shares = summary.weights / summary.weights.sum()
        cells = np.random.default_rng(options.seed).choice(len(shares), (1, _SAMPLES), p=shares)
        pixels = np.rint(summary.colors[:, :3]).astype(np.uint8)[cells]
    return make_tracker(options)(pixels), count
