"""An image and a palette to indices, tile by tile."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from farm.color.clusters import make_codebook
from farm.color.options import DEFAULT_DITHER, MAX_COLORS
from farm.color.result import Quantized
from farm.color.space import to_points, with_alpha
from farm.color.tiles import alpha_range, kernel_pixels, map_tiles, read_only, tile_rows
from farm.kernels.dither import ENTRY_SLOT_BITS, map_dithered
from farm.kernels.lanes import LANES
from farm.kernels.mapping import UNSEEN, map_nearest, measure
from farm.kernels.ordered import mix_pairs, overshoot
from farm.pools import Pool

_TILE_PIXELS, _LEAST_ROWS = 1 << 20, 192
_LEAD_IN = 16  # Rows dithered again above a tile, so that no seam shows where its errors start.
# A palette's spacing is the median distance from an entry to the next. A diffused error is limited
# to a few spacings. With 256 colours a pixel repeats its neighbour's entry at a cost of up to this
# share of the squared spacing, which makes a PNG 5% smaller; with few colours the runs would show.
_LIMIT_SPACINGS, _SLACK = 2.0, 0.3
# Dither looks entries up on a grid of this side. A finer one looks no better and misses the cache.
_CELL_SPACINGS, _MAX_CELL = 0.33, 12.0


def map_image(
    pixels: np.ndarray,
    palette: np.ndarray,
    metric: str = "rgb",
    dither: float = 0.0,
    pool: Pool | None = None,
    pattern: str = "diffuse",
) -> Quantized:
    """Map H x W x 3|4 pixels to a K x 3|4 palette, both uint8.

    Without dither each pixel takes its exact nearest entry, the first of equals. An opaque pixel
    takes an opaque entry if the palette has one.
    """
    return map_and_tally(pixels, palette, metric, dither, pool, pattern)[0]


def map_and_tally(
    pixels: np.ndarray,
    palette: np.ndarray,
    metric: str,
    dither: float,
    pool: Pool | None,
    pattern: str,
) -> tuple[Quantized, np.ndarray]:
    """As `map_image`, and which entries were used."""
    entries, packed = with_alpha(palette), _packed(palette)
    points = to_points(entries, metric)
    diffused = dither and pattern == "diffuse"
    mapper = _TileMapper(
        entries=np.array(entries, order="C"),
        ordered=0.0 if diffused else float(dither),
        packed=packed,
        codebook=make_codebook(points),
        perceptual=metric == "perceptual",
        translucent=bool(entries[:, 3].min() < 255),
        diffusion=_diffusion(packed, points, float(dither)) if diffused else None,
    )
    lead_in = _LEAD_IN if diffused else 0
    cuts = tile_rows(pixels, max(_TILE_PIXELS, _LEAST_ROWS * pixels.shape[1]), LANES, lead_in)
    tiles = [(pixels[max(rows.start - lead_in, 0) : rows.stop], rows) for rows in cuts]
    indices, error, used = np.empty(pixels.shape[:2], np.uint8), 0.0, np.zeros(len(palette), bool)
    for rows, mapped in zip(cuts, map_tiles(mapper.map, tiles, pool), strict=True):
        indices[rows] = mapped[0]
        error += mapped[1]
        used |= mapped[2]
    return Quantized(indices, palette, error / indices.size), used


def mean_error(pixels: np.ndarray, result: Quantized) -> float:
    """The squared error a pixel of a result against any pixels of its size."""
    padded = np.pad(result.indices.ravel(), (0, -result.indices.size % LANES))
    translucent = 4 in (pixels.shape[2], result.palette.shape[1])
    seen = np.full(len(result.palette), UNSEEN, np.int32)
    error = measure(kernel_pixels(pixels), padded, _packed(result.palette), translucent, seen)
    return error / result.indices.size


def _packed(palette: np.ndarray) -> np.ndarray:
    entries = np.ascontiguousarray(with_alpha(palette))
    return np.where(entries[:, 3] > 0, entries.view(np.int32).ravel(), 0)


class _Diffusion(NamedTuple):
    """The settings of `map_dithered`."""

    strength: float
    cell: float
    limits: np.ndarray
    slack: float
    palette: np.ndarray
    entries: np.ndarray
    scramble: int


def _diffusion(packed: np.ndarray, points: np.ndarray, dither: float) -> _Diffusion:
    apart = np.zeros((len(points), len(points)), np.float32)
    for axis in points.T:
        apart += np.square(axis[:, None] - axis)
    apart[apart == 0] = np.inf
    spacing = float(np.sort(apart.min(axis=1))[len(points) // 2]) if np.isfinite(apart).any() else 0
    # The limit must let errors cross the widest gap of a palette that is not evenly spread.
    gaps = np.diff(np.sort(points, axis=0), axis=0).max(axis=0, initial=0)
    limits = np.maximum(gaps, _LIMIT_SPACINGS * spacing**0.5).astype(np.float32)
    fullness = len(points) / MAX_COLORS
    slack = _SLACK * spacing * fullness * min(dither / DEFAULT_DITHER, 1)
    cell = min(_CELL_SPACINGS * spacing**0.5 * fullness**0.25, _MAX_CELL)
    return _Diffusion(dither, cell, limits, slack, packed, *_entry_table(packed))


def _entry_table(packed: np.ndarray) -> tuple[np.ndarray, int]:
    """A hash table from colours to entries, and a multiplier under which no two share a slot."""
    colors, firsts = np.unique(packed, return_index=True)
    table, scramble = np.zeros((1 << ENTRY_SLOT_BITS) + 3, np.uint8), 1  # It is read 4 bytes wide.
    while True:
        scramble = scramble * 0x1E3779B1 % 2**32
        slots = colors.view(np.uint32) * np.uint32(scramble) >> 32 - ENTRY_SLOT_BITS
        table[slots] = firsts
        if (table[slots] == firsts).all():
            return table, scramble


@dataclass(frozen=True)
class _TileMapper:
    entries: np.ndarray
    ordered: float
    packed: np.ndarray
    codebook: np.ndarray
    perceptual: bool
    translucent: bool
    diffusion: _Diffusion | None

    def map(self, tile: tuple[np.ndarray, slice]) -> tuple[np.ndarray, float, np.ndarray]:
        """A tile's indices, summed error and used entries. Its pixels begin with any lead-in."""
        pixels, rows = kernel_pixels(tile[0]), tile[1].stop - tile[1].start
        count = rows * pixels.shape[1]
        padded = np.empty(count + -count % LANES, np.uint8)
        indices = padded[:count].reshape(rows, -1)
        translucent = self.translucent or alpha_range(pixels)[0] < 255
        slot_bits = min(max(count.bit_length() - 2, 10), 17)  # The cache stays within 512 kB.
        if self.diffusion is None:
            map_nearest(pixels, self.codebook, self.perceptual, translucent, slot_bits, padded)
            if self.ordered:
                pushed, others = np.empty(pixels.shape, np.uint8), np.empty_like(padded)
                overshoot(pixels, indices, self.entries, pushed)
                map_nearest(
                    read_only(pushed),
                    self.codebook,
                    self.perceptual,
                    translucent,
                    slot_bits,
                    others,
                )
                others = others[:count].reshape(rows, -1)
                mix_pairs(pixels, tile[1].start, others, self.entries, self.ordered, indices)
        else:
            map_dithered(
                pixels,
                self.codebook,
                self.perceptual,
                translucent,
                slot_bits,
                *self.diffusion,
                indices,
            )
        seen = np.full(len(self.packed), UNSEEN, np.int32)
        error = measure(pixels[-rows:], padded, self.packed, translucent, seen)
        return indices, error, seen != UNSEEN
