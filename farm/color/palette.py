"""The fast method's second layer: a palette from a summary, by weighted k-means.

Lloyd steps only slide centres to the nearest local optimum. So the method makes too many centres,
lets them settle, and merges the pairs that matter least, which moves centres between regions.
"""

import math

import numpy as np

from farm.color.clusters import Fit, WeightedColors, merge_clusters, split_boxes
from farm.color.options import DEFAULT_EFFORT, MIN_EFFORT
from farm.color.patches import PATCH_RADIUS, find_patches
from farm.color.space import to_colors, to_points, with_alpha
from farm.color.summary import Summary, summarise, summarise_colors
from farm.kernels.color import OPAQUE
from farm.kernels.histogram import FLAT_WEIGHT

_GOLDEN = 0.618034  # Its multiples spread the rounds' choices evenly, with no random numbers.
_ALPHA_GAP = 1000.0  # Put between opaque cells and the others, so that no centre takes both.

_BOX_POINTS = 2000  # More points give boxes no better.
_FLAT_AREA = 64 * FLAT_WEIGHT  # The least that counts as one.
_DAMPING, _MAX_STRESS = 0.22, 4  # Fitted to SSIMULACRA2.
_RANK = np.array([3, 6, 1, 10 * 256])  # Entries are ordered by alpha, then by lightness.


def exact_palette(pixels: np.ndarray, colors: int) -> np.ndarray | None:
    """The colours of H x W x 3|4 pixels, if there are no more than `colors`."""
    summary = summarise(pixels, "rgb", MIN_EFFORT)
    return palette_from_summary(summary, colors) if summary.fits(colors) else None


def design_palette(
    colors: np.ndarray, weights: np.ndarray, count: int, metric: str, effort: int
) -> np.ndarray:
    """At most `count` entries for N x 3 uint8 colours in any order. A pixel weighs about 1."""
    return palette_from_summary(summarise_colors(colors, weights, effort), count, metric, effort)


def palette_from_summary(
    summary: Summary,
    colors: int = 256,
    metric: str = "perceptual",
    effort: int = DEFAULT_EFFORT,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """A K x 3 uint8 palette, or K x 4 with transparency, from clear to opaque and dark to light.

    A summary with no more than `colors` colours gives just those. Otherwise a `start`, such as the
    last frame's palette, is refined instead: it keeps its size and its order.
    """
    if summary.fits(colors):
        return arranged(summary.colors.astype(np.uint8), summary.has_clear)
    cells = summary.colors
    lift = cells[:, 3].min() < 255
    weighted = WeightedColors(_place(cells, metric, lift), summary.weights)
    if start is not None:
        palette = with_alpha(start).copy()
        shown = palette[:, 3] > 0
        centres = weighted.refine(_place(palette[shown], metric, lift), effort).centres
        palette[shown] = to_colors(centres, metric)
        return palette[:, : start.shape[1]]

    count = colors - summary.has_clear
    centres = _design(weighted, cells, count, metric, effort)
    if summary.greatest_alpha == 255:
        centres[centres[:, 3].argmax(), 3] = OPAQUE
    return arranged(_distinct_colors(weighted, centres, count, metric), summary.has_clear)


def _design(
    weighted: WeightedColors, cells: np.ndarray, count: int, metric: str, effort: int
) -> np.ndarray:
    """`count` centres for a weighted whose weights are areas, and whose colours are `cells`."""
    areas = weighted.weights.astype(float)
    if metric == "perceptual":
        # Large areas count less than their size, the more so the more colours there are to share.
        weighted = WeightedColors(weighted.points, areas ** (1 - _DAMPING * math.sqrt(count / 256)))
    boxes, _ = split_boxes(*_runs(weighted), max(count * 3 // 2, 64), cuts=11)
    fit = weighted.refine(boxes, 2 if metric == "perceptual" else 1)
    if metric == "perceptual":
        # The eye finds the worst places, so large errors count more than their square.
        typical = np.float32(fit.error / fit.weights.sum() or 1)
        stress = np.sqrt(1 + np.minimum(fit.distances / typical, _MAX_STRESS))
        weighted = WeightedColors(weighted.points, weighted.weights * stress)
    fit = _reduce(weighted, fit, count, effort)
    patches = []
    if metric == "perceptual" or fit.distances.max() > PATCH_RADIUS**2:
        patches = find_patches(cells, areas, fit.labels, to_colors(fit.centres, metric))
    reserved = [np.average(weighted.points[patch], 0, areas[patch]) for patch in patches]
    if patches:
        others = ~np.any(patches, axis=0)
        weighted, areas = WeightedColors(weighted.points, weighted.weights * others), areas * others
        fit = _reduce(weighted, weighted.refine(fit.centres, 1), count - len(patches), effort)
    if metric == "perceptual":
        _snap_to_flat_areas(weighted, areas, fit)
    return np.vstack([fit.centres, *reserved])


def _place(colors: np.ndarray, metric: str, lift: bool) -> np.ndarray:
    points = to_points(colors, metric)
    if lift:
        points[colors[:, 3] >= 254.5, 3] = OPAQUE + _ALPHA_GAP
    return points


def _runs(weighted: WeightedColors) -> tuple[np.ndarray, np.ndarray]:
    """Means and weights of runs of neighbouring cells: as good for boxes as cells, and fewer."""
    run = -(-weighted.size // _BOX_POINTS)
    sums = np.vstack(
        [weighted.points.T[: 3 + weighted.translucent] * weighted.weights, weighted.weights]
    )
    runs = sums[:, ::run].copy()
    for offset in range(1, run):
        part = sums[:, offset::run]
        runs[:, : part.shape[1]] += part
    return (runs[:-1] / runs[-1]).T, runs[-1]


def _reduce(weighted: WeightedColors, fit: Fit, count: int, effort: int) -> Fit:
    """Merge too many centres down to `count`. Few are cheap to search on, and gain most by it."""
    fit = weighted.refine(merge_clusters(fit.centres, fit.weights, count), effort)
    rounds = min(3 * effort**3 // count, 3 * effort)
    return weighted.refine(_search(weighted, fit, count, rounds), effort) if rounds else fit


def _search(weighted: WeightedColors, fit: Fit, count: int, rounds: int) -> np.ndarray:
    """The best centres of some rounds, each adding fewer where the error is and merging."""
    best = fit
    for number in range(rounds):
        extra = math.ceil(count * (1 - number / rounds) / 2)
        errors = np.cumsum(fit.distances * weighted.weights, dtype=np.float64)
        shares = (np.arange(extra) + (number + 1) * _GOLDEN % 1) / extra
        added = weighted.points[errors.searchsorted(shares * errors[-1])]
        fit = weighted.refine(np.vstack([fit.centres, added]), 2)
        fit = weighted.refine(merge_clusters(fit.centres, fit.weights, count), 3)
        best = fit if fit.error < best.error else best
    return best.centres


def _snap_to_flat_areas(weighted: WeightedColors, areas: np.ndarray, fit: Fit) -> None:
    """Move a centre onto a cell that has most of its pixels: an exact colour needs no dither."""
    totals = np.bincount(fit.labels, areas)
    cells = np.flatnonzero(areas >= _FLAT_AREA)
    cells = cells[2 * areas[cells] > totals[fit.labels[cells]]]
    fit.centres[fit.labels[cells]] = weighted.points[cells]


def _distinct_colors(
    weighted: WeightedColors, centres: np.ndarray, count: int, metric: str
) -> np.ndarray:
    """Round centres to colours. The worst-served cells replace those that fall together."""
    colors = unique_colors(to_colors(centres, metric))
    if len(colors) < count:
        errors = weighted.assign(_place(colors, metric, weighted.translucent))[1] * weighted.weights
        worst = weighted.points[np.argsort(-errors, kind="stable")[: 2 * count]]
        colors = unique_colors(np.vstack([colors, to_colors(worst, metric)]))[:count]
    return colors


def unique_colors(colors: np.ndarray) -> np.ndarray:
    """The first of each visible colour, in their order."""
    packed = np.ascontiguousarray(colors).view(np.uint32).ravel()
    firsts = np.sort(np.unique(packed, return_index=True)[1])
    return colors[firsts[packed[firsts] > 0]]


def arranged(colors: np.ndarray, with_clear: bool = False) -> np.ndarray:
    """Entries with transparency go first, which keeps a PNG's list of alphas short."""
    colors = np.vstack([np.zeros((int(with_clear), 4), np.uint8), colors])
    colors = colors[np.argsort(colors @ _RANK, kind="stable")]
    return colors if colors[0, 3] < 255 else np.ascontiguousarray(colors[:, :3])
