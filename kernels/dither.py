"""Floyd-Steinberg error diffusion on 64 rows at once.

A pixel needs the errors of its left neighbour and of three above, so a row can run two pixels
behind the row above it. Each lane takes one row of such a slanted front.
"""

import numpy as np

from kernels.color import OPAQUE, packed_to_point, read_pixels
from kernels.jit import kernel
from kernels.lanes import (
    LANES,
    Lanes,
    fma,
    from_float_bits,
    gather,
    lane_helper,
    lane_numbers,
    last_lane,
    load,
    magnitude,
    maximum,
    minimum,
    shift_in,
    spread,
    store,
    where,
)
from kernels.nearest import search

_LAG = 2


@lane_helper
def _diffuse(state: np.ndarray, edge: np.ndarray, axis: int, step: int, error: Lanes) -> None:
    """Share out one axis of a step's errors.

    `state[axis]` holds what each row's next pixel gets, then the parts gathered so far for two
    pixels of the row below. `edge` takes errors from one band's last row to the next band's first.
    """
    at, width = axis * 3 * LANES, edge.shape[1]
    down = fma(error, 3 / 16, load(state, at + LANES))
    from_band = edge[axis, min(step + 1, width - 1)]
    store(state, at, fma(error, 7 / 16, shift_in(down, from_band)))
    store(state, at + LANES, fma(error, 5 / 16, load(state, at + 2 * LANES)))
    store(state, at + 2 * LANES, error * (1 / 16))
    below = step - _LAG * (LANES - 1) - 1
    if 0 <= below < width:
        edge[axis, below] = last_lane(down)


@lane_helper
def _received(state, tune, axis, busy):
    share = fma(busy, tune[4 + axis] - tune[axis], tune[axis])
    limit = tune[8 + axis]
    return minimum(maximum(load(state, axis * 3 * LANES) * share, -limit), limit)


@lane_helper
def _coordinate(codebook: np.ndarray, axis: int, labels: Lanes) -> Lanes:
    return from_float_bits(gather(codebook, labels + axis * codebook.shape[1]))


@kernel
def map_dithered(
    pixels: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    with_alpha: bool,
    tune: np.ndarray,
    entries: np.ndarray,
    scramble: int,
    indices: np.ndarray,
) -> None:
    height, width = pixels.shape[:2]
    lead_in = height - indices.shape[0]
    edge = np.zeros((4, width), np.float32)
    front = np.empty(LANES, np.uint8)
    for top in range(0, height, LANES):
        state = np.zeros((4, 3, LANES), np.float32)
        for axis in range(4):
            state[axis, 0, 0] = edge[axis, 0]
        rows = minimum(lane_numbers() + top, height - 1)
        count = min(LANES, height - top)
        left_x = above_x = activity = spread(0.0)
        left_source = left_labels = spread(0)
        px = py = pz = spread(0.0)
        for step in range(width + _LAG * (count - 1) + 1):
            columns = step - lane_numbers() * _LAG
            inside = (columns >= 0) & (columns < width)
            source = read_pixels(pixels, rows, minimum(maximum(columns, 0), width - 1))
            sx, sy, sz, sa = packed_to_point(source, perceptual, with_alpha)
            contrast = magnitude(sx - left_x) + magnitude(sx - above_x)
            above_x, left_x = shift_in(left_x, 0), sx
            above_x = where(lane_numbers() == 0, sx, above_x)
            activity = fma(contrast - activity, tune[12], activity)
            busy = activity / (activity + tune[13])
            exact = (gather(entries, source * scramble >> 17) == source) | (source == 0)
            calm = exact & ((source == left_source) | (source == 0))
            rx, ry, rz = (
                _received(state, tune, 0, busy),
                _received(state, tune, 1, busy),
                _received(state, tune, 2, busy),
            )
            x, y, z = (
                where(exact, sx, sx + rx),
                where(exact, sy, sy + ry),
                where(exact, sz, sz + rz),
            )
            alpha = sa
            if with_alpha:
                alpha = where(exact | (sa == OPAQUE), sa, sa + _received(state, tune, 3, busy))
            labels, best = search(codebook, x, y, z, alpha, with_alpha)
            if tune[14] > 0:
                d = (x - px) * (x - px) + (y - py) * (y - py) + (z - pz) * (z - pz)
                labels = where(
                    exact,
                    labels,
                    where(d < best * tune[14] + tune[15] * busy + tune[16], left_labels, labels),
                )
            px, py, pz = (
                _coordinate(codebook, 0, labels),
                _coordinate(codebook, 1, labels),
                _coordinate(codebook, 2, labels),
            )
            left_labels, left_source = labels, source
            _diffuse(state, edge, 0, step, where(calm, 0.0, where(inside, sx + rx - px, 0.0)))
            _diffuse(state, edge, 1, step, where(calm, 0.0, where(inside, sy + ry - py, 0.0)))
            _diffuse(state, edge, 2, step, where(calm, 0.0, where(inside, sz + rz - pz, 0.0)))
            if with_alpha:
                _diffuse(
                    state,
                    edge,
                    3,
                    step,
                    where(inside, alpha - _coordinate(codebook, 3, labels), 0.0),
                )
            store(front, 0, labels)
            first = max(0, lead_in - top, (step - width) // _LAG + 1)
            for lane in range(first, min(count, step // _LAG + 1)):
                row, column = np.uint64(top + lane - lead_in), np.uint64(step - _LAG * lane)
                indices[row, column] = front[np.uint64(lane)]
