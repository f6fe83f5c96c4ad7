"""The paper's second layer, which runs on the master alone."""

from functools import cache

import numpy as np
lazy from scipy.special import chdtri, fdtri

from farm.kernels.moments import COLUMNS, MOMENTS, PRODUCTS, ROWS
from farm.kernels.second_layer import merge_classes
from farm.papers.lvq import Classes, cube_weights
from farm.papers.settings import TwoLayerSettings

FIRST_RATE = 0.9
SIGNIFICANCE = 0.05
F_TABLE_SIZE = 1024  # Beyond this many degrees of freedom the critical value moves by under 0.4%.


@cache
def critical_values() -> tuple[tuple[float, float], np.ndarray]:
    """Those of chi-square at 6 and 3 degrees of freedom, and of F(3, d) for each d."""

    chi2 = float(chdtri(6, SIGNIFICANCE)), float(chdtri(3, SIGNIFICANCE))
    return chi2, fdtri(3, np.arange(F_TABLE_SIZE).clip(1), 1 - SIGNIFICANCE)


def second_layer(classes: Classes, settings: TwoLayerSettings) -> tuple[Classes, np.ndarray]:
    """Merge the first layer's classes. Returns the merged ones, and the unit that each joined."""
    moments = classes.moments
    if settings.as_printed:
        moments = moments.copy()
        moments[:, PRODUCTS:] = classes.dispersions[:, ROWS, COLUMNS] * classes.counts[:, None]
    chi2, f3 = critical_values() if settings.merge == "statistical" else ((0.0, 0.0), np.empty(0))
    weights = cube_weights(settings.colors, settings.seed, 2)
    pooled = np.zeros((settings.colors, MOMENTS))
    homes = np.empty(len(moments), np.int64)
    merge_classes(
        *(weights, pooled, homes, classes.vectors, moments),
        *(settings.merge_passes, FIRST_RATE, chi2, f3, settings.as_printed),
    )
    return Classes.occupied(weights, pooled), homes
