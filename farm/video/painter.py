"""One frame of a GIF: finds what is stale on screen, chooses a palette for it, and encodes it."""

from typing import NamedTuple

import numpy as np

from farm.kernels.motion import RESTING, RUN, mark_runs
from farm.kernels.paint import paint_patch
from farm.kernels.screen import REFINED, mark_stale
from farm.media.gif import index_bits
from farm.video.costs import palette_size, patch_costs
from farm.video.options import VideoOptions
from farm.video.patch_palette import Axes, Palette, Samples
from farm.video.patches import (
    MAX_COLORS,
    Patch,
    clear,
    code_buffer,
    empty_patch,
    exact_patch,
    padded,
)
from farm.video.planes import Box, active_runs, box_round, few_colors, is_flat, unpack

_REFINED_SHARE = 0.1  # A smaller part of the screen is not worth a palette of its own.
_POLISHED_BYTES = 8000  # Above this, a tighter box or a shorter table saves too little to try.
_SURROUNDINGS = 16  # The pixels round a patch that help to tell graphics from a photograph.
_RESTING_DRIFT = 2.3  # Where nothing has moved, a local mean may be so many times further off.
_NOWHERE = Box(0, 0, 1, 1)


class View(NamedTuple):
    """What the painter knows of a frame. The planes are H x W, as `kernels.motion` makes them."""

    aim: np.ndarray
    life: np.ndarray
    exact: bool  # The screen is to show just `aim`.
    palette: np.ndarray | None  # If given, the only colours that the screen may show, packed.
    cleared: Box | None  # If given, the patch must cover this box, which is cleared afterwards.


class Painter:
    """Paints frames in turn on its `screen`, which starts out clear.

    `first` is the palette of the clip's first frame, or None if this painter is to paint that.
    """

    def __init__(self, shape: tuple[int, ...], options: VideoOptions, first: Palette | None):
        self.screen, self._options = np.zeros(shape, np.int32), options
        self.first, self._count = first, palette_size(options)
        self._axes = Axes(options.metric, self.screen.size)
        self._moved: np.ndarray | None = None  # The runs in which the last frame's source moved.

    def paint(self, view: View, motion: np.ndarray, watched: np.ndarray | None = None) -> Patch:
        """`motion` is the source's since the last frame, and is written over.

        Pixels are checked for drift if they moved. At a seam, `watched` has all that moved since
        the last one.
        """
        moved, error = active_runs(motion), 0.0
        was_still = self._moved is not None and not self._moved.any()
        if was_still and not moved.any() and watched is None:
            return empty_patch(view.cleared)
        if not (patch := self._copy(view) if view.exact else None):
            drift = self._options.drift
            mark_stale(view.aim, self.screen, drift, motion if watched is None else watched, motion)
            if watched is not None and view.palette is None:
                # A new palette may do better where nothing has moved, but that costs bytes.
                mark_stale(
                    view.aim, self.screen, _RESTING_DRIFT * drift, np.ones_like(motion), motion
                )
            self._mark_refined(view, moved, motion)
            patch, error = self._approximate(view, motion)
        self._moved = moved
        self.first = self.first or Palette(patch.colors, error)
        return patch

    def follow(self, patch: Patch, motion: np.ndarray) -> None:
        """Show a patch that another painter made."""
        patch.show(self.screen)
        self._moved = active_runs(motion)

    def idle(self) -> None:
        """Pass a frame that is the same as the last, and for which nothing was painted."""
        self._moved = None

    def suppose(self, view: View) -> None:
        """Take it that another painter has put this frame on screen, with no error."""
        self.screen[:], self._moved = view.aim, None

    def end_frame(self, cleared: Box | None) -> None:
        if cleared:
            clear(self.screen[cleared.area])

    def _copy(self, view: View) -> Patch | None:
        box = view.cleared or box_round(view.aim != self.screen) or _NOWHERE
        patch = exact_patch(box.cut(self.screen), box.cut(view.aim), box, bool(view.cleared))
        if patch:
            patch.show(self.screen)
        return patch

    def _mark_refined(self, view: View, moved: np.ndarray, motion: np.ndarray) -> None:
        """Give a picture that has just come to rest a second palette, for its worst pixels."""
        if self._moved is not None and view.palette is None:
            rested = self._moved & ~moved & (view.life[:, ::RUN] == RESTING)
            if np.count_nonzero(rested) >= _REFINED_SHARE * rested.size:
                mark_runs(rested, REFINED, motion)

    def _approximate(self, view: View, motion: np.ndarray) -> tuple[Patch, float]:
        """A patch for the pixels with any `motion`, and the error of its palette."""
        box, cleared = view.cleared or box_round(motion) or _NOWHERE, bool(view.cleared)
        aim, before, life, motion = map(box.cut, (view.aim, self.screen, view.life, motion))
        active = active_runs(motion * (aim < 0) if aim.max() == 0 else motion)
        if not active.any():
            return exact_patch(before, before, box, cleared), 0.0  # type: ignore[return-value]
        colors, error = self._palette(view, box, (aim, before, life), active)
        costs = patch_costs(self._options, error, self.screen.size)
        points = self._axes.place(unpack(colors)).T.astype(np.int32, order="C")
        depth = index_bits(len(colors) + 1)
        after, indices, codes = before.copy(), np.empty(aim.shape, np.uint8), code_buffer(aim.size)
        size = paint_patch(
            *(aim, after, motion, life, active, box.top, box.left, self._axes.matrix),
            *(padded(colors), points, depth, costs, indices, codes),
        )
        patch = Patch(box.top, box.left, indices, colors, codes[:size].copy(), cleared)
        # With graphics or a palette that stays, many pixels could be held or painted alike.
        repeats = view.palette is not None or (self._count < MAX_COLORS and is_flat(aim))
        if size < _POLISHED_BYTES or not costs.tolerance or repeats:
            polished = exact_patch(before, after, box, cleared) or patch
            patch = min(polished, patch, key=lambda one: one.picture.size)
        self.screen[box.area] = after
        return patch, error

    def _palette(
        self, view: View, box: Box, planes: tuple[np.ndarray, ...], active: np.ndarray
    ) -> Palette:
        aim, before, life = planes
        if view.palette is None and (exact := self._exact_colors(view, box, aim, before)):
            return exact
        resting = life[:, ::RUN][active] == RESTING
        lasting = self.first is None or resting.mean() > 0.5
        samples = Samples(planes, active, lasting and view.palette is None, self._axes)
        if view.palette is None:
            return samples.choose(self._count, self.first, self._options.drift)
        return samples.adopt(view.palette)

    def _exact_colors(
        self, view: View, box: Box, aim: np.ndarray, before: np.ndarray
    ) -> Palette | None:
        """Any small part of a photograph has few colours, but they would not be worth a table."""
        graphic = is_flat(view.aim[box.grown(_SURROUNDINGS).area])
        colors = few_colors(aim, self._count)
        if colors is None and graphic:
            colors = few_colors(aim * (aim != before), self._count)
        if colors is None or not len(colors):
            return None
        worthwhile = graphic or few_colors(view.aim, self._count) is not None
        return Palette(colors, 0.0) if worthwhile else None
