"""What happens to every frame of a clip: crop, scale, convert to sRGB, put on a background."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from farm.errors import InputError
from farm.media.edits import Crop, Edits
from farm.media.profile import Metadata, in_srgb
lazy from farm.media.scaling import resized

# Several segments of frames are in memory at once. This is 8K.
MAX_FRAME_PIXELS = 8192 * 4320
# Pixels this close to square are left so, since stretching would blur more than it mends.
_NEARLY_SQUARE = Fraction(1, 10)


class Shape(NamedTuple):
    """A source's frames as they are stored."""

    width: int
    height: int
    aspect: Fraction = Fraction(1)  # The width of a pixel over its height.
    sideways: bool = False  # Whether they are shown a quarter turn round.


class Framing:
    """Works out the output's `size`, refusing one above the limit, and makes each frame fit it."""

    def __init__(self, shape: Shape, edits: Edits, name: str) -> None:
        self._edits, self._name = edits, name
        stretch = shape.aspect if abs(shape.aspect - 1) >= _NEARLY_SQUARE else Fraction(1)
        self._shown = max(1, round(shape.width * stretch)), shape.height
        left_over = shape.aspect / stretch, Fraction(1)
        if shape.sideways:
            self._shown, left_over = self._shown[::-1], left_over[::-1]
        self._crop = crop = edits.crop or Crop(*self._shown)
        if crop.left + crop.width > self._shown[0] or crop.top + crop.height > self._shown[1]:
            raise InputError(
                f"the crop {crop} reaches outside {name}, which is"
                f" {self._shown[0]}x{self._shown[1]}"
            )
        self.size = crop.width, crop.height
        if edits.width or edits.height:
            true_size = crop.width * left_over[0], crop.height * left_over[1]
            wanted = zip((edits.width, edits.height), true_size, strict=True)
            scale = min(side / true_side for side, true_side in wanted if side)
            self.size = max(1, round(true_size[0] * scale)), max(1, round(true_size[1] * scale))
        check_frame_size(*self.size, name)

    @property
    def plain_filter(self) -> str | None:
        """The filter by which a decoder may scale a whole opaque frame to `size` itself."""
        return None if self._edits.crop or self._edits.filter == "nearest" else self._edits.filter

    def __call__(self, samples: np.ndarray, metadata: Metadata) -> np.ndarray:
        """An upright frame, of any size, as 8-bit sRGB of the output's size."""
        if self._edits.crop:
            crop, (width, height) = self._crop, self._shown
            rows = _span(crop.top, crop.height, Fraction(samples.shape[0], height))
            samples = samples[rows, _span(crop.left, crop.width, Fraction(samples.shape[1], width))]
        if samples.shape[1::-1] != self.size:
            samples = self._resized(samples)
        try:
            pixels = in_srgb(samples, metadata)
        except InputError as error:
            raise InputError(f"cannot read {self._name}: {error}") from error
        if self._edits.background and pixels.shape[2] == 4:
            return _on_background(pixels, self._edits.background)
        return pixels

    def _resized(self, samples: np.ndarray) -> np.ndarray:
        if self._edits.filter == "nearest":
            for axis, count in ((1, self.size[0]), (0, self.size[1])):
                centres = (2 * np.arange(count) + 1) * samples.shape[axis] // (2 * count)
                samples = samples.take(centres, axis)
            return samples

        # Opaque frames scale faster, and to the same colours whatever their number of channels.
        samples = plain_pixels(samples)
        return resized(samples, self.size, self._edits.filter)


def check_frame_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name} would have frames of {width}x{height}, above the limit of"
            f" {MAX_FRAME_PIXELS:,} pixels (8K); give a smaller width"
        )


def plain_pixels(pixels: np.ndarray, binary_alpha: bool = False) -> np.ndarray:
    """Contiguous pixels, with alpha only if it is needed, and nothing hidden under it."""
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels)
    packed = np.ascontiguousarray(pixels).view("<u4")
    least_opaque, least_visible = (128 << 24, 128 << 24) if binary_alpha else (255 << 24, 1 << 24)
    if packed.min() >= least_opaque:
        opaque = np.empty((*pixels.shape[:2], 3), np.uint8)
        for channel in range(3):  # Several times faster than one copy of short rows.
            opaque[..., channel] = pixels[..., channel]
        return opaque
    shown = packed | 255 << 24 if binary_alpha else packed
    return (shown * (packed >= least_visible)).view(np.uint8)


def _span(first: int, length: int, scale: Fraction) -> slice:
    """A run of shown pixels as a run of stored ones, which may be wider or narrower."""
    start = int(first * scale)
    return slice(start, start + max(1, round(length * scale)))


def _on_background(pixels: np.ndarray, color: tuple[int, int, int]) -> np.ndarray:
    alpha = pixels[..., 3].astype(np.uint16)
    opaque = np.empty((*alpha.shape, 3), np.uint8)
    for channel, level in enumerate(color):
        opaque[..., channel] = (pixels[..., channel] * alpha + level * (255 - alpha) + 127) // 255
    return opaque
