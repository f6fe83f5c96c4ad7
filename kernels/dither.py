"""Floyd-Steinberg error diffusion on 64 rows at once.

A pixel needs the errors of its left neighbour and of three above, so a row can run two pixels
behind the row above it. Each lane takes one row of such a slanted front.
"""

import numpy as np

from kernels.color import packed_to_point, read_pixels, rgb_error
from kernels.jit import helper, kernel
from kernels.lanes import (
    LANES,
    Lanes,
    fma,
    gather,
    lane_numbers,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from kernels.nearest import search

_LAG = 2


@helper
def _diffuse(state: np.ndarray, edge: np.ndarray, axis: int, step: int, error: Lanes) -> None:
    """Share out one axis of a step's errors.

    `state[axis]` holds what the next pixel of each row has from its left, what it has from above,
    and the parts gathered so far for the two after it. `edge` links one band's last row to the
    next band's first.
    """
    at = axis * 4 * (LANES + 1)
    above, second, third = at + LANES + 1, at + 2 * (LANES + 1), at + 3 * (LANES + 1)
    store(state, at, error * (7 / 16))
    store(state, above + 1, fma(error, 3 / 16, load(state, second)))
    store(state, second, fma(error, 5 / 16, load(state, third)))
    store(state, third, error * (1 / 16))
    below = step - _LAG * (LANES - 1) - 1
    if 0 <= below < edge.shape[1]:
        edge[axis, below] = state[axis, 1, LANES]


@helper
def _received(state: np.ndarray, edge: np.ndarray, axis: int, step: int) -> Lanes:
    at = axis * 4 * (LANES + 1)
    from_band = edge[axis, min(step, edge.shape[1] - 1)]
    return load(state, at) + where(lane_numbers() == 0, from_band, load(state, at + LANES + 1))


@kernel
def map_dithered(
    pixels: np.ndarray,
    palette: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    with_alpha: bool,
    strength: float,
    indices: np.ndarray,
) -> float:
    """As `map_nearest`, with error diffusion. Rows of `pixels` beyond those of `indices` come
    first, and only set the errors going."""
    height, width = pixels.shape[:2]
    lead_in = height - indices.shape[0]
    edge = np.zeros((4, width), np.float32)
    front = np.empty(LANES, np.uint8)
    error = 0.0
    for top in range(0, height, LANES):
        state = np.zeros((4, 4, LANES + 1), np.float32)
        rows = lane_numbers() + top
        count = min(LANES, height - top)
        for step in range(width + _LAG * (count - 1) + 1):
            columns = step - lane_numbers() * _LAG
            inside = (rows < height) & (columns >= 0) & (columns < width)
            source = read_pixels(
                pixels, minimum(rows, height - 1), minimum(maximum(columns, 0), width - 1)
            )
            x, y, z, alpha = packed_to_point(source, perceptual, with_alpha)
            share = where(source == 0, 0.0, spread(strength))
            x = fma(_received(state, edge, 0, step), share, x)
            y = fma(_received(state, edge, 1, step), share, y)
            z = fma(_received(state, edge, 2, step), share, z)
            labels, _ = search(codebook, x, y, z, alpha, with_alpha)
            output = gather(palette, labels)
            out_x, out_y, out_z, _ = packed_to_point(output, perceptual, with_alpha)
            _diffuse(state, edge, 0, step, where(inside, x - out_x, 0.0))
            _diffuse(state, edge, 1, step, where(inside, y - out_y, 0.0))
            _diffuse(state, edge, 2, step, where(inside, z - out_z, 0.0))
            error += rgb_error(source, output, inside & (rows >= lead_in), with_alpha)
            store(front, 0, labels)
            first = max(0, lead_in - top, (step - width) // _LAG + 1)
            for lane in range(first, min(count, step // _LAG + 1)):
                row, column = np.uint64(top + lane - lead_in), np.uint64(step - _LAG * lane)
                indices[row, column] = front[np.uint64(lane)]
    return error
