"""Whole palette frames as the pictures of a GIF, of an APNG, or as PNG files."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from farm.color.result import Quantized
from farm.color.space import with_alpha
from farm.media import apng, gif
from farm.media.clip import Frame
from farm.media.indexed import encode_png
from farm.pools import Pool
from farm.video.frames import Plan, plan_frames, render
from farm.video.options import VideoOptions
from farm.video.segments import Coded, Relay, segment_length, with_next
from farm.video.tracking import Tracker


class _Step(NamedTuple):
    plan: Plan
    before_alpha: bool  # Is the next frame transparent anywhere?


# Makes a picture of a frame, given the one on screen, if any, and `before_alpha`.
Encoder = Callable[[Quantized, Quantized | None, bool], Any]


def code_whole(
    frames: Iterable[Frame], tracker: Tracker, encode: Encoder, options: VideoOptions, pool: Pool
) -> Iterator[Coded]:
    waiting = Relay(with_next(frames))
    plans = plan_frames((frame.pixels for frame, _ in waiting), tracker, options)
    steps = (_Step(plan, _has_alpha(waiting.newest[1])) for plan in plans)
    for results in pool.map(partial(_code_segment, encode, options), _segments(steps)):
        for picture, mse in results:
            yield Coded(waiting.take()[0], picture, mse)


def gif_picture(frame: Quantized, shown: Quantized | None, before_alpha: bool) -> gif.GifPicture:
    """A GIF can make pixels transparent only by clearing the whole picture before."""
    entries = with_alpha(frame.palette)
    visible = entries[:, 3] > 0
    hold = int(visible.sum())
    indices, palette = frame.indices, entries[visible, :3]
    if hold < len(entries):
        indices = np.where(visible, visible.cumsum() - 1, hold).astype(np.uint8).take(indices)
    cleared = before_alpha or frame.palette.shape[1] == 4
    if cleared or shown is None or shown.palette.shape[1] == 4:
        return gif.indexed_picture(0, 0, indices, palette, cleared)
    changed = _packed(frame) != _packed(shown)
    return gif.indexed_picture(*_patch(indices, changed, hold), palette, cleared=False)


def apng_picture(
    palette: np.ndarray, frame: Quantized, shown: Quantized | None, before_alpha: bool
) -> apng.ApngPicture:
    """`palette` is the file's: the frames' own, after a transparent entry if they lack alpha."""
    blended = len(palette) > len(frame.palette)
    indices = frame.indices + np.uint8(blended)
    if shown is None:
        return apng.indexed_picture(0, 0, indices, palette, blended=False)
    changed = frame.indices != shown.indices
    return apng.indexed_picture(*_patch(indices, changed, 0 if blended else None), palette, blended)


def png_file(frame: Quantized, shown: Quantized | None, before_alpha: bool) -> bytes:
    return encode_png(frame.indices, frame.palette)


def _has_alpha(frame: Frame | None) -> bool:
    return frame is not None and frame.pixels.shape[2] == 4


def _segments(steps: Iterable[_Step]) -> Iterator[tuple[Plan | None, list[_Step]]]:
    """Runs of frames, each with the frame before it, which its worker maps again."""
    before, run = None, []
    for step in steps:
        run.append(step)
        if len(run) == segment_length(step.plan.source) // 2:
            yield before, run
            before, run = step.plan, []
    if run:
        yield before, run


def _code_segment(
    encode: Encoder, options: VideoOptions, segment: tuple[Plan | None, list[_Step]]
) -> list[tuple[Any, float]]:
    before, steps = segment
    shown, results = render(options, before) if before else None, []
    for plan, before_alpha in steps:
        frame = render(options, plan)
        results.append((encode(frame, shown, before_alpha), frame.mse))
        shown = frame
    return results


def _packed(frame: Quantized) -> np.ndarray:
    return np.ascontiguousarray(with_alpha(frame.palette)).view(np.uint32).take(frame.indices)


def _patch(
    indices: np.ndarray, changed: np.ndarray, hold: int | None
) -> tuple[int, int, np.ndarray]:
    """The top, the left and the indices of the box round all changes; `hold` where none is."""
    rows, columns = (np.flatnonzero(changed.any(axis)) for axis in (1, 0))
    top, bottom, left, right = (*rows[[0, -1]], *columns[[0, -1]]) if len(rows) else (0, 0, 0, 0)
    box = np.s_[top : bottom + 1, left : right + 1]
    patch = indices[box]
    if hold is not None:
        patch = (patch - np.uint8(hold)) * changed[box] + np.uint8(hold)  # np.where would branch.
    return int(top), int(left), patch
