"""What the decoders share: their result, and the limits on size."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from farm.errors import InputError
from farm.media.pillow_limit import lowered_limit

if TYPE_CHECKING:
    from farm.media.profile import Metadata

MAX_PIXELS = 500_000_000
ORIENTATION_TAG = 0x0112
_STRIP_PIXELS = 1 << 17


class SeveralFramesError(InputError):
    """A file that should hold one image is an animation, or has several pages."""


class TooManyPixelsError(InputError):
    """An image is above a limit on its size."""


class Stored(NamedTuple):
    """RGB or RGBA pixels in the order of the file, with the EXIF orientation still to apply."""

    pixels: np.ndarray
    metadata: Metadata
    orientation: int | None


def check_size(width: int, height: int, max_pixels: int | None = None) -> None:
    """Refuse an image that is empty, or has more pixels than `max_pixels` or our own limit."""
    limit = _own_limit(max_pixels)
    if width * height > limit:
        raise TooManyPixelsError(f"{width:,} x {height:,} pixels is above the limit of {limit:,}")
    if width * height == 0:
        raise InputError("the image has no pixels")


def decoding_limit(max_pixels: int | None = None) -> int:
    """The most pixels that a file may hold. Pillow's limit counts if the host has lowered it."""
    lowered = lowered_limit()
    return (
        _own_limit(max_pixels) if lowered is None else max(1, min(_own_limit(max_pixels), lowered))
    )


def _own_limit(max_pixels: int | None) -> int:
    if max_pixels is None:
        return MAX_PIXELS
    if not hasattr(max_pixels, "__index__") or max_pixels < 1:
        raise InputError(f"max_pixels must be a whole number above 0, not {max_pixels!r}")
    return min(max_pixels, MAX_PIXELS)


def strips(height: int, width: int) -> Iterator[slice]:
    """Runs of rows so small that their copies stay in the cache."""
    rows = max(1, _STRIP_PIXELS // width)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def to_8_bits(samples: np.ndarray) -> np.ndarray:
    return ((samples.astype(np.uint32) + 128) // 257).astype(np.uint8)


def animation_error() -> SeveralFramesError:
    return SeveralFramesError("it is an animation; use farm video or farm.quantize_frames")
