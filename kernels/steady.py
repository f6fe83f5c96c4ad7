"""Keeping whole palette frames still, by taking the noise out of their source."""

import numpy as np

from farm.kernels.jit import kernel

_BLOCK = 4


@kernel
def steady_pixels(
    frame: np.ndarray, last: np.ndarray, limit: int, block_limit: int, steadied: np.ndarray
) -> None:
    """Fill `steadied` with the `last` one's pixels, but the `frame`'s where it has really changed.

    All are H x W x 3|4. A pixel has changed if its alpha has, or a channel by more than `limit`.
    So has all within a block of one whose mean moved by over `block_limit` sixteenths of a level:
    noise averages out there, and a faint shape does not.
    """
    height, width, channels = frame.shape
    rows, columns = -(-height // _BLOCK), -(-width // _BLOCK)
    changed = np.zeros((rows + 2, columns + 2), np.bool_)
    sums = np.empty(columns * _BLOCK * channels, np.int32)
    new, old, out = (
        frame.reshape(height, -1),
        last.reshape(height, -1),
        steadied.reshape(height, -1),
    )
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
