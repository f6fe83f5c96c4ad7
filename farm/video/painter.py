"""One frame of the default GIF: a palette for what is stale on screen, and a patch in it."""

import math
from dataclasses import dataclass

import numpy as np

from farm.color.clusters import (
    ERROR,
    WEIGHT,
    WeightedColors,
    finalise,
    make_codebook,
    merge_clusters,
    split_boxes,
)
from farm.color.palette import exact_palette
from farm.color.space import with_alpha
from farm.kernels.motion import RESTING, RUN, SPARE_SAMPLES, find_active, sample_stale
from farm.kernels.paint import paint_patch
from farm.media.gif import GifPicture, index_bits, patch_picture
from farm.video.options import VideoOptions

# Whole-number axes keep a colour's point exact. The perceptual ones are brightness, which counts
# about 2.5 times as much, and two of hue. In both a level is about 6 long.
_AXES = {
    "perceptual": [[3, 7, 1], [4, -2, 1], [1, 0, -5]],
    "rgb": [[6, 0, 0], [0, 6, 0], [0, 0, 6]],
}
_LEVEL_SQUARED = 36

_EXACT = 1e-3  # An error below this is rounding.
_SAMPLES = 8192
# A clip's first frame, or one that comes to rest, may stay up to its end.
_LASTING_SAMPLES, _LASTING_STEPS = 65_536, 5
# A warm start is dropped if it is this much worse than the last fresh one, or this share is unused.
_WORSE, _UNUSED = 1.35, 0.1
_RENEWED = 0.06  # The share of the centres that a warm start draws anew.

# Fitted to the clips named in docs/benchmarks/video.md, at the default quality and for a palette
# of the usual error. A coarser one needs less tolerance and more dither, and hides more flicker.
_USUAL_ERROR = 12.0
_TOLERANCE = 92.0  # The squared error, for one frame, that saving a code is worth.
_CALM = 1.2  # What changing a still pixel costs, against the same error for one frame.
_DITHER = 0.38
_NEARLY_EXACT = 0.15  # Graphics that the palette holds better than this would only be speckled.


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
            if error < _EXACT:  # The sample may have missed a rare colour.
                patch = frame.reshape(len(frame), -1, 3)[top:bottom, left:right]
                exact = exact_palette(patch, self._options.colors)
                palette = palette if exact is None else exact
        else:  # The frame is still needed for its delay.
            top, bottom, left, right = 0, 1, 0, 1
            palette, error = np.zeros((1, 3), np.uint8), 0.0
        colors = np.zeros(256, np.int32)
        colors[: len(palette)] = with_alpha(palette).view(np.int32).ravel()
        indices = np.empty((bottom - top, right - left), np.uint8)
        codes = np.empty(2 * indices.size + 16, np.uint8)
        codebook, depth = make_codebook(palette @ self._axes.T), index_bits(len(palette))
        inputs = frame, self.screen, motion, life, active, top, left, self._axes
        size = paint_patch(
            *inputs, colors, codebook, len(palette), depth, *self._costs(error), indices, codes
        )
        picture = patch_picture(top, left, indices.shape, palette, codes[:size])
        return Patch(top, left, indices, colors, picture)

    def _costs(self, error: float) -> tuple[float, float, float]:
        """The tolerance, the calm and the dither for a palette with this mean squared error."""
        looseness, dither = self._options.looseness, self._options.dither
        coarseness = min(max(error / _USUAL_ERROR, 0.1), 4)
        scale = coarseness**0.175
        tolerance = _TOLERANCE * looseness**2 / scale * min(error / _NEARLY_EXACT, 1)
        calm = _CALM * min(looseness, 1) / math.sqrt(coarseness)
        return tolerance * _LEVEL_SQUARED, calm, _DITHER * scale if dither is None else dither

    def _palette(
        self, frame: np.ndarray, life: np.ndarray, active: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """A palette, and its mean squared error in levels."""
        area = int(np.count_nonzero(active)) * RUN
        at_rest = np.count_nonzero(life[:, ::RUN][active] == RESTING) * RUN
        lasting = not self.screen[0, 0] or 2 * at_rest > area
        period = max(1, area // (_LASTING_SAMPLES if lasting else _SAMPLES))
        samples = np.empty((area // period + SPARE_SAMPLES, 4), np.float32)
        samples = samples[: sample_stale(frame, self.screen, life, active, period, samples)]
        points, weights = samples[:, :3] @ self._axes.T, samples[:, 3]
        cloud = WeightedColors(points, weights)
        if lasting:
            centres, error = self._fresh(cloud, _LASTING_STEPS)
        else:
            centres, error = self._warm(cloud) or self._fresh(cloud, 1)
        self._centres = centres
        levels = (centres[:, None, :3] * self._inverse).sum(axis=2)
        return np.rint(levels).clip(0, 255).astype(np.uint8), error

    def _fresh(self, cloud: WeightedColors, steps: int) -> tuple[np.ndarray, float]:
        centres = split_boxes(cloud.points, cloud.weights, self._options.colors)[0]
        for _ in range(steps):
            totals = cloud.assign(centres)[2]
            centres = finalise(totals, centres)
        self._fresh_error = _mean_error(totals)
        return centres, self._fresh_error

    def _warm(self, cloud: WeightedColors) -> tuple[np.ndarray, float] | None:
        """One Lloyd step from the last centres, or None at a cut.

        Steps alone would strand centres where the scene has left, so a few pairs merge each time,
        and new centres are drawn in proportion to the error.
        """
        if self._centres is None:
            return None
        _, distances, totals = cloud.assign(self._centres)
        error, unused = _mean_error(totals), (totals[:, WEIGHT] == 0).mean()
        if not _EXACT < error < _WORSE * self._fresh_error or unused > _UNUSED:
            return None
        moved = finalise(totals, self._centres)
        colors = self._options.colors
        kept = merge_clusters(moved, totals[:, WEIGHT], int(colors * (1 - _RENEWED)))
        errors, count = np.cumsum(distances * cloud.weights, dtype=np.float64), colors - len(kept)
        drawn = errors.searchsorted((np.arange(count) + 0.5) / count * errors[-1])
        return np.vstack([kept, cloud.points[drawn]]), error


def _mean_error(totals: np.ndarray) -> float:
    return float(totals[:, ERROR].sum() / totals[:, WEIGHT].sum()) / _LEVEL_SQUARED
