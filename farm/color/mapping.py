"""An image and a palette to indices, tile by tile."""

import threading
from functools import lru_cache

import numpy as np

from farm.color.clusters import make_codebook
from farm.color.diffusion import Diffusion, plan_diffusion
from farm.color.result import Quantized
from farm.color.space import to_points, with_alpha
from farm.color.tiles import alpha_range, kernel_pixels, map_tiles, read_only, tile_rows
from farm.kernels.dither import map_dithered
from farm.kernels.lanes import LANES
from farm.kernels.mapping import UNSEEN, map_nearest, measure
from farm.kernels.mixtures import NODES_SHAPE, bring_into_gamut, mix_in_order
from farm.kernels.ordered import mix_pairs, overshoot
from farm.pools import Pool

_TILE_PIXELS, _LEAST_ROWS = 1 << 20, 192
_LEAD_IN = 16  # Rows dithered again above a tile, so that no seam shows where its errors start.
# Where a fixed palette cannot mix a colour, the nearest that it can is judged on these axes. The
# perceptual ones keep the brightness, and give up the hue.
_GAMUT_AXES = {
    "perceptual": np.array([[0.9, 1.77, 0.33], [0.5, -0.42, -0.08], [-0.17, -0.33, 0.5]]),
    "rgb": np.array([[6, 7, 6], [9, -6, -2], [2, 6, -9]]) / 11,
}


def map_image(
    pixels: np.ndarray,
    palette: np.ndarray,
    metric: str = "rgb",
    dither: float = 0.0,
    pool: Pool | None = None,
    pattern: str = "diffuse",
    fixed: bool = False,
) -> Quantized:
    """Map H x W x 3|4 pixels to a K x 3|4 palette, both uint8.

    Without dither each pixel takes its exact nearest entry, the first of equals. An opaque pixel
    takes an opaque entry if the palette has one. `fixed` says that the palette was not designed for
    these pixels. Full dither then gives an area the source's mean sRGB values, if any mixture can.
    """
    return map_and_tally(pixels, palette, metric, dither, pool, pattern, fixed)[0]


def map_and_tally(
    pixels: np.ndarray,
    palette: np.ndarray,
    metric: str,
    dither: float,
    pool: Pool | None,
    pattern: str,
    fixed: bool = False,
) -> tuple[Quantized, np.ndarray]:
    """As `map_image`, and which entries were used."""
    mapper = _TileMapper(palette, metric, float(dither), pattern, fixed)
    lead_in = 0 if mapper.diffusion is None else _LEAD_IN
    cuts = tile_rows(pixels, max(_TILE_PIXELS, _LEAST_ROWS * pixels.shape[1]), LANES, lead_in)
    tiles = [(pixels[max(rows.start - lead_in, 0) : rows.stop], rows) for rows in cuts]
    indices, error, used = np.empty(pixels.shape[:2], np.uint8), 0.0, np.zeros(len(palette), bool)
    for rows, mapped in zip(cuts, map_tiles(mapper.map, tiles, pool), strict=True):
        indices[rows] = mapped[0]
        error += mapped[1]
        used |= mapped[2]
    return Quantized(indices, palette, error / indices.size), used


def mean_error(pixels: np.ndarray, result: Quantized) -> float:
    """The squared error per pixel of a result against any pixels of its size."""
    padded = np.pad(result.indices.ravel(), (0, -result.indices.size % LANES))
    translucent = 4 in (pixels.shape[2], result.palette.shape[1])
    seen = np.full(len(result.palette), UNSEEN, np.int32)
    error = measure(kernel_pixels(pixels), padded, _packed(result.palette), translucent, seen)
    return error / result.indices.size


def _packed(palette: np.ndarray) -> np.ndarray:
    entries = np.ascontiguousarray(with_alpha(palette))
    return np.where(entries[:, 3] > 0, entries.view(np.int32).ravel(), 0)


def _mixable_entries(entries: np.ndarray) -> np.ndarray:
    """The RGB and the index of each opaque entry."""
    numbered = np.column_stack([entries[:, :3], np.arange(len(entries), dtype=np.uint8)])
    return np.ascontiguousarray(numbered[entries[:, 3] == 255])


def _spans_rgb_cube(mixable: np.ndarray) -> bool:
    corners = mixable[np.isin(mixable[:, :3], (0, 255)).all(axis=1), :3]
    return len(set(map(bytes, corners))) == 8


class _TileMapper:
    """A palette, laid out for the kernels."""

    def __init__(
        self, palette: np.ndarray, metric: str, dither: float, pattern: str, fixed: bool
    ) -> None:
        self._entries, self._packed = np.array(with_alpha(palette), order="C"), _packed(palette)
        self._dither, self._metric = dither, metric
        self._translucent = bool(self._entries[:, 3].min() < 255)
        self._mixable = _mixable_entries(self._entries) if fixed else np.empty((0, 4), np.uint8)
        diffused = dither > 0 and pattern == "diffuse"
        # A mean is right only in the space that the errors were diffused in.
        self._perceptual = metric == "perceptual" and not (fixed and diffused)
        points = to_points(self._entries, "perceptual" if self._perceptual else "rgb")
        self.diffusion: Diffusion | None = None
        self._limit_gamut = False
        if diffused:
            # Entries that are partly transparent would let each alpha mix other colours.
            solid = len(self._mixable) > 0 and bool(np.isin(self._entries[:, 3], (0, 255)).all())
            self._limit_gamut = solid and not _spans_rgb_cube(self._mixable)
            self.diffusion = plan_diffusion(self._packed, points, dither, fixed, solid)
        self._codebook = make_codebook(points)

    def map(self, tile: tuple[np.ndarray, slice]) -> tuple[np.ndarray, float, np.ndarray]:
        """A tile's indices, summed error and used entries. Its pixels begin with any lead-in."""
        pixels, top, rows = kernel_pixels(tile[0]), tile[1].start, tile[1].stop - tile[1].start
        count = rows * pixels.shape[1]
        padded = np.empty(count + -count % LANES, np.uint8)
        indices = padded[:count].reshape(rows, -1)
        translucent = self._translucent or alpha_range(pixels)[0] < 255
        slot_bits = min(max(count.bit_length() - 2, 10), 17)  # The cache stays within 512 kB.
        search = self._codebook, self._perceptual, translucent, slot_bits
        if self.diffusion is not None:
            source = self._in_gamut(pixels, self.diffusion) if self._limit_gamut else pixels
            arguments = (source, *search, *self.diffusion, indices)
            map_dithered(*arguments)
        else:
            map_nearest(pixels, *search, padded)
            if self._dither and len(self._mixable):
                mix_in_order(pixels, top, *self._mixtures(), self._entries, self._dither, indices)
            elif self._dither:
                pushed, others = np.empty(pixels.shape, np.uint8), np.empty_like(padded)
                overshoot(pixels, indices, self._entries, pushed)
                map_nearest(read_only(pushed), *search, others)
                others = others[:count].reshape(rows, -1)
                mix_pairs(pixels, top, others, self._entries, self._dither, indices)
        seen = np.full(len(self._packed), UNSEEN, np.int32)
        error = measure(pixels[-rows:], padded, self._packed, translucent, seen)
        return indices, error, seen != UNSEEN

    def _in_gamut(self, pixels: np.ndarray, diffusion: Diffusion) -> np.ndarray:
        """Without colours that no mixture has: their error would pile up, and bleed."""
        count = pixels.shape[0] * pixels.shape[1]
        moved = np.empty(count + -count % LANES, np.int32)
        exact = diffusion.palette, diffusion.entries, diffusion.scramble
        bring_into_gamut(pixels, *self._mixtures(), *exact, moved)
        return read_only(moved[:count].view(np.uint8).reshape(*pixels.shape[:2], 4))

    def _mixtures(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nodes = _known_nodes(self._mixable.tobytes(), self._metric, threading.get_ident())
        return self._mixable, _GAMUT_AXES[self._metric], nodes


@lru_cache(maxsize=16)
def _known_nodes(entries: bytes, metric: str, thread: int) -> np.ndarray:
    """The mixtures worked out so far, which the next image can use. Each thread fills its own."""
    return np.zeros(NODES_SHAPE, np.int32)
