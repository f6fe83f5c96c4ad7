"""The fast method's second layer: a palette from a summary."""

import math

import numpy as np

from farm.color.clusters import Fit, WeightedColors
from farm.color.design import design_centres, reduce_centres, stress, surplus_centres
from farm.color.options import DEFAULT_EFFORT, MAX_COLORS, MIN_EFFORT
from farm.color.patches import PATCH_RADIUS, find_patches
from farm.color.space import to_colors, to_points, with_alpha
from farm.color.summary import Summary, summarise
from farm.errors import InputError
from farm.kernels.color import OPAQUE
from farm.kernels.histogram import FLAT_WEIGHT

_ALPHA_GAP = 1000.0  # Put between opaque cells and the others, so that no centre takes both.
_FLAT_AREA = 64 * FLAT_WEIGHT  # The smallest area of one colour that counts as flat.
_RANK = np.array([3, 6, 1, 10 * 256])  # Entries are ordered by alpha, then by lightness.

# These are fitted; docs/benchmarks/quantize.md says to what.
_DAMPING = 0.15  # Large areas count less than their size.
# The metric suits fine detail, where the eye misses blue and yellow. It sees them in a whole area,
# so the design stretches that axis: by the first factor up to 32 colours, and not at all at 256.
_BLUE_YELLOW_STRETCH = 1.5, 1.0
# Nothing hides the error of a soft edge, and still less that of a shadow, whose cells are large.
_SOFT_WEIGHT, _SHADOW_AREA, _SHADOW_POWER = 1.5, 12 * FLAT_WEIGHT, 0.6
_EDGE_SHARE, _EDGE_BOOST = 0.04, 16  # Even a thin edge needs some entries, or it is jagged.
_NEARLY_OPAQUE = 2.0  # In typical errors.
_CARRIED = 0.85  # Of the error that dither passes on, the design counts this share.
_DITHER_STEPS = 4


def exact_palette(pixels: np.ndarray, colors: int) -> np.ndarray | None:
    """The colours of H x W x 3|4 pixels, if there are no more than `colors`."""
    summary = summarise(pixels, "rgb", MIN_EFFORT)
    return palette_from_summary(summary, colors) if summary.fits(colors) else None


def palette_from_summary(
    summary: Summary,
    colors: int = 256,
    metric: str = "perceptual",
    effort: int = DEFAULT_EFFORT,
    start: np.ndarray | None = None,
    dither: float = 0.0,
) -> np.ndarray:
    """A K x 3 uint8 palette, or K x 4 with transparency, from clear to opaque and dark to light.

    A summary with no more than `colors` colours gives just those. Otherwise a `start`, such as the
    last frame's palette, is refined instead: it keeps its size and its order. With `dither`, a
    perceptual palette is designed for error diffusion of that strength.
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
    centres = _design(weighted, cells, count, metric, effort, dither)
    if summary.greatest_alpha == 255:
        centres[centres[:, 3].argmax(), 3] = OPAQUE
    return arranged(_distinct_colors(weighted, centres, count, metric), summary.has_clear)


def _design(
    weighted: WeightedColors, cells: np.ndarray, count: int, metric: str, effort: int, dither: float
) -> np.ndarray:
    """`count` centres for points whose weights are areas, and whose colours are `cells`."""
    areas, perceptual = weighted.weights.astype(float), metric == "perceptual"
    scale = np.ones(4, np.float32)
    if perceptual:
        scale[2] = np.interp(count, (32, MAX_COLORS - 1), _BLUE_YELLOW_STRETCH)
        weighted, fit = _weigh_for_the_eye(weighted.points * scale, areas, count)
        fit = reduce_centres(weighted, fit, count, effort)
    else:
        fit = design_centres(weighted, count, effort, stressed=False)
    patches = []
    if perceptual or fit.distances.max() > PATCH_RADIUS**2:
        patches = find_patches(cells, areas, fit.labels, to_colors(fit.centres / scale, metric))
    reserved = [np.average(weighted.points[patch], 0, areas[patch]) for patch in patches]
    if patches:
        others = ~np.any(patches, axis=0)
        weighted, areas = WeightedColors(weighted.points, weighted.weights * others), areas * others
        fit = reduce_centres(
            weighted, weighted.refine(fit.centres, 1), count - len(patches), effort
        )
    if perceptual and dither:
        fit = weighted.refine_for_dither(fit, _CARRIED * dither, _DITHER_STEPS)
    if perceptual:
        _snap_to_flat_areas(weighted, areas, fit)
    return np.vstack([fit.centres, *reserved]) / scale


def _weigh_for_the_eye(
    points: np.ndarray, areas: np.ndarray, count: int
) -> tuple[WeightedColors, Fit]:
    """The points, weighted by how much their errors show, and too many centres for them."""
    weights, soft = areas ** (1 - _DAMPING), np.flatnonzero(points[:, 3] < OPAQUE)
    if len(edge := soft[areas[soft] < _SHADOW_AREA]):
        weights[edge] *= np.clip(_EDGE_SHARE * weights.sum() / weights[edge].sum(), 1, _EDGE_BOOST)
    weights[soft] *= _SOFT_WEIGHT * np.maximum(areas[soft] / _SHADOW_AREA, 1) ** _SHADOW_POWER
    fit = surplus_centres(WeightedColors(points, weights), count, 2)
    # Soft pixels have large errors, so a strong stress would give them the picture's entries.
    weighted = WeightedColors(points, weights * stress(fit, strong=not len(soft)))
    # A nearly opaque cell can share an opaque entry, which leaves more entries for the picture.
    margin = min(_NEARLY_OPAQUE * math.sqrt(fit.mean_error), OPAQUE / 8)
    nearly = soft[points[soft, 3] > OPAQUE - margin]
    if len(nearly) and len(soft) < len(points):
        weighted.points[nearly] *= OPAQUE / points[nearly, 3:]
        weighted.points[nearly, 3] = OPAQUE + _ALPHA_GAP
        fit = surplus_centres(weighted, count, 2)
    return weighted, fit


def _place(colors: np.ndarray, metric: str, lift: bool) -> np.ndarray:
    """Colours as points. `lift` moves the opaque ones away from the others."""
    points = to_points(colors, metric)
    if lift:
        points[colors[:, 3] >= 254.5, 3] = OPAQUE + _ALPHA_GAP
    return points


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


def fit_transparency(palette: np.ndarray, least: int, greatest: int) -> np.ndarray:
    """A fixed palette, with a transparent entry at its end if this range of alpha needs one."""
    entries = with_alpha(palette)
    if greatest == 255 and entries[:, 3].max() < 255:
        raise InputError("the image has opaque pixels, but the palette has no opaque colour")
    if least == 0 < entries[:, 3].min() or least < 128 < 255 == entries[:, 3].min():
        if len(entries) == MAX_COLORS:
            raise InputError(
                f"the image has transparency, but the palette's {MAX_COLORS} colours leave no room "
                "for a transparent one"
            )
        return np.vstack([entries, np.zeros(4, np.uint8)])
    return entries if entries[:, 3].min() < 255 else np.ascontiguousarray(entries[:, :3])
