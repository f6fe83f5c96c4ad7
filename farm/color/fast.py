"""The fast method: summarise, design a palette, map, and leave no entry unused."""

from dataclasses import replace

import numpy as np

from farm.color.clusters import nearest
from farm.color.mapping import map_and_tally, map_image
from farm.color.palette import arranged, palette_from_summary, unique_colors
from farm.color.quality import fewest_colors
from farm.color.result import Quantized
from farm.color.space import to_points, with_alpha
from farm.color.summary import Summary, summarise
from farm.color.tiles import tile_rows
from farm.kernels.color import RGB_UNIT
from farm.kernels.histogram import FLAT_WEIGHT
from farm.pools import Pool

# Dither hides the bands of wide areas. Where none would show it only adds noise and bytes. These
# limits are fitted.
_LEAST_AREA = 12  # With fewer pixels per entry, as in a small icon, no area is wide enough.
# In a graphic, the colours of so few pixels are those of edges, and cover at most this share.
_EDGE_PIXELS, _EDGE_SHARE = 24, 0.25
# A miss of one level in each channel is a step that any 8-bit image has. Where misses are rare,
# as in text, they may be larger. Both are squared RGB errors.
_UNSEEN_ERROR, _UNSEEN_RARE_ERROR, _RARE = 3, 8, 0.05


def quantize_fast(
    pixels: np.ndarray,
    colors: int,
    metric: str,
    dither: float,
    effort: int,
    pool: Pool | None,
    quality: int | None,
    pattern: str,
) -> Quantized:
    """Quantize H x W x 3|4 pixels to exactly `colors` used entries, or to their own if fewer.

    With a `quality`, to the fewest that reach it.
    """
    summary = summarise(pixels, metric, effort, pool, peaks=True)
    if pattern == "diffuse" and summary.weights.sum() < _LEAST_AREA * FLAT_WEIGHT * colors:
        dither = 0.0

    def design(dither: float) -> tuple[np.ndarray, float | None]:
        if quality is None:
            return palette_from_summary(summary, colors, metric, effort, dither=dither), None
        return fewest_colors(summary, quality, colors, metric, effort, dither)

    diffused = dither if pattern == "diffuse" and metric == "perceptual" else 0.0
    graphic = dither > 0 and _is_graphic(summary)
    palette, reached = design(0.0 if graphic else diffused)
    if graphic and not _shows_bands(summary, palette):
        dither = 0.0
    elif graphic and diffused:
        palette, reached = design(diffused)
    if quality and reached and reached >= quality:
        colors = len(palette)
    if summary.fits(colors):
        return replace(map_image(pixels, palette, pool=pool), quality=reached)
    result, used = map_and_tally(pixels, palette, metric, dither, pool, pattern)
    # Rounding or dithering now and then leaves an entry unused. A pixel always takes an entry of
    # its own colour, so one that is made from a pixel stays in use, and the passes end.
    while spare := colors - int(used.sum()):
        kept = with_alpha(result.palette[used])
        palette = arranged(np.vstack([kept, _missing_colors(pixels, result, kept, spare)]))
        result, used = map_and_tally(pixels, palette, metric, dither, pool, pattern)
    return replace(result, quality=reached)


def _is_graphic(summary: Summary) -> bool:
    """Do colours that are repeated exactly cover most of the image, as in a screenshot?"""
    weights = summary.weights
    edges = weights[weights < _EDGE_PIXELS * FLAT_WEIGHT].sum()
    return summary.is_exact and bool(edges <= _EDGE_SHARE * weights.sum())


def _shows_bands(summary: Summary, palette: np.ndarray) -> bool:
    """Does the palette miss the colours of a graphic's areas by enough to be seen?"""
    areas = summary.weights * (summary.weights >= _EDGE_PIXELS * FLAT_WEIGHT)
    distances = nearest(to_points(summary.colors, "rgb"), to_points(palette, "rgb"))[1]
    missed, error = areas[distances > 0].sum(), (areas * distances).sum() / RGB_UNIT**2
    if missed <= _RARE * areas.sum():
        return bool(error > _UNSEEN_RARE_ERROR * missed)
    return bool(error > _UNSEEN_ERROR * min(missed, areas.sum() / 2))


def _missing_colors(
    pixels: np.ndarray, result: Quantized, kept: np.ndarray, count: int
) -> np.ndarray:
    """`count` colours of pixels that `kept` lacks: the worst served of the first tiles with any."""
    colors = kept[kept[:, 3] > 0]
    known = len(colors)
    for rows in tile_rows(pixels, 1 << 14):
        source = with_alpha(pixels[rows].reshape(-1, pixels.shape[2]))
        shown = with_alpha(result.palette)[result.indices[rows].ravel()]
        errors = np.abs(source.astype(np.int16) - shown).sum(axis=1) * (source[:, 3] > 0)
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        colors = unique_colors(np.vstack([colors, source[worst]]))
        if len(colors) >= known + count:
            break
    return colors[known : known + count]
