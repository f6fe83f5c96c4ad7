"""Whole palette frames that stay still where the source does.

All that depends on earlier frames is done in order on the master: it takes the noise out of the
source and follows the palette. Mapping is then a pure function of the two, so it can go to any
worker, and no seam exists.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy from PIL import Image, ImageSequence

from farm.color.mapping import map_image, mean_error
from farm.color.options import FIXED_PALETTE_DITHER
from farm.color.result import Quantized
from farm.color.tiles import read_only
from farm.errors import InputError
from farm.kernels.steady import steady_pixels
from farm.media.clip import Clip, check_frame
from farm.media.framing import plain_pixels
from farm.media.image import read_image
from farm.papers.settings import SomSettings
from farm.pools import LocalPool, Pool
from farm.stills.quantize import as_pixels
from farm.video.options import VideoOptions, video_options
from farm.video.tracking import Tracker, make_tracker

_DITHER = 0.5
# At the default quality, in levels: the change that is noise in a pixel, and in a block's mean.
_NOISE, _BLOCK_NOISE = 4, 1.5


class Plan(NamedTuple):
    """All that a worker needs to make a frame."""

    source: np.ndarray
    steadied: np.ndarray
    palette: np.ndarray


def quantize_frames(
    frames: Any,
    colors: int = 256,
    method: str = "fast",
    metric: str | None = None,
    dither: float | None = None,
    seed: int = 0,
    *,
    quality: int | None = None,
    som: SomSettings | None = None,
    pool: Pool | None = None,
) -> Iterator[Quantized]:
    """Reduce each frame to at most `colors` colours, reading only a few frames ahead.

    `frames` is an iterable of what `quantize` takes, all of one size, or the path of a clip or of a
    folder of frames. The method "fast" keeps its palette, and each pixel, while they are good
    enough for `quality`, from 1 to 100. "som" is the paper's map, with the settings `som`; "first"
    keeps the first frame's palette; the other methods of `quantize` start afresh on each frame.
    Frames are mapped on `pool`, by default a thread for each core, with the same result for any.
    """
    options = video_options(colors, method, metric, dither, seed, quality, som)
    pool = pool or LocalPool()
    sources: Iterable[np.ndarray]
    if isinstance(frames, str | os.PathLike):
        sources = (frame.pixels for frame in Clip(Path(frames), threads=pool.workers).frames())
    else:
        sources = _checked(_images(frames))
    plans = plan_frames(sources, make_tracker(options), options)
    return pool.map(partial(render, options), plans, ahead=2 * pool.workers)


def plan_frames(
    sources: Iterable[np.ndarray], tracker: Tracker, options: VideoOptions
) -> Iterator[Plan]:
    limit = round(_NOISE * options.looseness)
    block_limit = round(16 * _BLOCK_NOISE * options.looseness)
    steadied = np.empty(0, np.uint8)
    for source in sources:
        last, steadied = steadied, source
        if limit and last.shape == source.shape:
            steadied = np.empty_like(source)
            steady_pixels(read_only(source), read_only(last), limit, block_limit, steadied)
        yield Plan(source, steadied, tracker(steadied))


def render(options: VideoOptions, plan: Plan) -> Quantized:
    """A frame, with its error against the source."""
    result = map_frame(options, plan.steadied, plan.palette)
    if plan.steadied is plan.source:
        return result
    return replace(result, mse=mean_error(plan.source, result))


def map_frame(options: VideoOptions, pixels: np.ndarray, palette: np.ndarray) -> Quantized:
    """The dither's pattern is fixed to the screen, so it stays still where the pixels do."""
    fixed, dither = options.palette is not None, options.dither
    if dither is None:
        dither = FIXED_PALETTE_DITHER if fixed else _DITHER
    return map_image(pixels, palette.copy(), options.metric, dither, None, "ordered", fixed)


def _images(frames: Any) -> Iterable[Any]:
    if getattr(frames, "n_frames", None):  # An open animation of Pillow's.
        return ImageSequence.Iterator(frames)
    if isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.shape[2] in (3, 4):
        raise InputError("frames is a single image; give a list of images, or use quantize")
    if not isinstance(frames, Iterable):
        raise InputError(f"frames must be a path or an iterable, not {type(frames).__name__}")
    return frames


def _checked(images: Iterable[Any]) -> Iterator[np.ndarray]:
    size = None
    for image in images:
        # Copies, since a reader may fill the same buffer again while this frame waits.
        if isinstance(image, np.ndarray):
            pixels = as_pixels(image).copy()
        elif isinstance(image, Image.Image):
            pixels = read_image(image.copy(), srgb=True).pixels
        elif isinstance(image, str | os.PathLike):
            pixels = read_image(image, srgb=True).pixels
        else:
            kind = type(image).__name__
            raise InputError(f"a frame must be a uint8 array, a Pillow image or a path, not {kind}")
        pixels = plain_pixels(pixels)
        size = check_frame(pixels, size, "the sequence")
        yield pixels
