"""The default GIF: segments painted side by side, and joined on the master.

A worker cannot know what the segment before it leaves on screen, so it supposes that the screen
shows its first frame exactly, and codes the rest. The master keeps the real screen. It codes that
first frame itself, as one more patch, so a seam repaints no more than any other frame.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from farm.color.tiles import read_only
from farm.kernels.motion import (
    LIFE_UNIT,
    RESTING,
    RUN,
    find_active,
    look_ahead,
    measure_motion,
    screen_error,
    show_frame,
    show_patch,
)
from farm.media.clip import Frame
from farm.pools import Pool
from farm.video.options import VideoOptions
from farm.video.painter import Painter, Patch
from farm.video.segments import Coded, Relay, segment_length

_AHEAD = 4
_NOISE = 7  # In levels, at the default quality.
_LAST_LIFE = 2 * LIFE_UNIT  # A guess for the last frame that a worker sees.


class _Segment(NamedTuple):
    pixels: list[np.ndarray]  # Of its frames, and of a few more to look ahead to.
    length: int
    opens_clip: bool


class _Seam(NamedTuple):
    """What a worker has seen ahead of the frame that it leaves to the master."""

    aim: np.ndarray
    life: np.ndarray


def code_painted(frames: Iterable[Frame], options: VideoOptions, pool: Pool) -> Iterator[Coded]:
    """Code opaque frames."""
    waiting, screen = Relay(frames), None
    for parts in pool.map(partial(_paint_segment, options), _segments(waiting)):
        for part in parts:
            frame = waiting.take()
            screen = screen or _Screen(frame, options)
            yield screen.show(frame, part) if isinstance(part, Patch) else screen.join(frame, part)


class _Screen:
    """What is really shown."""

    def __init__(self, first: Frame, options: VideoOptions) -> None:
        self._screen = np.zeros(first.pixels.shape[:2], np.int32)
        self._painter = Painter(self._screen, options)
        self._last = _rows(first.pixels)
        self._at_seam = self._last, self._screen.copy()

    def join(self, frame: Frame, seam: _Seam) -> Coded:
        # Each worker lets a small drift pass. Unless it is looked at here, drifts add up.
        rows, (source, screen) = _rows(frame.pixels), self._at_seam
        drifted = (_motion(source, rows) > 0) & (screen == self._screen)
        motion = np.maximum(_motion(self._last, rows), drifted)
        patch = self._painter.paint(_rows(seam.aim), motion, seam.life)
        self._at_seam = rows, self._screen.copy()
        return self._coded(frame, patch)

    def show(self, frame: Frame, patch: Patch) -> Coded:
        show_patch(patch.indices, patch.top, patch.left, patch.colors, self._screen)
        return self._coded(frame, patch)

    def _coded(self, frame: Frame, patch: Patch) -> Coded:
        self._last = _rows(frame.pixels)
        mse = screen_error(self._last, self._screen) / self._screen.size
        return Coded(frame, patch.picture, mse)


def _segments(frames: Iterable[Frame]) -> Iterator[_Segment]:
    run: list[np.ndarray] = []
    opens_clip = True
    for frame in frames:
        run.append(frame.pixels)
        length = segment_length(frame.pixels)
        if len(run) == length + _AHEAD:
            yield _Segment(run, length, opens_clip)
            run, opens_clip = run[length:], False
    if run:
        yield _Segment(run, len(run), opens_clip)


def _paint_segment(options: VideoOptions, segment: _Segment) -> list[Patch | _Seam]:
    frames, shape = list(map(_rows, segment.pixels)), segment.pixels[0].shape[:2]
    aims = np.empty((len(frames), *frames[0].shape), np.uint8)
    motions, lives = np.empty((2, len(frames), *shape), np.uint8)
    motions[0], aims[-1], lives[-1] = 255, frames[-1], _LAST_LIFE
    noise = round(_NOISE * min(options.looseness, 1))
    for later in range(len(frames) - 1, 0, -1):
        now = later - 1
        measure_motion(frames[now], frames[later], motions[later])
        ahead = motions[later], noise, aims[later], lives[later]
        look_ahead(frames[now], *ahead, aims[now], lives[now])
    _mark_rests(motions, lives)
    painter = Painter(np.zeros(shape, np.int32), options)
    steps = map(_rows, aims[: segment.length]), iter(motions), iter(lives)
    if segment.opens_clip:
        return list(map(painter.paint, *steps))
    aim, _, life = map(next, steps)
    show_frame(aim, painter.screen)
    return [_Seam(aim.copy(), life.copy()), *map(painter.paint, *steps)]


def _mark_rests(motions: np.ndarray, lives: np.ndarray) -> None:
    """Give a long life to each run that moves, and then stands quite still for a while."""
    count, height, width = motions.shape
    active = np.empty((count, height, -(-width // RUN)), np.bool_)
    for motion, runs in zip(motions, active, strict=True):
        find_active(motion, runs)
    for now in range(count - _AHEAD):
        rests = active[now] & ~active[now + 1 : now + 1 + _AHEAD].any(axis=0)
        if rests.any():
            np.copyto(lives[now], RESTING, where=rests.repeat(RUN, axis=1)[:, :width])


def _rows(pixels: np.ndarray) -> np.ndarray:
    return read_only(pixels.reshape(len(pixels), -1))


def _motion(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    motion = np.empty((len(before), before.shape[1] // 3), np.uint8)
    measure_motion(before, after, motion)
    return motion
