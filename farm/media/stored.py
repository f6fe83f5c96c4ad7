"""What the decoders share: their result, and the limit of size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from farm.errors import InputError
from farm.media.profile import Metadata

MAX_PIXELS = 500_000_000
ORIENTATION_TAG = 0x0112
_STRIP_PIXELS = 1 << 17


class Stored(NamedTuple):
    """RGB or RGBA pixels in the order of the file, with the EXIF orientation still to apply."""

    pixels: np.ndarray
    metadata: Metadata
    orientation: int | None


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{width:,} x {height:,} pixels is above the limit of {MAX_PIXELS:,}")
    if width * height == 0:
        raise InputError("the image has no pixels")


def strips(height: int, width: int) -> Iterator[slice]:
    """Runs of rows so small that their copies stay in the cache."""
    rows = max(1, _STRIP_PIXELS // width)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def to_8_bits(samples: np.ndarray) -> np.ndarray:
    return ((samples.astype(np.uint32) + 128) // 257).astype(np.uint8)


def animation_error() -> InputError:
    return InputError("it is an animation; use farm video or farm.quantize_frames")
