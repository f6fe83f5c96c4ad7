"""Decoding through Pillow: any format and mode to upright 8-bit RGB or RGBA."""

import io
import struct
from importlib import import_module

import numpy as np
from PIL import Image, ImageFile

from farm.errors import InputError
from farm.media.image import check_size
from farm.media.profile import Metadata, icc_mode, srgb_conversion

_PLUGINS = ("Jpeg", "Png", "Gif", "WebP", "Avif", "Tiff", "Bmp", "Ppm", "Qoi", "Jpeg2K", "Tga")
_STRIP_PIXELS = 1 << 18
_ORIENTATION = 0x0112


def decode(source: bytes | Image.Image, srgb: bool) -> tuple[np.ndarray, Metadata]:
    try:
        image = _open(source) if isinstance(source, bytes) else source
        check_size(*image.size)
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise InputError("it is an animation; use farm video or farm.quantize_frames")
        image.load()
        return _shown(image, srgb)
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        raise InputError(f"it is damaged ({error})") from error


def _open(data: bytes) -> ImageFile.ImageFile:
    """Like Image.open, whose limit of size is lower than ours and is set for the whole process."""
    for plugin in _PLUGINS:
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accept = Image.OPEN[plugin.upper().replace("2K", "2000")]
        if accept and accept(data[:16]) is True:
            return factory(io.BytesIO(data), "")
    raise InputError("it is not an image in a known format")


def _shown(image: Image.Image, srgb: bool) -> tuple[np.ndarray, Metadata]:
    info = image.info
    metadata = Metadata(
        info.get("icc_profile"), info.get("gamma"), info.get("chromaticity"), info.get("srgb")
    )
    conversion = None
    mode = icc_mode(metadata)
    if srgb or mode != "RGB":
        conversion, metadata = srgb_conversion(metadata), Metadata()
    orientation = image.getexif().get(_ORIENTATION)
    width, height = image.size
    shape = (width, height) if orientation in (5, 6, 7, 8) else (height, width)
    pixels = np.empty((*shape, 4 if image.has_transparency_data else 3), np.uint8)
    stored = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    stored = stored[
        :: -1 if orientation in (3, 4, 6, 7) else 1, :: -1 if orientation in (2, 3, 7, 8) else 1
    ]
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        if strip.mode.startswith("I;16"):
            strip = Image.fromarray((np.asarray(strip) >> 8).astype(np.uint8))
        plain = strip.convert("RGBA" if pixels.shape[2] == 4 else "RGB")
        stored[top : top + rows] = np.asarray(plain)
        if conversion:
            stored[top : top + rows, :, :3] = np.asarray(conversion(strip.convert(mode)))
    return pixels, metadata
