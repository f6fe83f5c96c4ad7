"""Still images, read as a viewer shows them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from farm.errors import InputError
from farm.media.profile import Metadata

if TYPE_CHECKING:
    from PIL import Image

MAX_PIXELS = 500_000_000


@dataclass(frozen=True)
class Picture:
    """Upright pixels, H x W x 3 or 4 uint8, and the metadata that an output should keep."""

    pixels: np.ndarray
    metadata: Metadata


def read_image(
    source: "str | os.PathLike[str] | bytes | Image.Image",
    *,
    srgb: bool = False,
    name: str | None = None,
) -> Picture:
    """Read a path, the bytes of a file or a Pillow image; `name` is what errors call it.

    An RGB profile or gamma stays in the metadata, unless `srgb` asks to convert the pixels.
    """
    from farm.media.decode import decode

    if isinstance(source, str | os.PathLike):
        name = name or os.fspath(source)
        source = read_bytes(Path(source))
    try:
        return Picture(*decode(source, srgb))
    except InputError as error:
        raise InputError(f"cannot read {name or 'the image'}: {error}") from error


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width:,} x {height:,} pixels is above the limit of {MAX_PIXELS:,}")
    if width * height == 0:
        raise InputError("it has no pixels")
