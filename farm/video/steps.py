"""What the master decides for each frame of a GIF, in order, before any worker paints it."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from farm.media.clip import Frame
from farm.media.timing import ticks
from farm.video.frames import plan_frames
from farm.video.options import VideoOptions
from farm.video.planes import Box, box_round, pack
from farm.video.segments import InFlight
from farm.video.tracking import make_tracker

# Browsers slow down a picture with a shorter delay, in hundredths of a second.
LEAST_DELAY = 2
_WASTED_PIXELS = 150  # So much detail costs several times the bytes of an extra picture.


class Step(NamedTuple):
    """A frame, with what the painter must do besides showing it.

    A GIF makes pixels transparent only by clearing the box of the picture before. So the box that
    is `cleared` after this frame is that of its patch, or of an empty picture that follows it.
    """

    pixels: np.ndarray
    palette: np.ndarray | None  # If given, the K x 3|4 palette of the whole screen.
    cleared: Box | None = None
    cleared_apart: bool = False


def plan_steps(frames: Iterable[Frame], options: VideoOptions) -> Iterator[Step]:
    waiting = InFlight(frames)
    before = None
    for step, after in pairwise(chain(_with_palettes(waiting, options), [None])):
        assert step is not None
        frame = waiting.take()
        if after and after.pixels.shape[2] == 4:
            step = _with_clearing(before, step, pack(after.pixels), is_divisible(frame))
        yield step
        before = step


def is_divisible(frame: Frame) -> bool:
    """Does a frame last long enough for two pictures?"""
    return ticks(frame.start, frame.end, 100) >= 2 * LEAST_DELAY


def _with_palettes(frames: Iterable[Frame], options: VideoOptions) -> Iterator[Step]:
    sources, fixed = (frame.pixels for frame in frames), options.palette
    if options.maps_frames:
        tracker = make_tracker(options) if fixed is None else lambda pixels: fixed
        return (
            Step(plan.steadied, plan.palette) for plan in plan_frames(sources, tracker, options)
        )
    return (Step(pixels, None) for pixels in sources)


def _with_clearing(before: Step | None, step: Step, after: np.ndarray, divisible: bool) -> Step:
    """The boxes come from the source alone, so workers need not know what others have painted."""
    frame = pack(step.pixels)
    opaque = frame < 0
    vanishing = opaque & (after == 0)
    if (least := box_round(vanishing)) is None:
        return step
    painted = opaque
    if before and np.array_equal(before.palette, step.palette):  # type: ignore[arg-type]
        painted = opaque & (frame != pack(before.pixels))
        if before.cleared:
            painted[before.cleared.area] = opaque[before.cleared.area]
    box = box_round(painted | vanishing) or least
    kept = opaque & (frame == after)
    kept[:, 1:] &= frame[:, 1:] != frame[:, :-1]  # A flat area costs next to nothing to repaint.
    wasted = np.count_nonzero(kept[box.area]) - np.count_nonzero(kept[least.area])
    if divisible and wasted > _WASTED_PIXELS:
        return step._replace(cleared=least, cleared_apart=True)
    return step._replace(cleared=box)
