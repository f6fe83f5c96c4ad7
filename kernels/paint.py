"""A patch of a GIF frame: what each pixel's choices cost, a row at a time.

Errors are diffused downwards only. A whole row can then be planned in vectors, which leaves the
encoder's serial loop little to do. A held pixel's error is diffused like any other.
"""

import numpy as np

from farm.kernels.jit import kernel
from farm.kernels.lanes import (
    LANES,
    Lanes,
    fma,
    lane_helper,
    load,
    mask_bits,
    maximum,
    minimum,
    spread,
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
from farm.kernels.motion import LIFE_UNIT, REST_FRAMES, RESTING, RUN, pack_row, show_row
from farm.kernels.nearest import search

_STILL = 2  # A source that moves by no more than this hides no change of the output.
_EXTRA_CALM = np.float32(1.8)  # For a source that has not moved at all.
_HOLD_BONUS = 0.3  # The share of the tolerance that holding a pixel is worth.
_LASTING = 2.0  # A flat area that jumps and then has this life gets no tolerance for a ghost.
_MAX_ERROR = 96.0  # More would smear a colour that the palette lacks.
_SOURCE, _SHOWN, _MOTION, _LIFE = range(4)  # The rows of `inputs`.


@lane_helper
def _point(axes: np.ndarray, color: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    red, green, blue = (
        to_float(color & 255),
        to_float(color >> 8 & 255),
        to_float(color >> 16 & 255),
    )
    return (
        fma(red, axes[0, 0], fma(green, axes[0, 1], blue * axes[0, 2])),
        fma(red, axes[1, 0], fma(green, axes[1, 1], blue * axes[1, 2])),
        fma(red, axes[2, 0], fma(green, axes[2, 1], blue * axes[2, 2])),
    )


@lane_helper
def _whole(value: Lanes) -> Lanes:
    return value + 12582912.0 - 12582912.0  # Floats as large as this have no fraction.


@lane_helper
def _spilt(errors: np.ndarray, at: int) -> Lanes:
    return (load(errors, at - 1) + load(errors, at + 1)) * 0.3 + load(errors, at) * 0.4


@lane_helper
def _key(cost: Lanes) -> Lanes:
    return to_int(minimum(cost, MAX_COST - 1)) << CODE_BITS


@lane_helper
def _plan_row(
    inputs: np.ndarray,
    errors: np.ndarray,
    axes: np.ndarray,
    codebook: np.ndarray,
    hold: int,
    tolerance: float,
    calm: np.float32,
    wanted: np.ndarray,
    plan: np.ndarray,
) -> None:
    """Fill `plan` for the encoder, and `wanted` with the source plus the errors from above."""
    pitch = plan.shape[1]
    for at in range(0, pitch - LANES, LANES):
        moved = load(inputs, _MOTION * pitch + at)
        frozen = moved < 0
        source, shown = load(inputs, _SOURCE * pitch + at), load(inputs, _SHOWN * pitch + at)
        x, y, z = _point(axes, source)
        x += _spilt(errors, LANES + at)
        y += _spilt(errors, LANES + pitch + at)
        z += _spilt(errors, LANES + 2 * pitch + at)
        store(wanted, at, x)
        store(wanted, pitch + at, y)
        store(wanted, 2 * pitch + at, z)

        # Error counts for each frame that it will last. A cost for changing the screen where the
        # source is still comes to the same as a target pulled towards what is shown.
        life = to_float(load(inputs, _LIFE * pitch + at))
        life = where(life == RESTING, np.float32(REST_FRAMES), life * (1 / LIFE_UNIT))
        inertia = where(moved == 0, calm * _EXTRA_CALM, where(moved <= _STILL, calm, np.float32(0)))
        share = 1.0 / (life + inertia)
        keep = where(frozen, 0.0, life * share)
        flat = source == load(inputs, _SOURCE * pitch + at + 1)
        flat = flat & (source == load(inputs, _SOURCE * pitch + at + 2))
        slack = where(
            frozen | (flat & (moved > _STILL) & (life > _LASTING)), 0.0, share * tolerance
        )
        sx, sy, sz = _point(axes, shown)
        dx, dy, dz = _whole((x - sx) * keep), _whole((y - sy) * keep), _whole((z - sz) * keep)
        x, y, z = sx + dx, sy + dy, sz + dz
        # Holding is favoured, since held pixels make long strings. At a tie, which means flat
        # graphics, painting is: there holes would break up the strings.
        held = fma(dx, dx, fma(dy, dy, dz * dz)) - slack * _HOLD_BONUS + where(frozen, -1.0, 1.0)
        held = where(shown == 0, np.inf, held)

        index, cost = spread(hold), held
        if mask_bits(held > 0):
            nearest, distance = search(codebook, x, y, z, spread(0.0), False)
            index, cost = where(distance < held, nearest, index), minimum(distance, held)
        store(plan, TARGET_XY * pitch + at, to_int(y) << 16 | to_int(x) & 0xFFFF)
        store(plan, TARGET_Z * pitch + at, to_int(z))
        store(plan, HOLD_KEY * pitch + at, to_int(minimum(held, MAX_COST)) << CODE_BITS)
        store(plan, RESTART_KEY * pitch + at, _key(cost + slack + 2.0) | index)


@lane_helper
def _clamped(error: Lanes) -> Lanes:
    return minimum(maximum(error, -_MAX_ERROR), _MAX_ERROR)


@lane_helper
def _note_errors(
    inputs: np.ndarray, wanted: np.ndarray, axes: np.ndarray, dither: np.float32, errors: np.ndarray
) -> None:
    pitch = inputs.shape[1]
    for at in range(0, pitch - LANES, LANES):
        x, y, z = _point(axes, load(inputs, _SHOWN * pitch + at))
        share = where(load(inputs, _MOTION * pitch + at) < 0, np.float32(0), dither)
        store(errors, LANES + at, _clamped((load(wanted, at) - x) * share))
        store(errors, LANES + pitch + at, _clamped((load(wanted, pitch + at) - y) * share))
        store(errors, LANES + 2 * pitch + at, _clamped((load(wanted, 2 * pitch + at) - z) * share))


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
    codebook: np.ndarray,
    hold: int,
    depth: int,
    tolerance: float,
    calm: float,
    dither: float,
    indices: np.ndarray,
    out: np.ndarray,
) -> int:
    """Choose the H x W `indices` of the patch at `top` and `left`, show them, and encode them.

    `axes` (3 x 3, whole numbers) turn a colour into a point. The palette is given as packed
    `colors` and as a `codebook` of points; `hold` is the index after its last, and `depth` the bits
    of an index. Returns the bytes of LZW codes in `out`.
    """
    height, width = indices.shape
    pitch = width + -width % LANES + LANES
    inputs, plan = np.zeros((4, pitch), np.int32), np.empty((4, pitch), np.int32)
    wanted, errors = np.empty(3 * pitch, np.float32), np.zeros(4 * pitch, np.float32)
    points, painted = np.empty((hold, 2), np.int32), np.empty(width, np.int32)
    for index in range(hold):
        points[index, 0] = int(codebook[1, index]) << 16 | int(codebook[0, index]) & 0xFFFF
        points[index, 1] = codebook[2, index]
    for x in range(pitch):
        inputs[_MOTION, x], inputs[_LIFE, x] = -1, LIFE_UNIT
    encoder = start_encoder(depth)
    for y in range(top, top + height):
        row, shown = frame[y, 3 * left :], screen[y, left : left + width]
        source, runs = inputs[_SOURCE, :width], active[y, left // RUN :]
        pack_row(row, source)
        _copy(shown, inputs[_SHOWN])
        _copy(motion[y, left : left + width], inputs[_MOTION])
        _copy(life[y, left : left + width], inputs[_LIFE])
        for start in range(0, width, RUN):
            if not runs[start // RUN]:
                for x in range(RUN):
                    inputs[_MOTION, np.uint64(start + x)] = -1
        for x in range(width, pitch - LANES):  # Spare lanes must not widen the search.
            inputs[_SHOWN, x] = shown[width - 1] or source[width - 1]
        _plan_row(inputs, errors, axes, codebook, hold, tolerance, np.float32(calm), wanted, plan)
        encode_row(encoder, plan, runs, points, depth, indices[y - top], out)
        show_row(indices[y - top], colors, painted, shown)
        _copy(shown, inputs[_SHOWN])
        _note_errors(inputs, wanted, axes, np.float32(dither), errors)
    return finish_encoder(encoder, depth, out)
