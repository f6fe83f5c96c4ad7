"""`farm.quantize`: any image to a palette image, by any method."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from farm.errors import InputError
from farm.media.image import Picture, check_size, read_image
from farm.media.profile import Metadata
from farm.methods.fast import palette_from_summary
from farm.methods.mapping import map_image
from farm.methods.options import DEFAULT_EFFORT, check_options
from farm.methods.result import Quantized
from farm.methods.summary import summarise
from farm.methods.tiles import alpha_range
from farm.pools import LocalPool, Pool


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
) -> Quantized:
    """Reduce an image to at most `colors` colours."""
    metric, dither = check_options(colors, method, metric, dither, seed, effort)
    if isinstance(image, np.ndarray):
        image = Picture(image, Metadata())
    elif not isinstance(image, Picture):
        image = read_image(image, srgb=palette is not None)
    pixels, pool = image.pixels, pool or LocalPool()
    if palette is None and method != "fast":
        from farm.methods.classic import classic_palette

        palette = classic_palette(method, pixels[..., :3].reshape(-1, 3), colors, seed, pool)
    elif palette is None:
        palette = palette_from_summary(
            summarise(pixels, metric, effort, pool), colors, metric, effort
        )
    return replace(map_image(pixels, palette, metric, dither, pool), metadata=image.metadata)
