"""The quality scale, and the search for the fewest colours that reach a quality."""

import math

import numpy as np

from farm.color.clusters import WeightedColors
from farm.color.options import MAX_QUALITY, MIN_COLORS
from farm.color.palette import palette_from_summary
from farm.color.space import to_points
from farm.color.summary import Summary

# Quality is 100 * exp(-error / this), for the mean squared error in the perceptual space. Fitted,
# so that a quality looks about as it does in pngquant.
_ERROR_SCALE = 200.0


def fewest_colors(
    summary: Summary, quality: float, most: int, metric: str, effort: int, dither: float
) -> tuple[np.ndarray, float]:
    """A palette that reaches `quality` where one colour fewer does not, and its own quality.

    If `most` colours fall short, it is their palette.
    """
    if summary.fits(most):
        most = len(summary.weights) + summary.has_clear
        if most <= MIN_COLORS or quality == MAX_QUALITY:
            return palette_from_summary(summary, most), MAX_QUALITY
    points = WeightedColors(to_points(summary.colors, "perceptual"), summary.weights)
    allowed = _ERROR_SCALE * math.log(MAX_QUALITY / quality)

    def attempt(count: int) -> tuple[np.ndarray, float]:
        palette = palette_from_summary(summary, count, metric, effort, dither=dither)
        if summary.fits(count):
            return palette, 0.0
        return palette, points.refine(to_points(palette, "perceptual"), 1).mean_error

    best, best_error = attempt(most)
    too_few, enough, count, error = MIN_COLORS - 1, most, most, best_error
    while best_error <= allowed and enough - too_few > 1:
        # Error falls about in proportion to the number of colours.
        guess = math.ceil(count * error / allowed) if error else (too_few + enough) // 2
        count = min(max(guess, too_few + 1), enough - 1)
        palette, error = attempt(count)
        if error <= allowed:
            enough, best, best_error = count, palette, error
        else:
            too_few = count
    return best, MAX_QUALITY * math.exp(-best_error / _ERROR_SCALE)
