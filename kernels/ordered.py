"""Ordered dither. A pixel's entry depends on its colour and its place alone, so it stays still."""

from typing import Any

import numpy as np

from farm.kernels.jit import helper, kernel

RANKS = 0x10000
# Multiples of these fractions of RANKS spread evenly over the plane, like blue noise.
ACROSS, DOWN = 49471, 37345
_PUSH = 2
_BRIGHTNESS = (3, 7, 1)
_HUE = 10


@helper
def rank_at(x: Any, y: Any) -> Any:
    """The pattern's value at a pixel."""
    return np.int64(x) * ACROSS + np.int64(y) * DOWN & RANKS - 1


@kernel
def overshoot(
    pixels: np.ndarray, indices: np.ndarray, palette: np.ndarray, out: np.ndarray
) -> None:
    """Push each of H x W x 3|4 pixels away from its entry, towards the next on its other side."""
    height, width, channels = pixels.shape
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            for channel in range(3):
                level = np.int64(pixels[y, x, channel])
                pushed = level + _PUSH * (level - palette[indices[y, x], channel])
                out[y, x, channel] = min(max(pushed, 0), 255)
            if channels == 4:
                out[y, x, 3] = pixels[y, x, 3]


@kernel
def mix_pairs(
    pixels: np.ndarray,
    top: int,
    others: np.ndarray,
    palette: np.ndarray,
    strength: float,
    indices: np.ndarray,
) -> None:
    """Swap `indices` for `others` as often as makes the mean brightness right, times `strength`.

    The pixels begin at row `top` of the image.
    """
    height, width = indices.shape
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            own, other = indices[y, x], others[y, x]
            miss = step = apart = 0
            for channel in range(3):
                level = np.int64(palette[own, channel])
                towards = palette[other, channel] - level
                miss += _BRIGHTNESS[channel] * (pixels[y, x, channel] - level)
                step += _BRIGHTNESS[channel] * towards
                apart += towards * towards
            # An entry that differs mostly in hue would speckle, and mend little.
            rank = rank_at(x, top + np.int64(y))
            swap = rank * (step * step + _HUE * apart) < miss * step * strength * RANKS
            indices[y, x] = own + swap * (other - own)
