"""The part of the screen that one picture of a GIF paints, and its smallest lossless form."""

from dataclasses import dataclass

import numpy as np

from farm.kernels.lzw import encode_exactly, fill_plain_gaps
from farm.kernels.motion import OPAQUE
from farm.kernels.screen import look_up, show_patch
from farm.media import gif
from farm.video.planes import Box, box_round, few_colors, select, unpack

MAX_COLORS = 255  # One index is transparent.
_TRIED_PIXELS, _TRIED_ROWS = 24_000, 4  # Ways of encoding are compared on bands of a large patch.
_DICTIONARY_BYTES = 5000  # Fewer bytes of codes never fill the dictionary.


@dataclass(frozen=True)
class Patch:
    """`indices` into packed `colors`, and their LZW codes.

    The index after the last colour holds what is on screen. If the patch is `cleared`, its whole
    box becomes transparent when its time is up.
    """

    top: int
    left: int
    indices: np.ndarray
    colors: np.ndarray
    codes: np.ndarray
    cleared: bool = False

    @property
    def picture(self) -> gif.GifPicture:
        """The picture, with a colour table of its own."""
        hold = len(self.colors)
        place = self.top, self.left, self.indices.shape
        depth = gif.index_bits(hold + 1)
        return gif.GifPicture(*place, unpack(self.colors), hold, depth, self.codes, self.cleared)

    def show(self, screen: np.ndarray) -> None:
        show_patch(self.indices, self.top, self.left, padded(self.colors), screen)


def padded(colors: np.ndarray) -> np.ndarray:
    """A colour for each of the 256 indices, with 0 for those that hold."""
    return np.concatenate([colors, np.zeros(256 - len(colors), np.int32)])


def empty_patch(cleared: Box | None = None) -> Patch:
    """A patch that paints nothing, though it may clear a box."""
    top, left, bottom, right = cleared or (0, 0, 1, 1)
    hold = np.zeros((bottom - top, right - left), np.uint8)
    return Patch(top, left, hold, np.empty(0, np.int32), encode(hold, hold, 2)[1], bool(cleared))


def exact_patch(before: np.ndarray, after: np.ndarray, place: Box, cleared: bool) -> Patch | None:
    """The smallest patch that turns one part of the screen, at `place`, into another.

    A patch that will be `cleared` covers all of it. None means that it takes too many colours.
    """
    changed = (after != before) & (after < 0)
    box = Box(0, 0, *after.shape) if cleared else box_round(changed)
    if box is None:
        return empty_patch()
    after, changed = box.cut(after), box.cut(changed)
    if (colors := few_colors(after * changed, MAX_COLORS)) is None:
        return None
    # A pixel that stays may be held or painted again. Which is shorter depends on the picture.
    own, filled = np.empty((2, *after.shape), np.uint8)
    look_up(after.ravel(), colors, own.ravel())
    holes, depth = select(changed, own, len(colors)), gif.index_bits(len(colors) + 1)
    way = own, own
    if not np.array_equal(own, holes):
        fill_plain_gaps(own.ravel(), holes.ravel(), len(colors), filled.ravel())
        ways = (own, holes), (filled, own), (holes, own)
        rows = np.arange(len(own)) % (_TRIED_ROWS * max(own.size // _TRIED_PIXELS, 1)) < _TRIED_ROWS
        way = min(ways, key=lambda way: len(encode(way[0][rows], way[1][rows], depth)[1]))
    indices, codes = shortest(*way, depth)
    return Patch(place.top + box.top, place.left + box.left, indices, colors, codes, cleared)


def shortest(first: np.ndarray, second: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The shorter result of `encode`, with patience or without."""
    eager = encode(first, second, depth)
    if len(eager[1]) < _DICTIONARY_BYTES:
        return eager
    return min(eager, encode(first, second, depth, patient=True), key=lambda one: len(one[1]))


def encode(
    first: np.ndarray, second: np.ndarray, depth: int, patient: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Indices, each the `first` or the `second` choice for its pixel, and their codes."""
    indices, codes = np.empty_like(first), code_buffer(first.size)
    size = encode_exactly(first.ravel(), second.ravel(), depth, patient, indices.ravel(), codes)
    return indices, codes[:size].copy()


def code_buffer(pixels: int) -> np.ndarray:
    return np.empty(2 * pixels + 16, np.uint8)


def clear(area: np.ndarray) -> None:
    """Make a part of the screen transparent."""
    area &= ~OPAQUE
