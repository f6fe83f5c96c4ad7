"""The fast method's second layer: a palette from a summary."""

import numpy as np

from farm.methods.clusters import lloyd, split_boxes
from farm.methods.options import DEFAULT_EFFORT
from farm.methods.space import to_colors, to_points
from farm.methods.summary import Summary


def palette_from_summary(
    summary: Summary,
    colors: int = 256,
    metric: str = "perceptual",
    effort: int = DEFAULT_EFFORT,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """K x 3 uint8, or K x 4 with transparency."""
    clear = np.zeros((int(summary.least_alpha == 0), 4), np.uint8)
    count = colors - len(clear)
    if len(summary.keys) <= count:
        palette = summary.colors.round().astype(np.uint8)
    else:
        points = to_points(summary.colors, metric)
        if start is None:
            centres, _ = split_boxes(points, summary.weights, count)
        else:
            centres = to_points(start[len(clear) :], metric)
        palette = to_colors(lloyd(points, summary.weights, centres, 2 * effort), metric)
    palette = np.vstack([clear, palette])
    return palette if summary.least_alpha < 255 else np.ascontiguousarray(palette[:, :3])
