"""An image and a palette to indices, tile by tile."""

from functools import partial

import numpy as np

from farm.methods.clusters import make_codebook
from farm.methods.result import Quantized
from farm.methods.space import to_points, with_alpha
from farm.methods.tiles import alpha_range, kernel_pixels, tile_rows
from farm.pools import LocalPool, Pool
from kernels.dither import map_dithered
from kernels.lanes import LANES
from kernels.mapping import map_nearest

_TILE_PIXELS = 1 << 20
_LEAD_IN = 8  # Rows dithered again above a tile, so that no seam shows where its errors start.


def map_image(
    pixels: np.ndarray,
    palette: np.ndarray,
    metric: str = "rgb",
    dither: float = 0.0,
    pool: Pool | None = None,
) -> Quantized:
    """Map H x W x 3|4 pixels to a K x 3|4 palette, both uint8.

    Without dither each pixel takes its exact nearest entry, the first of equals. An opaque pixel
    takes an opaque entry if the palette has one.
    """
    entries = np.ascontiguousarray(with_alpha(palette))
    task = partial(
        _map_tile,
        packed=entries.view(np.int32).ravel().copy(),
        codebook=make_codebook(to_points(entries, metric)),
        perceptual=metric == "perceptual",
        translucent=bool(entries[:, 3].min() < 255),
        dither=float(dither),
    )
    lead_in = _LEAD_IN if dither else 0
    cuts = tile_rows(pixels, _TILE_PIXELS, LANES, lead_in)
    tiles = (
        (pixels[max(rows.start - lead_in, 0) : rows.stop], rows.stop - rows.start) for rows in cuts
    )
    indices, error = np.empty(pixels.shape[:2], np.uint8), 0.0
    mapped = (pool if pool and len(cuts) > 1 else LocalPool(1)).map(task, tiles)
    for rows, (tile_indices, tile_error) in zip(cuts, mapped, strict=True):
        indices[rows] = tile_indices
        error += tile_error
    return Quantized(indices, palette, error / indices.size)


def _map_tile(
    tile: tuple[np.ndarray, int],
    packed: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    translucent: bool,
    dither: float,
) -> tuple[np.ndarray, float]:
    pixels, rows = kernel_pixels(tile[0]), tile[1]
    indices = np.empty((rows, pixels.shape[1]), np.uint8)
    shared = pixels, packed, codebook, perceptual, translucent or alpha_range(pixels)[0] < 255
    error = map_dithered(*shared, dither, indices) if dither else map_nearest(*shared, indices)
    return indices, error
