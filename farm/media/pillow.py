"""Reading by way of Pillow: files other than PNG, open images, and colour tables."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile

from farm.errors import InputError
from farm.media.avif import avif_cicp
from farm.media.formats import FORMAT_NAMES, IMAGE_FORMATS
from farm.media.pillow_limit import allowing
from farm.media.profile import Metadata, srgb_conversion
from farm.media.stored import (
    MAX_PIXELS,
    ORIENTATION_TAG,
    SeveralFramesError,
    Stored,
    TooManyPixelsError,
    animation_error,
    check_size,
    strips,
    to_8_bits,
)

_GREY_MODES = ("1", "L", "LA", "La", "I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_SUBFILE_TAG, _BITS_TAG, _PHOTOMETRIC_TAG = 254, 258, 262
# What Pillow's decoders raise for a damaged file.
DAMAGE = (
    *(OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, RuntimeError),
    *(OverflowError, struct.error, Image.DecompressionBombError),
)


def read_with_pillow(source: BinaryIO | Image.Image, limit: int) -> Stored:
    """Decode a still image of at most `limit` pixels."""
    with decoding(source, limit) as image:
        _refuse_several_images(image)
        return _stored(image)


@contextmanager
def decoding(source: BinaryIO | Image.Image, limit: int) -> Iterator[Image.Image]:
    """The image, opened and of a size that may be decoded. Pillow's errors become InputError."""
    try:
        with allowing(limit):
            image = source if isinstance(source, Image.Image) else _open(source)
        check_size(*image.size, limit)
        # The AVIF decoder gets half of the limit, and a frame may be padded.
        with allowing(4 * image.width * image.height):
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise TooManyPixelsError(f"it is above the limit of {limit:,} pixels") from error
    except DAMAGE as error:
        raise InputError(f"it is truncated, damaged or of an unsupported kind ({error})") from error


def exif_orientation(block: bytes) -> int | None:
    exif = Image.Exif()
    with suppress(*DAMAGE):
        exif.load(block)
        return exif.get(ORIENTATION_TAG)
    return None


def color_table(stream: BinaryIO) -> np.ndarray | None:
    """The RGBA table of an indexed file that is known to be sound, less its padding."""
    with allowing(MAX_PIXELS):
        image = _open(stream)
    if image.mode != "P":
        return None
    image.apply_transparency()
    table = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    last_used = np.flatnonzero(image.histogram())[-1]
    needed = 1 + max([last_used, *np.flatnonzero((table != (0, 0, 0, 255)).any(axis=1))])
    # Writers fill a table up with black. In a PNG, which needs no filling, one black is meant.
    return table if image.format == "PNG" and len(table) == needed + 1 else table[:needed]


def _open(stream: BinaryIO) -> ImageFile.ImageFile:
    """Like Image.open, which would import every plugin to find one of the rarer ones."""
    stream.seek(0)
    start = stream.read(16)
    for kind in IMAGE_FORMATS:
        import_module(f"PIL.{kind.plugin}ImagePlugin")
        factory, accepts = Image.OPEN[kind.pillow_name]
        stream.seek(0)
        if accepts is None:
            with suppress(*DAMAGE):
                return factory(stream, "")
        elif accepts(start) is True:
            image = factory(stream, "")
            # In an AVIF, unlike a PNG, a profile outranks the coded tags.
            if kind.name == "AVIF" and "icc_profile" not in image.info:
                image.info["cicp"] = avif_cicp(stream)
            return image
    raise InputError(f"it is none of {FORMAT_NAMES}" if start else "it is empty")


def _refuse_several_images(image: Image.Image) -> None:
    # The further images of a camera's JPEG (MPO) are previews and gain maps.
    if not getattr(image, "is_animated", False) or image.format == "MPO":
        return
    if image.format != "TIFF":
        raise animation_error()
    shown = image.tell()
    pages = 0
    for frame in range(image.n_frames):  # type: ignore[attr-defined]
        image.seek(frame)
        pages += not image.getexif().get(_SUBFILE_TAG, 0) & 1  # The bit marks a smaller copy.
    image.seek(shown)
    if pages > 1:
        raise SeveralFramesError(f"it has {pages} pages; save them as separate files")


def _stored(image: Image.Image) -> Stored:
    image.load()
    space = b"CMYK" if image.mode == "CMYK" else b"GRAY" if image.mode in _GREY_MODES else b"RGB"
    metadata = Metadata.from_pillow_info(image.info).checked(space)
    inks = None
    if metadata.icc_space == b"CMYK":
        inks, metadata = srgb_conversion(metadata), metadata.as_srgb()

    width, height = image.size
    mode = "RGBA" if image.has_transparency_data else "RGB"
    pixels = np.empty((height, width, len(mode)), np.uint8)
    for rows in strips(height, width):
        strip = image.crop((0, rows.start, width, rows.stop))
        if inks:
            strip = Image.fromarray(inks(np.asarray(strip)))
        elif strip.mode[0] in "IF":
            strip = _grey_of_8_bits(np.asarray(strip), image)
        elif strip.mode == "La":
            strip = strip.convert("LA")
        pixels[rows] = np.asarray(strip if strip.mode == mode else strip.convert(mode))

    orientation = None
    with suppress(*DAMAGE):  # Viewers show a photo whose EXIF block is damaged.
        orientation = image.getexif().get(ORIENTATION_TAG)
    return Stored(pixels, metadata, orientation)


def _grey_of_8_bits(samples: np.ndarray, image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deep samples, which turns nearly everything white."""
    tags = getattr(image, "tag_v2", {})
    white = 1 if image.mode == "F" else 4095 if tags.get(_BITS_TAG) == (12,) else 65535
    if not 0 <= samples.min() <= samples.max() <= white:
        raise InputError(f"its samples lie outside 0 to {white}; scale them to 8 or 16 bits")
    levels = to_8_bits(samples if white == 65535 else samples * (65535 / white))
    grey = Image.fromarray(~levels if tags.get(_PHOTOMETRIC_TAG) == 0 else levels)
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(samples != image.info["transparency"]))
    return grey
