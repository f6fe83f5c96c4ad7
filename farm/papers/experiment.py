"""What the first paper's experiment needs besides the farm: its input, baseline and measures."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from farm.color.mapping import map_image
from farm.color.palette import exact_palette
from farm.color.result import Quantized
from farm.color.tiles import alpha_range
from farm.errors import InputError
from farm.media.image import Picture, read_image
from farm.papers.lvq import single_layer_palette
from farm.papers.settings import TwoLayerSettings


def read_opaque(path: Path) -> Picture:
    """An image as RGB pixels. The papers' methods have no place for transparency."""
    picture = read_image(path)
    if alpha_range(picture.pixels)[0] < 255:
        raise InputError(f"{path} has transparency, which the papers lack; use farm quantize")
    return replace(picture, pixels=np.ascontiguousarray(picture.pixels[..., :3]))


def run_single_layer(image: np.ndarray, settings: TwoLayerSettings) -> Quantized:
    """The baseline: one LVQ on the pixels that the farm trains on."""
    if (palette := exact_palette(image, settings.colors)) is None:
        palette = single_layer_palette(image.reshape(-1, 3), settings)
    return map_image(image, palette)


def snr_db(image: np.ndarray, mse: float) -> float | None:
    """Signal over noise, or None for an exact image. The paper prints it with the other sign."""
    if mse == 0:
        return None
    energy = int(np.einsum("ijk,ijk->", image, image, dtype=np.int64))
    return 10 * math.log10(energy / (image.size // 3) / mse)
