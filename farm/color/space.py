"""Colours to points of a metric's space and back. `kernels.color` defines the spaces."""

import numpy as np

from farm.kernels import color
from farm.kernels.lanes import LANES

_LEVELS = np.arange(256.0)
_LINEAR = np.polyval([*color.LINEAR_LIGHT, 0], _LEVELS)
_TO_ROOTS, _TO_LINEAR, _TO_LEVELS = np.linalg.inv(
    [color.CONE_AXES, color.CONES, color.RGB_AXES]
).round(12)


def padded_planes(*columns: np.ndarray) -> np.ndarray:
    """N x C arrays side by side, as C x N float32. The last point repeats to fill the lanes."""
    count = len(columns[0])
    planes = np.empty((sum(part.shape[1] for part in columns), count + -count % LANES), np.float32)
    np.concatenate([part.T for part in columns], out=planes[:, :count], casting="unsafe")
    planes[:, count:] = planes[:, count - 1 : count]
    return planes


def with_alpha(colors: np.ndarray, opaque: float = 255) -> np.ndarray:
    """N x 3 or N x 4 as N x 4."""
    if colors.shape[1] == 4:
        return colors
    return np.column_stack([colors, np.full(len(colors), opaque, colors.dtype)])


def to_points(colors: np.ndarray, metric: str) -> np.ndarray:
    """N x 3|4 levels from 0 to 255, whole or not, as N x 4 float32 points."""
    planes = padded_planes(with_alpha(colors))
    color.convert_planes(planes, metric == "perceptual")
    return planes[:, : len(colors)].T


def to_colors(points: np.ndarray, metric: str) -> np.ndarray:
    """N x 4 points as N x 4 uint8 colours, rounded and brought into the RGB cube."""
    opacity = np.clip(points[:, 3:].astype(np.float64) / color.OPAQUE, 0, 1)
    solid = points[:, :3] / np.maximum(opacity, 1e-6)
    if metric == "perceptual":
        roots = _times(_TO_ROOTS, solid) + color.MID_GREY
        linear = _times(_TO_LINEAR, roots * roots * roots - color.CONE_BIAS)
        levels = np.interp(linear, _LINEAR, _LEVELS)
    else:
        levels = _times(_TO_LEVELS, solid) + 127.5
    colors = np.rint(np.hstack([levels, opacity * 255])).clip(0, 255).astype(np.uint8)
    colors[colors[:, 3] == 0] = 0
    return colors


def _times(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row multiplied by a 3 x 3 matrix. BLAS would round differently from CPU to CPU."""
    return rows[:, :1] * matrix[:, 0] + rows[:, 1:2] * matrix[:, 1] + rows[:, 2:] * matrix[:, 2]
