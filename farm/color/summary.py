"""The fast method's first layer: an image's colours as weighted cells of a grid.

The grid is the finest whose occupied cells fit a limit, so a screenshot keeps its exact colours and
a photograph gets about 6 bits per channel. Summaries hold whole numbers and merge in any order.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from farm.color.options import DEFAULT_EFFORT
from farm.color.space import with_alpha
from farm.color.tiles import alpha_range, kernel_pixels, map_tiles, tile_rows
from farm.errors import InputError
from farm.kernels.histogram import (
    FEW_COLORS,
    FLAT_WEIGHT,
    color_keys,
    count_cells,
    count_colors,
    sample_pixels,
    sum_cells,
)
from farm.pools import Pool

_TILE_PIXELS = 1 << 22
# One pixel in `period`, each row `slope` columns on from the last. Such a lattice does not beat
# with stripes or checks, and the sparsest still has a point in every patch of 4 x 4 pixels.
_EVERY_PIXEL = (1, 0)
_LATTICES = ((13, 4), (7, 3), (5, 2), (3, 1))
_MAX_PEAKS = 2048  # A peak has more than 1 / _MAX_PEAKS of the weight.
_EDGE_SAMPLES = 4  # An image with transparency is sampled so many times as closely.
_TABLE_SLOTS = 1 << 15
_CELLS_PER_EFFORT = 5120


class Cells(NamedTuple):
    """The occupied cells of a colour grid."""

    keys: np.ndarray  # N sorted uint32; see kernels.histogram.
    sums: np.ndarray  # 5 x N int64: weighted red, green, blue and alpha, then the weight.
    dropped_bits: int  # 0 if each cell is one colour.


_NO_CELLS = Cells(np.empty(0, np.uint32), np.empty((5, 0), np.int64), 0)


@dataclass(frozen=True, eq=False)
class Summary:
    """An image's colours, without the pixels that are fully transparent."""

    grid: Cells
    # Colours that cover much of the image, such as the levels of a shadow or a blown-out sky. A
    # coarse grid would blur them, so they have one of their own.
    peaks: Cells
    limit: int  # The most cells that the grid may have, here or in a merger with this.
    least_alpha: int
    greatest_alpha: int

    @cached_property
    def sums(self) -> np.ndarray:
        return np.hstack([self.grid.sums, self.peaks.sums])

    @property
    def weights(self) -> np.ndarray:
        return self.sums[4]

    @property
    def colors(self) -> np.ndarray:
        """Each cell's mean RGBA, N x 4."""
        return (self.sums[:4] / self.sums[4].astype(float)).T

    @property
    def has_clear(self) -> bool:
        """Is any pixel fully transparent?"""
        return self.least_alpha == 0

    @property
    def is_exact(self) -> bool:
        """Is each cell one colour?"""
        return self.grid.dropped_bits == self.peaks.dropped_bits == 0

    def fits(self, colors: int) -> bool:
        """Would so many palette entries hold every colour exactly?"""
        return len(self.weights) + self.has_clear <= colors


def summarise(
    pixels: np.ndarray,
    metric: str = "perceptual",
    effort: int = DEFAULT_EFFORT,
    pool: Pool | None = None,
    peaks: bool = False,
) -> Summary:
    """Summarise H x W x 3|4 pixels. Up to 256 colours, the summary holds every one exactly.

    The perceptual metric always keeps `peaks`.
    """
    peaks = peaks or metric == "perceptual"
    wanted = 1000 * (8 + 3 * effort * effort)  # The fewest samples of the whole image.
    period = pixels.shape[0] * pixels.shape[1] / wanted
    task = partial(
        _summarise_tile, period=period, metric=metric, limit=_CELLS_PER_EFFORT * effort, peaks=peaks
    )
    tiles = [pixels[rows] for rows in tile_rows(pixels, _TILE_PIXELS)]
    return merge_summaries(map_tiles(task, tiles, pool))


def summarise_colors(colors: np.ndarray, weights: np.ndarray, effort: int) -> Summary:
    """Summarise N x 3 uint8 colours, each of which stands for about `weights` pixels."""
    whole_weights = np.clip(weights * float(FLAT_WEIGHT), 1, 2**32 - 1).astype(np.uint64)
    samples = np.sort(color_keys(with_alpha(colors)) << 32 | whole_weights)
    limit = _CELLS_PER_EFFORT * effort
    return Summary(
        _cells(samples, min(limit, max(len(colors) // 3, FEW_COLORS))), _NO_CELLS, limit, 255, 255
    )


def merge_summaries(summaries: Iterable[Summary]) -> Summary:
    """One summary of all, no larger than each may be. The order makes no difference."""
    remaining = iter(summaries)
    if (first := next(remaining, None)) is None:
        raise InputError("there is no image to make a palette from")
    return reduce(_merge, remaining, first)


def _summarise_tile(
    tile: np.ndarray, period: float, metric: str, limit: int, peaks: bool
) -> Summary:
    tile = kernel_pixels(tile)
    samples, cells, alphas = _counted_samples(tile), limit, alpha_range(tile)
    if alphas[0] < 255:  # The edge of a shape is thin, and has colours of its own.
        period /= _EDGE_SAMPLES
    if samples is None:
        samples = _sample(tile, _lattice(period), metric)
        # Where most is flat, as round a photograph in a screenshot, the rest needs a closer look.
        varied = len(samples) * _lattice(period)[0] / (tile.shape[0] * tile.shape[1])
        if _lattice(2 * varied * period) < _lattice(period):
            samples = _sample(tile, _lattice(2 * varied * period), metric)
        samples.sort()
        if (seen := count_cells(samples, 0)) <= FEW_COLORS:  # The lattice missed most colours.
            samples = np.sort(_sample(tile, _EVERY_PIXEL, metric))
        cells = min(max(seen * 3 // 4, limit // 4), limit)  # A muted image needs fewer.
    samples = samples[samples.searchsorted(np.uint64(1 << 32)) :]  # Transparent pixels have key 0.
    common = samples[:0]
    if peaks and count_cells(samples, 0) > cells:
        samples, common = _part_peaks(samples)
    return Summary(_cells(samples, cells), _cells(common, _MAX_PEAKS), limit, *alphas)


def _part_peaks(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted samples in two: those of rare colours, and those of peaks."""
    keys, running = samples >> 32, np.cumsum(samples & 0xFFFFFFFF, dtype=np.int64)
    lasts = np.append(np.flatnonzero(keys[1:] != keys[:-1]), len(keys) - 1)
    is_peak = np.diff(running[lasts], prepend=0) > running[-1] // _MAX_PEAKS
    chosen = is_peak.repeat(np.diff(lasts, prepend=-1))
    return samples[~chosen], samples[chosen]


def _cells(samples: np.ndarray, limit: int) -> Cells:
    """At most `limit` cells, from sorted samples."""
    dropped_bits, count = _finest_grid(samples, 0, limit)
    keys, sums = np.empty(count, np.uint32), np.empty((5, count), np.int64)
    if count:
        sum_cells(samples, dropped_bits, keys, sums)
    return Cells(keys, sums, dropped_bits)


def _lattice(period: float) -> tuple[int, int]:
    """The sparsest lattice that takes at least one pixel in `period`."""
    return next((lattice for lattice in _LATTICES if lattice[0] <= period), _EVERY_PIXEL)


def _counted_samples(tile: np.ndarray) -> np.ndarray | None:
    """One sorted sample for each colour of a graphic, or None for a photograph."""
    table = np.zeros((_TABLE_SLOTS, 2), np.int32)
    if not count_colors(tile, table):
        return None
    colors, counts = table[np.flatnonzero(table.view(np.int64) != 0)].T.copy()
    keys = color_keys(colors.view(np.uint8).reshape(-1, 4))
    # A weight has 32 bits, which only a single row of 67 million pixels could pass.
    counts = np.minimum(counts, 2**32 // FLAT_WEIGHT - 1)
    return np.sort(keys << 32 | counts.astype(np.uint64) * FLAT_WEIGHT)


def _sample(tile: np.ndarray, lattice: tuple[int, int], metric: str) -> np.ndarray:
    samples = np.empty(tile.shape[0] * -(-tile.shape[1] // lattice[0]), np.uint64)
    return samples[: sample_pixels(tile, *lattice, metric == "perceptual", samples)]


def _finest_grid(samples: np.ndarray, dropped_bits: int, limit: int) -> tuple[int, int]:
    """The fewest bits to drop, from `dropped_bits` up, that leave `limit` cells; and the cells."""
    while (count := count_cells(samples, dropped_bits)) > limit:
        # A dropped bit at most halves the count, so this skips no grid that would do.
        dropped_bits += ((count - 1) // limit).bit_length()
    return dropped_bits, count


def _merge(a: Summary, b: Summary) -> Summary:
    limit = min(a.limit, b.limit)
    grids = _merge_cells(a.grid, b.grid, limit), _merge_cells(a.peaks, b.peaks, _MAX_PEAKS)
    alphas = min(a.least_alpha, b.least_alpha), max(a.greatest_alpha, b.greatest_alpha)
    return Summary(*grids, limit, *alphas)


def _merge_cells(a: Cells, b: Cells, limit: int) -> Cells:
    keys = np.concatenate([a.keys, b.keys])
    order = keys.argsort(kind="stable")
    keys = keys[order].astype(np.uint64)
    dropped_bits, _ = _finest_grid(keys << 32, max(a.dropped_bits, b.dropped_bits), limit)
    keys = (keys >> dropped_bits << dropped_bits).astype(np.uint32)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = np.add.reduceat(np.hstack([a.sums, b.sums]).take(order, axis=1), starts, axis=1)
    return Cells(keys[starts], sums, dropped_bits)
