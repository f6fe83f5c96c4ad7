"""The paper's second layer: an LVQ over the first layer's classes, which tests before it merges."""

import numpy as np

from farm.kernels.competitive import pull, winner
from farm.kernels.jit import helper, kernel
from farm.kernels.moments import COUNT, MOMENTS, PRODUCTS, SUMS
from farm.kernels.similarity import boxes_overlap, same_population

# Classes hold about four pixels, and over half of their matrices would be singular without this.
VARIANCE_FLOOR = 4.0


@helper
def describe(moments: np.ndarray, row: int, as_printed: bool) -> tuple:
    """A class's (count, mean, dispersion).

    As printed, (8) pools dispersions without the spread between their means. The caller then
    supplies each class's own scatter as its products, and there is no floor.
    """
    n = moments[row, COUNT]
    mean = moments[row, SUMS] / n, moments[row, SUMS + 1] / n, moments[row, SUMS + 2] / n
    r, g, b = (0.0, 0.0, 0.0) if as_printed else mean
    floor = 0.0 if as_printed else VARIANCE_FLOOR
    dispersion = (
        max(moments[row, PRODUCTS] / n - r * r, 0.0) + floor,
        max(moments[row, PRODUCTS + 1] / n - g * g, 0.0) + floor,
        max(moments[row, PRODUCTS + 2] / n - b * b, 0.0) + floor,
        moments[row, PRODUCTS + 3] / n - r * g,
        moments[row, PRODUCTS + 4] / n - r * b,
        moments[row, PRODUCTS + 5] / n - g * b,
    )
    return n, mean, dispersion


@kernel
def merge_classes(
    weights: np.ndarray,
    pooled: np.ndarray,
    homes: np.ndarray,
    vectors: np.ndarray,
    moments: np.ndarray,
    passes: int,
    first_rate: float,
    chi2: tuple,
    f3: np.ndarray,
    as_printed: bool,
) -> None:
    """Train `weights` (3, K) on `vectors` (N, 3) with their `moments`.

    `pooled` (K, MOMENTS) starts at zero and ends as each class's moments, and `homes` (N) as each
    vector's class. A class with no pixels is free. An empty `f3` selects the proximity test.
    """
    free, step = weights.shape[1], 0
    fall = first_rate / (passes * len(vectors))
    for done in range(passes):
        for index in range(len(vectors)):
            if done:
                _add(pooled, homes[index], moments, index, -1.0)
                free += pooled[homes[index], COUNT] == 0
            red, green, blue = vectors[index, 0], vectors[index, 1], vectors[index, 2]
            home = winner(weights, red, green, blue)
            if free and pooled[home, COUNT]:
                ours, theirs = (
                    describe(pooled, home, as_printed),
                    describe(moments, index, as_printed),
                )
                if len(f3):
                    similar = same_population(ours, theirs, chi2, f3)
                else:
                    gap = weights[0, home] - red, weights[1, home] - green, weights[2, home] - blue
                    similar = boxes_overlap(gap, ours[2], theirs[2], as_printed)
                if not similar:
                    home = 0
                    while pooled[home, COUNT]:
                        home += 1
            rate = first_rate - fall * step
            if pooled[home, COUNT] == 0:
                free -= 1
                if not as_printed:  # (6) from a random weight would strand the class.
                    rate = 1.0
            pull(weights, home, np.float32(rate), red, green, blue)
            _add(pooled, home, moments, index, 1.0)
            homes[index] = home
            step += 1


@helper
def _add(pooled: np.ndarray, home: int, moments: np.ndarray, index: int, sign: float) -> None:
    for column in range(MOMENTS):
        pooled[home, column] += sign * moments[index, column]
