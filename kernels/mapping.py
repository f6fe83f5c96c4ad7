"""Pixels to the indices of their nearest palette entries."""

import numpy as np

from kernels.color import packed_to_point, read_pixels, rgb_error
from kernels.jit import kernel
from kernels.lanes import LANES, gather, lane_numbers, minimum, store
from kernels.nearest import search

_SIDE = 8  # A square of pixels fills the lanes, and holds fewer colours than a run of them.


@kernel
def map_nearest(
    pixels: np.ndarray,
    palette: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    with_alpha: bool,
    indices: np.ndarray,
) -> float:
    """Fill H x W `indices` from H x W x 3|4 pixels, and return the summed squared RGB error.

    `palette` holds the packed colours of the codebook's centres.
    """
    height, width = indices.shape
    block = np.empty(LANES, np.uint8)
    block_rows, flat = block.view(np.uint64), indices.reshape(-1)
    error = 0.0
    for top in range(0, height, _SIDE):
        rows = (lane_numbers() >> 3) + top
        for left in range(0, width, _SIDE):
            columns = (lane_numbers() & 7) + left
            source = read_pixels(pixels, minimum(rows, height - 1), minimum(columns, width - 1))
            x, y, z, alpha = packed_to_point(source, perceptual, with_alpha)
            labels, _ = search(codebook, x, y, z, alpha, with_alpha)
            inside = (rows < height) & (columns < width)
            error += rgb_error(source, gather(palette, labels), inside, with_alpha)
            store(block, 0, labels)
            for row in range(min(_SIDE, height - top)):
                at = (top + row) * width + left
                if left + _SIDE <= width:
                    for column in range(_SIDE):
                        flat[np.uint64(at + column)] = block_rows[row] >> np.uint64(8 * column)
                else:
                    for column in range(width - left):
                        flat[at + column] = block[row * _SIDE + column]
    return error


@kernel
def mark_used(indices: np.ndarray, used: np.ndarray) -> None:
    """Set `used` for each entry that H x W indices name, and stop once all are."""
    height, width = indices.shape
    for first in range(16):  # Rows far apart show most entries soon.
        for row in range(first, height, 16):
            for column in range(width):
                used[indices[row, column]] = True
        missing = 0
        for entry in range(len(used)):
            missing += not used[entry]
        if not missing:
            return
