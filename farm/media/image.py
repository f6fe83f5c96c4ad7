"""Still images, read as a viewer shows them."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
lazy from PIL import Image

from farm.errors import InputError
from farm.media.chunks import PNG_SIGNATURE
from farm.media.png import read_png
from farm.media.profile import Metadata, convert_to_srgb
from farm.media.stored import Stored, decoding_limit
lazy from farm.media.pillow import read_with_pillow

_TURN_ROWS = 256  # So that both the reads and the writes of a quarter turn stay in the cache.


@dataclass(frozen=True)
class Picture:
    """Upright pixels, H x W x 3 or 4 uint8, and the metadata that an output should keep."""

    pixels: np.ndarray
    metadata: Metadata


def read_image(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO | Image.Image,
    *,
    srgb: bool = False,
    name: str | None = None,
    max_pixels: int | None = None,
) -> Picture:
    """Read a path, a file's bytes, an open file or a Pillow image. Errors call it `name`.

    An RGB profile or gamma stays in the metadata, unless `srgb` asks to convert the pixels. An
    image of more than `max_pixels` is refused before it is decoded.
    """
    limit = decoding_limit(max_pixels)
    if isinstance(source, str | os.PathLike):
        with open_input(source) as stream:
            return read_image(stream, srgb=srgb, name=name or os.fspath(source), max_pixels=limit)
    try:
        pixels, metadata, orientation = _decode(_seekable(source), limit)
        if srgb or metadata.icc_space == b"GRAY":  # A palette PNG cannot carry a grey profile.
            convert_to_srgb(pixels, metadata)
            metadata = metadata.as_srgb()
    except InputError as error:
        raise type(error)(f"cannot read {name or 'the image'}: {error}") from error
    sideways = orientation in range(5, 9)
    return Picture(upright(pixels, orientation), metadata.sideways() if sideways else metadata)


@contextmanager
def open_input(source: str | os.PathLike[str] | bytes) -> Iterator[BinaryIO]:
    """A stream that can seek, even if the path names a pipe."""
    if isinstance(source, bytes):
        yield io.BytesIO(source)
        return
    try:
        with Path(source).open("rb", buffering=1 << 20) as stream:
            yield stream if stream.seekable() else io.BytesIO(stream.read())
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from error


def _seekable(source: Any) -> BinaryIO | Image.Image:
    """A stream of the whole file, from bytes or from an open file. A Pillow image stays one."""
    with suppress(TypeError):
        return io.BytesIO(source if isinstance(source, bytes) else memoryview(source).tobytes())
    if not hasattr(source, "read"):
        if isinstance(source, Image.Image):
            return source
        raise InputError(
            "it must be a uint8 array, a Pillow image, a path, a file's bytes or an open file,"
            f" not {type(source).__name__}"
        )
    if isinstance(source, io.TextIOBase):
        raise InputError("the file is open as text; open it with mode 'rb'")
    try:
        if isinstance(source, io.BytesIO | io.BufferedReader) and source.seekable():
            return source
        with suppress(AttributeError, OSError):  # A socket or a pipe is read from where it is.
            source.seek(0)
        return io.BytesIO(source.read())
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"the file gave no bytes ({error})") from error


def _decode(source: BinaryIO | Image.Image, limit: int) -> Stored:
    if isinstance(source, io.IOBase):
        source.seek(0)
        if source.read(len(PNG_SIGNATURE)) == PNG_SIGNATURE:
            return read_png(source, limit)

    return read_with_pillow(source, limit)


def upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation not in range(2, 9):
        return pixels
    channels = pixels.shape[2]
    stored = pixels.view(f"V{channels * pixels.itemsize}")[..., 0]  # NumPy then moves whole pixels.
    if orientation in (3, 4, 6, 7):
        stored = stored[::-1]
    if orientation in (2, 3, 7, 8):
        stored = stored[:, ::-1]
    sideways = orientation in range(5, 9)
    shown = np.empty(stored.shape[::-1] if sideways else stored.shape, stored.dtype)
    for top in range(0, len(stored), _TURN_ROWS):
        rows = slice(top, top + _TURN_ROWS)
        (shown.T if sideways else shown)[rows] = stored[rows]
    return shown.view(pixels.dtype).reshape(*shown.shape, channels)
