"""Keeping whole palette frames still: a source without its noise, and dither that stays put."""

import numpy as np

from kernels.jit import kernel

_BLOCK = 4
_MAX_GAIN = 6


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
                at = np.uint64(x * channels + channel)
                apart = abs(np.int64(new[y, at]) - np.int64(old[y, at]))
                step = max(step, apart << 8 if channel == 3 else apart)
            take = -np.int64((step > limit) | changed[y // _BLOCK + 1, x // _BLOCK + 1])
            for channel in range(channels):
                at = np.uint64(x * channels + channel)
                out[y, at] = new[y, at] & take | old[y, at] & ~take


@kernel
def overshoot(
    pixels: np.ndarray, indices: np.ndarray, palette: np.ndarray, dither: float, out: np.ndarray
) -> None:
    """Push each of H x W x 3|4 pixels further from its nearest palette entry, which `indices` name.

    The gain is such that a pixel a share s of the way to another entry becomes nearest to that one
    at a share s of all places. It depends on the place alone, so the pattern stays still.
    """
    height, width, channels = pixels.shape
    gains = np.empty(256, np.int64)
    for rank in range(256):
        gains[rank] = 16 * (min(max(128 * dither / (rank + 0.5), 1), _MAX_GAIN) - 1)
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            # Multiples of these two fractions spread evenly over the plane, as blue noise does.
            gain = gains[np.uint64(np.int64(x) * 49471 + np.int64(y) * 37345 >> 8 & 255)]
            for channel in range(3):
                level = np.int64(pixels[y, x, channel])
                push = (level - palette[indices[y, x], channel]) * gain + 8 >> 4
                out[y, x, channel] = min(max(level + push, 0), 255)
            if channels == 4:
                out[y, x, 3] = pixels[y, x, 3]


@kernel
def mean_error(pixels: np.ndarray, indices: np.ndarray, palette: np.ndarray) -> float:
    """The squared error a pixel; with alpha, its mean over a black and a white background."""
    height, width, channels = pixels.shape
    total = 0.0
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            index = indices[y, x]
            before = pixels[y, x, 3] / 255 if channels == 4 else 1.0
            after = palette[index, 3] / 255 if palette.shape[1] == 4 else 1.0
            error = 3 * (127.5 * (before - after)) ** 2
            for channel in range(3):
                source, output = pixels[y, x, channel] - 127.5, palette[index, channel] - 127.5
                error += (source * before - output * after) ** 2
            total += error
    return total / indices.size
