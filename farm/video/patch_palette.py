"""A palette for the pixels that a patch will paint, weighted by how much they need one.

The design is that of the still quantizer, on the painter's own axes: a palette that is designed on
one set of axes and used on another looks worse and flickers more.
"""

from typing import NamedTuple

import numpy as np

from farm.color.clusters import WeightedColors, merge_clusters
from farm.color.design import design_centres
from farm.color.summary import summarise_colors
from farm.kernels.motion import RUN
from farm.kernels.screen import SPARE_SAMPLES, sample_stale
from farm.video.planes import pack, unpack

_PERCEPTUAL_AXES = [[4, 7, 1], [5, -4, 0], [1, 3, -6]]
_SAMPLES, _EFFORT = 8192, 1
# A clip's first frame, or one that comes to rest, may stay up to its end.
_LASTING_SAMPLES, _LASTING_EFFORT = 65_536, 4
# A warm start is dropped if it is this much worse than the last fresh one, or this share is unused.
_WORSE, _UNUSED = 1.2, 0.1
_RENEWED = 0.06  # The share of the entries that a warm start draws anew.
# A patch of fewer pixels would spend a tenth of its bytes or more on a full colour table.
_SMALL = 8192
_PIXELS_PER_COLOR, _FEWEST_COLORS = 16, 16
# Such a patch reuses the first palette up to these multiples of its error: mean, and greatest.
_REUSED, _WORST = 1.5, 30


class Palette(NamedTuple):
    """Packed colours, and their mean squared error in levels."""

    colors: np.ndarray
    error: float


class Axes:
    """Turns colours into the points between which the painter measures errors, and back.

    The axes are whole numbers, which keeps a colour's point exact. One level of a channel is about
    6 units. The perceptual ones are brightness, red against green, and yellow against blue.
    """

    def __init__(self, metric: str) -> None:
        rows = _PERCEPTUAL_AXES if metric == "perceptual" else 6 * np.eye(3)
        self.matrix, self._inverse = np.array(rows, np.float32), np.linalg.inv(rows).round(12)

    def points(self, colors: np.ndarray) -> np.ndarray:
        """From N packed colours."""
        return unpack(colors) @ self.matrix.T

    def colors(self, points: np.ndarray) -> np.ndarray:
        levels = (points[:, None, :3] * self._inverse).sum(axis=2)  # BLAS rounds by the CPU.
        return pack(np.rint(levels).clip(0, 255).astype(np.uint8))


class Samples:
    """Some of the colours that a patch may repaint. The `planes` are cut to the patch."""

    def __init__(
        self, planes: tuple[np.ndarray, ...], active: np.ndarray, lasting: bool, axes: Axes
    ) -> None:
        frame, screen, life = planes
        self.area, self.axes = int(np.count_nonzero(active)) * RUN, axes
        self.lasting = lasting
        period = max(1, self.area // (_LASTING_SAMPLES if lasting else _SAMPLES))
        colors = np.empty(self.area // period + SPARE_SAMPLES, np.int32)
        weights = np.empty(len(colors), np.float32)
        count = sample_stale(frame, screen, life, active, period, colors, weights)
        self.colors, self.weights = colors[:count], weights[:count]
        self.points = WeightedColors(axes.points(self.colors), self.weights)

    def labels(self, palette: np.ndarray) -> np.ndarray:
        return self.points.assign(self.axes.points(palette))[0]

    def errors(self, chosen: np.ndarray) -> np.ndarray:
        """Each sample's squared error in levels, given the packed colour that it takes."""
        steps = np.square(chosen.view(np.uint8).astype(np.float32) - self.colors.view(np.uint8))
        return steps[::4] + steps[1::4] + steps[2::4]

    def mean(self, errors: np.ndarray) -> float:
        return float((errors * self.weights).sum(dtype=float) / self.weights.sum(dtype=float))

    def judge(self, palette: np.ndarray) -> Palette:
        return Palette(palette, self.mean(self.errors(palette.take(self.labels(palette)))))

    def design(self, count: int) -> Palette:
        effort = _LASTING_EFFORT if self.lasting else _EFFORT
        summary = summarise_colors(unpack(self.colors), self.weights, effort)
        cells = (summary.colors[:, None, :3] * self.axes.matrix).sum(axis=2)
        if len(cells) > count:
            cells = design_centres(
                WeightedColors(cells, summary.weights), count, effort, True
            ).centres
        return self.judge(self.axes.colors(cells))


class PatchPalettes:
    """Chooses a palette of at most `count` colours for each patch in turn.

    `first` is that of the clip's first frame. It stands in the file's table, so it costs no bytes.
    """

    def __init__(self, count: int, first: Palette | None) -> None:
        self.count, self.first = count, first
        self._last: np.ndarray | None = None
        self._fresh_error = 0.0

    def choose(self, samples: Samples) -> Palette:
        if samples.area < _SMALL and (first := self.first):
            if len(first.colors):
                errors = samples.errors(first.colors.take(samples.labels(first.colors)))
                if max(samples.mean(errors) / _REUSED, errors.max() / _WORST) <= first.error:
                    return first
            wanted = max(samples.area // _PIXELS_PER_COLOR, _FEWEST_COLORS)
            if wanted < self.count:  # With the transparent index, these fill their table.
                return samples.design(2 ** wanted.bit_length() // 2 - 1)
        palette = None if samples.lasting else self._follow(samples)
        if palette is None:
            palette = samples.design(self.count)
            self._fresh_error = palette.error
        self._last = palette.colors
        return palette

    def _follow(self, samples: Samples) -> Palette | None:
        """A Lloyd step from the last palette, or None at a cut.

        Steps alone would strand entries where the scene has left, so a few pairs merge each time,
        and new entries are drawn in proportion to the error.
        """
        if self._last is None:
            return None
        fit = samples.points.refine(samples.axes.points(self._last), 1)
        error = samples.mean(samples.errors(self._last.take(fit.labels)))
        if not 0 < error < _WORSE * self._fresh_error or (fit.weights == 0).mean() > _UNUSED:
            return None
        kept = merge_clusters(fit.centres, fit.weights, int(self.count * (1 - _RENEWED)))
        errors = np.cumsum(fit.distances * samples.weights, dtype=float)
        shares = (np.arange(self.count - len(kept)) + 0.5) / (self.count - len(kept))
        centres = np.vstack([kept, samples.points.points[errors.searchsorted(shares * errors[-1])]])
        return Palette(samples.axes.colors(centres), error)
