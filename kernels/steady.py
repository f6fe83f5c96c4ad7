"""Keeping whole palette frames still: a source without its noise, and dither that stays put."""

import numpy as np

from farm.kernels.jit import kernel

_BLOCK = 4
_PUSH = 2
_BRIGHTNESS = (3, 7, 1)
_HUE = 10


@kernel
def settle(
    frame: np.ndarray, last: np.ndarray, limit: int, block_limit: int, settled: np.ndarray
) -> None:
    """Fill `settled` with the `last` one's pixels, but the `frame`'s where it has really changed.

    All are H x W x 3|4. A pixel has changed if its alpha has, or a channel by more than `limit`.
    So has all within a block of one whose mean moved by over `block_limit` sixteenths of a level:
    noise averages out there, and a faint shape does not.
    """
    height, width, channels = frame.shape
    rows, columns = -(-height // _BLOCK), -(-width // _BLOCK)
    changed = np.zeros((rows + 2, columns + 2), np.bool_)
    sums = np.empty(columns * _BLOCK * channels, np.int32)
    new, old, out = frame.reshape(height, -1), last.reshape(height, -1), settled.reshape(height, -1)
    for row in range(rows):
        sums[:] = 0
        for y in range(row * _BLOCK, min(row * _BLOCK + _BLOCK, height)):
            for at in range(np.uint64(width * channels)):
                sums[at] += np.int32(new[y, at]) - np.int32(old[y, at])
        for column in range(columns):
            drift = 0
            for channel in range(3):
                total = 0
                for x in range(column * _BLOCK, column * _BLOCK + _BLOCK):
                    total += sums[np.uint64(x * channels + channel)]
                drift = max(drift, abs(total))
            if drift > block_limit:
                for near in range(9):
                    changed[row + near // 3, column + near % 3] = True
    for y in range(height):
        for x in range(width):
            step = 0
            for channel in range(channels):
                byte = np.uint64(x * channels + channel)
                apart = abs(np.int64(new[y, byte]) - old[y, byte])
                step = max(step, apart << 8 if channel == 3 else apart)
            take = -np.int64((step > limit) | changed[y // _BLOCK + 1, x // _BLOCK + 1])
            for channel in range(channels):
                byte = np.uint64(x * channels + channel)
                out[y, byte] = new[y, byte] & take | old[y, byte] & ~take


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
def mix(
    pixels: np.ndarray, others: np.ndarray, palette: np.ndarray, dither: float, indices: np.ndarray
) -> None:
    """Swap `indices` for `others` as often as makes the mean brightness right, times `dither`.

    The choice depends on the pixel and its place alone, so the pattern stays still.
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
            # Multiples of these two fractions spread evenly over the plane, as blue noise does.
            rank = np.int64(x) * 49471 + np.int64(y) * 37345 & 0xFFFF
            # An entry that differs mostly in hue would speckle, and mend little.
            swap = rank * (step * step + _HUE * apart) < miss * step * dither * 0x10000
            indices[y, x] = own + swap * (other - own)
