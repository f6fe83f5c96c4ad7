"""The default GIF: segments painted side by side, and joined on the master.

A worker cannot know what the segment before it leaves on screen, so it supposes that the screen
shows its first frame exactly, and codes the rest. The master keeps the real screen. It codes that
first frame itself, as one more patch, so a seam repaints no more than any other frame.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from farm.media.clip import Frame
from farm.methods.painter import Painter, Patch
from farm.methods.segments import Coded, Relay, segment_length
from farm.methods.video_options import VideoOptions
from farm.pools import Pool
from kernels.motion import (
    MAX_LIFE,
    expect_life,
    measure_motion,
    screen_error,
    show_frame,
    show_patch,
)


def code_painted(frames: Iterable[Frame], options: VideoOptions, pool: Pool) -> Iterator[Coded]:
    """Code opaque frames."""
    waiting, seams = Relay(frames), None
    for life, patches in pool.map(partial(_paint_segment, options), _segments(waiting)):
        frame = waiting.take()
        seams = seams or _Seams(life.shape, options)
        yield seams.paint(frame, life)
        for patch in patches:
            yield seams.show(waiting.take(), patch)


class _Seams:
    """The real screen, and the painting of each segment's first frame on it."""

    def __init__(self, shape: tuple[int, ...], options: VideoOptions) -> None:
        self._screen = np.zeros(shape, np.int32)
        self._painter = Painter(self._screen, options)
        self._last = np.empty(0)
        self._seam: tuple[np.ndarray, np.ndarray] | None = None  # Its source and its screen.

    def paint(self, frame: Frame, life: np.ndarray) -> Coded:
        rows = _rows(frame.pixels)
        if self._seam is None:
            motion = np.full_like(life, 255)
        else:
            # Each worker lets a small drift pass. Unless it is looked at here, drifts add up.
            source, screen = self._seam
            drifted = (_motion(source, rows) > 0) & (screen == self._screen)
            motion = np.maximum(_motion(self._last, rows), drifted)
        patch = self._painter.paint(rows, motion, life)
        self._seam = rows, self._screen.copy()
        return self._coded(frame, patch)

    def show(self, frame: Frame, patch: Patch) -> Coded:
        show_patch(patch.indices, patch.top, patch.left, patch.colors, self._screen)
        return self._coded(frame, patch)

    def _coded(self, frame: Frame, patch: Patch) -> Coded:
        self._last = _rows(frame.pixels)
        mse = screen_error(self._last, self._screen) / self._screen.size
        return Coded(frame, patch.picture, mse)


def _segments(frames: Iterable[Frame]) -> Iterator[list[np.ndarray]]:
    """The pixels of each segment, then of the frame after it; the last frame follows itself."""
    run: list[np.ndarray] = []
    for frame in frames:
        run.append(frame.pixels)
        if len(run) > segment_length(frame.pixels):
            yield run
            run = run[-1:]
    if run:
        yield run + run[-1:]


def _paint_segment(
    options: VideoOptions, pixels: list[np.ndarray]
) -> tuple[np.ndarray, list[Patch]]:
    """The life of a segment's first frame, and the patches of its others."""
    frames = [_rows(frame) for frame in pixels]
    motions = list(map(_motion, frames, frames[1:]))
    # Beyond the segment, each pixel is taken to go on moving as it last did.
    life, lives = np.full_like(motions[0], MAX_LIFE), []
    for motion in reversed(motions + motions[-1:] * 2):
        life, later = np.empty_like(motion), life
        expect_life(motion, later, life)
        lives.append(life)
    lives.reverse()
    screen = np.empty(life.shape, np.int32)
    show_frame(frames[0], screen)
    return life, list(map(Painter(screen, options).paint, frames[1:-1], motions, lives[1:]))


def _rows(pixels: np.ndarray) -> np.ndarray:
    rows = pixels.reshape(len(pixels), -1)
    rows.flags.writeable = False  # Writable and read-only arrays would each compile a kernel.
    return rows


def _motion(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    motion = np.empty((len(before), before.shape[1] // 3), np.uint8)
    measure_motion(before, after, motion)
    return motion
