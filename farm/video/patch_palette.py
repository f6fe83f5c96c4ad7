"""A palette for the pixels that a patch will paint, weighted by how much they need one.

The design is that of the still quantizer, on the painter's own axes: a palette that is designed on
one set of axes and used on another looks worse and flickers more.
"""

from typing import NamedTuple

import numpy as np

from farm.color.clusters import WeightedColors
from farm.color.design import design_centres
from farm.color.summary import summarise_colors
from farm.kernels.motion import RUN
from farm.kernels.screen import SPARE_SAMPLES, sample_stale
from farm.video.patches import MAX_COLORS
from farm.video.planes import pack, unpack

_PERCEPTUAL_AXES = [[4, 8, 1], [6, -6, 0], [1, 3, -5]]
# The eye misses fine detail in blue, but a frame of fewer pixels than this is often shown enlarged.
_ENLARGED, _ENLARGED_AXES = 100_000, [[4, 7, 1], [5, -4, 0], [1, 3, -6]]
_SAMPLES, _EFFORT = 4096, 1
# A clip's first frame, or one that comes to rest, may stay up to its end.
_LASTING_SAMPLES, _LASTING_EFFORT = 65_536, 4
# A patch of fewer pixels would spend a tenth of its bytes or more on a full colour table.
_SMALL = 8192
_PIXELS_PER_COLOR, _FEWEST_COLORS = 16, 16
# Such a patch reuses the first palette up to this multiple of its mean error, if the greatest error
# is within so many times the allowed drift of that of a new palette.
_REUSED, _WORSE = 1.5, 2


class Palette(NamedTuple):
    """Packed colours, and their mean squared error in levels."""

    colors: np.ndarray
    error: float


class Axes:
    """Turns colours into the points between which the painter measures errors, and back.

    The axes are whole numbers, which keeps a colour's point exact. One level of a channel is about
    6 units. The perceptual ones are brightness, red against green, and yellow against blue.
    """

    def __init__(self, metric: str, pixels: int) -> None:
        perceptual = _ENLARGED_AXES if pixels < _ENLARGED else _PERCEPTUAL_AXES
        rows = perceptual if metric == "perceptual" else 6 * np.eye(3)
        self.matrix, self._inverse = np.array(rows, np.float32), np.linalg.inv(rows).round(12)

    def place(self, levels: np.ndarray) -> np.ndarray:
        """The points of N x 3 levels."""
        return _transformed(levels, self.matrix)

    def colors(self, points: np.ndarray) -> np.ndarray:
        """The packed colours nearest to N points."""
        return pack(np.rint(_transformed(points, self._inverse)).clip(0, 255).astype(np.uint8))


def _transformed(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A matrix product that rounds alike on every processor, which that of BLAS does not."""
    first, second, third = (matrix[:, axis, None] * rows[:, axis] for axis in range(3))
    return (first + second + third).T


class Samples:
    """Some of the colours that a patch may repaint. The `planes` are cut to the patch."""

    def __init__(
        self, planes: tuple[np.ndarray, ...], active: np.ndarray, lasting: bool, axes: Axes
    ) -> None:
        frame, screen, life = planes
        self.area, self._axes = int(np.count_nonzero(active)) * RUN, axes
        self._effort = _LASTING_EFFORT if lasting else _EFFORT
        period = max(1, self.area // (_LASTING_SAMPLES if lasting else _SAMPLES))
        colors = np.empty(self.area // period + SPARE_SAMPLES, np.int32)
        weights = np.empty(len(colors), np.float32)
        count = sample_stale(frame, screen, life, active, period, colors, weights)
        summary = summarise_colors(unpack(colors[:count]), weights[:count], self._effort)
        self._levels = summary.colors[:, :3]
        self._points = WeightedColors(axes.place(self._levels), summary.weights)

    def choose(self, count: int, first: Palette | None, drift: float) -> Palette:
        """At most `count` colours. `first` is the file's own palette, which costs no bytes."""
        small = first and self.area < _SMALL
        if small and (wanted := max(self.area // _PIXELS_PER_COLOR, _FEWEST_COLORS)) < count:
            count = 2 ** wanted.bit_length() // 2 - 1  # With the index for holding, a full table.
        centres, labels = self._points.points, np.arange(self._points.size)
        if self._points.size > count:
            centres, labels = design_centres(self._points, count, self._effort, stressed=True)[:2]
        colors = self._axes.colors(centres)
        errors = self._errors(colors, labels)
        if small and first and len(first.colors):
            reused = self._errors(first.colors, self._labels(first.colors))
            worse = np.sqrt(reused.max()) - np.sqrt(errors.max())
            if self._mean(reused) <= _REUSED * first.error and worse <= _WORSE * drift:
                return first
        return Palette(colors, self._mean(errors))

    def adopt(self, colors: np.ndarray) -> Palette:
        """A given palette. If it leaves no index for holding, its least used colour is dropped."""
        if len(colors) > MAX_COLORS:
            uses = np.bincount(self._labels(colors), self._points.weights, len(colors))
            colors = np.delete(colors, uses.argmin())
        return Palette(colors, self._mean(self._errors(colors, self._labels(colors))))

    def _labels(self, colors: np.ndarray) -> np.ndarray:
        return self._points.assign(self._axes.place(unpack(colors)))[0]

    def _errors(self, colors: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each sample's squared error, in levels."""
        red, green, blue = np.square(self._levels - unpack(colors.take(labels))).T
        return red + green + blue

    def _mean(self, errors: np.ndarray) -> float:
        weights = self._points.weights
        return float((errors * weights).sum() / weights.sum(dtype=float))
