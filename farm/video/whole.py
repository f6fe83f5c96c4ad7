"""Whole palette frames as the pictures of an APNG, or as PNG files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from farm.color.result import Quantized
from farm.media import apng
from farm.media.clip import Frame
from farm.media.indexed import encode_png
from farm.pools import Pool
from farm.video.frames import Plan, plan_frames, render
from farm.video.options import VideoOptions
from farm.video.planes import Box, box_round, select
from farm.video.segments import Coded, InFlight, items_ahead, segment_length
from farm.video.tracking import Tracker

# Makes a picture of a frame, given the one on screen, if any.
Encoder = Callable[[Quantized, Quantized | None], Any]

# Per pixel: a source and its steadied copy; and what a worker needs to map a frame.
_HELD_BYTES, _WORKING_BYTES = 8, 16


def code_whole(
    frames: Iterable[Frame],
    size: tuple[int, int],
    tracker: Tracker,
    encode: Encoder,
    options: VideoOptions,
    pool: Pool,
) -> Iterator[Coded]:
    waiting, pixels = InFlight(frames), size[0] * size[1]
    length = max(segment_length(pixels) // 2, 1)
    plans = plan_frames((frame.pixels for frame in waiting), tracker, options)
    task, held = partial(_code_segment, encode, options), pixels * (length + 1) * _HELD_BYTES
    for results in pool.map(
        task, _segments(plans, length), items_ahead(pool, held, pixels * _WORKING_BYTES)
    ):
        for picture, mse in results:
            yield Coded(waiting.take(), picture, mse)


def apng_picture(
    palette: np.ndarray, frame: Quantized, shown: Quantized | None
) -> apng.ApngPicture:
    """`palette` is the file's: the frames' own, after a transparent entry if they lack alpha."""
    blended = len(palette) > len(frame.palette)
    indices = frame.indices + np.uint8(blended)
    if shown is None:
        return apng.indexed_picture(0, 0, indices, palette, blended=False)
    changed = frame.indices != shown.indices
    return apng.indexed_picture(*_patch(indices, changed, 0 if blended else None), palette, blended)


def png_file(frame: Quantized, shown: Quantized | None) -> bytes:
    return encode_png(frame.indices, frame.palette)


def _segments(plans: Iterable[Plan], length: int) -> Iterator[tuple[Plan | None, list[Plan]]]:
    """Runs of frames, each with the frame before it, which its worker maps again."""
    before, run = None, []
    for plan in plans:
        run.append(plan)
        if len(run) == length:
            yield before, run
            before, run = plan, []
    if run:
        yield before, run


def _code_segment(
    encode: Encoder, options: VideoOptions, segment: tuple[Plan | None, list[Plan]]
) -> list[tuple[Any, float]]:
    before, plans = segment
    shown, results = render(options, before) if before else None, []
    for plan in plans:
        frame = render(options, plan)
        results.append((encode(frame, shown), frame.mse))
        shown = frame
    return results


def _patch(
    indices: np.ndarray, changed: np.ndarray, hold: int | None
) -> tuple[int, int, np.ndarray]:
    """The top, the left and the indices of the box round all changes; `hold` where none is."""
    box = box_round(changed) or Box(0, 0, 1, 1)
    patch = box.cut(indices)
    if hold is not None:
        patch = select(box.cut(changed), patch, hold)
    return box.top, box.left, patch
