"""Small patches of a distinct colour, which least squares would not give an entry."""

import numpy as np

from farm.color.space import to_points
from farm.kernels.color import RGB_UNIT
from farm.kernels.histogram import FLAT_WEIGHT

# A patch is far from its entry: by a radius in RGB, and by so many typical errors.
PATCH_RADIUS, _TYPICAL_ERRORS = 64 * RGB_UNIT, 4
# It has a least area, and most of all pixels within the radius: it is no tail of a gradient.
_LEAST_AREA, _LEAST_SHARE = 5.5 * FLAT_WEIGHT, 0.75
_ENTRIES_PER_PATCH, _MAX_REJECTED = 7, 8


def find_patches(
    cells: np.ndarray, areas: np.ndarray, labels: np.ndarray, palette: np.ndarray
) -> list[np.ndarray]:
    """A mask of the cells of each patch, worst first.

    `cells` are N x 4 colours, and `labels` their entries of the K x 4 `palette`.
    """
    points, entries = to_points(cells, "rgb").T, to_points(palette, "rgb").T
    distances = np.square(points - entries.take(labels, axis=1)).sum(axis=0)
    if distances.max() <= PATCH_RADIUS**2:
        return []
    errors = distances * areas
    errors *= distances > max(PATCH_RADIUS**2, _TYPICAL_ERRORS**2 * errors.sum() / areas.sum())
    patches: list[np.ndarray] = []
    rejected = 0
    while errors.any() and len(patches) < len(palette) // _ENTRIES_PER_PATCH:
        worst = errors.argmax()
        apart = np.square(points - points[:, worst, None]).sum(axis=0)
        inner, around = apart <= PATCH_RADIUS**2 / 6, apart <= PATCH_RADIUS**2
        if areas[inner].sum() >= max(_LEAST_AREA, _LEAST_SHARE * areas[around].sum()):
            patches.append(inner)
        elif (rejected := rejected + 1) == _MAX_REJECTED:
            break
        errors[around] = 0
    return patches
