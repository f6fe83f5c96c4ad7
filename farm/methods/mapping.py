"""An image and a palette to indices, tile by tile."""

from dataclasses import dataclass

import numpy as np

from farm.methods.clusters import make_codebook
from farm.methods.result import Quantized
from farm.methods.space import to_points, with_alpha
from farm.methods.tiles import alpha_range, kernel_pixels, map_tiles, tile_rows
from farm.pools import Pool
from kernels.dither import map_dithered
from kernels.lanes import LANES
from kernels.mapping import UNSEEN, map_nearest, measure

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
    return map_and_tally(pixels, palette, metric, dither, pool)[0]


def map_and_tally(
    pixels: np.ndarray, palette: np.ndarray, metric: str, dither: float, pool: Pool | None
) -> tuple[Quantized, np.ndarray]:
    """As `map_image`, and which entries were used."""
    entries = np.ascontiguousarray(with_alpha(palette))
    points = to_points(entries, metric)
    mapper = _TileMapper(
        packed=np.where(entries[:, 3] > 0, entries.view(np.int32).ravel(), 0),
        codebook=make_codebook(points),
        perceptual=metric == "perceptual",
        translucent=bool(entries[:, 3].min() < 255),
        diffusion=_diffusion(points, dither) if dither else None,
    )
    lead_in = _LEAD_IN if dither else 0
    cuts = tile_rows(pixels, _TILE_PIXELS, LANES, lead_in)
    tiles = [(pixels[max(rows.start - lead_in, 0) : rows.stop], rows) for rows in cuts]
    indices, error, used = np.empty(pixels.shape[:2], np.uint8), 0.0, np.zeros(len(palette), bool)
    for rows, mapped in zip(cuts, map_tiles(mapper.map, tiles, pool), strict=True):
        indices[rows] = mapped[0]
        error += mapped[1]
        used |= mapped[2]
    return Quantized(indices, palette, error / indices.size), used


def _diffusion(points: np.ndarray, dither: float) -> np.ndarray:
    return np.array([dither] * 8 + [300] * 4 + [1, 10, 0, 0, 0, 0], np.float32)


def _entry_table(packed: np.ndarray) -> tuple[np.ndarray, int]:
    """A hash table of the entries' colours, and a multiplier under which no two share a slot."""
    table, scramble = np.zeros(1 << 15, np.int32), 1
    while True:
        scramble = scramble * 0x1E3779B1 % 2**32
        slots = packed.view(np.uint32) * np.uint32(scramble) >> 17
        table[slots] = packed
        if (table[slots] == packed).all():
            return table, scramble


@dataclass(frozen=True)
class _TileMapper:
    packed: np.ndarray
    codebook: np.ndarray
    perceptual: bool
    translucent: bool
    diffusion: np.ndarray | None

    def map(self, tile: tuple[np.ndarray, slice]) -> tuple[np.ndarray, float, np.ndarray]:
        """A tile's indices, summed error and used entries. Its pixels begin with any lead-in."""
        pixels, rows = kernel_pixels(tile[0]), tile[1].stop - tile[1].start
        count = rows * pixels.shape[1]
        padded = np.empty(count + -count % LANES, np.uint8)
        indices = padded[:count].reshape(rows, -1)
        translucent = self.translucent or alpha_range(pixels)[0] < 255
        job = pixels, self.codebook, self.perceptual, translucent
        if self.diffusion is None:
            slot_bits = min(max(count.bit_length() - 2, 10), 17)  # The cache stays within 512 kB.
            map_nearest(*job, slot_bits, padded)
        else:
            map_dithered(*job, self.diffusion, *_entry_table(self.packed), indices)
        seen = np.full(len(self.packed), UNSEEN, np.int32)
        error = measure(pixels[-rows:], padded, self.packed, translucent, seen)
        return indices, error, seen != UNSEEN
