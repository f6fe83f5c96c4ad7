"""The frames of an APNG, as layers."""

import struct
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from farm.errors import InputError
from farm.media.layers import Disposal, Layer
from farm.media.png import PngFile
from farm.media.stored import check_size

# Width, height, left, top, the two terms of the delay, disposal and blending.
_CONTROL = struct.Struct(">4x4I2H2B")


class ApngLayers:
    """A PNG that is no animation has one layer. An animation's default image is left out."""

    def __init__(self, path: Path, limit: int) -> None:
        self._path = path
        with path.open("rb") as stream:
            self._png = png = PngFile(stream, limit)
        self.size, self.metadata, self.orientation = png.size, png.metadata, png.orientation
        self.plays = png.plays if png.frame_count else 1
        self._frames = [((*png.size, 0, 0, 0, 0, 0, 0), png.image)]
        if png.frame_count:
            sound = [frame for frame in png.frames if len(frame[0]) == _CONTROL.size and frame[1]]
            if len(sound) != png.frame_count:
                raise InputError(
                    f"it is truncated or damaged: it has {len(sound)} of {png.frame_count} frames"
                )
            self._frames = [(_CONTROL.unpack(control), spans) for control, spans in sound]
        for control, _ in self._frames:
            check_size(control[0], control[1], limit)
        self.delays = [Fraction(control[4], control[5] or 100) for control, _ in self._frames]

    def __iter__(self) -> Iterator[Layer]:
        with self._path.open("rb") as stream:
            for (width, height, left, top, _, _, disposal, blends), spans in self._frames:
                pixels = self._png.pixels(stream, spans, (width, height))
                yield Layer(pixels, left, top, Disposal(min(disposal, 2)), bool(blends))
