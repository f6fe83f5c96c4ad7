"""A GIF's patches: segments painted side by side, and joined on the master.

A worker cannot know what the segment before it leaves on screen, so it supposes that the screen
shows its first frame exactly, and paints the rest. The master keeps the real screen. It paints that
first frame itself, so such a seam repaints no more than any other frame. A worker also leaves to
the master any later frame that needs the real screen. With few colours that is every frame: to
retire a colour, a painter must know where it is shown. Workers then only prepare the frames.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from farm.kernels.motion import LIFE_UNIT, RESTING, look_ahead, mark_runs
from farm.kernels.screen import screen_error
from farm.media.clip import Frame
from farm.pools import Pool
from farm.video.frames import map_frame
from farm.video.limited import LimitedScreen, Still, make_stills
from farm.video.options import VideoOptions
from farm.video.painter import Painter, View
from farm.video.patch_palette import Palette
from farm.video.patches import Patch, empty_patch
from farm.video.planes import (
    active_runs,
    few_colors,
    is_flat,
    motion_between,
    opaque_colors,
    pack,
    unpack,
)
from farm.video.segments import Coded, InFlight, items_ahead, segment_length
from farm.video.steps import Step, plan_steps

_AHEAD = 4  # Frames that a worker sees beyond its segment. One of a single, huge frame sees one.
_NOISE = 7  # In levels, at the default quality.
_LAST_LIFE = 2 * LIFE_UNIT  # A guess for the last frame that a worker sees.
_LONGEST_LIFE = 6 * LIFE_UNIT
# Per pixel: a frame and its patch; a frame's view and motion; and a painter at work.
_HELD_BYTES, _VIEW_BYTES, _PAINTER_BYTES = 6, 6, 16


class _Segment(NamedTuple):
    steps: list[Step]  # Of its frames, and of a few more to look ahead to.
    length: int


def paint_clip(
    clip: Iterable[Frame], size: tuple[int, int], options: VideoOptions, pool: Pool
) -> Iterator[Coded]:
    """Each frame with its patches: one, and perhaps an empty one that clears a box."""
    pixels = size[0] * size[1]
    length = segment_length(pixels)
    ahead = _AHEAD if length > 1 else 1
    frames = InFlight(clip)
    steps = InFlight(plan_steps(frames, options))
    segments = _segments(steps, length, ahead)
    working = pixels * ((length + ahead) * _VIEW_BYTES + _PAINTER_BYTES)
    if options.limits_screen:
        limited, prepare = LimitedScreen(size[::-1], options), partial(_prepare, options, ahead)
        held = pixels * length * (_HELD_BYTES + _VIEW_BYTES)
        for prepared in pool.map(prepare, segments, items_ahead(pool, held, working)):
            while prepared:
                yield limited.show(frames.take(), steps.take(), *prepared.pop(0))
        return

    # The first frame comes first, since every worker may use its palette.
    screen, opening = _Screen(size[::-1], options), next(segments)
    view = next(_views(opening, options, ahead))[0]
    yield screen.show(frames.take(), steps.take(), view)
    del view, opening
    task = partial(_paint_segment, options, screen.painter.first, ahead)
    for parts in pool.map(
        task, segments, items_ahead(pool, pixels * length * _HELD_BYTES, working)
    ):
        while parts:
            yield screen.show(frames.take(), steps.take(), parts.pop(0))


class _Screen:
    """What is really shown."""

    def __init__(self, shape: tuple[int, int], options: VideoOptions) -> None:
        self.painter = Painter(shape, options, None)
        self._last = np.zeros(shape, np.int32)
        self._moved_since_seam = np.zeros(shape, np.uint8)
        self._pixels, self._mse = np.empty(0, np.uint8), 0.0

    def show(self, frame: Frame, step: Step, part: Patch | View) -> Coded:
        idle = isinstance(part, Patch) and not (len(part.colors) or step.cleared)
        if idle and frame.pixels is step.pixels and np.array_equal(frame.pixels, self._pixels):
            self.painter.idle()
            return Coded(frame, [part], self._mse)
        source = pack(step.pixels)
        motion, self._last = motion_between(self._last, source), source
        self._moved_since_seam |= motion
        if isinstance(part, Patch):
            self.painter.follow(part, motion)
        else:
            # Each worker lets a small drift pass. Unless it is looked at here, drifts add up.
            part = self.painter.paint(part, motion, self._moved_since_seam)
            self._moved_since_seam[:] = 0
        if frame.pixels is not step.pixels:
            source = pack(frame.pixels)
        self._pixels, self._mse = (
            step.pixels,
            screen_error(source, self.painter.screen) / source.size,
        )
        self.painter.end_frame(step.cleared)
        apart = [empty_patch(step.cleared)] if step.cleared_apart else []
        return Coded(frame, [part, *apart], self._mse)


def _segments(steps: Iterable[Step], length: int, ahead: int) -> Iterator[_Segment]:
    """The first frame alone, and then runs of `length`."""
    run: list[Step] = []
    wanted = 1
    for step in steps:
        run.append(step)
        if len(run) == wanted + ahead:
            yield _Segment(run, wanted)
            run, wanted = run[wanted:], length
    if run and wanted < length:
        yield _Segment(run, wanted)
        run = run[wanted:]
    if run:
        yield _Segment(run, len(run))


def _prepare(options: VideoOptions, ahead: int, segment: _Segment) -> list[tuple[View, Still]]:
    views = [view for view, _ in _views(segment, options, ahead)]
    stills = make_stills((step.pixels for step in segment.steps), options)
    return list(zip(views, stills, strict=False))


def _paint_segment(
    options: VideoOptions, first: Palette | None, ahead: int, segment: _Segment
) -> list[Patch | View]:
    """A patch for each frame, or its view if the master must paint it."""
    views = _views(segment, options, ahead)
    painter = Painter(segment.steps[0].pixels.shape[:2], options, first)
    parts: list[Patch | View] = []
    guessed = False
    for (view, motion), step in zip(views, segment.steps, strict=False):
        # Only the master can make a guess exact, or refine a picture that came to rest at the seam.
        if not parts or (guessed and (view.exact or (len(parts) == 1 and _mostly_still(motion)))):
            painter.suppose(view)
            parts.append(view)
            guessed = not view.exact
        else:
            parts.append(painter.paint(view, motion))
        painter.end_frame(step.cleared)
    return parts


def _mostly_still(motion: np.ndarray) -> bool:
    return bool(active_runs(motion).mean() < 0.5)


def _views(
    segment: _Segment, options: VideoOptions, ahead: int
) -> Iterator[tuple[View, np.ndarray]]:
    """What the painter needs of each frame, with its motion. They are made from last to first."""
    views: list[View] = []
    motions: list[np.ndarray] = []
    runs: list[np.ndarray] = []
    later = np.empty(0, np.int32)
    papers = options.method != "fast"
    for step in reversed(segment.steps[: segment.length] if papers else segment.steps):
        frame, palette, exact = _target(step, options)
        aim, life = frame, np.full(frame.shape, _LAST_LIFE, np.uint8)
        if views:
            motions.append(motion_between(frame, later))
            runs.append(active_runs(motions[-1]))
            noise = 0 if exact or options.maps_frames else round(_NOISE * min(options.looseness, 1))
            if len(runs) > _AHEAD and not np.any(runs[-_AHEAD - 1 :]):  # All is at rest.
                life[:] = _LONGEST_LIFE
            else:
                aim = np.empty_like(frame)
                look_ahead(frame, motions[-1], noise, views[-1].aim, views[-1].life, aim, life)
        views.append(View(aim, life, exact, palette, None if step.cleared_apart else step.cleared))
        later = frame
    motions.append(np.zeros(later.shape, np.uint8))  # The master finds that of the first frame.
    for _ in range(segment.length):
        view, motion, coming = views.pop(), motions.pop(), runs[-ahead:]
        if len(coming) == ahead:
            mark_runs(~np.any(coming, axis=0), RESTING, view.life)
        del runs[-1:]
        yield view, motion


def _target(step: Step, options: VideoOptions) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The packed frame to show, the colours allowed, and whether it must be shown exactly."""
    lossless = options.looseness <= 1
    palette = None if step.palette is None else opaque_colors(step.palette)
    if options.maps_frames and palette is not None:
        frame = palette.take(map_frame(options, step.pixels[..., :3], unpack(palette)).indices)
        if step.pixels.shape[2] == 4:
            frame *= step.pixels[..., 3] > 0
        return frame, palette, lossless or options.method != "fast"
    frame = pack(step.pixels)
    if options.lossless:
        return frame, palette, True
    most = options.colors if palette is None else len(palette)
    return frame, palette, lossless and few_colors(frame, most) is not None and is_flat(frame)
