"""GIF and APNG frames are layers that cover part of a screen. This stacks them as browsers do.

Pillow and FFmpeg each differ from browsers in some cases of disposal and blending.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np


class Disposal(Enum):
    """What becomes of a layer's box before the next layer. The values are APNG's."""

    KEEP, CLEAR, RESTORE = range(3)


class Layer(NamedTuple):
    pixels: np.ndarray  # H x W x 3 or 4
    left: int
    top: int
    disposal: Disposal
    blends: bool  # Otherwise it replaces what is under it, alpha included.


def stack(layers: Iterable[Layer], size: tuple[int, int]) -> Iterator[np.ndarray]:
    """The RGBA screen after each layer. It starts clear, and layers are clipped to it."""
    screen = np.zeros((size[1], size[0], 4), np.uint8)
    for pixels, left, top, disposal, blends in layers:
        box = np.s_[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        shown = screen.copy()
        under = shown[box]
        if under.size:
            _draw(pixels[: under.shape[0], : under.shape[1]], under, blends)
        if disposal != Disposal.RESTORE:
            screen[box] = under if disposal == Disposal.KEEP else 0
        yield shown


def _draw(pixels: np.ndarray, under: np.ndarray, blends: bool) -> None:
    if pixels.shape[2] == 3:
        for channel in range(4):  # Several times faster than one copy of short rows.
            under[..., channel] = pixels[..., channel] if channel < 3 else 255
        return
    if not blends:
        under[:] = pixels
        return
    upper, lower = pixels.view("<u4")[..., 0], under.view("<u4")[..., 0]
    opaque = upper >= 255 << 24
    lower += (upper - lower) * opaque  # A masked copy is slow where the mask is speckled.
    translucent = (upper >= 1 << 24) ^ opaque
    if translucent.any():
        over, below = pixels[translucent].astype(np.float32), under[translucent].astype(np.float32)
        through = below[:, 3:] * (1 - over[:, 3:] / 255)
        alpha = over[:, 3:] + through
        colors = (over[:, :3] * over[:, 3:] + below[:, :3] * through) / alpha
        under[translucent] = np.rint(np.hstack([colors, alpha]))
