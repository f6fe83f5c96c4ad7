"""The one table of image formats. It loads no library, so help and usage errors can use it."""

import re
from typing import NamedTuple


class ImageFormat(NamedTuple):
    name: str
    suffixes: str
    pillow_name: str
    plugin: str  # Its reader is the module PIL.{plugin}ImagePlugin.
    animated: bytes = b""  # If a file may be an animation, the pattern of its first bytes.


# Files are tried in this order. TGA has no signature, so it comes last.
IMAGE_FORMATS = (
    ImageFormat("JPEG", "jpg jpeg jpe jfif", "JPEG", "Jpeg"),
    ImageFormat("PNG", "png apng", "PNG", "Png", animated=rb"\x89PNG"),
    ImageFormat("GIF", "gif", "GIF", "Gif", animated=rb"GIF8[79]a"),
    ImageFormat("WebP", "webp", "WEBP", "WebP", animated=rb"RIFF....WEBP"),
    ImageFormat("TIFF", "tif tiff", "TIFF", "Tiff"),
    ImageFormat("BMP", "bmp", "BMP", "Bmp"),
    ImageFormat("AVIF", "avif", "AVIF", "Avif", animated=rb"....ftyp(avi[fs]|msf1)"),
    ImageFormat("PNM", "ppm pgm pbm pnm", "PPM", "Ppm"),
    ImageFormat("QOI", "qoi", "QOI", "Qoi"),
    ImageFormat("JPEG 2000", "jp2 j2k", "JPEG2000", "Jpeg2K"),
    ImageFormat("TGA", "tga", "TGA", "Tga"),
)
FORMAT_NAMES = ", ".join(kind.name for kind in IMAGE_FORMATS)

# These cannot be read, but a folder's search must not pass over them in silence.
_UNREADABLE = "heic heif jxl"
_SUFFIXES = " ".join([*(kind.suffixes for kind in IMAGE_FORMATS), _UNREADABLE]).split()
IMAGE_NAME = re.compile(rf"[^.].*\.({'|'.join(_SUFFIXES)})", re.IGNORECASE | re.DOTALL)


def animation_format(start: bytes) -> str | None:
    """The format of a file with these first bytes, if it is one that can hold an animation."""
    found = (k for k in IMAGE_FORMATS if k.animated and re.match(k.animated, start, re.DOTALL))
    return next((kind.name for kind in found), None)
