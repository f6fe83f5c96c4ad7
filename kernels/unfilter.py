"""Undoing the filters of PNG scanlines."""

import numpy as np

from farm.kernels.jit import helper, kernel


@kernel
def unfilter(lines: np.ndarray, above: np.ndarray, step: int, rows: np.ndarray) -> bool:
    """Fill `rows` (N x B) from `lines` (N x 1+B), which start with the number of their filter.

    `above` (B) is the row before the first and `step` the bytes of a pixel. False means that a
    filter is unknown.
    """
    # Unsigned indices spare the test for negative ones.
    back, size = np.uint64(step), np.uint64(rows.shape[1])
    for y in range(len(rows)):
        kind, line, row = lines[y, 0], lines[y, 1:], rows[y]
        if kind == 0:
            for x in range(size):
                row[x] = line[x]
        elif kind == 1:
            for x in range(back):
                row[x] = line[x]
            for x in range(back, size):
                row[x] = line[x] + row[x - back]
        elif kind == 2:
            for x in range(size):
                row[x] = line[x] + above[x]
        elif kind == 3:
            for x in range(back):
                row[x] = line[x] + (above[x] >> 1)
            for x in range(back, size):
                row[x] = line[x] + ((row[x - back] + above[x]) >> 1)
        elif kind == 4:
            for x in range(back):
                row[x] = line[x] + above[x]
            for x in range(back, size):
                left, corner = np.int64(row[x - back]), np.int64(above[x - back])
                row[x] = line[x] + _paeth(left, np.int64(above[x]), corner)
        else:
            return False
        above = row
    return True


@helper
def _paeth(left: np.int64, up: np.int64, corner: np.int64) -> np.int64:
    """The neighbour nearest to left + up - corner. Masks, since branches would be mispredicted."""
    low, high = min(left, up), max(left, up)
    threshold = 3 * corner - up - left
    inner = low ^ ((low ^ corner) & ((threshold - high) >> 63))
    return high ^ ((high ^ inner) & ((low - threshold) >> 63))
