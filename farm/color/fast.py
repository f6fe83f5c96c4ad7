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
from farm.pools import Pool

# A miss of one level in each channel is a step that any 8-bit image has. Where misses are rare,
# they are the edges of text and lines, and may be larger. Both are squared RGB errors.
_UNSEEN_ERROR, _UNSEEN_EDGE_ERROR, _RARE = 3, 8, 0.05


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
    diffused = dither if pattern == "diffuse" else 0.0
    if quality is None:
        palette, reached = (
            palette_from_summary(summary, colors, metric, effort, dither=diffused),
            None,
        )
    else:
        palette, reached = fewest_colors(summary, quality, colors, metric, effort, diffused)
        colors = len(palette) if reached >= quality else colors
    if summary.fits(colors):
        return replace(map_image(pixels, palette, pool=pool), quality=reached)
    if dither and _nearly_exact(summary, palette):
        dither = 0.0
    result, used = map_and_tally(pixels, palette, metric, dither, pool, pattern)
    # Rounding or dithering now and then leaves an entry unused. A pixel always takes an entry of
    # its own colour, so one that is made from a pixel stays in use, and the passes end.
    while spare := colors - int(used.sum()):
        kept = with_alpha(result.palette[used])
        palette = arranged(np.vstack([kept, _missing_colors(pixels, result, kept, spare)]))
        result, used = map_and_tally(pixels, palette, metric, dither, pool, pattern)
    return replace(result, quality=reached)


def _nearly_exact(summary: Summary, palette: np.ndarray) -> bool:
    """Are the misses so slight, as in most screenshots, that dither would only add bytes?"""
    if not summary.is_exact:
        return False
    distances = nearest(to_points(summary.colors, "rgb"), to_points(palette, "rgb"))[1]
    missed = summary.weights[distances > 0].sum()
    error = (summary.weights * distances).sum() / RGB_UNIT**2
    whole = summary.weights.sum()
    if missed <= _RARE * whole:
        return bool(error <= _UNSEEN_EDGE_ERROR * missed)
    return bool(error <= _UNSEEN_ERROR * min(missed, whole / 2))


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
