"""Palette images out: PNG, GIF and Pillow.

Everywhere `indices` is H x W uint8 and `palette` is K x 3 or K x 4 uint8.
"""

import struct
from collections.abc import Iterator
from dataclasses import replace

import deflate
import numpy as np
lazy from PIL import Image

from farm.media import gif
from farm.media.chunks import PNG_END, indexed_head, png_chunk
from farm.media.profile import INCHES_PER_METRE, PNG_FIXED_POINT, Metadata, convert_to_srgb
from farm.media.scanlines import (
    DEFAULT_LEVEL,
    PARSING_LEVEL,
    ZLIB_HEADER,
    Mapper,
    bit_depth,
    deflated_scanlines,
    smallest_scanlines,
)
from farm.media.spaces import gamma_conversion

_ICON_PIXELS, _ASSET_PIXELS, _MOST_SEARCHED_PIXELS = 128 * 128, 1 << 20, 1 << 22
_SCREEN_DPIS = (72, 72), (90, 90), (96, 96)  # What editors write when nobody chose a resolution.


def encode_png(
    indices: np.ndarray,
    palette: np.ndarray,
    metadata: Metadata | None = None,
    level: int = DEFAULT_LEVEL,
    mapper: Mapper = map,
    keep_order: bool = True,
) -> bytes:
    """An indexed PNG at the smallest bit depth. `mapper` deflates the pieces of a large one.

    Without `keep_order`, the image stands alone. An icon then gets the order of entries that makes
    the smallest file, and a larger asset with transparency gets the search for filters that other
    images get only at the highest levels.
    """
    depth, icon = bit_depth(palette), indices.size <= _ICON_PIXELS
    asset = palette.shape[1] == 4 and indices.size <= _ASSET_PIXELS
    thorough = level >= PARSING_LEVEL and indices.size <= _MOST_SEARCHED_PIXELS
    if level >= DEFAULT_LEVEL and (icon or thorough or (asset and not keep_order)):
        orders = [np.arange(len(palette))]
        if icon and not keep_order:
            orders += _other_orders(indices, palette)
        labelled = [np.argsort(order).astype(np.uint8).take(indices) for order in orders]
        choice, data = smallest_scanlines(labelled, depth, level)
        palette = palette[orders[choice]]
    else:
        data = deflated_scanlines(indices, palette, depth, level, mapper)
    chunks = metadata_chunks(metadata or Metadata(), indices.size)
    head = indexed_head(indices.shape, depth, palette, chunks)
    return still_png(head, data)


def still_png(head: bytes, deflated: bytes | bytearray) -> bytes:
    """The whole file, whose zlib header marks it as ours."""
    return b"".join([head, png_chunk(b"IDAT", ZLIB_HEADER + deflated[2:]), PNG_END])


def _other_orders(indices: np.ndarray, palette: np.ndarray) -> list[np.ndarray]:
    """Entries by first use, so that a filter makes each new colour a 1, and by how often used.

    Those with transparency stay first, which keeps the list of alphas short.
    """
    opaque = (palette[:, 3:] == 255).all(axis=1)
    first_use = np.full(len(palette), indices.size)
    np.minimum.at(first_use, indices.ravel(), np.arange(indices.size))
    uses = np.bincount(indices.ravel(), minlength=len(palette))
    return [np.lexsort((first_use, opaque)), np.lexsort((-uses, opaque))]


def metadata_chunks(metadata: Metadata, pixels: int) -> Iterator[tuple[bytes, bytes]]:
    """The chunks of an image of so many pixels. An icon's leave out what viewers assume anyway."""

    def scaled(factor: float, *values: float) -> bytes:
        return b"".join(struct.pack(">I", round(value * factor)) for value in values)

    if pixels <= _ICON_PIXELS:
        if gamma_conversion(metadata.gamma, metadata.chromaticity) is None:
            metadata = replace(metadata, gamma=None, chromaticity=None)
        if tuple(map(round, metadata.dpi or ())) in _SCREEN_DPIS:
            metadata = replace(metadata, dpi=None)
    if metadata.cicp:
        yield b"cICP", metadata.cicp
        if metadata.mdcv:
            yield b"mDCV", metadata.mdcv
        if metadata.clli:
            yield b"cLLI", metadata.clli
    if metadata.icc:
        yield b"iCCP", b"ICC\0\0" + deflate.zlib_compress(metadata.icc)
    elif metadata.srgb_intent is not None:
        yield b"sRGB", bytes([metadata.srgb_intent])
    if metadata.gamma:
        yield b"gAMA", scaled(PNG_FIXED_POINT, metadata.gamma)
    if metadata.chromaticity:
        yield b"cHRM", scaled(PNG_FIXED_POINT, *metadata.chromaticity)
    if metadata.dpi:
        yield b"pHYs", scaled(INCHES_PER_METRE, *metadata.dpi) + b"\1"


def to_pil(
    indices: np.ndarray, palette: np.ndarray, metadata: Metadata | None = None
) -> Image.Image:
    """A Pillow image of mode P."""

    image = Image.frombytes("P", indices.shape[::-1], indices.tobytes())
    image.putpalette(palette[:, :3].tobytes())
    if alphas := palette[:, 3:].tobytes().rstrip(b"\xff"):
        # One clear entry is given by its index, which is the only form that Pillow's GIF takes.
        one_clear = alphas.lstrip(b"\xff") == b"\0"
        image.info["transparency"] = len(alphas) - 1 if one_clear else alphas
    image.info.update((metadata or Metadata()).as_pillow_info().items())
    return image


def encode_gif(indices: np.ndarray, palette: np.ndarray, metadata: Metadata | None = None) -> bytes:
    """A GIF, which knows only sRGB, and only clear and opaque."""
    palette = palette.copy()
    convert_to_srgb(palette[None], metadata or Metadata())
    binarise_alpha(palette)
    clear = np.flatnonzero(palette[:, 3:] == 0)
    if len(clear) > 1:
        merged = np.arange(len(palette), dtype=np.uint8)
        merged[clear] = clear[0]
        indices = merged[indices]
    return gif.still(indices, palette[:, :3], clear[0] if len(clear) else None)


def binarise_alpha(colors: np.ndarray) -> None:
    """Round alpha, if there is any, to clear or opaque, in place."""
    alpha = colors[..., 3:]
    alpha >>= 7
    alpha *= 255
