"""The paper's job on a pool: farm out the batches, merge their classes, farm out the mapping."""

import math
from functools import partial

import numpy as np

from farm.color.mapping import map_image
from farm.color.palette import exact_palette
from farm.color.result import Quantized
from farm.model.workload import Phase, Workload
from farm.papers import costs, plain
from farm.papers.lvq import Classes, draw_batches, learn_batch, to_palette
from farm.papers.second_layer import second_layer
from farm.papers.settings import TwoLayerSettings
from farm.papers.weighted_merge import weighted_merge
from farm.pools import Pool

BAND_PIXELS = 1 << 20  # Mapped in one task, at most, unless a single row has more.


def two_layer_palette(
    pixels: np.ndarray, settings: TwoLayerSettings, pool: Pool, compiled: bool = True
) -> tuple[np.ndarray, tuple[Phase, ...]]:
    """The palette of `pixels` (N, 3), and the work that its second layer took."""
    learn = partial(learn_batch, settings, compiled=compiled)
    batches = list(pool.map(learn, draw_batches(pixels, settings)))
    if settings.merge == "weighted":
        centres, phases = weighted_merge(batches, settings, pool)
        return to_palette(centres), phases
    merged, _ = second_layer(Classes.joined(batches), settings)
    test = costs.STATISTICAL_TEST if settings.merge == "statistical" else costs.PROXIMITY_TEST
    work = costs.second_layer(settings.batches, settings.colors, settings.merge_passes, test)
    return to_palette(merged.vectors), (work,)


def run_two_layer(
    image: np.ndarray,
    settings: TwoLayerSettings,
    pool: Pool,
    row_tasks: bool = False,
    cold: bool = False,
) -> tuple[Quantized, Workload]:
    """Quantize `image` (H, W, 3), and compute its workload from the table of costs.

    The workload has a mapping task for each row. Real tasks take bands of rows, which gives the
    same indices, unless `row_tasks` is set. An image that fits the palette keeps its own colours.
    Workers that are `cold`, with no kernel loaded yet, do a small job without loading any.
    """
    height, width = image.shape[:2]
    steps = math.ceil(settings.batches / pool.workers) * settings.batch_size * settings.passes
    small = (
        steps <= plain.MOST_STEPS and math.ceil(height / pool.workers) * width <= plain.MOST_PIXELS
    )
    compiled = not (cold and small) or settings.merge == "weighted"
    palette, merge = two_layer_palette(image.reshape(-1, 3), settings, pool, compiled)
    palette = palette if (exact := exact_palette(image, settings.colors)) is None else exact
    rows = 1 if row_tasks else max(1, min(height // pool.workers, BAND_PIXELS // width))
    bands = (image[top : top + rows] for top in range(0, height, rows))
    short = rows * width <= plain.SHORT_BAND_PIXELS
    map_band = _map_band if compiled and not short else plain.map_band
    mapped = list(pool.map(partial(map_band, palette), bands))
    indices = np.concatenate([band for band, _ in mapped])
    result = Quantized(indices, palette, sum(error for _, error in mapped) / indices.size)
    return result, costs.paper_workload(width, height, **settings.sizes, merge=merge)


def _map_band(palette: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, int]:
    """Indices, and their squared error as a whole number, which sums alike in any bands."""
    mapped = map_image(band, palette)
    return mapped.indices, round(mapped.mse * mapped.indices.size)
