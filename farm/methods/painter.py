"""One frame of the default GIF: a palette for what is stale on screen, and a patch in it."""

import math
from dataclasses import dataclass

import numpy as np

from farm.media.gif import GifPicture, index_bits, patch_picture
from farm.methods.clusters import ERROR, WEIGHT, Cloud, finalise, make_codebook, split_boxes
from farm.methods.space import with_alpha
from farm.methods.video_options import VideoOptions
from kernels.motion import RUN, SPARE_SAMPLES, find_active, sample_stale
from kernels.paint import paint_patch

# Whole-number axes keep a colour's point exact. The perceptual ones are brightness, which counts
# about 2.5 times as much, and two of hue. In both a level is about 6 long.
_AXES = {
    "perceptual": [[3, 7, 1], [4, -2, 1], [1, 0, -5]],
    "rgb": [[6, 0, 0], [0, 6, 0], [0, 0, 6]],
}
_LEVEL_SQUARED = 36

_SAMPLES = 8192
_FIRST_SAMPLES, _FIRST_STEPS = 65_536, 5  # A clip's first frame may stay up to its end.
# A warm start is dropped if it is this much worse than the last fresh one, or this share is unused.
_WORSE, _UNUSED = 1.03, 0.03

# Fitted to the clips named in docs/benchmarks/video.md, at the default quality and for a palette
# of the usual error. A coarser one gets more dither, and less care about flicker, which it hides.
_USUAL_ERROR = 12.0
_TOLERANCE = 80.0  # The squared error, for one frame, that saving a code is worth.
_CALM = 1.4  # What changing a still pixel costs, against the same error for one frame.
_DITHER = 0.38


@dataclass(frozen=True)
class Patch:
    """Indices into packed `colors`, in which 0 leaves the screen as it is, and their picture."""

    top: int
    left: int
    indices: np.ndarray
    colors: np.ndarray
    picture: GifPicture


class Painter:
    """Paints frames, H x 3W bytes, on a `screen` of packed colours, where 0 is still blank."""

    def __init__(self, screen: np.ndarray, options: VideoOptions) -> None:
        self.screen, self._options = screen, options
        self._axes = np.array(_AXES[options.metric], np.float32)
        self._inverse = np.linalg.inv(_AXES[options.metric])
        self._centres: np.ndarray | None = None
        self._fresh_error = 0.0

    def paint(self, frame: np.ndarray, motion: np.ndarray, life: np.ndarray) -> Patch:
        """`motion` and `life` are H x W, as `kernels.motion` makes them."""
        active = np.empty((len(motion), -(-motion.shape[1] // RUN)), np.bool_)
        top, bottom, left, right = find_active(motion, active)
        if bottom:
            palette, error = self._palette(frame, life, active)
        else:  # The frame is still needed for its delay.
            top, bottom, left, right = 0, 1, 0, 1
            palette, error = np.zeros((1, 3), np.uint8), 0.0
        colors = np.zeros(256, np.int32)
        colors[: len(palette)] = with_alpha(palette).view(np.int32).ravel()
        indices = np.empty((bottom - top, right - left), np.uint8)
        codes = np.empty(2 * indices.size + 16, np.uint8)
        size = paint_patch(
            *(frame, self.screen, motion, life, active, top, left),
            *(self._axes, colors, make_codebook(palette @ self._axes.T), len(palette)),
            *(index_bits(len(palette)), *self._costs(error), indices, codes),
        )
        picture = patch_picture(top, left, indices.shape, palette, codes[:size])
        return Patch(top, left, indices, colors, picture)

    def _costs(self, error: float) -> np.ndarray:
        """The tolerance, the calm and the dither for a palette with this mean squared error."""
        looseness, dither = self._options.looseness, self._options.dither
        coarseness = math.sqrt(min(max(error / _USUAL_ERROR, 0.25), 4))
        # Graphics that the palette holds exactly would only be speckled.
        tolerance = _TOLERANCE * _LEVEL_SQUARED * looseness * looseness * min(2 * error, 1)
        calm = _CALM * min(looseness, 1) / coarseness
        dither = _DITHER * math.sqrt(coarseness) if dither is None else dither
        return np.array([tolerance, calm, dither], np.float32)

    def _palette(
        self, frame: np.ndarray, life: np.ndarray, active: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """A palette, and its mean squared error in levels."""
        first = not self.screen[0, 0]
        area = np.count_nonzero(active) * RUN
        period = max(1, area // (_FIRST_SAMPLES if first else _SAMPLES))
        samples = np.empty((area // period + SPARE_SAMPLES, 4), np.float32)
        samples = samples[: sample_stale(frame, self.screen, life, active, period, samples)]
        points, weights = samples[:, :3] @ self._axes.T, samples[:, 3]
        cloud = Cloud(points, weights)
        centres = self._centres
        if centres is not None:
            totals = cloud.assign(centres)[2]
            unused = (totals[:, WEIGHT] == 0).mean()
            if _mean_error(totals) > _WORSE * self._fresh_error or unused > _UNUSED:
                centres = None
        if centres is None:
            centres = split_boxes(points, weights, self._options.colors)[0]
            totals = cloud.assign(centres)[2]
            self._fresh_error = _mean_error(totals)
        for _ in range(_FIRST_STEPS - 1 if first else 0):
            centres = finalise(totals, centres)
            totals = cloud.assign(centres)[2]
        self._centres = finalise(totals, centres)
        levels = (self._centres[:, None] * self._inverse).sum(axis=2)
        return np.rint(levels).clip(0, 255).astype(np.uint8), _mean_error(totals)


def _mean_error(totals: np.ndarray) -> float:
    return totals[:, ERROR].sum() / totals[:, WEIGHT].sum() / _LEVEL_SQUARED
