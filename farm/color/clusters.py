"""k-means in stages, on plain weighted points: N x 3 or N x 4 coordinates and N weights.

A Lloyd step is `accumulate` on any shares of the points, a sum of the totals, and `finalise`.
Searches are exact in any order, and fastest when neighbouring points are near each other. A fourth
coordinate is alpha, as `space.to_points` gives it: opaque points then take only opaque centres.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from farm.color.space import padded_planes, with_alpha
from farm.kernels.boxes import merge_pairs, split
from farm.kernels.color import OPAQUE
from farm.kernels.lanes import LANES
from farm.kernels.lloyd import ERROR, WEIGHT, lloyd_steps
from farm.kernels.lloyd import RELAXATION as RELAXATION
from farm.kernels.nearest import FAR, MAX_CENTRES, PENALTY


class Fit(NamedTuple):
    """Centres after some Lloyd steps, and what the last step found before it moved them."""

    centres: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    totals: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.totals[:, WEIGHT]

    @property
    def error(self) -> float:
        return float(self.totals[:, ERROR].sum())

    @property
    def mean_error(self) -> float:
        return self.error / float(self.weights.sum())


def make_codebook(centres: np.ndarray) -> np.ndarray:
    """Centres laid out for `kernels.nearest.search`."""
    count, axes = centres.shape
    if not 0 < count <= MAX_CENTRES:
        raise ValueError(f"a codebook has 1 to {MAX_CENTRES} centres, not {count}")
    codebook = np.full((5, count + -count % LANES), FAR, np.float32)
    codebook[3, :count] = OPAQUE
    codebook[:axes, :count] = centres.T
    translucent = codebook[3] != OPAQUE
    codebook[4] = translucent * (0 if translucent.all() else PENALTY)
    return codebook


class WeightedColors:
    """Weighted points, laid out once for many searches."""

    def __init__(self, points: np.ndarray, weights: np.ndarray) -> None:
        self.size = len(points)
        self._planes = padded_planes(
            with_alpha(points.astype(np.float32, copy=False), OPAQUE), weights[:, None]
        )
        self._planes[WEIGHT, self.size :] = 0
        self.translucent = bool((self._planes[3] != OPAQUE).any())
        self.points, self.weights = self._planes[:4, : self.size].T, self._planes[4, : self.size]

    def assign(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's nearest centre and squared distance, and the centres' K x 6 totals."""
        return self.refine(centres, 1)[1:]

    def refine(self, centres: np.ndarray, steps: int) -> Fit:
        """Take one or more Lloyd steps, all but the last over-relaxed."""
        labels = np.empty(self._planes.shape[1], np.int32)
        distances = np.empty(len(labels), np.float32)
        totals = np.empty((len(centres), 6))
        codebook = make_codebook(centres)
        translucent = self.translucent or bool((codebook[3, : len(centres)] != OPAQUE).any())
        lloyd_steps(self._planes, codebook, translucent, steps, labels, distances, totals)
        moved = codebook[:4, : len(centres)].T
        return Fit(moved, labels[: self.size], distances[: self.size], totals)

    def refine_for_dither(self, fit: Fit, carried: float, steps: int) -> Fit:
        """Take Lloyd steps in which each point also carries a share of its last error.

        That is error diffusion in an area of the point's colour. Where centres surround a point
        its errors cancel. Elsewhere they add up, and pull a centre out to where mixtures reach it.
        """
        owed = copy(self)
        owed._planes = self._planes.copy()
        points = owed._planes[:4, : self.size]
        for _ in range(steps):
            points -= fit.centres.T.take(fit.labels, axis=1)
            points *= np.float32(carried)
            points += self.points.T
            fit = owed.refine(fit.centres, 1)
        return fit


def split_boxes(
    points: np.ndarray, weights: np.ndarray, count: int, cuts: int = 31
) -> tuple[np.ndarray, int]:
    """The means of up to `count` boxes of least variance, and how many points were examined.

    A box is cut across its widest axis, at the best of `cuts` places.
    """
    rows = np.zeros((len(points), 5), np.float32)
    rows[:, : points.shape[1]], rows[:, WEIGHT] = points, weights
    boxes = np.empty((count, 7))
    found, visits = split(
        rows if weights.all() else rows[weights > 0], boxes, np.empty((cuts + 1, 5))
    )
    return boxes[:found, : points.shape[1]], visits


def merge_clusters(centres: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of K x 4 centres: the pairs that add the least error merge, one by one."""
    clusters = padded_planes(centres, weights[:, None])
    clusters[WEIGHT, len(centres) :] = 0
    merge_pairs(clusters, int(np.count_nonzero(weights)) - count)
    return clusters[:4, clusters[WEIGHT] > 0].T


def nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest centre, the first of equals, and its squared distance."""
    return WeightedColors(points, np.ones(len(points))).assign(centres)[:2]


def accumulate(points: np.ndarray, weights: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """K x 6 totals of each centre's points: four weighted coordinates, weight and error."""
    return WeightedColors(points, weights).assign(centres)[2]


def finalise(totals: np.ndarray, centres: np.ndarray, relaxation: float = 1.0) -> np.ndarray:
    """Move each centre `relaxation` times the way to its points' mean. One with none stays."""
    weights = totals[:, WEIGHT, None]
    pull = totals[:, : centres.shape[1]] - weights * centres
    return centres + pull * (relaxation / np.where(weights > 0, weights, 1))
