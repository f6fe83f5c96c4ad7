"""The screen of a GIF with so few colours that one palette serves all of it.

Each change of that palette repaints pixels that have not moved, so it is kept as long as possible.
What ends that is a still image made from the frame: no frame is let go until its worst local mean
is within a bound of the still's.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from farm.color.summary import Summary, summarise
from farm.kernels.screen import BLOCK, mark_stale, retire, screen_error, worst_window
from farm.media.clip import Frame
from farm.pools import LocalPool
from farm.stills.quantize import quantize
from farm.video.options import VideoOptions
from farm.video.painter import Painter, View
from farm.video.patches import Patch, empty_patch, exact_patch
from farm.video.planes import Box, box_round, motion_between, opaque_colors, pack, unpack
from farm.video.segments import Coded
from farm.video.steps import Step, is_divisible
from farm.video.tracking import EFFORT, SteadyTracker

_MENDS = 3  # The entries that may be replaced in a frame, before the whole palette is.
_RETOUCHED = 0.6  # Blocks that are off by this share of what is allowed are painted again.


class Still(NamedTuple):
    """A frame's colours, and what `quantize` makes of it alone."""

    summary: Summary
    palette: np.ndarray
    indices: np.ndarray
    error: float  # Of its worst local mean, in levels.


def make_stills(frames: Iterable[np.ndarray], options: VideoOptions) -> Iterator[Still]:
    last, metric = np.empty(0, np.uint8), options.metric
    for pixels in frames:
        if not np.array_equal(pixels, last):
            result = quantize(
                pixels, options.colors, metric=metric, dither=options.dither, pool=LocalPool(1)
            )
            error = worst_window(pack(pixels), pack(result.palette).take(result.indices))[0]
            still = Still(summarise(pixels, metric, EFFORT), result.palette, result.indices, error)
        last = pixels
        yield still


class LimitedScreen:
    """Follows the palette and paints each frame, in order."""

    def __init__(self, shape: tuple[int, int], options: VideoOptions) -> None:
        self._painter, self._tracker = Painter(shape, options, None), SteadyTracker(options)
        self._screen, self._options = self._painter.screen, options
        self._source = np.zeros(shape, np.int32)
        self._colors = np.empty(0, np.int32)  # Those that the screen may show.

    def show(self, frame: Frame, step: Step, view: View, still: Still) -> Coded:
        source, before = pack(step.pixels), self._screen.copy()
        motion, self._source = motion_between(self._source, source), source
        if (moved := np.count_nonzero(motion)) or not len(self._tracker.palette):
            self._tracker.advance(still.summary, moved / motion.size)
        exact = view.exact and still.summary.fits(self._options.colors)
        view = view._replace(exact=exact, cleared=None)
        patch = self._paint(view, motion, motion.copy())
        retouched = self._keep_bound(view, still)
        mse = screen_error(source, self._screen) / source.size

        cleared, apart = step.cleared, step.cleared_apart
        if retouched or (cleared and not apart):
            box = Box(0, 0, *source.shape)
            if cleared and not apart:
                # The plan could not know of changes to the palette, which may reach further.
                box = cleared.joined(box_round(self._screen != before) or cleared)
                apart = box != cleared and is_divisible(frame)
                cleared = cleared if apart else box
            patch = self._difference(before, box, bool(cleared) and not apart)
        self._painter.end_frame(cleared)
        return Coded(frame, [patch, empty_patch(cleared)] if apart else [patch], mse)

    def _paint(self, view: View, motion: np.ndarray, watched: np.ndarray) -> Patch:
        colors = opaque_colors(self._tracker.palette)
        retire(np.setdiff1d(self._colors, colors), self._screen)
        self._colors = colors
        return self._painter.paint(view._replace(palette=colors), motion, watched)

    def _keep_bound(self, view: View, still: Still) -> bool:
        """Paint on until the screen is near enough to the source. Returns whether it had to.

        Each attempt changes more: the worst places alone, then some entries, then the palette.
        After that the still itself is copied in, over a box that grows until it is the screen.
        """
        allowed, attempt = still.error + self._options.bound, 0
        while (worst := worst_window(self._source, self._screen))[0] >= allowed:
            _, top, left = worst
            window = Box(top, left, top + BLOCK, left + BLOCK)
            if attempt > _MENDS + 1:
                area = window.grown(BLOCK << attempt - _MENDS - 2).area
                shown = pack(still.palette).take(still.indices[area])
                np.copyto(self._screen[area], shown, where=shown < 0)
            else:
                if attempt > _MENDS:
                    self._tracker.palette = still.palette
                elif attempt:
                    self._tracker.mend(still.summary, self._worst_color(window))
                self._retouch(view, window, _RETOUCHED * allowed)
            attempt += 1
        return attempt > 0

    def _retouch(self, view: View, window: Box, limit: float) -> None:
        """Paint round a window again, and in each block that is off by more than `limit`."""
        watched = np.zeros(self._screen.shape, np.uint8)
        mark_stale(view.aim, self._screen, limit, np.ones_like(watched), watched)
        watched[window.grown(BLOCK).area] = 1
        self._paint(view, np.zeros_like(watched), watched)

    def _worst_color(self, window: Box) -> np.ndarray:
        source, shown = window.cut(self._source).ravel(), window.cut(self._screen).ravel()
        errors = np.square(unpack(source).astype(int) - unpack(shown)).sum(axis=1) * (source < 0)
        return source[errors.argmax(), None].view(np.uint8)

    def _difference(self, before: np.ndarray, box: Box, cleared: bool) -> Patch:
        patch = exact_patch(box.cut(before), box.cut(self._screen), box, cleared)
        assert patch is not None  # The screen has few colours.
        return patch
