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
    gather_quads,
    lane_helper,
    lane_numbers,
    last_lane,
    load,
    lowest_bit,
    magnitude,
    maximum,
    minimum,
    prefetch,
    shift_in,
    spread,
    store,
    to_int,
    where,
)
from farm.kernels.memo import clear_cache, find_entries, look_up, remember
from farm.kernels.nearest import near_centre, square

_SPAN = 900.0  # The grid covers at least so much of each axis: all colours and some error.
_LAG = 2  # The pixels by which a row runs behind the one above.
_FETCHES = 4  # The rows whose next pixels are prefetched at each step.
_NEXT, _BELOW, _BELOW_NEXT = 0, LANES, 2 * LANES  # Where an axis of the state keeps its parts.
_HALF_TEXTURE = 10.0  # The step in lightness between neighbours that is half way to texture.
_RUN_SLACK = 2.0  # A repeat is worth more when it lengthens a match.
_LEAK = 1.2  # The most that rounding a pixel to whole levels moves it along an axis.

# The places of `map_dithered`'s settings, and their number. farm.color.diffusion chooses them.
STRENGTH, CELL, AIM, LIMIT, LEAK_FROM, SLACK, SMOOTH, SETTINGS = range(8)

Point = tuple[Lanes, Lanes, Lanes, Lanes]


@lane_helper
def _within(value: Lanes, limit: Lanes) -> Lanes:
    return minimum(maximum(value, 0.0 - limit), limit)


@lane_helper
def _aim(state: np.ndarray, axis: int, source: Lanes, settings: np.ndarray) -> tuple[Lanes, Lanes]:
    """One axis of the colour that is owed to each row's next pixel, and of where to look for it."""
    error = load(state, axis * 3 * LANES + _NEXT)
    if settings[LEAK_FROM]:  # Or a pixel just outside the gamut would pile up its error.
        error -= _within(error - _within(error, spread(settings[LEAK_FROM])), spread(_LEAK))
    return source + error, fma(error, settings[AIM], source)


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
def _distance(a: Point, b: Point) -> Lanes:
    return fma(a[3] - b[3], a[3] - b[3], square(a[0] - b[0], a[1] - b[1], a[2] - b[2]))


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
    point: Point,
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
    settings: np.ndarray,
    spaced: np.ndarray,
    palette: np.ndarray,
    entries: np.ndarray,
    scramble: int,
    indices: np.ndarray,
) -> None:
    """Fill `indices` from H x W x 3|4 pixels, whose extra first rows only set the errors going.

    `spaced` is K x 4: each entry's x, y, z and spacing. The error that an entry passes on is
    limited to a multiple of its spacing.

    In texture, a pixel repeats the entry two to its left if that is at most a slack worse than the
    nearest, so that deflate finds longer matches. A pixel that is a colour of the packed `palette`,
    as the hash table `entries` finds, takes that entry, and a run of such pixels absorbs errors.
    """
    height, width = pixels.shape[:2]
    lead_in = height - indices.shape[0]
    edge = np.zeros((4, 1 + width * (height > LANES)), np.float32)  # Its last column stays 0.
    state = np.empty((4, 3 * LANES), np.float32)
    scratch = np.empty((2, LANES), np.int32)
    # A band's indices by row and step. They are written four at a time, which is faster.
    words = np.empty((min(height, LANES), (width + _LAG * LANES) // 4 + 1), np.int32)
    slanted = words.view(np.uint8)
    cache = np.empty(1 << slot_bits, np.int32)
    clear_cache(cache, slot_bits)
    for top in range(0, height, LANES):
        for at in range(0, state.size, LANES):
            store(state, at, spread(0.0))
        for axis in range(4):
            state[axis, _NEXT] = edge[axis, 0]
        rows, count = minimum(lane_numbers() + top, height - 1), min(LANES, height - top)
        left = recent = spread(0)  # `recent` holds the last four indices, the newest highest.
        left_x = contrast = spread(0.0)
        last = other = spread(np.inf), spread(np.inf), spread(np.inf), spread(OPAQUE)
        for step in range((width + _LAG * (count - 1)) // 4 * 4 + 4):
            columns = step - lane_numbers() * _LAG
            source = read_pixels(pixels, rows, minimum(maximum(columns, 0), width - 1))
            own, exact = find_entries(source, palette, entries, scramble)
            still = (exact & (source == left)) | (source == 0) | (columns < 0) | (columns >= width)
            passed, left = where(still, 0.0, spread(settings[STRENGTH])), source

            x, y, z, alpha = packed_to_point(source, perceptual, with_alpha)
            around = contrast + shift_in(contrast, np.float32(0))
            contrast, left_x = fma(around, 0.25, magnitude(x - left_x) * 0.5), x
            x, aim_x = _aim(state, 0, x, settings)
            y, aim_y = _aim(state, 1, y, settings)
            z, aim_z = _aim(state, 2, z, settings)
            aim_alpha = alpha
            if with_alpha:
                owed, aim_alpha = _aim(state, 3, alpha, settings)
                aim_alpha = where(alpha == OPAQUE, alpha, aim_alpha)
                alpha = where(alpha == OPAQUE, alpha, owed)
            aim = aim_x, aim_y, aim_z, aim_alpha
            near = _near_entries(
                codebook, cache, slot_bits, scratch, settings[CELL], aim, with_alpha
            )
            labels = where(exact, own, near)
            out_x, out_y, out_z, spacing = gather_quads(spaced, labels << 2)
            out_alpha = spread(OPAQUE)
            if with_alpha:
                out_alpha = from_float_bits(gather(codebook, labels + 3 * codebook.shape[1]))
            out = out_x, out_y, out_z, out_alpha
            limit = spacing * settings[LIMIT]

            if settings[SLACK]:
                texture = contrast / (contrast + _HALF_TEXTURE) - settings[SMOOTH]
                slack = texture * settings[SLACK] * spacing * spacing
                slack *= where(recent >> 24 == (recent >> 8 & 255), _RUN_SLACK, 1.0)
                allowed = where(exact, 0.0, _distance(aim, out) + slack)
                if with_alpha:  # An opaque pixel repeats only an opaque entry.
                    allowed = where(
                        other[3] == OPAQUE, allowed, where(alpha == OPAQUE, 0.0, allowed)
                    )
                take = _distance(aim, other) < allowed
                labels = where(take, recent >> 16 & 255, labels)
                out = (
                    where(take, other[0], out[0]),
                    where(take, other[1], out[1]),
                    where(take, other[2], out[2]),
                    where(take, other[3], out[3]),
                )
                other, last = last, out
            _diffuse(state, edge, 0, step, _within(x - out[0], limit) * passed)
            _diffuse(state, edge, 1, step, _within(y - out[1], limit) * passed)
            _diffuse(state, edge, 2, step, _within(z - out[2], limit) * passed)
            if with_alpha:
                _diffuse(state, edge, 3, step, _within(alpha - out[3], limit) * passed)

            for turn in range(_FETCHES):  # The CPU cannot foresee 64 streams of reads by itself.
                lane = (step * _FETCHES + turn) % LANES
                ahead = (top + lane) * width + step - _LAG * lane + 2 * LANES // _FETCHES
                prefetch(pixels, ahead * pixels.shape[2])
            recent = recent >> 8 | labels << 24
            if step & 3 == 3:
                store(scratch, 0, recent)
                for lane in range(np.uint64(count)):
                    words[lane, np.uint64(step >> 2)] = scratch[0, lane]
        for lane in range(max(lead_in - top, 0), count):
            row, steps = indices[top + lane - lead_in], slanted[lane, _LAG * lane :]
            for column in range(np.uint64(width)):
                row[column] = steps[column]
