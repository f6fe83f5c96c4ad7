"""A patch of a GIF frame: what each pixel's choices cost, a row at a time.

Errors are diffused downwards only. A whole row can then be planned in vectors, which leaves the
encoder's serial loop little to do. A held pixel's error is diffused like any other.

Two things let a pixel differ from its nearest colour, and each is bounded. Calm draws it towards
what is on screen, by a limited distance, and by very little once the local mean has drifted.
Tolerance lets the encoder go on with its string, and is withdrawn where such choices have moved
the mean of the rows above.
"""

from typing import NamedTuple

import numpy as np

from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    fma,
    gather,
    lane_helper,
    lane_numbers,
    load,
    magnitude,
    maximum,
    minimum,
    store,
    to_float,
    to_int,
    where,
)
from farm.kernels.lzw import (
    CODE_BITS,
    HOLD_KEY,
    MAX_COST,
    RESTART_KEY,
    TARGET_XY,
    TARGET_Z,
    encode_row,
    finish_encoder,
    start_encoder,
)
from farm.kernels.motion import LIFE_UNIT, MAX_MOTION, REST_FRAMES, RESTING, RUN
from farm.kernels.ordered import ACROSS, DOWN, RANKS
from farm.kernels.screen import DRIFTED, REFINED, STILL, show_row
from farm.kernels.shortlists import (
    CELL_SLOTS,
    INDEX_BITS,
    NO_CELL,
    cell_list,
    cell_numbers,
    nearest_listed,
    new_lists,
)

_EXTRA_CALM = np.float32(1.8)  # For a source that has not moved at all.
_REACH, _DRIFTED_REACH = 3.0, 0.3  # How far calm may draw a pixel, in units of the limit.
_FULL_DITHER = 0.85  # Large errors get the dither of a still image, and a little more.
_HOLD_BONUS = 0.3  # The share of the tolerance that holding a pixel is worth.
# In levels between neighbours: the contrast that gets half the tolerance, and the most that counts.
_HALF_HIDDEN, _MAX_CONTRAST = 20.0, 32.0
_LASTING = 2.0  # A flat area that jumps and then has this life gets no tolerance for a ghost.
_MAX_SLACK = MAX_COST // 2  # With more, a string that does not exist could win.
_FAR = -4000.0  # A coordinate far from every colour.
_FROZEN = -1  # The motion of a pixel that must be held.
_FARTHEST = (1 << 31 - INDEX_BITS) - 1  # The greatest squared distance that a key can hold.
_HOLD_COST, _SLACK, _CELL, _PLAN_ROWS = range(4, 8)  # The rows of `plan` after the encoder's.
_SOURCE, _SHOWN, _MOTION, _LIFE = range(4)  # The rows of `inputs`.
# The rows of `notes`, which pass from one row of pixels to the next. The first three are RGB.
_WANTED, _ERROR, _BIAS, _CONTRAST, _NOTES = 0, 3, 6, 9, 10


class Costs(NamedTuple):
    """How a patch trades error for bytes and calm. Errors are squared distances between points."""

    tolerance: np.float32  # The error, for one frame, that saving a code is worth.
    smooth: np.float32  # The share of the tolerance that a smooth area gets.
    calm: np.float32  # What changing a still pixel costs, against the same error for one frame.
    steady: np.float32  # The least that changing a still pixel must gain, unless it has drifted.
    gain: np.float32  # The least that refining a resting pixel must gain.
    limit: np.float32  # How many levels the local mean may move for bytes, and for calm.
    dither: np.float32  # The share of a pixel's error that is passed on.
    dropped: np.float32  # In levels. A large error is passed on, except for about this much.
    max_error: np.float32  # In levels. More would smear a colour that the palette lacks.
    pattern: np.float32  # The size, in levels, of the pattern that keeps dither from striping.
    cell: np.float32  # The side of the cells that share a shortlist of colours.


@lane_helper
def _levels(color: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return to_float(color & 255), to_float(color >> 8 & 255), to_float(color >> 16 & 255)


@lane_helper
def _point(axes: np.ndarray, red: Lanes, green: Lanes, blue: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return (
        fma(red, axes[0, 0], fma(green, axes[0, 1], blue * axes[0, 2])),
        fma(red, axes[1, 0], fma(green, axes[1, 1], blue * axes[1, 2])),
        fma(red, axes[2, 0], fma(green, axes[2, 1], blue * axes[2, 2])),
    )


@lane_helper
def _whole(value: Lanes) -> Lanes:
    return value + 12582912.0 - 12582912.0  # Floats as large as this have no fraction.


@lane_helper
def _largest(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return maximum(magnitude(red), maximum(magnitude(green), magnitude(blue)))


@lane_helper
def _blurred(notes: np.ndarray, at: int) -> Lanes:
    return fma(load(notes, at - 1) + load(notes, at + 1), 0.3, load(notes, at) * 0.4)


@lane_helper
def _tolerance(inputs: np.ndarray, notes: np.ndarray, at: int, costs: Costs) -> Lanes:
    """More where detail hides errors, and none where earlier choices have moved the mean."""
    pitch = inputs.shape[1]
    green = to_float(load(inputs, at) >> 8 & 255)
    contrast = magnitude(green - to_float(load(inputs, at + 1) >> 8 & 255))
    place = LANES + _CONTRAST * pitch + at
    # Here and below, a small term keeps a decaying mean from the slow subnormal numbers.
    contrast = fma(minimum(contrast, _MAX_CONTRAST) + 1e-3, 0.3, _blurred(notes, place) * 0.7)
    store(notes, place, contrast)
    detail = fma(contrast / (contrast + _HALF_HIDDEN), 1 - costs.smooth, costs.smooth)
    place = LANES + _BIAS * pitch + at
    bias = _largest(
        _blurred(notes, place), _blurred(notes, place + pitch), _blurred(notes, place + 2 * pitch)
    )
    allowed = minimum(maximum(fma(bias, -2 / costs.limit, 2.0), 0.0), 1.0)
    return minimum(detail * costs.tolerance, _MAX_SLACK) * allowed


@lane_helper
def _plan_row(
    inputs: np.ndarray,
    notes: np.ndarray,
    phase: int,
    axes: np.ndarray,
    costs: Costs,
    plan: np.ndarray,
) -> None:
    """Fill `plan` for the encoder, and note what is wanted: the source plus the errors above."""
    pitch = plan.shape[1]
    for at in range(0, pitch - LANES, LANES):
        flags, source = load(inputs, _MOTION * pitch + at), load(inputs, _SOURCE * pitch + at)
        shown = load(inputs, _SHOWN * pitch + at)
        frozen, moved = (flags == _FROZEN) | (source == 0), flags & MAX_MOTION
        drifted = (flags & DRIFTED) > 0
        red, green, blue = _levels(source)
        red += _blurred(notes, LANES + _ERROR * pitch + at)
        green += _blurred(notes, LANES + (_ERROR + 1) * pitch + at)
        blue += _blurred(notes, LANES + (_ERROR + 2) * pitch + at)
        store(notes, LANES + _WANTED * pitch + at, red)
        store(notes, LANES + (_WANTED + 1) * pitch + at, green)
        store(notes, LANES + (_WANTED + 2) * pitch + at, blue)
        rank = to_float((lane_numbers() + at) * ACROSS + phase & RANKS - 1)
        nudge = fma(rank, 1 / RANKS, -0.5) * costs.pattern
        r, g, b = _levels(shown)
        dr, dg, db = red + nudge - r, green + nudge - g, blue + nudge - b

        # Error counts for each frame that it will last. A cost for changing the screen where the
        # source is still comes to the same as a target pulled towards what is shown.
        life = to_float(load(inputs, _LIFE * pitch + at))
        life = where(life == RESTING, np.float32(REST_FRAMES), life * (1 / LIFE_UNIT))
        calm = where(moved == 0, costs.calm * _EXTRA_CALM, costs.calm)
        calm = where((moved > STILL) | (shown == 0), np.float32(0), calm)
        share = 1.0 / (life + calm)
        reach = where(drifted, _DRIFTED_REACH, _REACH) * costs.limit
        keep = maximum(life * share, 1.0 - reach / (_largest(dr, dg, db) + 0.001))
        keep = where(frozen, 0.0, keep)
        flat = source == load(inputs, _SOURCE * pitch + at + 1)
        flat = flat & (source == load(inputs, _SOURCE * pitch + at + 2))
        strict = frozen | (flat & (moved > STILL) & (life > _LASTING))
        slack = where(strict, 0.0, share * _tolerance(inputs, notes, at, costs))
        dx, dy, dz = _point(axes, dr * keep, dg * keep, db * keep)
        dx, dy, dz = _whole(dx), _whole(dy), _whole(dz)
        x, y, z = _point(axes, r, g, b)
        x, y, z = x + dx, y + dy, z + dz
        # Holding is favoured, since held pixels make long strings. At a tie, which means flat
        # graphics, painting is: there holes would break up the strings.
        favour = fma(slack, _HOLD_BONUS, where(moved > STILL, np.float32(0), costs.steady))
        favour = where((flags & REFINED) > 0, costs.gain, favour)
        favour = where(drifted & (moved <= STILL), 0.0, favour)
        held = where(frozen, -1.0, fma(dx, dx, fma(dy, dy, dz * dz)) - favour + 1.0)
        held = where((shown >= 0) & (source < 0), np.inf, held)

        store(plan, TARGET_XY * pitch + at, to_int(y) << 16 | to_int(x) & 0xFFFF)
        store(plan, TARGET_Z * pitch + at, to_int(where(source == 0, _FAR, z)))
        store(plan, HOLD_KEY * pitch + at, to_int(minimum(held, MAX_COST)) << CODE_BITS)
        store(plan, _HOLD_COST * pitch + at, to_int(minimum(held, _FARTHEST + 1)))
        store(plan, _SLACK * pitch + at, to_int(slack + 2.0))
        store(plan, _CELL * pitch + at, where(frozen, NO_CELL, cell_numbers(x, y, z, costs.cell)))


@lane_helper
def _plan_restarts(
    plan: np.ndarray, width: int, points: np.ndarray, side: float, grid: tuple[np.ndarray, ...]
) -> None:
    """Find the best index to start a new string with, and what that costs."""
    lists, owners, keys = grid
    hold = points.shape[1]
    for x in range(np.uint64(width)):
        best = np.int64(plan[_HOLD_COST, x]) << INDEX_BITS | hold
        if plan[_CELL, x] != NO_CELL:
            number = cell_list(lists, owners, plan[_CELL, x], side, points, keys)
            xy, z = plan[TARGET_XY, x], plan[TARGET_Z, x]
            best = min(best, nearest_listed(lists, number, xy, z, INDEX_BITS, _FARTHEST))
        cost = min((best >> INDEX_BITS) + plan[_SLACK, x], MAX_COST - 1)
        plan[RESTART_KEY, x] = cost << CODE_BITS | best & 255


@lane_helper
def _note_errors(
    inputs: np.ndarray, plan: np.ndarray, colors: np.ndarray, costs: Costs, notes: np.ndarray
) -> None:
    """Note the errors to diffuse, and a running mean of how far choices were from the best."""
    pitch = inputs.shape[1]
    for at in range(0, pitch - LANES, LANES):
        frozen = (load(inputs, _MOTION * pitch + at) == _FROZEN) | (load(inputs, at) == 0)
        most = where(frozen, np.float32(0), costs.max_error)
        shown = load(inputs, _SHOWN * pitch + at)
        best = gather(colors, load(plan, RESTART_KEY * pitch + at) & 255)
        best = where(best == 0, shown, best)
        for channel in range(3):
            level, place = to_float(shown >> 8 * channel & 255), LANES + channel * pitch + at
            error = load(notes, place + _WANTED * pitch) - level
            size = magnitude(error)
            size = maximum(size * costs.dither, fma(size, _FULL_DITHER, -costs.dropped))
            size = minimum(size, most)
            error = minimum(maximum(error, 0.0 - size), size)
            store(notes, place + _ERROR * pitch, error)
            bias = level - to_float(best >> 8 * channel & 255)
            bias = fma(load(notes, place + _BIAS * pitch), 0.75, fma(bias, 0.25, 1e-6))
            store(notes, place + _BIAS * pitch, bias)


@lane_helper
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for x in range(np.uint64(len(source))):
        target[x] = source[x]


@kernel
def paint_patch(
    frame: np.ndarray,
    screen: np.ndarray,
    motion: np.ndarray,
    life: np.ndarray,
    active: np.ndarray,
    top: int,
    left: int,
    axes: np.ndarray,
    colors: np.ndarray,
    points: np.ndarray,
    depth: int,
    costs: Costs,
    indices: np.ndarray,
    out: np.ndarray,
) -> int:
    """Choose the H x W `indices` of the patch at `top` and `left`, show them, and encode them.

    All planes are cut to the patch. `axes` (3 x 3, whole numbers) turn a colour into a point. The
    palette is given as 256 packed `colors` and as 3 x K `points`. The index K holds a pixel, and
    an index has `depth` bits. Returns the number of bytes of LZW codes in `out`.
    """
    height, width = indices.shape
    pitch = width + -width % LANES + LANES
    inputs, plan = np.zeros((4, pitch), np.int32), np.zeros((_PLAN_ROWS, pitch), np.int32)
    notes = np.zeros(LANES + _NOTES * pitch, np.float32)
    painted, keys = np.empty(width, np.int32), np.empty(points.shape[1], np.uint32)
    grid = new_lists(CELL_SLOTS), np.full(CELL_SLOTS, NO_CELL, np.int32), keys
    encoder = start_encoder(depth)
    for x in range(pitch):
        inputs[_LIFE, x] = LIFE_UNIT
    for y in range(height):
        shown, runs = screen[y], active[y]
        _copy(frame[y], inputs[_SOURCE])
        _copy(shown, inputs[_SHOWN])
        _copy(motion[y], inputs[_MOTION])
        _copy(life[y], inputs[_LIFE])
        for start in range(0, width, RUN):
            if not runs[start // RUN]:
                for x in range(RUN):
                    inputs[_MOTION, np.uint64(start + x)] = _FROZEN
        phase = left * ACROSS + (top + y) * DOWN
        _plan_row(inputs, notes, phase, axes, costs, plan)
        _plan_restarts(plan, width, points, float(costs.cell), grid)
        encode_row(encoder, plan, runs, points, depth, indices[y], out)
        show_row(indices[y], colors, painted, shown)
        _copy(shown, inputs[_SHOWN])
        _note_errors(inputs, plan, colors, costs, notes)
    return finish_encoder(encoder, depth, out)
