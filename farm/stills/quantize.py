"""`farm.quantize`: any image to a palette image, by any method."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farm.color.fast import quantize_fast
from farm.color.mapping import map_image
from farm.color.options import DEFAULT_EFFORT, MAX_COLORS, check_opaque, check_options
from farm.color.palette import exact_palette, fit_transparency
from farm.color.result import Quantized
from farm.color.tiles import alpha_range
from farm.errors import InputError
from farm.media.image import Picture, read_image
from farm.media.palettes import read_palette
from farm.media.profile import Metadata
from farm.media.stored import check_size
from farm.pools import LocalPool, Pool
lazy from farm.papers.classic import classic_palette


def quantize(
    image: Any,
    colors: int = 256,
    method: str = "fast",
    metric: str | None = None,
    dither: float | None = None,
    seed: int = 0,
    *,
    effort: int = DEFAULT_EFFORT,
    palette: Any = None,
    pool: Pool | None = None,
    quality: int | None = None,
    pattern: str = "diffuse",
    max_pixels: int | None = None,
    shared: bool = False,
) -> Quantized:
    """Reduce an image to at most `colors` colours. One that has no more comes back exact.

    `image` is a path, a file object, a file's bytes, a Pillow image, or a uint8 array: H x W grey,
    or H x W x 1, 2, 3 or 4 for grey, grey and alpha, RGB and RGBA. One of more than `max_pixels` is
    refused before it is decoded. `quality`, from 1 to 100, asks for the fewest colours that reach
    it.

    `metric` is "perceptual" or "rgb", and `dither` runs from 0 to 1; None means the method's own,
    which for the papers' methods is "rgb" without dither. `pattern` is "diffuse" or "ordered".
    `effort`, from 1 to 10, serves the fast method, and `seed` the others.

    A fixed `palette`, K x 3|4 or the path of a palette file, takes the place of `colors` and keeps
    its order. `shared` says that it was designed for this image among others, so that it is
    dithered like the image's own. Tiles of a large image run on `pool`, by default one thread
    per core, and the result is the same for every pool.
    """
    metric, dither = check_options(
        colors,
        method,
        metric,
        dither,
        seed,
        effort,
        fixed_palette=palette is not None and not shared,
        quality=quality,
        pattern=pattern,
    )
    fixed = None if palette is None else _as_palette(palette)
    picture = _as_picture(image, fixed is not None, max_pixels)
    pixels, pool = picture.pixels, pool or LocalPool()
    if fixed is not None:
        fixed = fit_transparency(fixed, *alpha_range(pixels))
        result = map_image(pixels, fixed, metric, dither, pool, pattern, fixed=not shared)
    elif method == "fast":
        result = quantize_fast(pixels, colors, metric, dither, effort, pool, quality, pattern)
    elif (exact := exact_palette(pixels, colors)) is not None:
        result = map_image(pixels, exact, pool=pool)
    else:
        check_opaque(alpha_range(pixels)[0] == 255, method)
        designed = classic_palette(method, pixels[..., :3].reshape(-1, 3), colors, seed, pool)
        result = map_image(pixels, designed, metric, dither, pool, pattern)
    return replace(result, metadata=picture.metadata, keep_order=fixed is not None)


def as_pixels(array: np.ndarray, max_pixels: int | None = None) -> np.ndarray:
    """A user's array as H x W x 3|4, or a refusal. RGB and RGBA are not copied."""
    if array.dtype != np.uint8:
        raise InputError(f"an image array must be uint8, from 0 to 255, not {array.dtype}")
    pixels = np.asarray(array[..., None] if array.ndim == 2 else array)
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4:
        raise InputError(
            f"an image array must be height x width, with 1 to 4 channels last, not {array.shape}"
        )
    if not pixels.size:
        raise InputError(f"the image array is empty: its shape is {array.shape}")
    check_size(pixels.shape[1], pixels.shape[0], max_pixels)
    if pixels.shape[2] == 1:
        return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
    return pixels.take([0, 0, 0, 1], axis=2) if pixels.shape[2] == 2 else pixels


def _as_picture(image: Any, srgb: bool, max_pixels: int | None) -> Picture:
    if isinstance(image, Picture):
        return image
    if isinstance(image, np.ndarray):
        return Picture(as_pixels(image, max_pixels), Metadata())
    return read_image(image, srgb=srgb, max_pixels=max_pixels)


def _as_palette(palette: Any) -> np.ndarray:
    if isinstance(palette, str | os.PathLike):
        return read_palette(Path(palette))
    wanted = f"a palette must be 1 to {MAX_COLORS} rows of 3 or 4 whole numbers from 0 to 255"
    try:
        rows = np.asarray(palette)
    except ValueError as error:  # Rows of different lengths.
        raise InputError(wanted) from error
    shaped = rows.ndim == 2 and 1 <= len(rows) <= MAX_COLORS and rows.shape[1] in (3, 4)
    if not (shaped and rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() <= 255):
        raise InputError(wanted)
    return rows.astype(np.uint8)
