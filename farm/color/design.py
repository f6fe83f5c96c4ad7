"""Centres for weighted points, by k-means.

Lloyd steps only slide centres to the nearest local optimum. So the design makes too many centres,
refines them, and merges the pairs that matter least, which moves centres between regions.
"""

import math

import numpy as np

from farm.color.clusters import Fit, WeightedColors, merge_clusters, split_boxes

_BOX_POINTS = 2000  # More points give boxes no better.
_MAX_STRESS, _MAX_STRONG_STRESS = 4, 30  # In typical squared errors.
_GOLDEN = 0.618034  # Its multiples spread the rounds' choices evenly, with no random numbers.


def design_centres(points: WeightedColors, count: int, effort: int, stressed: bool) -> Fit:
    """At most `count` centres for points in a summary's order. If `stressed`, see `stress`."""
    fit = surplus_centres(points, count, 1 + stressed)
    if stressed:
        points = WeightedColors(points.points, points.weights * stress(fit))
    return reduce_centres(points, fit, count, effort)


def surplus_centres(points: WeightedColors, count: int, steps: int) -> Fit:
    """Half as many centres again as wanted, from boxes of least variance and some Lloyd steps."""
    boxes, _ = split_boxes(*_runs(points), max(count * 3 // 2, 64), cuts=11)
    return points.refine(boxes, steps)


def stress(fit: Fit, strong: bool = False) -> np.ndarray:
    """Factors for the points' weights. The eye finds the worst places, so these count more."""
    errors = fit.distances / np.float32(fit.mean_error or 1)
    if strong:
        return np.sqrt(1 + np.minimum(errors, _MAX_STRONG_STRESS))
    return np.sqrt(np.sqrt(1 + np.minimum(errors, _MAX_STRESS)))


def reduce_centres(points: WeightedColors, fit: Fit, count: int, effort: int) -> Fit:
    """Merge too many centres down to `count`, and search for better ones.

    The search has more rounds for fewer centres, where it is cheap and gains most.
    """
    fit = points.refine(merge_clusters(fit.centres, fit.weights, count), effort)
    rounds = min(3 * effort**3 // count, 3 * effort)
    return points.refine(_search(points, fit, count, rounds), effort) if rounds else fit


def _runs(points: WeightedColors) -> tuple[np.ndarray, np.ndarray]:
    """Means and weights of runs of neighbouring points: as good for boxes as points, and fewer."""
    weights = points.weights
    starts = weights > weights.sum() / _BOX_POINTS  # A heavy point is a run by itself.
    starts[1:] |= starts[:-1].copy()
    starts[:: -(-points.size // _BOX_POINTS)] = True
    sums = np.vstack([points.points.T[: 3 + points.translucent] * weights, weights])
    runs = np.add.reduceat(sums, np.flatnonzero(starts), axis=1)
    return (runs[:-1] / runs[-1]).T, runs[-1]


def _search(points: WeightedColors, fit: Fit, count: int, rounds: int) -> np.ndarray:
    """The best centres of some rounds, each adding fewer where the error is and merging."""
    best = fit
    for number in range(rounds):
        extra = math.ceil(count * (1 - number / rounds) / 2)
        errors = np.cumsum(fit.distances * points.weights, dtype=np.float64)
        shares = (np.arange(extra) + (number + 1) * _GOLDEN % 1) / extra
        added = points.points[errors.searchsorted(shares * errors[-1])]
        fit = points.refine(np.vstack([fit.centres, added]), 2)
        fit = points.refine(merge_clusters(fit.centres, fit.weights, count), 3)
        best = fit if fit.error < best.error else best
    return best.centres
