"""Floyd-Steinberg error diffusion on 64 rows at once.

A pixel needs the errors of its left neighbour and of three above, so a row can run two pixels
behind the row above it. Each lane takes one row of such a slanted front.
"""

import numpy as np

from farm.kernels.color import OPAQUE, packed_to_point, read_pixels
from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    fma,
    from_float_bits,
    gather,
    lane_helper,
    lane_numbers,
    last_lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    shift_in,
    spread,
    store,
    to_int,
    where,
)
from farm.kernels.memo import clear_cache, look_up, remember
from farm.kernels.nearest import near_centre, square

ENTRY_SLOT_BITS = 15
_SPAN = 900.0  # The grid covers at least so much of each axis: all colours and some error.
_LAG = 2
_FETCHES = 4
_NEXT, _BELOW, _BELOW_NEXT = 0, LANES, 2 * LANES  # Where an axis of the state keeps its parts.


@lane_helper
def _received(state: np.ndarray, axis: int, limits: np.ndarray) -> Lanes:
    """The error that each row's next pixel gets. The limit stops what no entry can make up for."""
    return minimum(maximum(load(state, axis * 3 * LANES + _NEXT), -limits[axis]), limits[axis])


@lane_helper
def _diffuse(state: np.ndarray, edge: np.ndarray, axis: int, step: int, error: Lanes) -> None:
    """Share out one axis of a step's errors.

    `state[axis]` holds what each row's next pixel gets, then the parts gathered so far for two
    pixels of the row below. `edge` takes errors from one band's last row to the next band's first.
    """
    at, width = axis * 3 * LANES, edge.shape[1] - 1
    down = fma(error, 3 / 16, load(state, at + _BELOW))
    from_above = shift_in(down, edge[axis, min(step + 1, width)])
    store(state, at + _NEXT, fma(error, 7 / 16, from_above))
    store(state, at + _BELOW, fma(error, 5 / 16, load(state, at + _BELOW_NEXT)))
    store(state, at + _BELOW_NEXT, error * (1 / 16))
    below = step - _LAG * (LANES - 1) - 1
    if 0 <= below < width:
        edge[axis, below] = last_lane(down)


@lane_helper
def _coordinate(codebook: np.ndarray, axis: int, labels: Lanes) -> Lanes:
    return from_float_bits(gather(codebook, labels + axis * codebook.shape[1]))


@lane_helper
def _cell_number(coordinate: Lanes, cell: float, bits: int) -> Lanes:
    """Where a coordinate falls on a grid whose middle is at 0. The last number stays free."""
    return to_int(minimum(maximum(fma(coordinate, 1 / cell, 1 << bits - 1), 0), (1 << bits) - 2))


@lane_helper
def _near_entries(
    codebook: np.ndarray,
    cache: np.ndarray,
    slot_bits: int,
    scratch: np.ndarray,
    cell: float,
    point: tuple[Lanes, Lanes, Lanes, Lanes],
    with_alpha: bool,
) -> Lanes:
    """The entry nearest to the middle of each point's cell of a fine grid.

    Few cells are ever visited, so nearly all answers are cached. What the grid gets wrong is
    diffused with the rest of the error.
    """
    bits = 8 if with_alpha else 10
    cell, last = max(cell, _SPAN / (1 << bits)), (1 << bits) - 1
    keys = _cell_number(point[0], cell, bits) | _cell_number(point[1], cell, bits) << bits
    keys = keys | _cell_number(point[2], cell, bits) << 2 * bits
    if with_alpha:
        keys = keys | where(point[3] == OPAQUE, last, _cell_number(point[3], cell, bits)) << 24
    answers, misses = look_up(cache, slot_bits, keys)
    if not misses:
        return answers
    store(scratch, 0, keys)
    store(scratch, LANES, answers)
    while misses:
        lane = np.uint64(lowest_bit(misses))
        misses &= misses - 1
        key, middle = scratch[0, lane], last / 2
        x, y = ((key & last) - middle) * cell, ((key >> bits & last) - middle) * cell
        z, opaque = ((key >> 2 * bits & last) - middle) * cell, key >> 24 & 255 == 255
        alpha = OPAQUE if opaque else ((key >> 24 & 255) - middle) * cell
        scratch[1, lane] = near_centre(codebook, x, y, z, alpha, with_alpha, opaque)[0]
        remember(cache, slot_bits, key, scratch[1, lane])
    return load(scratch, LANES)


@kernel
def map_dithered(
    pixels: np.ndarray,
    codebook: np.ndarray,
    perceptual: bool,
    with_alpha: bool,
    slot_bits: int,
    strength: float,
    cell: float,
    limits: np.ndarray,
    slack: float,
    palette: np.ndarray,
    entries: np.ndarray,
    scramble: int,
    indices: np.ndarray,
) -> None:
    """Fill `indices` from H x W x 3|4 pixels, whose extra first rows only set the errors going.

    `strength` of each error is passed on. A pixel repeats its left neighbour's entry if that is at
    most `slack` worse than the nearest. A pixel that is a colour of the packed `palette`, as the
    hash table `entries` finds, takes that entry, and a run of such pixels swallows the errors.
    """
    height, width = pixels.shape[:2]
    lead_in = height - indices.shape[0]
    edge = np.zeros((4, 1 + width * (height > LANES)), np.float32)  # Its last column stays 0.
    state = np.empty((4, 3 * LANES), np.float32)
    front, scratch = np.empty(LANES, np.uint8), np.empty((2, LANES), np.int32)
    cache = np.empty(1 << slot_bits, np.int32)
    clear_cache(cache, slot_bits)
    for top in range(0, height, LANES):
        for at in range(0, state.size, LANES):
            store(state, at, spread(0.0))
        for axis in range(4):
            state[axis, _NEXT] = edge[axis, 0]
        rows, count = minimum(lane_numbers() + top, height - 1), min(LANES, height - top)
        left = labels = spread(0)
        out_x = out_y = out_z = out_alpha = spread(np.inf)
        for step in range(width + _LAG * (count - 1) + 1):
            columns = step - lane_numbers() * _LAG
            source = read_pixels(pixels, rows, minimum(maximum(columns, 0), width - 1))
            own = gather(entries, source * scramble >> 32 - ENTRY_SLOT_BITS) & 255
            exact = gather(palette, own) == source
            still = (exact & (source == left)) | (source == 0) | (columns < 0) | (columns >= width)
            passed, left = where(still, 0.0, spread(strength)), source

            x, y, z, alpha = packed_to_point(source, perceptual, with_alpha)
            x, y = x + _received(state, 0, limits), y + _received(state, 1, limits)
            z += _received(state, 2, limits)
            if with_alpha:
                alpha += where(alpha == OPAQUE, 0.0, _received(state, 3, limits))
            near = _near_entries(
                codebook, cache, slot_bits, scratch, cell, (x, y, z, alpha), with_alpha
            )
            near = where(exact, own, near)
            near_x, near_y = _coordinate(codebook, 0, near), _coordinate(codebook, 1, near)
            near_z = _coordinate(codebook, 2, near)

            allowed = where(exact, 0.0, square(x - near_x, y - near_y, z - near_z) + slack)
            repeat = square(x - out_x, y - out_y, z - out_z) < allowed
            if with_alpha:
                near_alpha = _coordinate(codebook, 3, near)
                repeat = repeat & (near_alpha == OPAQUE) & (out_alpha == OPAQUE)
                out_alpha = near_alpha
                _diffuse(state, edge, 3, step, (alpha - out_alpha) * passed)
            labels, out_x = where(repeat, labels, near), where(repeat, out_x, near_x)
            out_y, out_z = where(repeat, out_y, near_y), where(repeat, out_z, near_z)
            _diffuse(state, edge, 0, step, (x - out_x) * passed)
            _diffuse(state, edge, 1, step, (y - out_y) * passed)
            _diffuse(state, edge, 2, step, (z - out_z) * passed)

            for turn in range(_FETCHES):  # The CPU cannot foresee 64 streams of reads by itself.
                lane = (step * _FETCHES + turn) % LANES
                ahead = (top + lane) * width + step - _LAG * lane + 2 * LANES // _FETCHES
                prefetch(pixels, ahead * pixels.shape[2])
            store(front, 0, labels)
            first = max(0, lead_in - top, (step - width) // _LAG + 1)
            for lane in range(first, min(count, step // _LAG + 1)):
                row, column = np.uint64(top + lane - lead_in), np.uint64(step - _LAG * lane)
                indices[row, column] = front[np.uint64(lane)]
