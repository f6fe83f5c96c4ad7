"""The chunks of an indexed APNG, written one frame at a time."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from itertools import count

import numpy as np

from farm.media.chunks import PNG_END, indexed_head, png_chunk
from farm.media.scanlines import DEFAULT_LEVEL, deflated_scanlines

TRAILER = PNG_END
_DEPTH = 8  # FFmpeg blends frames of fewer bits wrongly.
_LARGEST = 0xFFFF  # Of a delay's numerator and of its denominator.


@dataclass(frozen=True)
class ApngPicture:
    """Deflated rows and their place. They replace what is there, unless they are `blended`."""

    top: int
    left: int
    shape: tuple[int, ...]
    data: bytes | bytearray
    blended: bool


def indexed_picture(
    top: int, left: int, indices: np.ndarray, palette: np.ndarray, blended: bool
) -> ApngPicture:
    data = deflated_scanlines(indices, palette, _DEPTH, DEFAULT_LEVEL, map)
    return ApngPicture(top, left, indices.shape, data, blended)


class ApngChunks:
    """Frames the pictures of one file."""

    def __init__(self, palette: np.ndarray, frames: int, plays: int) -> None:
        self._palette, self._frames, self._plays = palette, frames, plays
        self._numbers, self._time = count(), Fraction(0)

    def frame(self, picture: ApngPicture, end: Fraction) -> bytes:
        """A picture that is shown until the time `end`, after the header if it is the first."""
        # What a delay cannot express is carried over to the next.
        wanted = min(max(end - self._time, Fraction(0)), Fraction(_LARGEST))
        delay = wanted.limit_denominator(_LARGEST // max(wanted, Fraction(1)))
        self._time += delay
        number = next(self._numbers)
        place = struct.pack(">5I", number, *picture.shape[::-1], picture.left, picture.top)
        timing = struct.pack(">HHBB", delay.numerator, delay.denominator, 0, picture.blended)
        control = png_chunk(b"fcTL", place + timing)
        if number:
            return control + png_chunk(b"fdAT", next(self._numbers).to_bytes(4) + picture.data)
        animation = b"acTL", struct.pack(">II", self._frames, self._plays)
        head = indexed_head(picture.shape, _DEPTH, self._palette, [animation])
        return head + control + png_chunk(b"IDAT", picture.data)
