"""Small operations on H x W planes: packed colours, as in `kernels.motion`, masks and boxes."""

from typing import NamedTuple

import numpy as np

from farm.color.space import with_alpha
from farm.color.tiles import read_only
from farm.kernels.motion import RUN, find_active, measure_motion, pack_rgb
from farm.kernels.screen import list_colors


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def area(self) -> tuple[slice, slice]:
        return np.s_[self.top : self.bottom, self.left : self.right]

    def grown(self, margin: int) -> Box:
        top, left, bottom, right = self
        return Box(max(top - margin, 0), max(left - margin, 0), bottom + margin, right + margin)

    def joined(self, other: Box) -> Box:
        """The smallest box that holds both."""
        tops, lefts, bottoms, rights = zip(self, other, strict=True)
        return Box(min(tops), min(lefts), max(bottoms), max(rights))

    def cut(self, plane: np.ndarray) -> np.ndarray:
        """The part of a plane in this box. It is contiguous, so it may be a copy."""
        return np.ascontiguousarray(plane[self.area])


def box_round(mask: np.ndarray) -> Box | None:
    """The smallest box that holds all that is not 0, if there is any."""
    rows = np.flatnonzero(mask.max(axis=1))
    if not len(rows):
        return None
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].max(axis=0))
    return Box(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)


def select(mask: np.ndarray, indices: np.ndarray, other: int) -> np.ndarray:
    """`np.where` for bytes, without its branch on every pixel."""
    return (indices - np.uint8(other)) * mask + np.uint8(other)


def pack(pixels: np.ndarray) -> np.ndarray:
    """A new array of packed colours, from pixels or a palette with 3 or 4 channels."""
    if pixels.shape[-1] == 4:
        return np.array(pixels, order="C").view(np.int32)[..., 0]
    packed = np.empty(pixels.shape[:-1], np.int32)
    pack_rgb(read_only(pixels.ravel()), packed.ravel())
    return packed


def unpack(colors: np.ndarray) -> np.ndarray:
    """N packed colours as N x 3 levels."""
    return colors.view(np.uint8).reshape(-1, 4)[:, :3]


def opaque_colors(palette: np.ndarray) -> np.ndarray:
    """The entries of a K x 3|4 palette that a GIF shows, packed."""
    return pack(palette[with_alpha(palette)[:, 3] > 0, :3])


def few_colors(pixels: np.ndarray, most: int) -> np.ndarray | None:
    """The opaque colours among packed pixels, unless there are more than `most`."""
    colors = np.empty(most, np.int32)
    count = list_colors(pixels.ravel(), colors)
    return None if count < 0 else colors[:count]


def is_flat(frame: np.ndarray) -> bool:
    """Do most pixels repeat their neighbour, as in graphics and not in footage?"""
    same = frame[::3, 1:] == frame[::3, :-1]
    return 2 * np.count_nonzero(same) >= same.size


def motion_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    motion = np.empty(after.shape, np.uint8)
    measure_motion(before, after, motion)
    return motion


def active_runs(motion: np.ndarray) -> np.ndarray:
    """Whether anything moved, for each run of pixels."""
    active = np.empty((len(motion), -(-motion.shape[1] // RUN)), np.bool_)
    find_active(motion, active)
    return active
